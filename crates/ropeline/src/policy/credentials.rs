//! The headers and query values from which a token or a table's key is taken.
//!
//! Like a key, each must have one value. Otherwise a client could put nonsense first, so that a condition such as
//! `jwt.org: "*"` fails, and its real token last, for an upstream that takes the last.

use std::collections::BTreeMap;

use super::attribute::{Attribute, Effort};
use super::claim::Purpose;
use super::view::View;
use super::{CompiledRule, Policy};
use crate::attributes::Attributes;
use crate::attributes::function::Function;
use crate::attributes::source::{AttributeName, Source};

#[derive(Debug, Clone)]
pub(crate) struct Credential {
    attribute: Attribute,
    /// The positions of the enforced rules that read it.
    rules: Vec<usize>,
}

pub(super) fn of(rules: &[CompiledRule]) -> Vec<Credential> {
    let mut by_name = BTreeMap::new();
    for (position, rule) in rules.iter().enumerate().filter(|(_, rule)| !rule.terms.shadow) {
        let inputs =
            rule.attributes().filter(|read| takes_a_credential(read)).flat_map(Attribute::with_inputs);
        for input in inputs.filter(|input| matches!(input.source, Source::Header | Source::Query)) {
            let unread = || Credential { attribute: input.clone(), rules: Vec::new() };
            let rules = &mut by_name.entry(&input.name).or_insert_with(unread).rules;
            if rules.last() != Some(&position) {
                rules.push(position);
            }
        }
    }
    by_name.into_values().collect()
}

impl Policy {
    /// Returns `vet`'s error for a credential, if a rule that reads it could apply with one of its values.
    pub(crate) fn vet_credentials<E>(
        &self,
        view: &View<'_, impl Attributes + ?Sized>,
        vet: impl Fn(AttributeName<'_>, Purpose) -> Result<(), E>,
    ) -> Result<(), E> {
        let is_plain =
            |read: &Attribute| read.effort() == Effort::Head && !read.with_inputs().any(takes_a_credential);
        let could_apply = |&position: &usize| {
            let mut conditions = self.rules[position].when.0.iter();
            conditions.all(|(read, matcher)| !is_plain(read) || matcher.holds(read, view))
        };
        self.credentials.iter().try_for_each(|Credential { attribute, rules }| {
            match vet(attribute.parsed_name(), Purpose::Key) {
                Err(error) if rules.iter().any(could_apply) => Err(error),
                _ => Ok(()),
            }
        })
    }
}

fn takes_a_credential(attribute: &Attribute) -> bool {
    matches!(attribute.source, Source::Jwt | Source::Table) || attribute.function() == Some(Function::Bearer)
}
