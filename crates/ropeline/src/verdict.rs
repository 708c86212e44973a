//! Each rule's own part in a decision, for counting by rule and by client.

use std::time::Duration;

use crate::algorithm::Meter;
use crate::attributes::Attributes;
use crate::limit::Algorithm;
use crate::policy::Policy;
use crate::policy::attribute::View;
use crate::quota::Quota;
use crate::store::settle::is_allowed;
use crate::store::{Claim, Reading};

/// What one rule made of one request.
#[derive(Debug, Clone, Copy)]
pub struct Verdict {
    pub(crate) quota: &'static Quota,
    /// The digest of the rule's name and the request's key.
    pub client: u128,
    /// Whether every limit of the rule had room, whatever the other rules said.
    pub has_room: bool,
    /// The wait in this rule's leaky buckets, if the request was charged to them.
    pub delay: Duration,
}

impl Verdict {
    /// The rule's name.
    pub fn rule(&self) -> &'static str {
        &self.quota.rule.name
    }

    /// The key as people may see it, with secrets masked. It allocates, so ask only for keys worth showing.
    pub fn shown_key(&self, policy: &Policy, request: &(impl Attributes + ?Sized)) -> String {
        let rule = policy.rules.iter().find(|rule| *rule.terms.name == *self.rule());
        rule.map(|rule| rule.key.show(&View::new(request), policy.ipv6_prefix)).unwrap_or_default()
    }
}

/// One verdict for each rule that was consulted, from the answer of any store.
#[inline]
pub(crate) fn verdicts(claims: &[Claim], now: u64, readings: &[Reading]) -> impl Iterator<Item = Verdict> {
    let allowed = is_allowed(claims, readings);
    let mut readings = readings.iter();
    by_rule(claims).map(move |claims| {
        let (mut has_room, mut wait) = (true, 0);
        for (claim, reading) in claims.iter().zip(&mut readings) {
            has_room &= reading.fitted;
            if allowed && claim.limit().algorithm == Algorithm::LeakyBucket {
                wait = wait.max(reading.after.wait_until(claim.limit(), now, claim.cost()));
            }
        }
        let delay = Duration::from_micros(if has_room { wait } else { 0 });
        Verdict { quota: claims[0].quota, client: claims[0].key, has_room, delay }
    })
}

/// A rule's claims stand together, and only they share a key.
#[inline]
pub(crate) fn by_rule(claims: &[Claim]) -> impl Iterator<Item = &[Claim]> {
    claims.chunk_by(|one, next| one.key == next.key)
}
