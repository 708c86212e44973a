//! A store outside this process, with what a limiter keeps beside it.

use std::sync::Arc;

use super::fallback::Fallback;
use super::{Action, Call, Claim, Reading, Store};
use crate::clock::Clock;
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

    pub(crate) async fn ask(&self, call: Call) -> Decision {
        match self.store.run(&call).await {
            Ok(answer) if answer.readings.len() == call.claims.len() => {
                Decision::new(&call.claims, answer.now, &answer.readings)
            }
            _ => self.fallback.decide(&call, Decision::new),
        }
    }
}
