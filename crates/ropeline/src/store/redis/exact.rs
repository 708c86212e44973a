//! Every call decided by Redis, within the timeout.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::lanes::{Lanes, Outcome};
use super::spanning::{self, Split};
use crate::error::StoreError;
use crate::store::deadline::{by, late};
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

    async fn in_time(&self, work: impl Future<Output = Outcome>) -> Outcome {
        let outcome = by(&self.lanes.runtime, Instant::now() + self.timeout, work).await;
        outcome.unwrap_or_else(|| Err(late(self.timeout)))
    }

    async fn route(&self, call: &Call) -> Outcome {
        let mut slots = call.claims.iter().map(|claim| self.lanes.slot_of(claim));
        let Some(slot) = slots.next() else { return Ok(Answer::without_readings(call.now)) };
        if slots.any(|other| other != slot) {
            return self.in_time(self.run_in_parts(call, Split::BySlot)).await;
        }
        // The timeout starts after this, so that a busy thread is not taken for a slow Redis.
        let submitted = self.lanes.submit_in_company(slot, call).await;
        let outcome = async {
            match submitted.await {
                Err(error) if call.claims.len() > 1 && self.lanes.is_moving(slot, &error) => {
                    self.run_in_parts(call, Split::ByCounter).await
                }
                outcome => outcome,
            }
        };
        self.in_time(outcome).await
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
        Box::pin(async move { self.route(call).await.inspect_err(|_| _ = self.errors.fetch_add(1, Relaxed)) })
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
