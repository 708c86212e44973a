//! What a store is asked, and what it answers.

use std::fmt;

use smallvec::SmallVec;

use crate::algorithm::{Escalation, SlotId, Snapshot};
use crate::limit::Limit;
use crate::quota::{OnStoreError, Quota, RuleId, Terms};
use crate::rate::Rate;

/// Something for each limit of a request. Up to eight are decided without allocating.
pub(crate) type Few<T> = SmallVec<[T; 8]>;

/// A rule's claims on one key stand together, with any penalty last, and only they share that key.
pub type Claims = Few<Claim>;

/// Splits claims into those of each rule and key.
#[inline]
pub(crate) fn by_rule(claims: &[Claim]) -> impl Iterator<Item = &[Claim]> {
    claims.chunk_by(|one, next| one.key == next.key)
}

/// Names a counter, alike on every node, without revealing its key. It displays as 32 hex digits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CounterId(pub(crate) u128);

impl fmt::Display for CounterId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:032x}", self.0)
    }
}

/// One limit's part in one request.
#[derive(Debug, Clone, Copy)]
pub struct Claim {
    pub(crate) quota: Quota,
    /// The digest of the rule's name and the key.
    pub(crate) key: u128,
    /// Negative only for a refund.
    pub(crate) amount: i64,
    pub(crate) detail: Detail,
}

/// What a claim needs beyond an amount, to take part in following a request to its end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    None,
    /// The slot to take, renew or free. Without it, a check only needs one to be free.
    Slot(SlotId),
    /// In a finish: the level at which the admission left a bucket, as whole units and the ticks of a further one.
    Level {
        units: u64,
        ticks: u64,
    },
    /// In a finish: a time in the window, or the time of the log's entry, that the admission charged. On Cluster,
    /// the rules of one request are charged at different times.
    ChargedAt(u64),
    /// On a penalty: start this lockout if one of the rule's rates has no room. In a check that is room for the
    /// request, and in a finish room for one more unit.
    Lockout(Escalation),
    /// In a finish, on a penalty: pause the key for so many microseconds.
    Pause(u64),
    /// The request is blocked until this time. Such a claim stands for no counter, and no store is given it.
    BlockedUntil(u64),
}

impl Detail {
    pub(crate) fn level(bucket: &Limit, level: u128) -> Self {
        let unit = u128::from(bucket.rate.period.micros().max(1));
        Self::Level { units: (level / unit) as u64, ticks: (level % unit) as u64 }
    }
}

impl Claim {
    #[inline]
    pub(crate) fn new(quota: Quota, key: u128, amount: i64) -> Self {
        Self { quota, key, amount, detail: Detail::None }
    }

    /// Stands for a rule whose claims are unknown, because a table that it reads has no answer. The table's
    /// `on_error` takes the place of the rule's `on_store_error`.
    pub(crate) fn unanswered(rule: Terms, fails_closed: bool) -> Self {
        let on_store_error = if fails_closed { OnStoreError::Deny } else { OnStoreError::Allow };
        let terms = Terms { id: rule.id, on_store_error, is_unanswered: true, ..Terms::default() };
        Self::new(Quota::new(terms, Rate::per_second(1).into()), rule.id.name_hash.into(), 0)
    }

    /// Stands for an exception that blocks the request.
    pub(crate) fn block(until: u64) -> Self {
        let terms = Terms { id: RuleId::new(usize::MAX, ""), ..Terms::default() };
        Self {
            detail: Detail::BlockedUntil(until),
            ..Self::new(Quota::new(terms, Rate::per_second(1).into()), 0, 0)
        }
    }

    #[inline]
    pub(crate) fn blocked_until(&self) -> Option<u64> {
        if let Detail::BlockedUntil(until) = self.detail { Some(until) } else { None }
    }

    /// Whether it stands for a rule that lacks an answer from a table. No store is given such a claim.
    #[inline]
    pub(crate) fn is_unanswered(&self) -> bool {
        self.quota.rule.is_unanswered
    }

    /// The counter that this claim is on.
    #[inline]
    pub fn counter_id(&self) -> CounterId {
        CounterId(self.key ^ self.quota.identity)
    }

    #[inline]
    pub(crate) fn limit(&self) -> &Limit {
        &self.quota.limit
    }

    #[inline]
    pub(crate) fn cost(&self) -> u64 {
        self.amount.max(0) as u64
    }

    /// Where the claim's rule stands in its policy, from 0.
    #[inline]
    pub(crate) fn rule_position(&self) -> usize {
        self.quota.rule.id.position()
    }

    /// Whether this node counts the claim by itself if the store fails.
    #[inline]
    pub(crate) fn fails_local(&self) -> bool {
        self.quota.rule.on_store_error == OnStoreError::Local
    }

    /// Whether the request is refused if the store fails.
    pub(crate) fn fails_closed(&self) -> bool {
        self.quota.rule.on_store_error == OnStoreError::Deny && !self.quota.rule.shadow
    }
}

/// Claims from several sources, merged so that each counter has one.
#[derive(Debug, Default)]
pub struct ClaimSet {
    claims: Vec<Claim>,
    positions: foldhash::HashMap<CounterId, usize>,
}

impl ClaimSet {
    /// Adds a claim, and returns its position. On one counter, the larger amount and the stricter limit stay.
    pub fn add(&mut self, claim: &Claim) -> usize {
        let position = *self.positions.entry(claim.counter_id()).or_insert_with(|| {
            self.claims.push(*claim);
            self.claims.len() - 1
        });
        let earlier = &mut self.claims[position];
        if claim.amount.abs() > earlier.amount.abs() {
            earlier.amount = claim.amount;
        }
        if claim.limit().capacity < earlier.limit().capacity {
            earlier.quota = claim.quota;
        }
        position
    }

    /// The claims, in the order in which their counters were first met.
    pub fn into_claims(self) -> Vec<Claim> {
        self.claims
    }
}

/// What to do with a call's claims.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Action {
    /// Charge every claim or none.
    Check,
    /// Answer as `Check` would, and store nothing.
    DryRun,
    /// Charge or refund, whatever the usage.
    Adjust { at_ms: Option<u64> },
    /// Forget all usage.
    Reset,
    /// `Check`, for part of a request that is already refused: only `count_denied` charges.
    Refused,
    /// Answer as `Refused` would, and store nothing.
    Peek,
    /// Charge units that were admitted at an earlier time, whatever the usage.
    Report { at: u64 },
    /// Give back what is still held of one claim that was charged at `at`, and left a bucket at `level`.
    Release { at: u64, level: u128 },
    /// End a request that was admitted at `at`. It frees each slot, charges or refunds each amount, and starts the
    /// lockouts and pauses that the claims' details ask for. A slot's reading says whether it was still held.
    Finish { at: u64 },
    /// Start the lease of each slot again. A reading says whether the slot was still held.
    Renew,
}

impl Action {
    /// Whether it asks for a verdict, and does not just correct the usage.
    pub(crate) fn is_request(self) -> bool {
        matches!(self, Self::Check | Self::DryRun | Self::Refused | Self::Peek)
    }
}

/// One atomic piece of work for a store.
#[derive(Debug, Clone)]
pub struct Call {
    pub(crate) action: Action,
    pub(crate) claims: Vec<Claim>,
    pub(crate) now: u64,
    /// Whether `now` is from a manual clock, which overrules a store's own.
    pub(crate) time_is_set: bool,
    /// Lets a `RedisStore` behind a wrapper find the limiter's views.
    #[cfg(feature = "redis")]
    pub(super) sync: Option<std::sync::Arc<super::synced::SyncHandle>>,
}

impl Call {
    pub(crate) fn new(action: Action, claims: Vec<Claim>, now: u64, time_is_set: bool) -> Self {
        Self {
            action,
            claims,
            now,
            time_is_set,
            #[cfg(feature = "redis")]
            sync: None,
        }
    }

    /// The claims, each on a different counter.
    pub fn claims(&self) -> &[Claim] {
        &self.claims
    }

    pub(crate) fn set_time(&self) -> Option<u64> {
        self.time_is_set.then_some(self.now)
    }
}

/// What became of one claim.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Reading {
    /// Whether the cost fitted before anything was charged.
    pub(crate) fitted: bool,
    pub(crate) after: Snapshot,
}

/// The result of a [`Call`], made by [`Call::apply`].
#[derive(Debug, Clone)]
pub struct Answer {
    pub(crate) now: u64,
    /// One for each claim, in order.
    pub(crate) readings: Few<Reading>,
}

impl Answer {
    pub(crate) fn without_readings(now: u64) -> Self {
        Self { now, readings: Few::new() }
    }
}
