//! Deciding without the shared store, as each rule's `on_store_error` says.

use super::memory::MemoryStore;
use super::{Call, Claim, Claims};
use crate::decision::Decision;
use crate::quota::OnStoreError;

#[derive(Debug)]
pub(crate) struct Fallback {
    pub(crate) local: MemoryStore,
    pub(crate) nodes: u64,
}

impl Fallback {
    pub(crate) fn decide(&self, call: &Call) -> Decision {
        let with =
            |setting| call.claims.iter().filter(move |claim| claim.quota.rule.on_store_error == setting);
        if let Some(closed) = with(OnStoreError::Deny).find(|claim| !claim.quota.rule.shadow) {
            return Decision::unavailable(closed, call.now);
        }
        let share = |claim: &Claim| Claim { quota: claim.quota.share(self.nodes), ..*claim };
        let claims: Claims = with(OnStoreError::Local).map(share).collect();
        self.local.run_then(call.action, &claims, call.now, Decision::new).degraded()
    }
}
