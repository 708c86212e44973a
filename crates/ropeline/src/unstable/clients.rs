//! What an operator asks about one client: the rules that it meets, its counters, and its keys.

use crate::limiter::handle::{Handle, LastRefusal};
use crate::limiter::run::block_on;
use crate::policy::model;
use crate::policy::trace::RuleTrace;
use crate::policy::view::finding::Finding;
use crate::store::Claims;
use crate::{Attributes, Cost, Limiter};

/// What each rule makes of a request, in the order of the policy. It waits for the lookups that they need.
pub fn trace(limiter: &Limiter, request: &(impl Attributes + ?Sized)) -> Vec<RuleTrace> {
    block_on(limiter.await_keys_and_limits(None, request));
    block_on(limiter.claim(request, &Cost::default(), &mut Claims::new()));
    crate::policy::trace::trace(limiter.policy(), &limiter.view(request))
}

/// What became of each derived attribute, after those that it is made from. It waits for their lookups.
pub fn findings<'a>(
    limiter: &'a Limiter,
    request: &(impl Attributes + ?Sized),
) -> Vec<(&'a model::Attribute, Finding)> {
    let finding = |attribute: &'a model::Attribute| {
        block_on(limiter.await_lookups(request, |view| drop(view.text(attribute))));
        (attribute, limiter.view(request).finding(attribute))
    };
    crate::policy::trace::derived_attributes(limiter.policy()).into_iter().map(finding).collect()
}

/// Inspects one rule or all, with what is remembered of the client's refusals.
pub async fn inspect(
    limiter: &Limiter,
    (rule, client): (Option<&str>, &impl Attributes),
    last_refusal: LastRefusal<'_>,
) -> Result<crate::Inspection, crate::Error> {
    limiter.inspect(rule, client, last_refusal).await
}

/// The same for a handle's key, which comes first, and the same client's keys under other rules.
pub async fn inspect_handle(
    limiter: &Limiter,
    handle: &Handle,
    last_refusal: LastRefusal<'_>,
) -> Result<crate::Inspection, crate::Error> {
    limiter.inspect_handle(handle, last_refusal).await
}

/// Resets a client, also under the limits that its last refused request met.
pub async fn reset(
    limiter: &Limiter,
    (rule, client): (&str, &impl Attributes),
    last_refusal: LastRefusal<'_>,
) -> Result<crate::Reset, crate::Error> {
    limiter.reset(rule, client, last_refusal).await
}

/// The same for a handle's key.
pub async fn reset_handle(
    limiter: &Limiter,
    handle: &Handle,
    last_refusal: LastRefusal<'_>,
) -> Result<crate::Reset, crate::Error> {
    limiter.reset_handle(handle, last_refusal).await
}

/// The position of the override whose limits a request gets, under the rule at a position.
pub fn override_for(limiter: &Limiter, rule: usize, request: &impl Attributes) -> Option<usize> {
    limiter.policy().rules.get(rule)?.override_for(&limiter.view(request))
}

/// A request's key under the rule at a position, as people may see it.
pub fn show_key(limiter: &Limiter, rule: usize, request: &impl Attributes) -> Option<String> {
    limiter.policy().show_key_at(rule, &limiter.view(request))
}

/// The same, with more attributes masked than their names call for.
pub fn show_key_masking(
    limiter: &Limiter,
    rule: usize,
    request: &impl Attributes,
    is_also_secret: impl Fn(&model::Attribute) -> bool,
) -> Option<String> {
    let policy = limiter.policy();
    Some(policy.rules.get(rule)?.key.show_masking(&limiter.view(request), policy.ipv6_prefix, is_also_secret))
}
