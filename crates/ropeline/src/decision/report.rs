//! What came of running an action on claims. A decision, each rule's verdict, Envoy's statuses, an inspection
//! and the metrics are all functions of one report.

use std::borrow::Cow;
use std::time::Duration;

use smallvec::SmallVec;
use smol_str::SmolStr;

use super::{Decision, Outcome, Reason, RunningPenalty, delay, retry_after};
use crate::algorithm::{MAX_USED, Meter, Snapshot};
use crate::error::StoreError;
use crate::limit::Algorithm;
use crate::policy::Policy;
use crate::quota::RuleId;
use crate::store::call::Detail;
use crate::store::{Action, Answer, Claim, Reading};

/// Every limit's reading after one action.
#[derive(Debug)]
pub struct Report<'a> {
    pub(crate) policy: &'a Policy,
    pub(crate) action: Action,
    /// In the order in which they were asked. If the store failed, some are claims on this node's shares.
    pub(crate) claims: Cow<'a, [Claim]>,
    /// It has a reading for each claim.
    pub(crate) answer: Answer,
    /// Set if the store did not answer, which left the action to `on_store_error`.
    pub(crate) failure: Option<Box<StoreFailure>>,
    /// How long a store outside this process was waited for, if one was called.
    pub(crate) store_took: Option<Duration>,
    /// Set if an exception blocks the request. The report then has no claims.
    pub(crate) blocked_until: Option<u64>,
}

/// A running lockout. Nothing extends one, so its end tells it from the key's others.
#[derive(Debug, Clone, Copy)]
pub struct Lockout {
    /// The rule's position in the policy.
    pub rule: usize,
    /// The digest of the key.
    pub key: u128,
    /// In microseconds since the epoch.
    pub until: u64,
}

#[derive(Debug)]
pub(crate) struct StoreFailure {
    pub(crate) error: StoreError,
    /// The claims as the store was given them, on the whole limits.
    pub(crate) asked: Vec<Claim>,
}

impl<'a> Report<'a> {
    /// The report of an action that this process answered by itself.
    #[inline]
    pub(crate) fn new(policy: &'a Policy, action: Action, claims: &'a [Claim], answer: Answer) -> Self {
        Self {
            policy,
            action,
            claims: claims.into(),
            answer,
            failure: None,
            store_took: None,
            blocked_until: None,
        }
    }

    /// The answer to the request.
    #[inline]
    pub fn decision(&self) -> Decision {
        match (&self.claims[..], &self.answer.readings[..], &self.failure) {
            ([claim], [reading], None) if self.action.is_request() && !claim.is_unanswered() => {
                self.decision_of(claim, *reading)
            }
            _ => self.decision_on(|_| true),
        }
    }

    /// The answer that the request would have got from only those claims whose position `is_chosen`.
    pub fn decision_on(&self, is_chosen: impl Fn(usize) -> bool) -> Decision {
        let (now, degraded) = (self.answer.now, self.is_degraded());
        if let Some(until) = self.blocked_until {
            return Decision::blocked(now, until);
        }
        let chosen = || (0..self.claims.len()).filter(|&position| is_chosen(position));
        let closed =
            || chosen().map(|position| &self.claims[position]).find(|claim| self.has_failed_closed(claim));
        if self.failed_closed() {
            let rule = closed().map(|claim| self.policy.short_name(claim.quota.rule.id).clone());
            let outcome = if rule.is_some() { Outcome::Unavailable } else { Outcome::Allowed };
            return Decision {
                outcome,
                rule: rule.unwrap_or_default(),
                degraded,
                ..Decision::unlimited(now)
            };
        }

        // A correction is made even on a counter that is overdrawn.
        let has_room = |reading: &Reading| reading.fitted || !self.action.is_request();
        let read = || chosen().filter_map(|position| self.reading(position));
        let is_allowed = read().all(|(claim, reading)| has_room(reading) || claim.quota.rule.shadow);
        let (mut shown, mut delay, mut shadow_denied) = (None, 0, SmallVec::<[RuleId; 8]>::new());
        for (claim, reading) in read() {
            if claim.quota.rule.shadow {
                if !has_room(reading) && shadow_denied.last() != Some(&claim.quota.rule.id) {
                    shadow_denied.push(claim.quota.rule.id);
                }
                continue;
            }
            let algorithm = claim.limit().algorithm;
            if algorithm == Algorithm::Penalty {
                continue;
            }
            let penalty = if is_allowed { None } else { self.penalty_of(claim) };
            let severity = match is_allowed {
                // A slot is reported only if no rate applies.
                true if !algorithm.is_rate() => MAX_USED - reading.after.remaining(claim.limit(), now),
                true => u64::MAX - reading.after.remaining(claim.limit(), now),
                false if claim.quota.is_too_costly(claim.cost()) => u64::MAX,
                false => retry_after(claim.limit(), &reading.after, now, claim.cost())
                    .max(penalty.map_or(0, |penalty| penalty.time_left)),
            };
            // Of limits that matter equally, the first is reported.
            if shown.is_none_or(|(most, _, _, _)| severity > most) {
                shown = Some((severity, claim, reading, penalty));
            }
            if is_allowed {
                delay = delay.max(self.delay(claim, reading));
            }
        }
        let mut decision = match shown {
            Some((_, claim, reading, penalty)) => {
                Decision { penalty, ..self.decision_of(claim, Reading { fitted: is_allowed, ..*reading }) }
            }
            None => Decision::unlimited(now),
        };
        if !shadow_denied.is_empty() {
            let names = shadow_denied.iter().flat_map(|&id| ["\n", self.policy.rule_name(id)]);
            decision.shadow_denied = names.skip(1).collect::<SmolStr>().as_str().into();
        }
        decision.delay = delay;
        decision.degraded = degraded;
        decision
    }

    /// What each rule made of the request, given the decision on the whole.
    #[inline]
    pub fn verdicts(&self, decision: &Decision) -> impl Iterator<Item = Verdict<'a>> {
        let (overall, mut next) = (decision.outcome, 0);
        crate::store::call::by_rule(&self.claims).map(move |claims| {
            let (positions, Claim { quota, key, .. }) = (next..next + claims.len(), &claims[0]);
            next = positions.end;
            let (mut outcome, mut reason, mut wait) = (Outcome::Allowed, None, 0);
            for (claim, reading) in positions.filter_map(|position| self.reading(position)) {
                if !reading.fitted && outcome != Outcome::TooCostly {
                    outcome = Outcome::of(&claim.quota, claim.cost(), false);
                    // A rate that refuses outranks the slots, whose wait is only a guess.
                    if reason != Some(Reason::Rate) {
                        reason = Some(Reason::of(claim.limit(), self.penalty_of(claim)));
                    }
                }
                wait = wait.max(self.delay(claim, reading));
            }
            let was_delayed = outcome == Outcome::Allowed && wait > 0;
            match overall {
                Outcome::Unavailable if self.has_failed_closed(&claims[0]) => outcome = overall,
                Outcome::QueueFull if was_delayed && !quota.rule.shadow => outcome = overall,
                _ => {}
            }
            Verdict {
                rule: self.policy.rule_name(quota.rule.id),
                position: quota.rule.id.position(),
                is_shadow: quota.rule.shadow,
                key: *key,
                outcome,
                reason: reason.filter(|_| outcome == Outcome::Limited),
                delay: if was_delayed && overall == Outcome::Allowed { wait } else { 0 },
            }
        })
    }

    /// The claim at a position with its reading. There is none if the store failed and the claim's rule does
    /// not count on this node.
    #[inline]
    pub(crate) fn reading(&self, position: usize) -> Option<(&Claim, &Reading)> {
        let claim = self.claims.get(position).filter(|claim| !self.has_failed(claim) || claim.fails_local());
        claim.zip(self.answer.readings.get(position))
    }

    /// The lockouts that this action could have started, and that are running after it.
    #[inline]
    pub(crate) fn lockouts(&self) -> impl Iterator<Item = Lockout> {
        self.claims.iter().zip(&self.answer.readings).filter_map(|(claim, reading)| {
            let (Detail::Lockout(_), Snapshot::Penalty(penalty)) = (claim.detail, &reading.after) else {
                return None;
            };
            let lockout = Lockout { rule: claim.rule_position(), key: claim.key, until: penalty.until };
            (penalty.time_left(self.answer.now) > 0).then_some(lockout)
        })
    }

    /// The claims as the store was given them, on the whole limits.
    pub(crate) fn asked(&self) -> &[Claim] {
        self.failure.as_ref().map_or(&self.claims, |failure| &failure.asked)
    }

    pub(crate) fn store_error(&self) -> Option<&StoreError> {
        self.failure.as_ref().map(|failure| &failure.error)
    }

    /// The lockout or pause of a claim's rule and key, if one is running.
    pub(crate) fn penalty_of(&self, claim: &Claim) -> Option<RunningPenalty> {
        let position = self.claims.iter().rposition(|other| other.key == claim.key)?;
        let Snapshot::Penalty(penalty) = self.reading(position)?.1.after else { return None };
        let rule = self.policy.rules.get(claim.rule_position());
        let is_lockout =
            rule.and_then(|rule| rule.ending.as_ref()).is_some_and(|ending| ending.lockout.is_some());
        Some(RunningPenalty { time_left: penalty.time_left(self.answer.now), is_lockout })
            .filter(|it| it.time_left > 0)
    }

    /// Whether the store or a table failed.
    pub(crate) fn is_degraded(&self) -> bool {
        self.failure.is_some() || self.policy.may_wait && self.claims.iter().any(Claim::is_unanswered)
    }

    #[inline]
    fn has_failed(&self, claim: &Claim) -> bool {
        self.failure.is_some() || claim.is_unanswered()
    }

    fn has_failed_closed(&self, claim: &Claim) -> bool {
        self.has_failed(claim) && claim.fails_closed()
    }

    /// Whether a rule with `on_store_error: deny` lacks the store, or one lacks a table with `on_error: deny`.
    pub(crate) fn failed_closed(&self) -> bool {
        self.is_degraded() && self.claims.iter().any(|claim| self.has_failed_closed(claim))
    }

    /// The report with its own copy of the claims.
    pub(crate) fn keep<'p>(self, policy: &'p Policy) -> Report<'p> {
        let Self { action, claims, answer, failure, store_took, blocked_until, .. } = self;
        Report {
            policy,
            action,
            claims: claims.into_owned().into(),
            answer,
            failure,
            store_took,
            blocked_until,
        }
    }

    #[inline]
    fn decision_of(&self, claim: &Claim, reading: Reading) -> Decision {
        let rule = self.policy.short_name(claim.quota.rule.id);
        Decision::of_one(rule, &claim.quota, claim.cost(), self.answer.now, reading)
    }

    #[inline]
    fn delay(&self, claim: &Claim, reading: &Reading) -> u64 {
        delay(claim.limit(), claim.cost(), reading.after, self.answer.now)
    }
}

#[cfg(test)]
impl Decision {
    /// The decision on a check of claims that belong to no policy.
    pub(crate) fn new(claims: &[Claim], now: u64, readings: &[Reading]) -> Self {
        static POLICY: std::sync::LazyLock<Policy> =
            std::sync::LazyLock::new(|| crate::Limit::from_rate(crate::Rate::per_second(0)).into());
        Report::new(&POLICY, Action::Check, claims, Answer { now, readings: readings.into() }).decision()
    }
}

/// What one rule made of one request.
#[derive(Debug, Clone, Copy)]
pub struct Verdict<'a> {
    rule: &'a str,
    pub(crate) position: usize,
    is_shadow: bool,
    key: u128,
    outcome: Outcome,
    reason: Option<Reason>,
    delay: u64,
}

impl<'a> Verdict<'a> {
    /// The rule's name.
    #[inline]
    pub fn rule(&self) -> &'a str {
        self.rule
    }

    /// Whether the rule only reports what it would refuse.
    #[inline]
    pub fn is_shadow(&self) -> bool {
        self.is_shadow
    }

    /// The rule's own answer, whatever the other rules said and even if it is a shadow rule.
    #[inline]
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// Why the rule has no room, if its outcome is [`Outcome::Limited`].
    #[inline]
    pub fn reason(&self) -> Option<Reason> {
        self.reason
    }

    /// The wait in this rule's leaky buckets, if the request was allowed.
    #[inline]
    pub fn delay(&self) -> Duration {
        Duration::from_micros(self.delay)
    }

    /// A digest of the rule's name and the request's key, to count by client without keeping the key. Compare
    /// it only with others from the same limiter.
    #[inline]
    pub fn key_digest(&self) -> u128 {
        self.key
    }
}
