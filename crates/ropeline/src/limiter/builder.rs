//! Putting a limiter together.

use std::fmt;
use std::sync::Arc;

use super::Limiter;
use crate::backend::{Backend, Fallback};
use crate::clock::{Clock, ManualClock};
use crate::policy::Policy;
use crate::store::Store;
use crate::store::memory::MemoryStore;

/// Chooses a [`Limiter`]'s store and clock.
#[must_use]
pub struct LimiterBuilder {
    policy: Policy,
    store: Option<Arc<dyn Store>>,
    fallback: Option<Fallback>,
    clock: Option<ManualClock>,
}

impl LimiterBuilder {
    pub(super) fn new(policy: Policy) -> Self {
        Self { policy, store: None, fallback: None, clock: None }
    }

    /// Where the counters live. The default is a new [`MemoryStore`].
    pub fn store(self, store: impl Store) -> Self {
        Self { store: Some(Arc::new(store)), ..self }
    }

    /// Where rules with `on_store_error: local` count while the store fails, each on its share among so
    /// many `nodes`. What rules with `sync` keep on this node counts against its memory limit too. The
    /// default is a new [`MemoryStore`], and one node.
    pub fn fallback(self, local: MemoryStore, nodes: u32) -> Self {
        Self { fallback: Some(Fallback { local, nodes: nodes.max(1).into() }), ..self }
    }

    /// Takes the time from a clock that you set.
    pub fn clock(self, clock: ManualClock) -> Self {
        Self { clock: Some(clock), ..self }
    }

    /// Makes the limiter.
    pub fn build(self) -> Limiter {
        let store = self.store.unwrap_or_else(|| Arc::new(MemoryStore::new()));
        let clock = self.clock.map_or_else(Clock::steady, Clock::Manual);
        let backend = Backend::new(store, self.fallback, &clock);
        Limiter {
            policy: Arc::new(self.policy),
            digester: backend.digester(),
            backend,
            clock,
            lines: Arc::default(),
        }
    }
}

impl fmt::Debug for LimiterBuilder {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("LimiterBuilder").field("policy", &self.policy).finish_non_exhaustive()
    }
}
