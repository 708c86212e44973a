//! The claims of a call's descriptors, merged so that each counter has one.
//!
//! Descriptors that differ are views of one request, so a counter that several of them meet is charged
//! once, by the largest of their hits: a rule for the whole site counts requests, not descriptors. A
//! descriptor that is repeated exactly adds up, as it does in Envoy's reference service.

use foldhash::HashMap;
use ropeline::store::{Claim, CounterId};
use ropeline::unstable::{self, ClaimExt, ClaimSet, Claims, MAX_AMOUNT, OfRule, Report};
use ropeline::{Algorithm, Decision, Limit, LimitError, Limiter, Rate};
use smallvec::SmallVec;

use super::descriptor::Descriptor;
use super::units::unit_of;

pub struct MergedClaims {
    pub charges: Vec<Claim>,
    pub refunds: Vec<Claim>,
    /// For each descriptor, the counters that it meets, sorted.
    counters: SmallVec<[SmallVec<[CounterId; 2]>; 2]>,
}

impl MergedClaims {
    /// It is an error if a descriptor's own limit does not suit the rule whose limits it replaces.
    pub async fn of(limiter: &Limiter, descriptors: &[Descriptor<'_>]) -> Result<Self, LimitError> {
        let (mut charges, mut refunds, mut counters) =
            (ClaimSet::default(), ClaimSet::default(), SmallVec::new());
        for descriptor in descriptors {
            let repeats = descriptors.iter().filter(|other| descriptor.repeats(other));
            let hits = repeats.map(|other| other.hits).fold(0, u64::saturating_add);
            let (mut claims, mut met) = (Claims::new(), SmallVec::new());
            claim(limiter, descriptor, hits, &mut claims).await?;
            for claim in &claims {
                if descriptor.is_refund { &mut refunds } else { &mut charges }.add(claim);
                met.push(claim.counter_id());
            }
            met.sort_unstable();
            counters.push(met);
        }
        let mut charges = charges.into_claims();
        if descriptors.len() > 1 {
            // Of limits that matter equally, a decision reports the first in the file.
            let first_of_key: HashMap<u128, usize> =
                charges.iter().enumerate().rev().map(|(index, claim)| (claim.key_digest(), index)).collect();
            charges.sort_by_cached_key(|claim| {
                // A limit that belongs to no rule has the last position, and wraps round to come first.
                ((claim.rule_position() as u32).wrapping_add(1), first_of_key[&claim.key_digest()])
            });
        }
        Ok(Self { charges, refunds: refunds.into_claims(), counters })
    }

    /// What the limits of one descriptor say, in the report on `claims`. A descriptor can have room although
    /// another refuses the call.
    pub fn decision_for(&self, descriptor: usize, claims: &[Claim], report: &Report<'_>) -> Decision {
        report.decision_on(|position| {
            self.counters[descriptor].binary_search(&claims[position].counter_id()).is_ok()
        })
    }
}

/// The key with this digest as people may see it, from the descriptor that brought it.
pub fn shown_key(
    limiter: &Limiter,
    descriptors: &[Descriptor<'_>],
    rule: usize,
    digest: u128,
) -> Option<String> {
    let descriptor = descriptors.iter().find(|descriptor| {
        unstable::has_key(limiter, descriptor, digest)
            || descriptor
                .unresolved()
                .is_some_and(|unresolved| unstable::has_key(limiter, &unresolved, digest))
            || unstable::own_claim(limiter, &descriptor.identity(), Rate::per_second(0).into(), 0)
                .key_digest()
                == digest
    })?;
    Some(unstable::show_key(limiter, rule, descriptor).unwrap_or_else(|| descriptor.show()))
}

/// Fills an empty list with one descriptor's claims.
async fn claim(
    limiter: &Limiter,
    descriptor: &Descriptor<'_>,
    hits: u64,
    claims: &mut Claims,
) -> Result<(), LimitError> {
    // Any cost above the largest capacity is too costly alike.
    let amount = match descriptor.is_refund {
        true => -(hits.min(MAX_AMOUNT) as i64),
        false => hits.min(2 * MAX_AMOUNT) as i64,
    };
    unstable::claim_amount(limiter, descriptor, amount, claims).await;
    // Envoy forwards `/files/../x` as it came, and the application may serve it as `/x` or from `/files`. This
    // service cannot answer 400, so the request meets the rules of both readings.
    if let Some(unresolved) = descriptor.unresolved() {
        let mut more = Claims::new();
        unstable::claim_amount(limiter, &unresolved, amount, &mut more).await;
        more.retain(|extra| claims.iter().all(|claim| claim.rule_position() != extra.rule_position()));
        claims.extend(more);
        claims.sort_by_key(Claim::rule_position);
    }
    let Some(rate) = descriptor.limit else { return Ok(()) };

    let is_replaced = |claim: &Claim| {
        claim.is_on_a_rate() && descriptor.is_read_by(limiter.policy(), claim.rule_position())
    };
    let mut replaced: Vec<Claim> = claims.iter().copied().filter(is_replaced).collect();
    claims.retain(|claim| !is_replaced(claim));
    // A rule's claims are neighbours and share its key, so this keeps the first limit of each rule.
    replaced.dedup_by_key(|claim| claim.key_digest());
    for claim in &replaced {
        claims.push(unstable::with_limit(limiter, descriptor, claim, at_rate(claim.limit(), rate)?));
    }
    // A rule's claims must stand together, with its penalty last.
    claims.sort_by_key(|claim| (claim.rule_position(), !claim.is_on_a_rate()));
    if replaced.is_empty() {
        claims.push(unstable::own_claim(limiter, &descriptor.identity(), rate.into(), amount));
    }
    Ok(())
}

/// A limit with this rate, and the algorithm of the one that it replaces if the rate allows that.
fn at_rate(replaced: &Limit, rate: Rate) -> Result<Limit, LimitError> {
    match replaced.algorithm() {
        // Envoy's WEEK and YEAR are lengths of time, unless they replace that period of the calendar.
        _ if replaced.rate().period().is_none() && unit_of(replaced.rate()) == unit_of(rate) => {
            Ok(unstable::with_count(replaced.rate(), rate.count())?.into())
        }
        _ if rate.count() == 0 || rate.period().is_none() => Ok(rate.into()),
        Algorithm::LeakyBucket => Limit::leaky_bucket(rate, replaced.capacity().max(1)),
        algorithm => Limit::new(rate, algorithm),
    }
}
