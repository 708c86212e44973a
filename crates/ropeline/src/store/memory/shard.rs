//! One lock's worth of counters: small enough to grow or sweep without a pause.

use super::slot::{Head, LogSlot, Slot};
use super::table::{Fingerprint, Table};
use crate::algorithm::{Meter, State, Used};
use crate::limit::Algorithm;
use crate::quota::Quota;

/// How much a counter deserves to be kept: its usage over its capacity. Zero means drained.
pub(super) type Worth = f32;

/// Added for a client that is being refused, which no flood of new keys may then displace.
const THROTTLED: Worth = 2.0;

/// In this order, what a decision writes shares the lock's cache line, so only one line passes between cores.
#[derive(Debug, Default)]
#[repr(C)]
pub(super) struct Shard {
    /// The latest time seen here. A thread may read the clock and then lose the race for the lock.
    pub(super) now: u64,
    slots: Table<Slot>,
    logs: Table<LogSlot>,
    log_bytes: usize,
}

impl Shard {
    #[inline(always)]
    pub(super) fn slot(&mut self, fingerprint: Fingerprint) -> Option<&mut Slot> {
        self.slots.get_mut(fingerprint)
    }

    /// Hands out a counter. A log is moved out, so [`Shard::put`] must follow.
    #[inline]
    pub(super) fn take(&mut self, fingerprint: Fingerprint, algorithm: Algorithm) -> State {
        if algorithm == Algorithm::SlidingLog {
            let log =
                self.logs.get_mut(fingerprint).map(|slot| std::mem::take(&mut slot.log)).unwrap_or_default();
            self.log_bytes -= log.heap_bytes();
            return State::Log(log);
        }
        self.slots
            .get_mut(fingerprint)
            .map_or_else(|| State::unused(algorithm), |slot| slot.unpack(algorithm))
    }

    /// Stores a counter. `refused` is `None` when the call was no request, and changes nothing there.
    #[inline]
    pub(super) fn put(
        &mut self,
        fingerprint: Fingerprint,
        quota: &Quota,
        state: State,
        refused: Option<bool>,
    ) {
        // A quota of zero shares its window with others, and must not make it look drained or full.
        let head = |old: Head| match refused {
            Some(refused) if quota.limit.capacity > 0 => Head::new(fingerprint, quota, refused),
            _ => old.without_state(),
        };
        match state {
            State::Log(log) if let Some(slot) = self.logs.get_mut(fingerprint) => {
                self.log_bytes += log.heap_bytes();
                *slot = LogSlot { head: head(slot.head), log };
            }
            state if let Some(slot) = self.slots.get_mut(fingerprint) => {
                *slot = Slot::pack(head(slot.head), &state)
            }
            state if state.used(&quota.limit, self.now).is_at_most(0) => {}
            state => self.insert(Head::new(fingerprint, quota, refused == Some(true)), state),
        }
    }

    fn insert(&mut self, head: Head, state: State) {
        if let State::Log(log) = state {
            if self.logs.is_full() {
                self.drop_drained();
                self.logs.fit(1);
            }
            self.log_bytes += log.heap_bytes();
            self.logs.insert(LogSlot { head, log });
        } else {
            if self.slots.is_full() {
                self.drop_drained();
                self.slots.fit(1);
            }
            self.slots.insert(Slot::pack(head, &state));
        }
    }

    /// Drops drained counters, and gives back the memory if they were most.
    pub(super) fn sweep(&mut self) {
        self.drop_drained();
        self.slots.shrink_if_sparse();
        self.logs.shrink_if_sparse();
    }

    /// Drops the counters that `keep` refuses, and gives back their memory.
    pub(super) fn evict(&mut self, mut keep: impl FnMut(Worth) -> bool) {
        self.retain(|head, used, quota| keep(worth(head, used, quota)));
        self.slots.shrink_to_dense();
        self.logs.shrink_to_dense();
    }

    fn drop_drained(&mut self) {
        self.retain(|_, used, _| !used.is_at_most(0));
    }

    fn retain(&mut self, mut keep: impl FnMut(&Head, Used, &Quota) -> bool) {
        let (quotas, now) = (Quota::all(), self.now);
        self.slots.retain(|slot| {
            let quota = quotas[slot.head.quota_id()];
            keep(&slot.head, slot.used(&quota.limit, now), quota)
        });
        self.logs.retain(|LogSlot { head, log }| {
            let quota = quotas[head.quota_id()];
            log.forget_expired(&quota.limit, now);
            keep(head, log.used(&quota.limit, now), quota)
        });
        self.log_bytes = self.logs.iter().map(|slot| slot.log.heap_bytes()).sum();
    }

    /// Adds the worth and the size of each counter to `found`.
    pub(super) fn survey(&self, found: &mut Vec<(Worth, usize)>) {
        let quotas = Quota::all();
        found.extend(self.slots.iter().map(|slot| {
            let quota = quotas[slot.head.quota_id()];
            (worth(&slot.head, slot.used(&quota.limit, self.now), quota), size_of::<Slot>())
        }));
        found.extend(self.logs.iter().map(|LogSlot { head, log }| {
            let quota = quotas[head.quota_id()];
            (worth(head, log.used(&quota.limit, self.now), quota), size_of::<LogSlot>() + log.heap_bytes())
        }));
    }

    pub(super) fn len(&self) -> usize {
        self.slots.len() + self.logs.len()
    }

    #[inline]
    pub(super) fn bytes(&self) -> usize {
        self.slots.bytes() + self.logs.bytes() + self.log_bytes
    }
}

#[inline]
fn worth(head: &Head, used: Used, quota: &Quota) -> Worth {
    if used.is_at_most(0) {
        return 0.0;
    }
    let share = (used.approximate() / quota.limit.capacity as f64) as Worth;
    // Once half the capacity is free again, a refusal is old news.
    share + if head.was_refused() && share > 0.5 { THROTTLED } else { 0.0 }
}
