//! The commonest call by far: a check of one claim, on a counter that already has a slot.
//!
//! It takes one lookup. It is compiled once for each algorithm, down to the
//! reading of its result, so that the state stays in registers. With `LoneLimit`, that more than
//! halved the time of a decision. `Inner::run_one` serves every other case.

use super::MemoryStore;
use super::limits::LimitId;
use super::slot::{Head, HeapSlot, Slot};
use crate::algorithm::{Compact, Meter, State};
use crate::limit::Algorithm;
use crate::quota::Quota;
use crate::store::settle::check_alone;
use crate::store::{Action, Claim, Reading};

impl MemoryStore {
    /// Checks one claim, and gives `read` the time used and the reading. The claim comes in its parts, which
    /// spares a copy of the quota.
    #[inline]
    pub(crate) fn check_one<T>(
        &self,
        quota: &Quota,
        key: u128,
        cost: u64,
        now: u64,
        read: impl FnOnce(u64, Reading) -> T,
    ) -> T {
        match quota.limit.algorithm {
            _ if quota.limit.capacity == 0 => self.check_plainly(quota, key, cost, now, read),
            Algorithm::Concurrent | Algorithm::Penalty => self.check_plainly(quota, key, cost, now, read),
            Algorithm::TokenBucket | Algorithm::LeakyBucket => {
                self.check_in_place(Slot::bucket, quota, key, cost, now, read)
            }
            Algorithm::FixedWindow => self.check_in_place(Slot::fixed_window, quota, key, cost, now, read),
            Algorithm::SlidingCounter => {
                self.check_in_place(Slot::sliding_counter, quota, key, cost, now, read)
            }
            Algorithm::SlidingLog => match self.check_log_in_place(quota, key, cost, now) {
                Some((now, reading)) => read(now, reading),
                None => self.check_plainly(quota, key, cost, now, read),
            },
        }
    }

    /// Falls back to the plain way if the counter has no slot yet, or its limit has changed.
    #[inline(always)]
    fn check_in_place<C: Compact, T>(
        &self,
        unpack: impl Fn(&Slot) -> C,
        quota: &Quota,
        key: u128,
        cost: u64,
        now: u64,
        read: impl FnOnce(u64, Reading) -> T,
    ) -> T {
        let ((index, fingerprint), limit_id) = (self.0.locate(key, quota), LimitId::preferred_by(quota));
        let mut shard = self.0.shards[index].0.lock();
        let now = shard.now.max(now);
        shard.now = now;
        let Some(slot) = shard.slot(fingerprint).filter(|slot| slot.head.limit_id() == limit_id) else {
            drop(shard);
            return self.check_plainly(quota, key, cost, now, read);
        };
        let mut counter = unpack(slot);
        let reading = check_alone(quota, cost, now, &mut counter);
        *slot = Slot::pack(Head::new(fingerprint, limit_id, !reading.fitted), &reading.after);
        drop(shard);
        self.0.maintain(now);
        read(now, reading)
    }

    /// The same for a log, which never has `count_denied`.
    #[inline(never)]
    fn check_log_in_place(&self, quota: &Quota, key: u128, cost: u64, now: u64) -> Option<(u64, Reading)> {
        let ((index, fingerprint), limit_id) = (self.0.locate(key, quota), LimitId::preferred_by(quota));
        let (now, reading) = self.0.with_shard(index, now, |shard| {
            let (limit, now) = (&quota.limit, shard.now);
            let check = |HeapSlot { head, state }: &mut HeapSlot| {
                let State::Log(log) = state else { return None };
                (head.limit_id() == limit_id).then(|| {
                    let fitted = log.fits(limit, now, cost);
                    if fitted && cost > 0 {
                        log.charge(limit, now, cost);
                    }
                    *head = Head::new(fingerprint, limit_id, !fitted);
                    (now, Reading { fitted, after: State::Log(log.summary(limit, now, cost)) })
                })
            };
            shard.with_heap_slot(fingerprint, check)?
        })?;
        self.0.maintain(now);
        Some((now, reading))
    }

    #[inline(never)]
    fn check_plainly<T>(
        &self,
        quota: &Quota,
        key: u128,
        cost: u64,
        now: u64,
        read: impl FnOnce(u64, Reading) -> T,
    ) -> T {
        let (now, reading) = self.0.run_one(Action::Check, &Claim::new(*quota, key, cost as i64), now);
        read(now, reading)
    }
}
