//! Whether a request that has no `ip` can be decided without one.
//!
//! A rule that reads a missing `ip` is skipped, or counts all callers together. Middleware that was given no
//! way to find its peer would then limit wrongly and in silence, so it asks here first.

use super::attribute::Attribute;
use super::condition::Conditions;
use super::key::KeyPart;
use super::rule::Resolved;
use super::view::View;
use super::{CompiledRule, Policy};
use crate::attributes::Attributes;
use crate::attributes::source::{AttributeName, Source};

impl Policy {
    /// Whether a request lacks `ip`, and an enforced rule could treat it differently if it had one.
    #[inline]
    pub(crate) fn misses_ip(&self, view: &View<'_, impl Attributes + ?Sized>) -> bool {
        let request = view.request;
        if self.enforced_on_ip.is_empty()
            || request.ip().is_some()
            || request.parsed_attribute(AttributeName::IP).is_some()
        {
            return false;
        }
        self.enforced_on_ip.iter().any(|&position| depends_on_ip(&self.rules[position], view))
    }
}

/// The positions of the enforced rules that read `ip`.
pub(super) fn enforced_on_ip(rules: &[CompiledRule]) -> Vec<usize> {
    let reads_ip = |rule: &CompiledRule| rule.attributes().any(|attribute| attribute.source == Source::Ip);
    (0..rules.len()).filter(|&at| !rules[at].terms.shadow && reads_ip(&rules[at])).collect()
}

fn depends_on_ip(rule: &CompiledRule, view: &View<'_, impl Attributes + ?Sized>) -> bool {
    // The alternative that a part of the key would use if the request had an address.
    let chosen = |part: &KeyPart| {
        let found = part.attributes().find(|one| view.text(one).is_some() || needs_ip(one))?;
        Some(if view.text(found).is_none() { Source::Ip } else { found.source })
    };
    let is_supplied = |part: &KeyPart| chosen(part).is_some() || part.shares_if_missing(view);
    if !holds_apart_from_ip(&rule.when, view) || !rule.key.parts.iter().all(is_supplied) {
        return false;
    }
    let is_keyed_on_ip = rule.key.parts.iter().any(|part| chosen(part) == Some(Source::Ip));
    let resolved = rule.resolve(view);
    let plan = rule.plan.as_deref();
    let may_limit = !resolved.quotas.is_empty() || plan.is_some_and(|plan| plan.limits_from().is_some());
    let plan_reads_ip = plan.is_some_and(|plan| plan.attributes().any(needs_ip));
    override_depends_on_ip(rule, &resolved, view)
        || (is_keyed_on_ip || reads_ip(&rule.when) || plan_reads_ip) && may_limit
}

/// Whether an override on `ip` could count: its other conditions hold, and no earlier one has set all that it sets.
fn override_depends_on_ip(
    rule: &CompiledRule,
    resolved: &Resolved<'_>,
    view: &View<'_, impl Attributes + ?Sized>,
) -> bool {
    rule.overrides.on_ip.iter().any(|&position| {
        let is_open = |winner: Option<usize>| winner.is_none_or(|winner| position <= winner);
        let effect = rule.overrides.effect(position);
        let could_win = effect.quotas.is_some() && is_open(resolved.limits_override)
            || effect.cost.is_some() && is_open(resolved.cost_override);
        could_win && !effect.has_ended(view) && holds_apart_from_ip(rule.overrides.conditions(position), view)
    })
}

pub(super) fn reads_ip(when: &Conditions) -> bool {
    when.0.iter().any(|(attribute, _)| needs_ip(attribute))
}

fn holds_apart_from_ip(when: &Conditions, view: &View<'_, impl Attributes + ?Sized>) -> bool {
    when.0.iter().all(|(attribute, matcher)| needs_ip(attribute) || matcher.holds(attribute, view))
}

/// Whether an attribute is `ip`, or is made from it.
fn needs_ip(attribute: &Attribute) -> bool {
    attribute.source == Source::Ip || attribute.inputs().iter().any(needs_ip)
}
