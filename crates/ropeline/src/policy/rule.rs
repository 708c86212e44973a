//! A compiled rule: which requests it covers, whose counters they use, and under which limits.

use std::iter::once;
use std::sync::Arc;

use smol_str::SmolStr;

use super::attribute::Attribute;
use super::condition::Conditions;
use super::ending::Ending;
use super::formula::{Estimate, Formula};
use super::key::Key;
use super::overrides::Overrides;
use super::plan::Plan;
use super::view::View;
use crate::attributes::Attributes;
use crate::quota::{Quota, Terms};
use crate::rate::Zone;
use crate::short_text::ShortText;

#[derive(Debug, Clone)]
pub(crate) struct CompiledRule {
    pub(crate) name: SmolStr,
    /// The same, as a decision carries it.
    pub(super) short_name: ShortText,
    pub(crate) terms: Terms,
    pub(crate) when: Conditions,
    pub(crate) key: Key,
    pub(super) unit: Option<SmolStr>,
    pub(crate) cost: u64,
    pub(super) formula: Option<Arc<Formula>>,
    pub(crate) ending: Option<Arc<Ending>>,
    /// The longest that a request is held for room in this rule, in microseconds.
    pub(crate) wait: Option<u64>,
    pub(super) quotas: Vec<Quota>,
    pub(super) overrides: Overrides,
    pub(super) zone: Zone,
    /// Copies of a policy share it, so that they warn of bad text only once between them.
    pub(crate) plan: Option<Arc<Plan>>,
    pub(super) attributes: Vec<Attribute>,
}

/// A rule's settings for one request, after its overrides and before its [`Plan`].
#[derive(Debug, Clone, Copy)]
pub(crate) struct Resolved<'a> {
    pub(crate) quotas: &'a [Quota],
    pub(crate) cost: u64,
    /// It overrules `cost`.
    pub(crate) formula: Option<&'a Arc<Formula>>,
    /// The position of the override that set `quotas`.
    pub(crate) limits_override: Option<usize>,
    /// The position of the override that set `cost`.
    pub(crate) cost_override: Option<usize>,
}

impl CompiledRule {
    #[inline]
    pub(crate) fn unit(&self) -> Option<&str> {
        self.unit.as_deref()
    }

    #[inline]
    pub(crate) fn resolve(&self, view: &View<'_, impl Attributes + ?Sized>) -> Resolved<'_> {
        let mut resolved = Resolved {
            quotas: &self.quotas,
            cost: self.cost,
            formula: self.formula.as_ref(),
            limits_override: None,
            cost_override: None,
        };
        if !self.overrides.is_empty() {
            self.overrides.apply(view, &mut resolved);
        }
        resolved
    }

    pub(crate) fn cost_for(&self, view: &View<'_, impl Attributes + ?Sized>) -> u64 {
        let resolved = self.resolve(view);
        self.reservation(&resolved, resolved.quotas, view).cost
    }

    /// What a request with these quotas is charged at admission, unless its caller states a cost.
    pub(super) fn reservation(
        &self,
        resolved: &Resolved<'_>,
        quotas: &[Quota],
        view: &View<'_, impl Attributes + ?Sized>,
    ) -> Estimate {
        let Some(formula) = resolved.formula else { return Estimate { known: 0, cost: resolved.cost } };
        let mut estimate = formula.estimate(view);
        if !formula.late().is_empty() {
            let reserve = self.ending.as_ref().and_then(|ending| ending.reserve.as_ref());
            let at_least = reserve.map_or(0, |reserve| reserve.estimate(view).cost);
            // It is only an estimate, so it must not make the request too costly.
            let capacities = quotas
                .iter()
                .filter(|quota| quota.limit.algorithm.is_rate())
                .map(|quota| quota.limit.capacity);
            estimate.cost = capacities.fold(estimate.cost.max(at_least), u64::min);
        }
        estimate
    }

    /// The position of the override whose quotas a request gets.
    pub(crate) fn override_for(&self, view: &View<'_, impl Attributes + ?Sized>) -> Option<usize> {
        self.resolve(view).limits_override
    }

    /// Each attribute that the key, a condition, an override or the plan reads, once, with all that they are made from.
    pub(crate) fn attributes(&self) -> impl Iterator<Item = &Attribute> {
        self.attributes.iter()
    }

    /// The rule's own quotas, then those of its overrides.
    pub(crate) fn quota_lists(&self) -> impl Iterator<Item = &[Quota]> {
        self.quotas_by_override().map(|(_, quotas)| quotas)
    }

    /// The same, each with the position of its override.
    pub(crate) fn quotas_by_override(&self) -> impl Iterator<Item = (Option<usize>, &[Quota])> {
        let overriding = self.overrides.quota_lists().map(|(position, quotas)| (Some(position), quotas));
        once((None, self.quotas.as_slice())).chain(overriding)
    }
}
