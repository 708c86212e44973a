//! The steps of a decision one by one, for an entry point that makes or changes claims itself.

use crate::decision::report::Report;
use crate::policy::OWN_LIMIT_RULE;
use crate::quota::{Quota, RuleId, Terms};
use crate::store::{Action, Claim, Claims};
use crate::{Attributes, Cost, Limit, Limiter};

/// What a claim holds. A custom store is given claims too, and needs none of this.
pub trait ClaimExt {
    /// Whether it stands for a rule that lacks an answer from a table.
    fn is_unanswered(&self) -> bool;
    /// Whether its counter is under one of the five algorithms, and not slots or a penalty.
    fn is_on_a_rate(&self) -> bool;
    fn limit(&self) -> &Limit;
    fn cost(&self) -> u64;
    /// The digest of the rule's name and the key.
    fn key_digest(&self) -> u128;
}

impl ClaimExt for Claim {
    fn is_unanswered(&self) -> bool {
        Claim::is_unanswered(self)
    }

    fn is_on_a_rate(&self) -> bool {
        self.quota.limit.algorithm.is_rate()
    }

    fn limit(&self) -> &Limit {
        &self.quota.limit
    }

    fn cost(&self) -> u64 {
        Claim::cost(self)
    }

    fn key_digest(&self) -> u128 {
        self.key
    }
}

/// Something that belongs to one rule.
pub trait OfRule {
    /// Where the rule stands in its policy, from 0.
    fn rule_position(&self) -> usize;
}

impl OfRule for Claim {
    fn rule_position(&self) -> usize {
        Claim::rule_position(self)
    }
}

impl OfRule for crate::Verdict<'_> {
    fn rule_position(&self) -> usize {
        self.position
    }
}

/// Makes an adjustment, and names the rules that it touched.
pub async fn adjust<'a>(
    limiter: &'a Limiter,
    request: &impl Attributes,
    amount: &crate::Adjustment,
) -> Result<(crate::Adjusted, Vec<&'a str>), crate::Error> {
    let mut claims = Claims::new();
    limiter.claim(request, amount, &mut claims).await;
    let adjusted = limiter.adjust_claims(&claims, amount).await?;
    let touched = crate::limiter::adjust::rules_touched(&claims);
    Ok((adjusted, touched.map(|rule| limiter.policy().rule_name(rule)).collect()))
}

/// Fills an empty list with a claim for each limit that a request meets, once its lookups have been answered.
#[inline]
pub async fn claim(
    limiter: &Limiter,
    request: &(impl Attributes + ?Sized),
    cost: &Cost,
    claims: &mut Claims,
) {
    limiter.claim(request, cost, claims).await;
}

/// The same, for one amount in every unit. A negative amount is a refund.
#[inline]
pub async fn claim_amount(limiter: &Limiter, request: &impl Attributes, amount: i64, claims: &mut Claims) {
    limiter.claim(request, &amount, claims).await;
}

/// Whether any of a request's claims, as they are now, is on the key with this digest.
pub fn has_key(limiter: &Limiter, request: &impl Attributes, digest: u128) -> bool {
    let mut claims = Claims::new();
    limiter.claim_now(request, &0, &mut claims);
    claims.iter().any(|claim| claim.key == digest)
}

/// A claim with the rule, key and amount of one of a request's, under a different limit. That takes on the rule's
/// time zone and first day.
pub fn with_limit(limiter: &Limiter, request: &impl Attributes, claim: &Claim, limit: Limit) -> Claim {
    match limiter.policy().rules.get(claim.rule_position()).filter(|_| !claim.is_unanswered()) {
        Some(rule) => Claim { quota: rule.on_calendar(limit, &limiter.view(request)), ..*claim },
        None => *claim,
    }
}

/// A claim that belongs to no rule, and is reported under [`OWN_LIMIT_RULE`].
pub fn own_claim(limiter: &Limiter, key: &[u8], limit: Limit, amount: i64) -> Claim {
    let terms = Terms { id: RuleId::new(usize::MAX, OWN_LIMIT_RULE), ..Terms::default() };
    Claim::new(Quota::new(terms, limit), limiter.digester.digest(key), amount)
}

/// Runs an action on claims, with `on_store_error` applied.
#[inline]
pub fn run<'a>(
    limiter: &'a Limiter,
    action: Action,
    claims: &'a [Claim],
) -> impl Future<Output = Report<'a>> {
    limiter.run(action, claims)
}
