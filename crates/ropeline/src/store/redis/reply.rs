//! Reads the counters in the script's reply. They have the stored layout, which `docs/reference/redis-format.md`
//! describes.

use std::cmp::Reverse;

use crate::algorithm::{Bucket, FixedWindow, MAX_USED, Penalty, SlidingCounter, SlidingLog, Slots, State};
use crate::clock::MAX_TIME;
use crate::limit::{Algorithm, Limit};
use crate::store::Claim;
use crate::store::call::Detail;

pub(super) struct ReplyReader<'a>(&'a [u8]);

impl<'a> ReplyReader<'a> {
    pub(super) fn new(reply: &'a [u8]) -> Self {
        Self(reply)
    }

    pub(super) fn is_finished(&self) -> bool {
        self.0.is_empty()
    }

    /// Every number takes seven bytes, little-endian.
    fn number(&mut self) -> Option<u64> {
        let mut bytes = [0; 8];
        bytes[..7].copy_from_slice(self.0.split_off(..7)?);
        Some(u64::from_le_bytes(bytes))
    }

    fn units(&mut self) -> Option<u64> {
        self.number().map(|units| units.min(MAX_USED))
    }

    pub(super) fn time(&mut self) -> Option<u64> {
        self.number().filter(|time| *time <= MAX_TIME)
    }

    /// The script's time, and then those of counters, if it did nothing because it lacks their windows.
    pub(super) fn unplaced_times(mut self) -> Option<Vec<u64>> {
        self.0 = self.0.strip_prefix(&[0xff; 7])?;
        Some(std::iter::from_fn(|| self.time()).collect())
    }

    /// A counter and its time, which is later than `now` if Redis's clock has stepped back.
    pub(super) fn counter(&mut self, limit: &Limit, now: u64) -> Option<(State, u64)> {
        let _version = self.0.split_off_first()?;
        let (time, first, rest) = (self.time()?, self.number()?, self.units()?);
        let (units, period) = (first.min(MAX_USED), limit.rate.period);
        let state = match limit.algorithm {
            Algorithm::TokenBucket | Algorithm::LeakyBucket => {
                let level = u128::from(units) * u128::from(period.micros()) + u128::from(rest);
                State::Bucket(Bucket::with_level(limit, time, level))
            }
            Algorithm::FixedWindow => {
                State::Fixed(FixedWindow { window: period.window_at(time), count: units })
            }
            Algorithm::SlidingCounter => State::Sliding(SlidingCounter {
                window: period.window_at(time),
                current: units,
                previous: rest,
            }),
            Algorithm::Penalty => State::Penalty(Penalty { until: first, lockouts: rest }),
            Algorithm::SlidingLog | Algorithm::Concurrent => State::unused(limit.algorithm),
        };
        Some((state, time.max(now)))
    }

    /// Builds slots that give this claim the same answers as the whole set would.
    pub(super) fn outlined_slots(&mut self, claim: &Claim) -> Option<State> {
        let (count, is_held) = (self.units()?, *self.0.split_off_first()? == 1);
        let own = match claim.detail {
            Detail::Slot(id) if is_held => Some(id),
            _ => None,
        };
        Some(State::Slots(Slots::outline(count, own)))
    }

    /// Builds a log of at most three entries that gives this claim the same answers as the whole log would.
    /// Returns it with the log's time.
    pub(super) fn outlined_log(&mut self, claim: &Claim) -> Option<(State, u64)> {
        let (time, mut used, capacity) = (self.time()?, self.units()?, claim.limit().capacity);
        // Each pair is a usage, and the time of the entry whose expiry brings the log down to it.
        let mut points = [
            (capacity.checked_sub(claim.cost()), self.time()?),
            (used.min(capacity).checked_sub(1), self.time()?),
            (Some(0), self.time()?),
        ];
        points.sort_by_key(|(left, _)| Reverse(*left));
        let mut log = SlidingLog::default();
        for (left, at) in points {
            if let Some(left) = left.filter(|left| *left < used) {
                // The script counted these entries as in the window, so a damaged time must not make one
                // expire here.
                log.append(
                    at.max((time + 1).saturating_sub(claim.limit().rate.period.micros())),
                    used - left,
                );
                used = left;
            }
        }
        Some((State::Log(log), time))
    }
}
