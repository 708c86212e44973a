//! Group commit: the calls that are waiting for one Cluster slot share a run of the script.
//!
//! There is no timer. A call lets the other tasks that are ready on its thread join it, and then leaves if its
//! lane is free. Those that find the lane busy leave together. Off Cluster there is one lane.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::future::poll_fn;
use std::mem::replace;
use std::sync::Arc;
use std::task::Poll;

use foldhash::HashMap;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::batch::Batch;
use super::keys::Keys;
use super::link::Link;
use crate::error::StoreError;
use crate::store::{Answer, Call, Claim};

/// Keeps Redis busy with one run of the script for a few milliseconds.
const MOST_CLAIMS_PER_BATCH: usize = 256;
/// One request is never split, and Lua cannot unpack 8,000 keys.
const MOST_CLAIMS_PER_CALL: usize = 4096;
/// With two, Redis runs one batch while the other travels.
const BATCHES_IN_FLIGHT: usize = 2;
const MOST_WAITING: usize = 65_536;

pub(super) type Outcome = Result<Answer, StoreError>;

pub(super) struct Lanes {
    pub(super) link: Link,
    pub(super) runtime: Handle,
    keys: Keys,
    traffic: Mutex<Traffic>,
}

#[derive(Default)]
struct Traffic {
    lanes: HashMap<u16, Lane>,
    /// The calls that are queued or in flight, in all lanes.
    waiting: usize,
    last_number: u64,
}

#[derive(Default)]
struct Lane {
    queue: VecDeque<Job>,
    /// Whether any call in the queue has stopped waiting for company.
    is_due: bool,
    senders: usize,
}

/// Sends a lane's queue on its way when dropped, so that a caller who leaves strands nothing there.
struct Departure<'a> {
    lanes: &'a Arc<Lanes>,
    slot: u16,
    number: u64,
}

struct Job {
    /// Rises along a queue.
    number: u64,
    call: Call,
    caller: oneshot::Sender<Outcome>,
}

impl Lanes {
    pub(super) fn new(link: Link, keys: Keys, runtime: Handle) -> Arc<Self> {
        Arc::new(Self { link, runtime, keys, traffic: Mutex::default() })
    }

    pub(super) fn slot_of(&self, claim: &Claim) -> u16 {
        if self.link.is_cluster() { self.link.slot_of(&self.keys.of(claim)) } else { 0 }
    }

    /// Queues a call whose counters are all in `slot`. If the future is dropped before the call has left,
    /// it never runs.
    pub(super) fn submit(self: &Arc<Self>, slot: u16, call: Call) -> impl Future<Output = Outcome> + use<> {
        let (caller, outcome) = oneshot::channel();
        outcome_of(self.enqueue(slot, call, caller).map(|_departure| outcome))
    }

    /// The same, but the call leaves only when the other ready tasks of this thread have had their turn. On a
    /// busy server that made batches seven times as long, and took a quarter off Redis's time for a decision.
    pub(super) async fn submit_in_company(
        self: &Arc<Self>,
        slot: u16,
        call: &Call,
    ) -> impl Future<Output = Outcome> + use<> {
        let (caller, outcome) = oneshot::channel();
        let departure = self.enqueue(slot, call.clone(), caller);
        yield_once().await;
        outcome_of(departure.map(|_departure| outcome))
    }

    fn enqueue<'a>(
        self: &'a Arc<Self>,
        slot: u16,
        call: Call,
        caller: oneshot::Sender<Outcome>,
    ) -> Result<Departure<'a>, StoreError> {
        self.link.check_up(slot)?;
        if call.claims.len() > MOST_CLAIMS_PER_CALL {
            return Err(StoreError::not_run(format!("a request meets over {MOST_CLAIMS_PER_CALL} limits")));
        }
        let mut traffic = self.traffic.lock();
        if traffic.waiting >= MOST_WAITING {
            return Err(StoreError::not_run(format!("{MOST_WAITING} requests are waiting for Redis")));
        }
        traffic.waiting += 1;
        traffic.last_number += 1;
        let number = traffic.last_number;
        traffic.lanes.entry(slot).or_default().queue.push_back(Job { number, call, caller });
        Ok(Departure { lanes: self, slot, number })
    }

    async fn send_until_empty(self: Arc<Self>, slot: u16) {
        let mut finished = 0;
        while let Some(mut jobs) = self.next_batch(slot, finished) {
            finished = jobs.len();
            jobs.retain(|job| !job.caller.is_closed());
            if jobs.is_empty() {
                continue;
            }
            match self.run(slot, &jobs).await {
                Err(error) if jobs.len() > 1 && self.is_moving(slot, &error) => {
                    let this = &self;
                    let alone = jobs.into_iter().map(|job| async move {
                        let jobs = vec![job];
                        let answers = this.run(slot, &jobs).await;
                        deliver(jobs, answers);
                    });
                    join_all(alone).await;
                }
                answers => deliver(jobs, answers),
            }
        }
    }

    /// Whether a call failed because its slot is on the way to another node, which leaves only calls on a
    /// single counter sure to be served.
    pub(super) fn is_moving(&self, slot: u16, error: &StoreError) -> bool {
        self.link.is_cluster() && !error.may_have_run() && self.link.check_up(slot).is_ok()
    }

    /// Takes the next batch from a lane, or else leaves the lane.
    fn next_batch(&self, slot: u16, finished: usize) -> Option<Vec<Job>> {
        let mut traffic = self.traffic.lock();
        traffic.waiting -= finished;
        let Entry::Occupied(mut entry) = traffic.lanes.entry(slot) else { return None };
        let lane = entry.get_mut();
        let Some(first) = lane.queue.front().filter(|_| lane.is_due) else {
            lane.senders -= 1;
            if lane.senders == 0 && lane.queue.is_empty() {
                entry.remove();
            }
            return None;
        };
        let (time, mut claims) = (first.call.set_time(), 0);
        let fitting = lane.queue.iter().take_while(|job| {
            claims += job.call.claims.len();
            claims <= MOST_CLAIMS_PER_BATCH && job.call.set_time() == time
        });
        let count = fitting.count().max(1);
        lane.is_due = count < lane.queue.len();
        Some(lane.queue.drain(..count).collect())
    }

    async fn run(&self, slot: u16, jobs: &[Job]) -> Result<Vec<Answer>, StoreError> {
        self.link.check_up(slot)?;
        let batch = Batch::new(jobs.iter().map(|job| &job.call).collect());
        let reply = self.link.eval(slot, &batch.keys(&self.keys), &batch.argument()).await?;
        batch.answers(&reply).ok_or_else(|| StoreError::new("Redis gave a reply that is not the script's"))
    }
}

impl Drop for Departure<'_> {
    fn drop(&mut self) {
        let mut traffic = self.lanes.traffic.lock();
        let Some(lane) = traffic.lanes.get_mut(&self.slot) else { return };
        // A call that has left with an earlier one must not hurry those that came after.
        if lane.queue.front().is_none_or(|first| first.number > self.number) {
            return;
        }
        lane.is_due = true;
        if lane.senders < BATCHES_IN_FLIGHT {
            lane.senders += 1;
            drop(traffic);
            self.lanes.runtime.spawn(Arc::clone(self.lanes).send_until_empty(self.slot));
        }
    }
}

/// Goes to the back of the executor's queue. Tokio's `yield_now` would never wake a blocking caller in a task.
async fn yield_once() {
    let mut has_yielded = false;
    let turn = poll_fn(|context| {
        if replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    });
    turn.await;
}

async fn outcome_of(queued: Result<oneshot::Receiver<Outcome>, StoreError>) -> Outcome {
    queued?.await.unwrap_or_else(|_| Err(StoreError::new("the Redis store has stopped")))
}

fn deliver(jobs: Vec<Job>, answers: Result<Vec<Answer>, StoreError>) {
    let callers = jobs.into_iter().map(|job| job.caller);
    match answers {
        Ok(answers) => callers.zip(answers).for_each(|(caller, answer)| drop(caller.send(Ok(answer)))),
        Err(error) => callers.for_each(|caller| drop(caller.send(Err(error.clone())))),
    }
}
