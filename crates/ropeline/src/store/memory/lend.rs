//! Sharing the memory limit with the views of synced counters.

use std::sync::atomic::Ordering::Relaxed;

use super::MemoryStore;

impl MemoryStore {
    /// Counts memory that is held elsewhere against this store's limit, evicting counters if need be.
    /// It lends half at the most, to keep room for `on_store_error: local`.
    pub(crate) fn lend(&self, bytes: usize, now: u64) -> bool {
        let within_half = |lent| Some(lent + bytes).filter(|&lent| lent <= self.0.budget / 2);
        let granted = self.0.lent.try_update(Relaxed, Relaxed, within_half).is_ok();
        if granted {
            self.0.bytes.fetch_add(bytes, Relaxed);
            self.0.keep_house(now);
        }
        granted
    }

    pub(crate) fn take_back(&self, bytes: usize) {
        self.0.lent.fetch_sub(bytes, Relaxed);
        self.0.bytes.fetch_sub(bytes, Relaxed);
    }
}
