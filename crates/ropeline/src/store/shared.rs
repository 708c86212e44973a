//! A store outside this process, with what a limiter keeps beside it.

use std::sync::Arc;

use super::fallback::{Fallback, fails_closed};
use super::{Action, Call, Claim, Reading, Store, StoreError};
use crate::clock::Clock;
use crate::cost::Adjusted;
use crate::decision::Decision;

pub(crate) struct SharedStore {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) fallback: Fallback,
    /// The same as `store`, when that is Redis.
    #[cfg(feature = "redis")]
    synced: Option<Arc<super::synced::Synced>>,
}

#[cfg_attr(not(feature = "redis"), expect(unused_variables, reason = "only Redis has views"))]
impl SharedStore {
    pub(crate) fn new(store: Arc<dyn Store>, fallback: Fallback, clock: &Clock) -> Self {
        #[cfg(feature = "redis")]
        if let Some(redis) = (&*store as &dyn std::any::Any).downcast_ref::<crate::RedisStore>() {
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

    /// The decision, if it needs no call.
    #[inline]
    pub(crate) fn decide_here<T>(
        &self,
        action: Action,
        claims: &[Claim],
        clock: &Clock,
        read: impl FnOnce(&[Claim], u64, &[Reading]) -> T,
    ) -> Option<T> {
        if claims.is_empty() {
            return Some(read(&[], clock.now(), &[]));
        }
        #[cfg(feature = "redis")]
        if let Some(synced) = &self.synced {
            return synced.decide_here(action, claims, read);
        }
        None
    }

    /// A budget that is charged only afterwards would have no limit in an outage, if this just failed.
    pub(crate) async fn adjust(&self, call: &Call) -> Result<Adjusted, StoreError> {
        match self.store.run(call).await {
            Ok(_) => Ok(Adjusted { is_degraded: false }),
            Err(error) if call.claims.iter().any(fails_closed) => Err(error),
            Err(_) => {
                self.fallback.local.run_then(
                    call.action,
                    &self.fallback.shares(call),
                    call.now,
                    |_, _, _| (),
                );
                Ok(Adjusted { is_degraded: true })
            }
        }
    }

    pub(crate) async fn ask(&self, call: Call) -> Decision {
        match self.store.run(&call).await {
            Ok(answer) if answer.readings.len() == call.claims.len() => {
                Decision::new(&call.claims, answer.now, &answer.readings)
            }
            _ => self.fallback.decide(&call, Decision::new),
        }
    }
}
