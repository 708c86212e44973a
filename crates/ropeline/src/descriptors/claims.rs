//! The claims of a call's descriptors, merged so that each counter has one.
//!
//! Descriptors that differ are views of one request, so a counter that several of them meet is charged
//! once, by the largest of their hits: a rule for the whole site counts requests, not descriptors. A
//! descriptor that is repeated exactly adds up, as it does in Envoy's reference service.

use smallvec::SmallVec;

use super::own_limit::{self, OwnLimitError};
use super::{Descriptor, Entry};
use crate::Limiter;
use crate::observe::Part;
use crate::rate::MAX_AMOUNT;
use crate::store::{Claim, Claims, CounterId};

#[derive(Default)]
pub(super) struct Merged {
    pub(super) charges: Claims,
    pub(super) refunds: Claims,
    /// One for each descriptor, in order.
    pub(super) sources: SmallVec<[Source; 2]>,
}

/// What one descriptor asked for.
pub(super) struct Source {
    pub(super) is_refund: bool,
    pub(super) counters: SmallVec<[CounterId; 2]>,
}

impl Merged {
    pub(super) fn of<E: Entry>(
        limiter: &Limiter,
        descriptors: &[Descriptor<'_, E>],
    ) -> Result<Self, OwnLimitError> {
        let mut merged = Self::default();
        for descriptor in descriptors {
            let repeats = descriptors.iter().filter(|other| descriptor.repeats(other));
            let hits = repeats.map(|other| other.hits).fold(0, u64::saturating_add);
            merged.add(descriptor.is_refund, &claims_of(limiter, descriptor, hits)?);
        }
        if descriptors.len() > 1 {
            // Of limits that matter equally, a decision reports the first in the file.
            let rules = &limiter.policy().rules;
            let place =
                |claim: &Claim| rules.iter().position(|rule| rule.terms.name == claim.quota.rule.name);
            merged.charges.sort_by_key(place);
        }
        Ok(merged)
    }

    fn add(&mut self, is_refund: bool, claims: &[Claim]) {
        let all = if is_refund { &mut self.refunds } else { &mut self.charges };
        for claim in claims {
            merge(all, claim);
        }
        self.sources.push(Source { is_refund, counters: claims.iter().map(Claim::counter_id).collect() });
    }
}

/// Adds a claim, and returns its index. On one counter, the larger amount and the stricter limit stay.
pub(super) fn merge(all: &mut Claims, claim: &Claim) -> usize {
    let Some(index) = all.iter().position(|earlier| earlier.counter_id() == claim.counter_id()) else {
        all.push(*claim);
        return all.len() - 1;
    };
    let earlier = &mut all[index];
    if claim.amount.abs() > earlier.amount.abs() {
        earlier.amount = claim.amount;
    }
    if claim.limit().capacity < earlier.limit().capacity {
        earlier.quota = claim.quota;
    }
    index
}

/// The key of a rule's part in a call, from the descriptor that brought it.
pub(super) fn shown_key<E: Entry>(
    limiter: &Limiter,
    descriptors: &[Descriptor<'_, E>],
    part: &Part,
) -> Option<String> {
    let descriptor = descriptors.iter().find(|descriptor| {
        claims_of(limiter, descriptor, 0)
            .is_ok_and(|claims| claims.iter().any(|claim| claim.key == part.client))
    })?;
    Some(part.key_of(limiter.policy(), descriptor).unwrap_or_else(|| descriptor.show()))
}

fn claims_of<E: Entry>(
    limiter: &Limiter,
    descriptor: &Descriptor<'_, E>,
    hits: u64,
) -> Result<Claims, OwnLimitError> {
    // Any cost above the largest capacity is too costly alike.
    let amount = match descriptor.is_refund {
        true => -(hits.min(MAX_AMOUNT) as i64),
        false => hits.min(2 * MAX_AMOUNT) as i64,
    };
    let (policy, digester, mut claims) = (limiter.policy(), limiter.digester, Claims::new());
    let Some(rate) = descriptor.limit else {
        policy.claim(descriptor, digester, |_, _| Some(amount), &mut claims);
        return Ok(claims);
    };
    let mut replaced = Claims::new();
    policy.claim(
        descriptor,
        digester,
        |rule, _| descriptor.is_read_by(rule).then_some(amount),
        &mut replaced,
    );
    policy.claim(
        descriptor,
        digester,
        |rule, _| (!descriptor.is_read_by(rule)).then_some(amount),
        &mut claims,
    );
    // A rule's claims are neighbours, and share its key.
    replaced.dedup_by_key(|claim| claim.key);
    for claim in &replaced {
        claims.push(Claim { quota: own_limit::quota(Some(claim.quota), rate)?, ..*claim });
    }
    if replaced.is_empty() {
        let key = digester.digest(&descriptor.identity());
        claims.push(Claim { quota: own_limit::quota(None, rate)?, key, amount });
    }
    Ok(claims)
}
