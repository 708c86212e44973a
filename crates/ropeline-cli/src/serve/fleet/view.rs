//! `GET /v1/fleet`: the reports of all nodes, joined.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use ropeline::unstable::{Handle, block_on, check_rule_name, fullest_limits};
use ropeline::{Limiter, UsageOfLimit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Fleet;
use super::report::{Node, Report, Requests};
use crate::serve::observe::{RefusedKey, fullest_first, in_force};

const MAX_KEYS: usize = 20;
/// So many keys have their counters read, to find the closest among them.
const MAX_CANDIDATES: usize = 100;

/// All the nodes that share this node's Redis and namespace.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct FleetView {
    /// Whether the store is Redis. With a memory store, this covers one node.
    pub shared: bool,
    /// Whether Redis did not answer, so that this covers one node.
    pub degraded: bool,
    /// This node, then the others by name.
    pub nodes: Vec<Node>,
    /// The digest of the policy that the most nodes have.
    pub usual_policy: String,
    /// The sums over `nodes`.
    pub requests: Requests,
    /// The keys refused most in the last five minutes, those of shadow rules included.
    pub most_refused: Vec<RefusedKey>,
    /// Of the keys seen lately, those with the largest share of a limit in use now.
    pub closest: Vec<CloseKey>,
}

/// A key, and the limit of which it has used the largest share.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CloseKey {
    pub rule: String,
    /// Masked where it is a secret.
    pub key: String,
    /// The key's digest.
    pub id: String,
    /// Names the key to `/v1/inspect`, `/v1/reset` and `/v1/exceptions`.
    pub handle: String,
    /// It is above 100 if the counter is overdrawn.
    pub percent: u64,
    pub usage: UsageOfLimit,
}

/// The keys that are asked for, from the query.
#[derive(Default)]
pub struct Wanted {
    rule: Option<String>,
    least_percent: u64,
}

impl Wanted {
    /// The error is a sentence for people.
    pub fn parse(query: &str, limiter: &Limiter) -> Result<Self, String> {
        let mut wanted = Self::default();
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            match &*name {
                "rule" => {
                    check_rule_name(limiter.policy(), &value).map_err(|error| error.to_string())?;
                    wanted.rule = Some(value.into());
                }
                "over" if let Ok(percent) = value.parse() => wanted.least_percent = percent,
                _ => return Err("The query takes `rule=NAME` and `over=PERCENT`, a whole number.".into()),
            }
        }
        Ok(wanted)
    }

    fn covers(&self, rule: &str) -> bool {
        self.rule.as_deref().is_none_or(|wanted| wanted == rule)
    }
}

impl Fleet {
    /// It blocks until Redis has answered.
    pub fn view(&self, wanted: &Wanted) -> FleetView {
        let others = self.roster.as_ref().map(|roster| roster.others());
        let readable =
            others.iter().flatten().flatten().filter_map(|report| serde_json::from_slice(report).ok());
        let mut reports: Vec<Report> = readable.collect();
        reports.sort_by(|one, other| one.node.name.cmp(&other.node.name));
        reports.insert(0, self.report(self.reporter.node(&self.observer, &self.current)));
        let limiter = self.current.limiter();
        FleetView {
            shared: others.is_some(),
            degraded: matches!(others, Some(Err(_))),
            usual_policy: usual_policy(&reports),
            requests: reports.iter().map(|report| report.node.requests).sum(),
            most_refused: most_refused(&reports, wanted, &limiter),
            closest: closest(&reports, wanted, &limiter),
            nodes: reports.into_iter().map(|report| report.node).collect(),
        }
    }
}

/// Between policies that are equally common, every node must choose alike, so the oldest node's counts.
fn usual_policy(reports: &[Report]) -> String {
    let nodes = || reports.iter().map(|report| &report.node);
    let peers = |node: &Node| nodes().filter(|other| other.policy == node.policy).count();
    nodes()
        .max_by_key(|node| (peers(node), Reverse(node.started_ms)))
        .map(|node| node.policy.clone())
        .unwrap_or_default()
}

fn most_refused(reports: &[Report], wanted: &Wanted, limiter: &Limiter) -> Vec<RefusedKey> {
    // A key under a rule that only other nodes have could not be looked up here.
    let is_in_force = in_force(limiter.policy());
    let mut merged = HashMap::<&str, RefusedKey>::default();
    for key in reports.iter().flat_map(|report| &report.most_refused) {
        if wanted.covers(&key.rule) && is_in_force(&key.rule, key.shadow) {
            let sum = merged.entry(&key.id).or_insert_with(|| RefusedKey { refusals: 0, ..key.clone() });
            sum.refusals = sum.refusals.saturating_add(key.refusals);
        }
    }
    let mut keys: Vec<_> = merged.into_values().collect();
    keys.sort_by(|one, other| (other.refusals, &one.id).cmp(&(one.refusals, &other.id)));
    let (shadow, enforced): (Vec<_>, Vec<_>) = keys.into_iter().partition(|key| key.shadow);
    enforced.into_iter().take(MAX_KEYS).chain(shadow.into_iter().take(MAX_KEYS)).collect()
}

fn closest(reports: &[Report], wanted: &Wanted, limiter: &Limiter) -> Vec<CloseKey> {
    let candidates = reports.iter().flat_map(|report| &report.fullest);
    let candidates = candidates
        .filter_map(|(handle, share)| Some((Arc::new(Handle::parse(limiter, handle).ok()?), *share)));
    let candidates = fullest_first(candidates.filter(|(handle, _)| wanted.covers(handle.rule())).collect());
    let handles: Vec<_> =
        candidates.into_iter().take(MAX_CANDIDATES).map(|(handle, _)| Arc::unwrap_or_clone(handle)).collect();
    let keys =
        handles.iter().zip(block_on(fullest_limits(limiter, &handles))).filter_map(|(handle, usage)| {
            let usage = usage.filter(|usage| usage.used > 0)?;
            Some(CloseKey {
                rule: handle.rule().into(),
                key: handle.key().into(),
                id: format!("{:032x}", handle.digest()),
                handle: handle.to_string(),
                percent: usage.used.saturating_mul(100).checked_div(usage.limit)?,
                usage,
            })
        });
    let mut keys: Vec<_> = keys.filter(|key| key.percent >= wanted.least_percent).collect();
    keys.sort_by(|one, other| (other.percent, &one.id).cmp(&(one.percent, &other.id)));
    keys.truncate(MAX_KEYS);
    keys
}
