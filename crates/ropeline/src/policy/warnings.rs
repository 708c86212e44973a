//! Policies that are valid, and probably not what their author meant.

use super::attribute::{Attribute, Kind};
use super::condition::Condition;
use super::describe::alternatives;
use super::{Policy, Rule};
use crate::error::quoted;
use crate::limit::Algorithm;
use crate::quota::Quota;

/// The traps in a policy. With `gateway`, also what plain HTTP requests cannot supply.
pub fn warnings(policy: &Policy, gateway: bool) -> Vec<String> {
    let enforced = || policy.rules.iter().filter(|rule| !rule.terms.shadow);
    let per_address: Vec<_> = enforced().filter(|rule| is_per_address(rule)).collect();
    let queueing: Vec<_> =
        enforced().filter(|rule| rule.quota_lists().any(|list| count_leaky(list) > 0)).collect();
    let mut found = Vec::new();
    for rule in &policy.rules {
        let traps = [invented_keys(rule, &per_address), two_queues(rule, &queueing), hopeless_cost(rule)];
        let unsupplied = if gateway { beyond_http(rule) } else { Vec::new() };
        let name = quoted(&rule.terms.name);
        found
            .extend(traps.into_iter().flatten().chain(unsupplied).map(|trap| format!("rule {name}: {trap}")));
    }
    if policy.rules.is_empty() {
        found.push("the policy has no rules, so it limits nothing".into());
    }
    if policy.trusted_proxies.all.iter().any(|range| range.prefix_len() == 0) {
        found.push("`trusted_proxies` covers every address, so any client can choose its own; list only your proxies".into());
    }
    found
}

fn is_per_address(rule: &Rule) -> bool {
    let attributes: Vec<_> = rule.key.attributes().collect();
    !rule.quotas.is_empty() && rule.cost > 0 && matches!(attributes[..], [only] if only.kind == Kind::Ip)
}

fn invented_keys(rule: &Rule, per_address: &[&Rule]) -> Option<String> {
    let chosen = rule.key.attributes().find(|attribute| attribute.is_client_controlled())?;
    (!per_address.iter().any(|guard| may_overlap(rule, guard))).then(|| {
        let name = quoted(&chosen.name);
        format!("a client chooses its own {name}, and gets a fresh quota for each one it invents; add a rule with `key: ip`")
    })
}

fn count_leaky(quotas: &[&Quota]) -> usize {
    quotas.iter().filter(|quota| quota.limit.algorithm == Algorithm::LeakyBucket).count()
}

fn two_queues(rule: &Rule, queueing: &[&Rule]) -> Option<String> {
    let position = queueing.iter().position(|other| other.terms.name == rule.terms.name)?;
    let other = match queueing[..position].iter().find(|earlier| may_overlap(rule, earlier)) {
        Some(earlier) => format!("and rule {} can put", quoted(&earlier.terms.name)),
        None if rule.quota_lists().any(|list| count_leaky(list) > 1) => "puts".into(),
        None => return None,
    };
    Some(format!(
        "it {other} two leaky buckets on one request, which then waits for the slower and is no longer evenly spaced; \
         make one a `token_bucket`"
    ))
}

fn hopeless_cost(rule: &Rule) -> Option<String> {
    let overridden = rule
        .overrides
        .iter()
        .filter_map(|with| Some((with.cost?, with.quotas.as_ref().unwrap_or(&rule.quotas))));
    std::iter::once((rule.cost, &rule.quotas)).chain(overridden).find_map(|(cost, quotas)| {
        let limit =
            quotas.iter().map(|quota| quota.limit).find(|limit| (1..cost).contains(&limit.capacity))?;
        Some(format!("a cost of {cost} can never fit `{limit}`; lower the cost, or raise the capacity"))
    })
}

fn beyond_http(rule: &Rule) -> Vec<String> {
    let keys = rule.key.parts.iter().filter(|part| !part.attributes().any(Attribute::comes_with_http));
    let keys = keys.map(|part| (alternatives(part, " or "), "the rule never applies"));
    let matches = std::iter::once(&rule.when).chain(rule.overrides.iter().map(|with| &with.when));
    let conditions = matches.flat_map(|when| &when.0).filter(|(attribute, _)| !attribute.comes_with_http());
    let mut conditions: Vec<_> =
        conditions.map(|(name, _)| (quoted(&name.name), "a condition finds it missing")).collect();
    conditions.sort();
    conditions.dedup();
    keys.chain(conditions)
        .map(|(name, effect)| {
            format!(
                "the gateway and forward-auth cannot supply {name}, so there {effect}; send it to /v1/check, or use \
                 `ip`, `method`, `host`, `path`, `header.NAME`, `query.NAME` or `cookie.NAME`"
            )
        })
        .collect()
}

/// False only when the two rules' conditions plainly exclude each other.
fn may_overlap(first: &Rule, second: &Rule) -> bool {
    !first.when.0.iter().any(|(attribute, one)| {
        second.when.0.iter().any(|(other_attribute, other)| {
            attribute.name == other_attribute.name && are_disjoint(one, other)
        })
    })
}

fn are_disjoint(first: &Condition, second: &Condition) -> bool {
    let (Some(first), Some(second)) = (first.literal_starts(), second.literal_starts()) else { return false };
    let covers = |(start, open): &(&[u8], bool), (other, _): &(&[u8], bool)| {
        start == other || *open && other.starts_with(start)
    };
    !first.iter().any(|one| second.iter().any(|other| covers(one, other) || covers(other, one)))
}
