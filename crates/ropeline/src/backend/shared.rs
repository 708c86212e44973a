//! A store outside this process, with what a limiter keeps beside it.

use std::sync::Arc;

use super::Fallback;
use crate::clock::Clock;
use crate::cost::Adjusted;
use crate::decision::Decision;
use crate::store::{Action, Answer, Call, Claim, Reading, Store, StoreError};
#[cfg(feature = "redis")]
use crate::store::{redis::RedisStore, synced::Synced};

pub(crate) struct SharedStore {
    store: Arc<dyn Store>,
    pub(crate) fallback: Fallback,
    /// The same as `store`, when that is Redis.
    #[cfg(feature = "redis")]
    synced: Option<Arc<Synced>>,
}

#[cfg_attr(not(feature = "redis"), expect(unused_variables, reason = "only Redis has views"))]
impl SharedStore {
    pub(super) fn new(store: Arc<dyn Store>, fallback: Fallback, clock: &Clock) -> Self {
        #[cfg(feature = "redis")]
        if let Some(redis) = (&*store as &dyn std::any::Any).downcast_ref::<RedisStore>() {
            let synced = Arc::new(redis.synced(clock.clone(), fallback.local.clone()));
            return Self { store: synced.clone(), fallback, synced: Some(synced) };
        }
        Self {
            store,
            fallback,
            #[cfg(feature = "redis")]
            synced: None,
        }
    }

    /// Decides a request on this node's views, if its rules have `sync` and the views suffice.
    #[inline]
    pub(super) fn by_views<T>(
        &self,
        action: Action,
        claims: &[Claim],
        read: impl FnOnce(&[Claim], u64, &[Reading]) -> T,
    ) -> Option<T> {
        #[cfg(feature = "redis")]
        if let (Some(synced), Action::Check | Action::DryRun) = (&self.synced, action) {
            return synced.decide_here(action, claims, read);
        }
        None
    }

    /// The store's answer, which has a reading for each claim.
    pub(crate) async fn run(&self, call: &Call) -> Result<Answer, StoreError> {
        let answer = self.store.run(call).await?;
        if answer.readings.len() != call.claims.len() {
            return Err(StoreError::new("the store gave the answer of another call"));
        }
        Ok(answer)
    }

    pub(crate) async fn decide(&self, call: Call) -> Decision {
        match self.run(&call).await {
            Ok(answer) => Decision::new(&call.claims, answer.now, &answer.readings),
            Err(_) => self.fallback.decide(&call, Decision::new),
        }
    }

    /// A budget that is charged only afterwards would have no limit in an outage, if this just failed.
    pub(crate) async fn adjust(&self, call: &Call) -> Result<Adjusted, StoreError> {
        match self.run(call).await {
            Ok(_) => Ok(Adjusted { is_degraded: false }),
            Err(error) if call.claims.iter().any(Claim::fails_closed) => Err(error),
            Err(_) => Ok(self.fallback.run_then(call, |_, _, _| Adjusted { is_degraded: true })),
        }
    }
}
