//! The attributes and units that a call may name, in a policy with `caller_attributes`.

use std::collections::BTreeSet;

use super::model::PolicyModel;
use crate::attributes::source::{AttributeName, canonical_name, is_reserved};
use crate::cost::REQUESTS;
use crate::text::quoted;

const MOST_NAMES_SHOWN: usize = 20;

/// A misspelt name would otherwise skip its rule without a word.
#[derive(Debug)]
pub struct Vocabulary {
    attributes: BTreeSet<String>,
    units: BTreeSet<String>,
}

impl Vocabulary {
    /// `None` if the policy has no `caller_attributes`, so that a call may name anything.
    pub(super) fn of(model: &PolicyModel) -> Option<Self> {
        let listed = model.caller_attributes.as_ref()?.iter().map(|attribute| attribute.name.as_str());
        let read = model.named_attributes().flat_map(|attribute| attribute.with_inputs());
        let defined = model.attributes.iter().map(|definition| definition.name.as_str());
        let attributes = listed.chain(read.map(|attribute| attribute.name.as_str())).chain(defined);
        let attributes: BTreeSet<_> = attributes.filter(|name| !is_reserved(name)).collect();
        let units = model.rules.iter().filter_map(|rule| rule.unit()).chain([REQUESTS]);
        Some(Self {
            attributes: attributes.into_iter().map(Into::into).collect(),
            units: units.map(Into::into).collect(),
        })
    }

    /// The error says which attributes the policy knows.
    pub fn check_attribute(&self, typed: &str) -> Result<(), String> {
        let name = canonical_name(typed);
        let parsed = AttributeName::parse(&name);
        let is_built_in = parsed.source().has_normal_form() || parsed == AttributeName::PREFLIGHT_METHOD;
        if is_built_in || self.attributes.contains(&*name) {
            return Ok(());
        }
        Err(format!(
            "the policy does not know the attribute {}, only {}; correct it, or add it to `caller_attributes`",
            quoted(typed),
            listed(&self.attributes)
        ))
    }

    /// The error says which units the policy knows.
    pub fn check_unit(&self, unit: &str) -> Result<(), String> {
        if self.units.contains(unit) {
            return Ok(());
        }
        Err(format!("no rule counts the unit {}; the policy knows {}", quoted(unit), listed(&self.units)))
    }
}

fn listed(names: &BTreeSet<String>) -> String {
    let shown: Vec<_> = names.iter().take(MOST_NAMES_SHOWN).map(|name| quoted(name)).collect();
    match names.len() - shown.len() {
        _ if shown.is_empty() => "the built-in ones".into(),
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
