//! The answer to a request, and the [report] of a store from which it is derived.

pub(crate) mod fields;
pub(crate) mod report;

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::algorithm::{Meter, SLOT_WAIT, Snapshot};
use crate::limit::{Algorithm, Limit};
use crate::quota::Quota;
use crate::rate::{MILLISECOND, SECOND};
use crate::short_text::ShortText;
use crate::store::Reading;

/// The wait that a caller is told when nobody can know it: until the store is back, or the queue has room.
const UNKNOWN_WAIT: u64 = SECOND;

/// What became of a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// Go ahead, after [`Decision::delay`].
    Allowed,
    /// Refused for now; see [`Decision::retry_after`].
    Limited,
    /// The cost is above a limit's capacity, so no wait will help.
    TooCostly,
    /// The store failed, and a rule is set to refuse then.
    Unavailable,
    /// The server had no room to hold the request for its delay. The library's own calls never give this.
    #[doc(hidden)]
    QueueFull,
}

impl Outcome {
    /// The name used in JSON and metrics, such as `too_costly`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Limited => "limited",
            Self::TooCostly => "too_costly",
            Self::Unavailable => "unavailable",
            Self::QueueFull => "queue_full",
        }
    }

    #[inline]
    fn of(quota: &Quota, cost: u64, is_allowed: bool) -> Self {
        match is_allowed {
            true => Self::Allowed,
            false if quota.is_too_costly(cost) => Self::TooCostly,
            false => Self::Limited,
        }
    }
}

/// Why a request is [limited](Outcome::Limited).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// A rate has no room.
    Rate,
    /// Every slot of a `concurrent` limit is taken.
    Concurrency,
    /// The key is locked out.
    Lockout,
    /// The key is paused, as its upstream has asked.
    Paused,
    /// An exception blocks the request, whatever the rules say.
    Blocked,
}

impl Reason {
    /// The name used in JSON and metrics, such as `lockout`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Rate => "rate",
            Self::Concurrency => "concurrency",
            Self::Lockout => "lockout",
            Self::Paused => "paused",
            Self::Blocked => "blocked",
        }
    }

    /// `penalty` is the key's under the limit's rule, if one is running.
    fn of(limit: &Limit, penalty: Option<RunningPenalty>) -> Self {
        match penalty {
            Some(RunningPenalty { is_lockout: true, .. }) => Self::Lockout,
            Some(_) => Self::Paused,
            None if limit.algorithm == Algorithm::Concurrent => Self::Concurrency,
            None => Self::Rate,
        }
    }
}

/// A lockout or a pause that has not ended.
#[derive(Debug, Clone, Copy)]
pub(crate) struct RunningPenalty {
    pub(crate) time_left: u64,
    pub(crate) is_lockout: bool,
}

/// Whether a request may go ahead, and the state of the limit that mattered most.
///
/// That limit is, on refusal, the one with the longest wait, and otherwise the one with the least
/// remaining. Its figures are `None` when no limit applied, the request is blocked, or the outcome is
/// `Unavailable`. Waits are exact to the microsecond.
#[derive(Clone)]
#[must_use = "a refused request must not go ahead"]
pub struct Decision {
    outcome: Outcome,
    pub(crate) degraded: bool,
    now: u64,
    delay: u64,
    /// Empty if no rule is reported.
    rule: ShortText,
    /// The figures need divisions, so they are worked out from this only when they are asked for.
    counter: Option<(Limit, Snapshot)>,
    cost: u64,
    /// The lockout or pause of the reported rule or, if no limit is reported, the block.
    penalty: Option<RunningPenalty>,
    /// The names stand in one string, one on each line, which keeps a decision small.
    shadow_denied: ShortText,
}

impl Decision {
    /// What [`Report::decision`](report::Report::decision) gives for a request that met a single limit.
    #[inline(always)]
    pub(crate) fn of_one(rule: &ShortText, quota: &Quota, cost: u64, now: u64, reading: Reading) -> Self {
        if quota.rule.shadow {
            return Self::of_one_shadow(rule, reading.fitted, now);
        }
        Self {
            outcome: Outcome::of(quota, cost, reading.fitted),
            degraded: false,
            now,
            delay: if reading.fitted { delay(&quota.limit, cost, reading.after, now) } else { 0 },
            rule: rule.clone(),
            counter: Some((quota.limit, reading.after)),
            cost,
            penalty: None,
            shadow_denied: ShortText::default(),
        }
    }

    /// It is never inlined, so that the usual decision is written straight to its place, and not put together first.
    #[inline(never)]
    fn of_one_shadow(rule: &ShortText, has_room: bool, now: u64) -> Self {
        let shadow_denied = if has_room { ShortText::default() } else { rule.clone() };
        Self { shadow_denied, ..Self::unlimited(now) }
    }

    /// The decision on a request that met no limit.
    #[inline]
    pub(crate) fn unlimited(now: u64) -> Self {
        let (outcome, shadow_denied) = (Outcome::Allowed, ShortText::default());
        Self {
            outcome,
            degraded: false,
            now,
            delay: 0,
            rule: ShortText::default(),
            counter: None,
            cost: 0,
            penalty: None,
            shadow_denied,
        }
    }

    pub(crate) fn blocked(now: u64, until: u64) -> Self {
        let block = RunningPenalty { time_left: until.saturating_sub(now).max(1), is_lockout: false };
        Self { outcome: Outcome::Limited, penalty: Some(block), ..Self::unlimited(now) }
    }

    /// Whether the request may go ahead, after [`Decision::delay`].
    #[inline]
    pub fn is_allowed(&self) -> bool {
        self.outcome == Outcome::Allowed
    }

    /// Whether it may, and if not, why.
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// Why it is limited, if that is the outcome.
    pub fn reason(&self) -> Option<Reason> {
        (self.outcome == Outcome::Limited)
            .then(|| self.read(|_, limit| Reason::of(limit, self.penalty)).unwrap_or(Reason::Blocked))
    }

    /// The name of the rule that the figures describe.
    pub fn rule(&self) -> Option<&str> {
        Some(self.rule.as_str()).filter(|name| !name.is_empty())
    }

    /// The limit's capacity.
    pub fn limit(&self) -> Option<u64> {
        self.read(|_, limit| limit.capacity)
    }

    /// The whole units left after this decision.
    pub fn remaining(&self) -> Option<u64> {
        self.read(
            |counter, limit| if self.penalty.is_some() { 0 } else { counter.remaining(limit, self.now) },
        )
    }

    /// The wait until nothing is used.
    pub fn reset(&self) -> Option<Duration> {
        self.read(|counter, limit| match limit.algorithm {
            Algorithm::Concurrent => self.after_penalty(SLOT_WAIT),
            _ => self.after_penalty(counter.reset(limit, self.now)),
        })
    }

    /// The shortest wait after which the same request would pass, if nothing else arrived. `None` when
    /// it was allowed or never can be.
    pub fn retry_after(&self) -> Option<Duration> {
        let wait = match self.outcome {
            Outcome::Allowed | Outcome::TooCostly => None,
            Outcome::Limited => {
                self.read(|counter, limit| retry_after(limit, counter, self.now, self.cost)).or(Some(0))
            }
            Outcome::Unavailable | Outcome::QueueFull => Some(UNKNOWN_WAIT),
        };
        wait.map(|wait| self.after_penalty(wait))
    }

    /// How long an allowed request must wait for its turn in a leaky bucket.
    pub fn delay(&self) -> Duration {
        Duration::from_micros(self.delay)
    }

    /// When the decision was made, by the store's clock.
    pub fn time(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_micros(self.now)
    }

    /// The same in whole milliseconds since the epoch, for [`Adjustment::at_ms`](crate::Adjustment::at_ms).
    pub fn time_ms(&self) -> u64 {
        self.now / MILLISECOND
    }

    /// The shadow rules that would have refused the request.
    pub fn shadow_denied(&self) -> impl Iterator<Item = &str> {
        self.shadow_denied.lines()
    }

    /// Whether the store failed, so that `on_store_error` decided.
    pub fn is_degraded(&self) -> bool {
        self.degraded
    }

    /// Turns an admission into a refusal, because the request cannot be held for its delay.
    pub(crate) fn refuse_for_full_queue(&mut self) {
        (self.outcome, self.delay) = (Outcome::QueueFull, 0);
    }

    /// The limit's rate. A `concurrent` limit has none.
    pub fn rate(&self) -> Option<crate::Rate> {
        self.read(|_, limit| limit.algorithm.is_rate().then(|| limit.rate()))?
    }

    /// The limit's period; for a period of the calendar, the length of this one.
    pub(crate) fn period(&self) -> Option<Duration> {
        self.read(|_, limit| {
            let [start, end] = limit.rate.period.bounds_at(self.now);
            Duration::from_micros(end - start)
        })
    }

    /// The wait until one more unit remains.
    pub(crate) fn more_quota_in(&self) -> Option<Duration> {
        self.read(|counter, limit| self.after_penalty(counter.more_quota_in(limit, self.now)))
    }

    /// [`Decision::time`] in microseconds.
    pub(crate) fn now(&self) -> u64 {
        self.now
    }

    /// The longer of a limit's own wait, and what is left of a lockout or a pause.
    fn after_penalty(&self, wait: u64) -> Duration {
        Duration::from_micros(wait.max(self.penalty.map_or(0, |penalty| penalty.time_left)))
    }

    fn read<T>(&self, figure: impl FnOnce(&Snapshot, &Limit) -> T) -> Option<T> {
        self.counter.as_ref().map(|(limit, counter)| figure(counter, limit))
    }
}

/// In a leaky bucket, a request's turn comes when only its own cost is left.
#[inline]
fn delay(limit: &Limit, cost: u64, counter: Snapshot, now: u64) -> u64 {
    match counter {
        Snapshot::Bucket(bucket) if limit.algorithm == Algorithm::LeakyBucket => {
            bucket.wait_until(limit, now, cost)
        }
        _ => 0,
    }
}

/// The wait for a cost that is within the full capacity.
fn retry_after(limit: &Limit, counter: &Snapshot, now: u64, cost: u64) -> u64 {
    // A cost above one node's share can pass once the store is back.
    counter.retry_after(limit, now, cost).unwrap_or(UNKNOWN_WAIT)
}

impl fmt::Debug for Decision {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Decision")
            .field("outcome", &self.outcome)
            .field("reason", &self.reason())
            .field("rule", &self.rule())
            .field("limit", &self.limit())
            .field("remaining", &self.remaining())
            .field("reset", &self.reset())
            .field("retry_after", &self.retry_after())
            .field("delay", &self.delay())
            .field("time_ms", &self.time_ms())
            .field("shadow_denied", &self.shadow_denied().collect::<Vec<_>>())
            .field("degraded", &self.degraded)
            .finish()
    }
}
