//! A policy's rules and limits as plain lists, for a report to be laid out by.

use ropeline::store::Claim;
use ropeline::unstable::model::{KeyPartModel, LockoutAfter, RuleModel};
use ropeline::unstable::{ClaimExt, model_of, printable};
use ropeline::{Algorithm, Limit, Policy};

/// What a report says about a rule.
#[derive(Debug)]
pub struct RuleOutline {
    /// Safe to print.
    pub name: String,
    /// Whether it only reports.
    pub shadow: bool,
    /// As in a policy file; empty if everyone shares one counter.
    pub key: String,
    /// What it counts.
    pub unit: String,
    /// Whether it counts something other than requests.
    pub has_unit: bool,
    /// Whether any of its limits is `concurrent`.
    pub has_slots: bool,
    /// What starts its lockouts, if it has any.
    pub lockout: Option<LockoutAfter>,
    /// Whether a request's charge can change when it finishes.
    pub corrects_charges: bool,
}

/// A limit, and where it stands in the policy.
#[derive(Debug, Clone, Copy)]
pub struct LimitOutline {
    /// The place in [`rules`].
    pub rule: usize,
    /// Counted from 0.
    pub in_override: Option<usize>,
    /// The limit itself.
    pub limit: Limit,
}

impl LimitOutline {
    /// Whether it limits a rate, and not the requests in flight.
    pub fn is_rate(&self) -> bool {
        self.limit.algorithm() != Algorithm::Concurrent
    }

    /// Whether this is the limit of a claim, which is under the rule and override of `list`.
    pub fn is(&self, list: (usize, Option<usize>), claim: &Claim) -> bool {
        let stated = |limit: &Limit| (limit.rate(), limit.algorithm(), limit.capacity());
        (self.rule, self.in_override) == list
            && !claim.is_unanswered()
            && stated(&self.limit) == stated(claim.limit())
    }
}

/// Every rule, in the order of the file.
pub fn rules(policy: &Policy) -> Vec<RuleOutline> {
    let part = |part: &KeyPartModel| {
        part.alternatives.iter().map(|one| printable(&one.name)).collect::<Vec<_>>().join(" | ")
    };
    let outline = |rule: &RuleModel| RuleOutline {
        name: printable(rule.name.as_str()),
        shadow: rule.shadow,
        key: rule.key.iter().map(|stated| part(stated)).collect::<Vec<_>>().join(", "),
        unit: printable(rule.unit().unwrap_or("requests")),
        has_unit: rule.unit().is_some(),
        has_slots: rule.has_slots(),
        lockout: rule.ending.lockout.as_ref().map(|lockout| lockout.after),
        corrects_charges: rule.ending.refund.is_some() || rule.has_late_cost(),
    };
    model_of(policy).rules.iter().map(|rule| outline(rule)).collect()
}

/// Every limit: rule by rule, and a rule's own before those of its overrides.
pub fn limits(policy: &Policy) -> Vec<LimitOutline> {
    let mut all = Vec::new();
    for (index, rule) in model_of(policy).rules.iter().enumerate() {
        for (in_override, limits) in rule.limit_lists() {
            all.extend(limits.iter().map(|limit| LimitOutline {
                rule: index,
                in_override,
                limit: limit.value,
            }));
        }
    }
    all
}
