//! A policy as plain data: what its author stated, and where.
//!
//! A YAML file, the command line, the builder and replay's variants each make a model, and
//! `compile` alone decides whether it is valid. Descriptions and warnings read it too.

#![allow(
    missing_docs,
    reason = "the fields are those of a policy file, which docs/reference/policy.md describes"
)]
#![cfg_attr(
    not(all(feature = "jwt", feature = "unstable")),
    allow(unused_imports, reason = "some of the model is named only by one feature")
)]

mod ending;
mod lookups;
mod refusal;
mod warning;

use std::fmt;
use std::iter::once;
use std::path::PathBuf;
use std::time::Duration;

pub use self::ending::{EndingModel, LockoutAfter, LockoutModel, PauseModel};
pub use self::lookups::{
    DefinitionModel, JwtKeys, JwtModel, Reloading, TableModel, TableSource, UrlTableModel, VerifierModel,
};
pub use self::refusal::{
    CustomRefusal, JsonTemplate, Piece, Placeholder, RefusalBody, RefusalModel, Template,
};
pub use self::warning::WarningCode;
use super::HeaderStyle;
pub use super::attribute::Attribute;
use super::compile::MAX_ALTERNATIVES;
pub use super::formula::{Formula, Late};
use crate::cost::REQUESTS;
use crate::limit::Limit;
pub use crate::quota::Drift;
use crate::quota::OnStoreError;
pub(crate) use crate::stated::write_a_number;
pub use crate::stated::{Origin, Stated, StatedText};

/// The name of the rule in a policy that is made from bare limits.
pub const DEFAULT_RULE: &str = "default";

#[derive(Debug, Clone, Default)]
pub struct PolicyModel {
    pub rules: Vec<Stated<RuleModel>>,
    /// Of the YAML that it was read from. Nodes compare it.
    pub digest: Option<u64>,
    pub trusted_proxies: Vec<StatedText>,
    pub ipv6_prefix: Option<Stated<u64>>,
    pub cors_origins: Vec<StatedText>,
    pub headers: Option<Vec<Stated<HeaderStyle>>>,
    pub refusal: Option<Stated<RefusalModel>>,
    /// In bytes.
    pub max_body: Option<Stated<u64>>,
    pub attributes: Vec<DefinitionModel>,
    pub tables: Vec<TableModel>,
    pub jwt: Option<Stated<JwtModel>>,
    pub caller_attributes: Option<Vec<Attribute>>,
    pub ignore_warnings: Vec<WarningCode>,
    /// Where a relative file name starts. It is empty for the working directory.
    pub folder: PathBuf,
    /// Set if the policy is to replace one that is in force.
    pub reloading: Option<Reloading>,
}

#[derive(Debug, Clone, Default)]
pub struct RuleModel {
    pub name: StatedText,
    /// The field `match`.
    pub when: Vec<ConditionModel>,
    pub key: Vec<Stated<KeyPartModel>>,
    pub limits: Vec<Stated<Limit>>,
    pub overrides: Vec<Stated<OverrideModel>>,
    pub limits_from: Option<Stated<Attribute>>,
    pub timezone: Option<StatedText>,
    pub month_starts: Option<Stated<Attribute>>,
    pub unit: Option<StatedText>,
    pub cost: Option<Stated<u64>>,
    /// The field `cost`, if it is not a whole number.
    pub formula: Option<Stated<Formula>>,
    pub ending: EndingModel,
    pub shadow: bool,
    pub count_denied: bool,
    pub on_store_error: OnStoreError,
    pub sync: Option<SyncModel>,
    pub refusal: Option<Stated<RefusalModel>>,
}

#[derive(Debug, Clone, Default)]
pub struct OverrideModel {
    /// The field `match`.
    pub when: Vec<ConditionModel>,
    pub limits: Option<Vec<Stated<Limit>>>,
    pub cost: Option<Stated<u64>>,
    /// The field `cost`, if it is not a whole number.
    pub formula: Option<Stated<Formula>>,
    /// In microseconds since the epoch.
    pub until: Option<u64>,
}

/// One entry of a `match`. It holds when any of its alternatives does.
#[derive(Debug, Clone)]
pub struct ConditionModel {
    pub attribute: Stated<Attribute>,
    pub any_of: Vec<Alternative>,
}

#[derive(Clone)]
pub enum Alternative {
    /// A value, a pattern with `*` or, on `ip`, a range.
    Text(StatedText),
    Regex(StatedText),
    /// A path with placeholders.
    Route(StatedText),
    /// Holds when none of these does.
    Not(Vec<Alternative>),
}

/// One part of a key. The first of its alternatives that a request has is the one that counts.
#[derive(Debug, Clone)]
pub struct KeyPartModel {
    pub alternatives: Vec<Attribute>,
    /// Whether requests that lack every alternative share a counter, instead of skipping the rule.
    pub shared_if_missing: bool,
}

#[derive(Debug, Clone)]
pub struct SyncModel {
    pub every: Stated<Duration>,
    pub drift: Stated<Drift>,
}

impl RuleModel {
    /// What the rule counts, or `None` if it counts requests.
    pub fn unit(&self) -> Option<&str> {
        self.unit.as_ref().map(StatedText::as_str).filter(|unit| *unit != REQUESTS)
    }

    /// What a request costs when neither an override nor the caller says.
    pub fn cost(&self) -> u64 {
        self.cost.as_ref().map_or(u64::from(self.unit().is_none()), |cost| cost.value)
    }

    /// The rule's own conditions, then those of its overrides.
    pub fn conditions(&self) -> impl Iterator<Item = &ConditionModel> {
        self.when.iter().chain(self.overrides.iter().flat_map(|each| &each.when))
    }

    /// The rule's own `cost` and those of its overrides, where they are formulas.
    pub fn formulas(&self) -> impl Iterator<Item = &Stated<Formula>> {
        self.formula.iter().chain(self.overrides.iter().flat_map(|each| &each.formula))
    }

    /// Whether a cost is known only at the finish.
    pub fn has_late_cost(&self) -> bool {
        self.formulas().any(|formula| !formula.late().is_empty())
    }

    /// Whether it has a `concurrent` limit.
    pub fn has_slots(&self) -> bool {
        self.limit_lists().flat_map(|(_, list)| list).any(|limit| !limit.algorithm.is_rate())
    }

    /// Whether it has something to do when a request finishes.
    pub fn needs_finishing(&self) -> bool {
        self.ending.refund.is_some()
            || self.ending.pause.is_some()
            || self.has_late_cost()
            || self.has_slots()
    }

    /// Every alternative of every part of the key.
    pub fn key_attributes(&self) -> impl Iterator<Item = &Attribute> {
        self.key.iter().flat_map(|part| &part.alternatives)
    }

    /// Every attribute that the key, a condition or a limit reads, as often as it is named.
    pub fn attributes(&self) -> impl Iterator<Item = &Attribute> {
        let stated = self.conditions().map(|condition| &condition.attribute);
        let stated = stated.chain(&self.limits_from).chain(&self.month_starts);
        let stated = stated
            .chain(self.formulas().chain(&self.ending.reserve).flat_map(|formula| formula.attributes()));
        self.key_attributes().chain(stated.map(|attribute| &attribute.value))
    }

    /// Every attribute that is named outside the key, for `compile` to link.
    pub(super) fn stated_attributes_mut(&mut self) -> impl Iterator<Item = &mut Stated<Attribute>> {
        let (mut when, mut formulas) =
            (vec![&mut self.when], vec![&mut self.formula, &mut self.ending.reserve]);
        for each in &mut self.overrides {
            when.push(&mut each.value.when);
            formulas.push(&mut each.value.formula);
        }
        let in_conditions = when.into_iter().flatten().map(|condition| &mut condition.attribute);
        let terms = formulas.into_iter().flatten().flat_map(|formula| &mut formula.value.attributes);
        in_conditions
            .chain(terms.map(|term| &mut term.attribute))
            .chain(&mut self.limits_from)
            .chain(&mut self.month_starts)
    }

    /// Whether it has a limit that a time zone would move, or `limits_from` could add one.
    pub fn may_follow_calendar(&self) -> bool {
        self.limits_from.is_some()
            || self.limit_lists().flat_map(|(_, list)| list).any(|one| one.takes_zone())
    }

    /// The rule's own limits, then those of each override that sets any, with the override's position.
    pub fn limit_lists(&self) -> impl Iterator<Item = (Option<usize>, &[Stated<Limit>])> {
        let overrides = self.overrides.iter().enumerate();
        let overriding =
            overrides.filter_map(|(position, each)| Some((Some(position), each.limits.as_deref()?)));
        once((None, self.limits.as_slice())).chain(overriding)
    }
}

impl KeyPartModel {
    /// Reads `a | b | c`.
    pub fn new(text: &str) -> Self {
        // One alternative beyond the bound is enough for `compile` to refuse the part.
        let names = text.split('|').take(MAX_ALTERNATIVES + 1);
        let alternatives: Vec<_> = names.map(|name| Attribute::new(name.trim())).collect();
        let shared_if_missing = alternatives.last().is_some_and(|last| last.source.is_client_controlled());
        Self { alternatives, shared_if_missing }
    }
}

/// What `sync: true` means.
impl Default for SyncModel {
    fn default() -> Self {
        Self {
            every: Origin::Code.holds(Duration::from_millis(100)),
            drift: Origin::Code.holds(Drift::MillionthsOfCapacity(10_000)),
        }
    }
}

/// Leaves out the text, which can be an API key.
impl fmt::Debug for Alternative {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Alternative").finish_non_exhaustive()
    }
}
