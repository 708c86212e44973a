//! What inspecting and resetting share: finding all the counters that one key can have under a rule.

use std::collections::BTreeSet;

use super::Limiter;
use crate::attributes::Attributes;
use crate::decision::report::Report;
use crate::error::Error;
use crate::exception::Exception;
use crate::policy::CompiledRule;
use crate::policy::amend::{Quotas, is_amended};
use crate::policy::key::KeyPart;
use crate::policy::view::View;
use crate::quota::Quota;
use crate::store::{Action, Claim};
use crate::text::quoted;

/// A key can have thousands of counters, one for each rate among its rule's overrides. They are read and
/// cleared so many at a time, which keeps each call to Redis short.
const CLAIMS_PER_CALL: usize = 256;

/// How far an inspection or a reset reaches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "lowercase"))]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub enum Scope {
    /// This process alone.
    Node,
    /// Every node that shares the store.
    Fleet,
}

/// One counter of a rule, and the limit by which it is shown.
pub(super) struct RuleCounter {
    pub(super) quota: Quota,
    /// Counted from 1.
    pub(super) r#override: Option<usize>,
    pub(super) in_force: bool,
    /// Whether `limits_from` or an exception has changed or added the limit.
    pub(super) is_amended: bool,
    /// Whether the key would have it only with another value of `limits_from` or `month_starts`.
    pub(super) is_of_another_plan: bool,
}

impl RuleCounter {
    pub(super) fn in_force(quota: Quota) -> Self {
        Self { quota, r#override: None, in_force: true, is_amended: false, is_of_another_plan: false }
    }
}

/// One list of limits that a client's requests can meet.
#[derive(Debug, Clone, Default)]
pub(super) struct LimitList {
    /// The position of the override that it comes from, or `None` for the rule's own.
    pub(super) r#override: Option<usize>,
    /// As they would be with no exception.
    pub(super) base: Quotas,
    pub(super) quotas: Quotas,
}

/// Each counter that a key can have under a rule, once. Those in force come first, and a lockout or pause comes
/// last. `also_met` is another list that the client has been seen to have.
pub(super) fn counters_of(
    (rule, exception): (&CompiledRule, Option<&Exception>),
    view: &View<'_, impl Attributes + ?Sized>,
    in_force: &LimitList,
    also_met: Option<&LimitList>,
) -> Vec<RuleCounter> {
    let (mut all, mut seen_lists) = (Vec::new(), foldhash::HashSet::default());
    for (index, stated) in rule.quotas_by_override() {
        let counter = |quota: Quota, in_force: bool, is_of_another_plan: bool| RuleCounter {
            quota,
            r#override: index.map(|index| index + 1),
            in_force,
            is_amended: is_amended(&quota, stated),
            is_of_another_plan,
        };
        for (list, in_force) in [(Some(in_force), true), (also_met, false)] {
            let quotas =
                list.filter(|list| list.r#override == index).into_iter().flat_map(|list| &list.quotas);
            all.extend(quotas.map(|&quota| counter(quota, in_force, false)));
        }
        // Thousands of overrides can share a few lists.
        if !seen_lists.insert(std::ptr::from_ref(stated)) {
            continue;
        }
        let mut quotas = Quotas::new();
        rule.plan_quotas_under(exception, stated, view, &mut quotas, |_, _, _| {});
        all.extend(quotas.iter().map(|&quota| counter(quota, false, false)));
        let on_other_days =
            rule.plan.iter().flat_map(|plan| quotas.iter().flat_map(|&quota| plan.on_each_day(quota)));
        all.extend(on_other_days.chain(stated.iter().copied()).map(|quota| counter(quota, false, true)));
    }
    all.sort_by_key(|counter| (!counter.in_force, counter.is_of_another_plan));
    let mut seen = foldhash::HashSet::default();
    all.retain(|counter| seen.insert(counter.quota.identity));
    let penalty = rule.ending.iter().flat_map(|ending| ending.penalty);
    all.extend(penalty.map(RuleCounter::in_force));
    all
}

impl Limiter {
    /// Waits for the lookups that one rule, or every rule, needs for its key and its limits. Returns whether all
    /// were answered.
    pub(crate) async fn await_keys_and_limits<A: Attributes + ?Sized>(
        &self,
        name: Option<&str>,
        request: &A,
    ) -> bool {
        let read = |view: &View<'_, A>| {
            for rule in self.policy.rules.iter().filter(|rule| name.is_none_or(|name| rule.name == name)) {
                if rule.key.digest(view, self.digester, self.policy.ipv6_prefix).is_ok() {
                    rule.resolve(view);
                    view.exception_to(rule);
                    rule.plan.iter().flat_map(|plan| plan.attributes()).for_each(|one| drop(view.text(one)));
                }
            }
        };
        !self.policy.may_wait || self.await_lookups(request, read).await
    }

    /// The rule of this name, and the digest of the request's key under it.
    pub(super) fn find_key(
        &self,
        name: &str,
        view: &View<'_, impl Attributes + ?Sized>,
    ) -> Result<(&CompiledRule, u128), Error> {
        let rule = self.policy.find_rule(name)?;
        let key = rule.key.digest(view, self.digester, self.policy.ipv6_prefix).map_err(|part| {
            Error::MissingKey(format!("`attributes` do not fit rule {}: {}.", quoted(name), needs(part)))
        })?;
        Ok((rule, key))
    }

    /// Runs an action that need not be atomic on any number of claims.
    pub(super) async fn run_in_chunks<'a>(&'a self, action: Action, claims: &'a [Claim]) -> Vec<Report<'a>> {
        let mut reports = Vec::new();
        for chunk in claims.chunks(CLAIMS_PER_CALL) {
            reports.push(self.run(action, chunk).await);
        }
        reports
    }
}

/// Says which part of its key a rule lacks, and what that could be found from.
pub(super) fn needs(part: &KeyPart) -> String {
    let names: Vec<_> = part.attributes().map(|attribute| quoted(&attribute.name)).collect();
    let inputs = part.attributes().flat_map(|attribute| attribute.with_inputs().skip(1));
    let sources: BTreeSet<_> =
        inputs.filter(|input| input.inputs().is_empty()).map(|input| quoted(&input.name)).collect();
    let from = if sources.is_empty() { "" } else { ", which comes from " };
    format!("its key needs {}{from}{}", names.join(" or "), Vec::from_iter(sources).join(" or "))
}
