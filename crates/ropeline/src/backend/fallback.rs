//! Deciding without the shared store, as each rule's `on_store_error` says.

use crate::decision::Decision;
use crate::quota::OnStoreError;
use crate::store::memory::MemoryStore;
use crate::store::{Call, Claim, Claims, Reading};

#[derive(Debug)]
pub(crate) struct Fallback {
    pub(crate) local: MemoryStore,
    pub(crate) nodes: u64,
}

impl Default for Fallback {
    fn default() -> Self {
        Self { local: MemoryStore::new(), nodes: 1 }
    }
}

impl Fallback {
    pub(crate) fn decide(
        &self,
        call: &Call,
        read: impl FnOnce(&[Claim], u64, &[Reading]) -> Decision,
    ) -> Decision {
        match call.claims.iter().find(|claim| claim.fails_closed()) {
            Some(closed) => Decision::unavailable(closed, call.now),
            None => self.run_then(call, read).degraded(),
        }
    }

    /// Runs a call on this node's shares.
    pub(super) fn run_then<T>(&self, call: &Call, read: impl FnOnce(&[Claim], u64, &[Reading]) -> T) -> T {
        let shares: Claims = call.claims.iter().filter_map(|claim| self.share(claim)).collect();
        self.local.run_then(call.action, &shares, call.now, read)
    }

    /// The claim on this node's share, if its rule counts here.
    pub(crate) fn share(&self, claim: &Claim) -> Option<Claim> {
        let is_local = claim.quota.rule.on_store_error == OnStoreError::Local;
        is_local.then(|| Claim { quota: claim.quota.share(self.nodes), ..*claim })
    }
}
