//! A policy as the dashboard lists it.

use std::collections::{BTreeSet, VecDeque};

use ropeline::unstable::model::{Attribute, KeyPartModel, RuleModel};
use ropeline::unstable::{Function, Source, limit_in_words, model_of};
use ropeline::{OnStoreError, Policy};
use serde::Serialize;

use super::describe::describe_rule;
use super::sources::meanings;

/// A rule can have thousands of overrides, and the page gets its description each second.
const MAX_LINES: usize = 40;

/// One rule, with no secret in it.
#[derive(Debug, Serialize)]
pub struct RuleSummary {
    pub name: String,
    pub shadow: bool,
    /// The alternatives of each part.
    key: Vec<Vec<String>>,
    /// What a person can type to find a key: its attributes, then what they come from.
    key_fields: Vec<String>,
    /// The same for all else that the rule reads.
    conditions: BTreeSet<String>,
    rates: Vec<String>,
    pub on_store_error: &'static str,
    /// Its first lines.
    description: String,
    /// The name and the whole description, in lower case.
    #[serde(skip)]
    searched: String,
}

impl RuleSummary {
    /// Whether the rule's name or description holds a text, which is in lower case.
    pub fn mentions(&self, text: &str) -> bool {
        self.searched.contains(text)
    }

    /// What the form of a look-up needs: the name, the fields of the key, and the other fields.
    pub fn form(&self) -> (&str, &[String], &BTreeSet<String>) {
        (&self.name, &self.key_fields, &self.conditions)
    }
}

/// Every rule, in the order of the file.
pub fn summaries(policy: &Policy) -> Vec<RuleSummary> {
    model_of(policy).rules.iter().map(|rule| summary(rule)).collect()
}

fn summary(rule: &RuleModel) -> RuleSummary {
    let mut lines: Vec<_> = describe_rule(rule).into_iter().chain(meanings(rule)).collect();
    let searched = format!("{}\n{}", rule.name.as_str(), lines.join("\n")).to_lowercase();
    if lines.len() > MAX_LINES {
        let rest = lines.split_off(MAX_LINES - 1).len();
        lines.push(format!("and {rest} more lines, which `ropeline validate` prints"));
    }
    let conditions = fields(rule.attributes().skip(rule.key_attributes().count()));
    RuleSummary {
        name: rule.name.as_str().into(),
        shadow: rule.shadow,
        key: rule.key.iter().map(|part| alternatives(part)).collect(),
        key_fields: fields(rule.key_attributes()).into_iter().map(Into::into).collect(),
        conditions: conditions.into_iter().map(Into::into).collect(),
        rates: rule.limits.iter().map(|limit| limit_in_words(limit)).collect(),
        on_store_error: match rule.on_store_error {
            OnStoreError::Allow => "allow",
            OnStoreError::Deny => "deny",
            _ => "local",
        },
        description: lines.join("\n"),
        searched,
    }
}

fn alternatives(part: &KeyPartModel) -> Vec<String> {
    part.alternatives.iter().map(|attribute| attribute.name.clone()).collect()
}

/// Each name once. A person knows a user's name or API key, and not what `lower` or `sha256` make of it.
fn fields<'a>(attributes: impl Iterator<Item = &'a Attribute>) -> Vec<&'a str> {
    let (mut unvisited, mut names): (VecDeque<_>, Vec<&str>) = (attributes.collect(), Vec::new());
    while let Some(attribute) = unvisited.pop_front() {
        match (attribute.function(), attribute.source) {
            (Some(Function::Lower | Function::Sha256), _) => {
                attribute.inputs().iter().for_each(|input| unvisited.push_front(input));
            }
            _ if names.contains(&attribute.name.as_str()) => {}
            (_, Source::Defined | Source::Table) => {
                names.push(&attribute.name);
                unvisited.extend(attribute.inputs());
            }
            _ => names.push(&attribute.name),
        }
    }
    names
}
