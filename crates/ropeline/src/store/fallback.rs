//! Deciding without the shared store, as each rule's `on_store_error` says.

use super::memory::MemoryStore;
use super::{Call, Claim, Claims, Reading};
use crate::decision::Decision;
use crate::quota::OnStoreError;

#[derive(Debug)]
pub(crate) struct Fallback {
    pub(crate) local: MemoryStore,
    pub(crate) nodes: u64,
}

impl Fallback {
    pub(crate) fn decide(
        &self,
        call: &Call,
        read: impl FnOnce(&[Claim], u64, &[Reading]) -> Decision,
    ) -> Decision {
        if let Some(closed) = call.claims.iter().find(|claim| fails_closed(claim)) {
            return Decision::unavailable(closed, call.now);
        }
        self.local.run_then(call.action, &self.shares(call), call.now, read).degraded()
    }

    pub(crate) fn shares(&self, call: &Call) -> Claims {
        call.claims.iter().filter_map(|claim| self.share(claim)).collect()
    }

    /// The claim on this node's share, if its rule counts here.
    pub(crate) fn share(&self, claim: &Claim) -> Option<Claim> {
        let is_local = claim.quota.rule.on_store_error == OnStoreError::Local;
        is_local.then(|| Claim { quota: claim.quota.share(self.nodes), ..*claim })
    }
}

pub(crate) fn fails_closed(claim: &Claim) -> bool {
    claim.quota.rule.on_store_error == OnStoreError::Deny && !claim.quota.rule.shadow
}
