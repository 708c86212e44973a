//! The units that this node has admitted on one counter, and that Redis has not acknowledged.

use smallvec::SmallVec;

use crate::limit::{Algorithm, Limit};

/// Units that travel in one report.
#[derive(Debug, Clone, Copy)]
pub(super) struct Batch {
    /// Rises with each batch of a counter.
    pub(super) id: u64,
    pub(super) units: u64,
    /// When the last of them was admitted, by Redis's clock. All are of one window.
    pub(super) at: u64,
    sent: bool,
}

#[derive(Debug, Default)]
pub(super) struct Ledger {
    batches: SmallVec<[Batch; 4]>,
    last_id: u64,
    /// Units of reports that may or may not have run. They are never sent again, so other nodes may never
    /// see them: they take up drift for as long as they count.
    in_doubt: u64,
    in_doubt_until: u64,
}

impl Ledger {
    /// Oldest first.
    pub(super) fn batches(&self) -> &[Batch] {
        &self.batches
    }

    /// Units that are yet to be sent, or on their way.
    pub(super) fn open(&self) -> u64 {
        self.batches.iter().map(|batch| batch.units).sum()
    }

    pub(super) fn unsent(&self) -> u64 {
        self.batches.iter().filter(|batch| !batch.sent).map(|batch| batch.units).sum()
    }

    /// All that takes up drift.
    pub(super) fn held(&self, time: u64) -> u64 {
        self.open() + self.in_doubt(time)
    }

    fn in_doubt(&self, time: u64) -> u64 {
        if time < self.in_doubt_until { self.in_doubt } else { 0 }
    }

    pub(super) fn add(&mut self, limit: &Limit, time: u64, units: u64) {
        let window = |time| limit.rate.period.window_at(time);
        match self.batches.last_mut() {
            Some(last) if !last.sent && (limit.algorithm.is_bucket() || window(last.at) == window(time)) => {
                (last.units, last.at) = (last.units + units, time);
            }
            _ => {
                self.last_id += 1;
                self.batches.push(Batch { id: self.last_id, units, at: time, sent: false });
            }
        }
    }

    /// The first batch by whose acknowledgement so many units are freed, and whether it is yet to be sent.
    pub(super) fn freeing(&self, units: u64) -> Option<(u64, bool)> {
        let mut freed = 0;
        let enough = self.batches.iter().find(|batch| {
            freed += batch.units;
            freed >= units
        });
        enough.map(|batch| (batch.id, !batch.sent))
    }

    pub(super) fn send(&mut self) -> impl Iterator<Item = Batch> {
        self.batches.iter_mut().filter(|batch| !batch.sent).map(|batch| {
            batch.sent = true;
            *batch
        })
    }

    /// Redis has the batch.
    pub(super) fn close(&mut self, id: u64) {
        self.batches.retain(|batch| batch.id != id);
    }

    /// Redis certainly lacks the batch, so it can go again.
    pub(super) fn take_back(&mut self, id: u64) {
        self.batches.iter_mut().filter(|batch| batch.id == id).for_each(|batch| batch.sent = false);
    }

    /// Nobody can tell whether Redis has the batch.
    pub(super) fn doubt(&mut self, limit: &Limit, time: u64, id: u64) {
        if let Some(batch) = self.batches.iter().find(|batch| batch.id == id) {
            self.in_doubt = self.in_doubt(time) + batch.units;
            self.in_doubt_until = self.in_doubt_until.max(counts_until(limit, batch.at));
        }
        self.close(id);
    }

    /// Gives up everything. Ids go on rising, so that a late answer finds no batch of its own.
    pub(super) fn clear(&mut self) {
        *self = Self { last_id: self.last_id, ..Self::default() };
    }

    /// Gives up what could not be sent for so long that it no longer counts.
    pub(super) fn drop_outdated(&mut self, limit: &Limit, time: u64) {
        self.batches.retain(|batch| batch.sent || time < counts_until(limit, batch.at));
    }
}

/// When units admitted at `at` stop counting. A bucket has no such moment, so it gets its memory: a
/// period, or the time that it takes to drain if that is longer.
pub(super) fn counts_until(limit: &Limit, at: u64) -> u64 {
    let period = limit.rate.period;
    match limit.algorithm {
        Algorithm::FixedWindow => period.start_of(period.window_at(at) + 1),
        Algorithm::SlidingCounter => period.start_of(period.window_at(at) + 2),
        _ => at + period.micros() * limit.capacity.div_ceil(limit.rate.count.max(1)),
    }
}
