//! Giving memory back: sweeping drained counters, and evicting live ones when the store is full.

use std::sync::atomic::Ordering::Relaxed;

use super::Shared;
use super::shard::Worth;
use crate::rate::SECOND;

/// Every shard is swept once in this time.
const SWEEP_CYCLE: u64 = 30 * SECOND;
/// The most shards that one decision sweeps, when it finds the sweep behind.
pub(super) const SWEEPS_PER_DECISION: usize = 1;
/// An eviction compares at least this many counters, if there are so many.
const SAMPLE: usize = 512;

impl Shared {
    /// Sweeps the shards whose turn has come, up to `most` of them.
    #[cold]
    pub(super) fn sweep_due(&self, now: u64, most: usize) {
        let interval = SWEEP_CYCLE / self.shards.len() as u64;
        let take_turn = |due: u64| (due <= now).then(|| due.max(now.saturating_sub(SWEEP_CYCLE)) + interval);
        for _ in 0..most {
            if self.sweep_due_at.try_update(Relaxed, Relaxed, take_turn).is_err() {
                return;
            }
            let turn = self.next_to_sweep.fetch_add(1, Relaxed);
            self.with_shard(turn % self.shards.len(), now, |shard| shard.sweep());
        }
    }

    /// Evicts until the store is within its budget.
    #[cold]
    pub(super) fn make_room(&self, now: u64) {
        let mut next = self.next_to_evict.lock();
        while self.is_over_budget() {
            let (mut sample, first) = (Vec::new(), *next);
            while sample.len() < SAMPLE && *next - first < self.shards.len() {
                self.with_shard(*next % self.shards.len(), now, |shard| shard.survey(&mut sample));
                *next += 1;
            }
            let (bar, mut ties) = least_worth_keeping(&mut sample);
            let mut evicted = 0;
            let mut keep = |worth: Worth| {
                let goes = worth < bar || worth == 0.0 || (worth == bar && ties > 0);
                ties -= usize::from(goes && worth == bar && ties > 0);
                evicted += u64::from(goes && worth > 0.0);
                !goes
            };
            for turn in first..*next {
                self.with_shard(turn % self.shards.len(), now, |shard| shard.evict(&mut keep));
            }
            self.evictions.fetch_add(evicted, Relaxed);
            if sample.is_empty() {
                return;
            }
        }
    }
}

/// Picks the least worthy eighth of a sample, by size: all below the worth returned, and so many at it.
/// If any counter is drained, only those go.
fn least_worth_keeping(sample: &mut [(Worth, usize)]) -> (Worth, usize) {
    if sample.iter().any(|(worth, _)| *worth == 0.0) {
        return (0.0, 0);
    }
    let Some(last) = sample.len().checked_sub(1) else { return (0.0, 0) };
    let by_worth = |a: &(Worth, usize), b: &(Worth, usize)| a.0.total_cmp(&b.0);
    let mut to_free = sample.iter().map(|(_, bytes)| bytes).sum::<usize>() / 8;
    sample.select_nth_unstable_by(last / 8, by_worth);
    let least = &mut sample[..=last / 8];
    least.sort_unstable_by(by_worth);
    let (mut bar, mut ties) = (0.0, 0);
    for &(worth, bytes) in &*least {
        (bar, ties) = (worth, if worth == bar { ties + 1 } else { 1 });
        to_free = to_free.saturating_sub(bytes);
        if to_free == 0 {
            break;
        }
    }
    (bar, ties)
}
