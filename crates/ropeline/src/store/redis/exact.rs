//! Every call decided by Redis, within the timeout.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use smallvec::SmallVec;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::lanes::{Lanes, Outcome};
use super::spanning::{self, Split};
use crate::error::StoreError;
use crate::store::call::USUAL_CLAIMS;
use crate::store::synced::Remote;
use crate::store::{Answer, Call, Claim, Reply, Store};

#[derive(Clone)]
pub(super) struct Exact {
    pub(super) lanes: Arc<Lanes>,
    timeout: Duration,
    errors: Arc<AtomicU64>,
}

impl Exact {
    pub(super) fn new(lanes: Arc<Lanes>, timeout: Duration) -> Self {
        Self { lanes, timeout, errors: Arc::default() }
    }

    pub(super) fn errors(&self) -> u64 {
        self.errors.load(Relaxed)
    }

    async fn run_in_time(&self, call: &Call) -> Outcome {
        // The timer is the store's, so the caller needs no runtime.
        let limited = {
            let _context = self.lanes.runtime.enter();
            tokio::time::timeout(self.timeout, self.route(call))
        };
        let late = |_| Err(StoreError::new(format!("Redis did not answer within {:?}", self.timeout)));
        limited.await.unwrap_or_else(late)
    }

    async fn route(&self, call: &Call) -> Outcome {
        let slots: SmallVec<[u16; USUAL_CLAIMS]> =
            call.claims.iter().map(|claim| self.lanes.slot_of(claim)).collect();
        let Some(&slot) = slots.first() else { return Ok(Answer { now: call.now, ..Answer::default() }) };
        if slots.iter().any(|other| *other != slot) {
            return self.run_in_parts(call, Split::BySlot).await;
        }
        match self.lanes.submit(slot, call.clone()).await {
            Err(error) if slots.len() > 1 && self.lanes.is_moving(slot, &error) => {
                self.run_in_parts(call, Split::ByCounter).await
            }
            outcome => outcome,
        }
    }

    /// On a task of its own, the call gives back what it holds even if the caller leaves.
    async fn run_in_parts(&self, call: &Call, split: Split) -> Outcome {
        let (lanes, call, (caller, outcome)) =
            (Arc::clone(&self.lanes), Box::new(call.clone()), oneshot::channel());
        self.lanes.runtime.spawn(async move {
            let result = spanning::run(&lanes, &call, split, || caller.is_closed()).await;
            // Whatever one part says of itself, another may have been charged.
            drop(caller.send(result.map_err(StoreError::new)));
        });
        outcome.await.unwrap_or_else(|_| Err(StoreError::new("the Redis store has stopped")))
    }
}

impl Store for Exact {
    fn run<'a>(&'a self, call: &'a Call) -> Reply<'a> {
        Box::pin(async move {
            self.run_in_time(call).await.inspect_err(|_| _ = self.errors.fetch_add(1, Relaxed))
        })
    }
}

impl Remote for Exact {
    fn is_up(&self) -> bool {
        self.lanes.link.is_up()
    }

    fn is_down_for(&self, claim: &Claim) -> bool {
        self.lanes.link.check_up(self.lanes.slot_of(claim)).is_err()
    }

    fn timeout(&self) -> Duration {
        self.timeout
    }

    fn runtime(&self) -> &Handle {
        &self.lanes.runtime
    }
}
