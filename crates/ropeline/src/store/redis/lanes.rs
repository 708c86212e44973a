//! Group commit: the calls that are waiting for one Cluster slot share a run of the script.
//!
//! There is no timer. A call that finds its lane free leaves at once, and those that arrive while it is
//! busy leave together. Off Cluster there is one lane.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::sync::Arc;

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

/// Keeps Redis busy with one run of the script for about 2 ms, or 5 ms if all are logs.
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
}

#[derive(Default)]
struct Lane {
    queue: VecDeque<Job>,
    senders: usize,
}

struct Job {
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
        let queued = self.enqueue(slot, Job { call, caller });
        async move {
            queued?;
            outcome.await.unwrap_or_else(|_| Err(StoreError::new("the Redis store has stopped")))
        }
    }

    fn enqueue(self: &Arc<Self>, slot: u16, job: Job) -> Result<(), StoreError> {
        self.link.check_up(slot)?;
        if job.call.claims.len() > MOST_CLAIMS_PER_CALL {
            return Err(StoreError::not_run(format!("a request meets over {MOST_CLAIMS_PER_CALL} limits")));
        }
        let mut traffic = self.traffic.lock();
        if traffic.waiting >= MOST_WAITING {
            return Err(StoreError::not_run(format!("{MOST_WAITING} requests are waiting for Redis")));
        }
        traffic.waiting += 1;
        let lane = traffic.lanes.entry(slot).or_default();
        let needs_sender = lane.senders < BATCHES_IN_FLIGHT;
        lane.senders += usize::from(needs_sender);
        lane.queue.push_back(job);
        drop(traffic);
        if needs_sender {
            self.runtime.spawn(Arc::clone(self).send_until_empty(slot));
        }
        Ok(())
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
        let Some(first) = lane.queue.front() else {
            lane.senders -= 1;
            if lane.senders == 0 {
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
        Some(lane.queue.drain(..count).collect())
    }

    async fn run(&self, slot: u16, jobs: &[Job]) -> Result<Vec<Answer>, StoreError> {
        self.link.check_up(slot)?;
        let batch = Batch::new(jobs.iter().map(|job| &job.call).collect());
        let reply = self.link.eval(slot, &batch.keys(&self.keys), &batch.argument()).await?;
        batch.answers(&reply).ok_or_else(|| StoreError::new("Redis gave a reply that is not the script's"))
    }
}

fn deliver(jobs: Vec<Job>, answers: Result<Vec<Answer>, StoreError>) {
    let callers = jobs.into_iter().map(|job| job.caller);
    match answers {
        Ok(answers) => callers.zip(answers).for_each(|(caller, answer)| drop(caller.send(Ok(answer)))),
        Err(error) => callers.for_each(|caller| drop(caller.send(Err(error.clone())))),
    }
}
