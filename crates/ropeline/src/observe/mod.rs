//! Decisions as the server makes them: each is told to an [`Observer`], whatever its entry point and store.
//!
//! The public methods of [`Limiter`] never come this way, so they pay nothing for it.

mod watch;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::watch::Watch;
use crate::policy::attribute::View;
use crate::quota::Quota;
use crate::store::Claim;
use crate::store::fallback::fails_closed;
use crate::verdict::by_rule;
use crate::{Attributes, Cost, Decision, Limiter, Outcome, Policy};

/// Hears of requests, on the thread that decided them. Dry runs and adjustments are not requests.
pub trait Observer: Send + Sync {
    /// Called once for each request, with no lock held.
    fn observe(&self, event: &Event<'_>);
}

/// The same limiter, with an observer that also outlives a change of policy.
pub fn observed(mut limiter: Limiter, observer: Arc<dyn Observer>) -> Limiter {
    limiter.observer = Some(observer);
    limiter
}

/// [`Limiter::check_async`], observed.
pub async fn check(limiter: &Limiter, request: &impl Attributes, cost: &Cost) -> Decision {
    Watch::start(limiter).check(&limiter.claims(request, cost), request).await
}

/// The name of each rule, in the order of the file, and whether it is a shadow.
pub fn rules(policy: &Policy) -> impl Iterator<Item = (&str, bool)> {
    policy.rules.iter().map(|rule| (&*rule.terms.name, rule.terms.shadow))
}

/// One request, decided.
pub struct Event<'a> {
    /// The answer.
    pub decision: &'a Decision,
    /// The time from reading the request's attributes to the answer.
    pub took: Duration,
    /// The part of it spent waiting for a shared store, if one was called.
    pub store_took: Option<Duration>,
    claims: &'a [Claim],
    refusals: &'a [Refusal],
    show_key: &'a dyn Fn(&Part) -> String,
}

impl Event<'_> {
    /// Whether any limit applied.
    #[inline]
    pub fn met_a_rule(&self) -> bool {
        !self.claims.is_empty()
    }

    /// One for each rule and key that the request met.
    #[inline]
    pub fn parts(&self) -> impl Iterator<Item = Part> {
        by_rule(self.claims).map(|claims| {
            let Claim { quota, key, .. } = claims[0];
            let refusals = || self.refusals.iter().filter(|refusal| refusal.client == key);
            let outcome = if self.decision.outcome() == Outcome::Unavailable && fails_closed(&claims[0]) {
                Outcome::Unavailable
            } else if refusals().next().is_none() {
                Outcome::Allowed
            } else if refusals().any(|refusal| refusal.is_too_costly) {
                Outcome::TooCostly
            } else {
                Outcome::Limited
            };
            Part { quota, client: key, outcome }
        })
    }

    /// A part's key as people may see it, with secrets masked. It allocates, so ask only for keys worth showing.
    pub fn shown_key(&self, part: &Part) -> String {
        (self.show_key)(part)
    }
}

impl fmt::Debug for Event<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Event").field("decision", self.decision).finish_non_exhaustive()
    }
}

/// What one rule made of one key.
#[derive(Debug, Clone, Copy)]
pub struct Part {
    quota: &'static Quota,
    /// The digest of the rule's name and the key.
    pub client: u128,
    /// The rule's own answer, whatever the other rules said and even if it is a shadow.
    pub outcome: Outcome,
}

impl Part {
    /// The rule's name.
    #[inline]
    pub fn rule(&self) -> &'static str {
        &self.quota.rule.name
    }

    /// A small number that always means this rule, to index a table by. A rule may have several.
    #[inline]
    pub fn rule_number(&self) -> usize {
        self.quota.id
    }

    /// Whether the rule only reports.
    #[inline]
    pub fn is_shadow(&self) -> bool {
        self.quota.rule.shadow
    }

    /// `None` if the rule is not the policy's.
    pub(crate) fn key_of(&self, policy: &Policy, request: &impl Attributes) -> Option<String> {
        let rule = policy.rules.iter().find(|rule| *rule.terms.name == *self.rule())?;
        Some(rule.key.show(&View::new(request), policy.ipv6_prefix))
    }
}

/// A limit that had no room.
struct Refusal {
    client: u128,
    is_too_costly: bool,
}
