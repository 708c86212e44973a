//! What the limiter is doing: counts for Prometheus and the dashboard, the most refused keys, and the log.
//!
//! Each thread writes only to its own [`Tally`] and [`Sketch`]. A scrape or a dashboard request sums those of
//! all threads.

mod activity;
mod capacity;
mod fullest;
mod histogram;
mod log;
mod lookups;
mod prometheus;
mod refusal_log;
mod sketch;
mod tally;
mod text_fields;
mod throttled_log;
mod upstream;

use std::{
    io,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use ropeline::unstable::OfRule;
use ropeline::{
    Event, Outcome, Policy, Reason,
    unstable::{Fullness, Handle},
};
use thread_local::ThreadLocal;
use tracing_appender::non_blocking::ErrorCounter;

pub use self::{
    activity::{Activity, RefusedKey, RuleActivity, fullest_first, in_force},
    capacity::{Level, Resource},
    log::{Log, LogArgs},
    throttled_log::ThrottledLog,
    upstream::UpstreamError,
};
use self::{fullest::Fullest, refusal_log::RefusalLog, sketch::Sketch, tally::Tally};

const TICK: Duration = Duration::from_secs(1);

pub struct Observer {
    threads: ThreadLocal<ThreadSlot>,
    refusal_log: RefusalLog,
    lost_log_lines: ErrorCounter,
    /// Whole minutes since the start. Kept by [`Observer::tick`], so that a refusal need not read a clock.
    minute: AtomicU64,
}

/// One thread's statistics, aligned so that two threads never share a cache line. The lock is contended only
/// while a reader copies them.
#[derive(Default)]
#[repr(align(128))]
struct ThreadSlot(Mutex<ThreadStats>);

/// The counts that one thread has recorded.
#[derive(Default)]
struct ThreadStats {
    tally: Tally,
    sketch: Sketch<Handle>,
    fullest: Fullest<Handle>,
    unlogged_refusals: u64,
}

impl ThreadSlot {
    fn lock(&self) -> MutexGuard<'_, ThreadStats> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Observer {
    pub fn start(args: &LogArgs, log: &Log) -> io::Result<Arc<Self>> {
        let observer = Arc::new(Self {
            threads: ThreadLocal::new(),
            refusal_log: RefusalLog::new(args.refusals_per_second),
            lost_log_lines: log.lost_lines(),
            minute: AtomicU64::new(0),
        });
        let (ticking, started) = (Arc::clone(&observer), Instant::now());
        thread::Builder::new().name("observer".into()).spawn(move || {
            loop {
                thread::sleep(TICK);
                ticking.tick(started.elapsed());
            }
        })?;
        Ok(observer)
    }

    fn tick(&self, since_start: Duration) {
        self.minute.store(since_start.as_secs() / 60, Relaxed);
        self.log_suppressed();
        self.refusal_log.renew();
    }

    /// Logs how many refusals the refusal log has suppressed since the previous call.
    pub fn log_suppressed(&self) {
        let unlogged = self.threads.iter().map(|slot| std::mem::take(&mut slot.lock().unlogged_refusals));
        self.refusal_log.sum_up(unlogged.sum());
    }

    /// Frees the counts of the rules that a reload has removed, and the places that their keys hold.
    pub fn keep_only(&self, policy: &Policy) {
        let is_in_force = in_force(policy);
        for slot in &self.threads {
            let stats = &mut *slot.lock();
            stats.tally.keep_only(policy);
            stats.sketch.retain(|key, handle| is_in_force(handle.rule(), key.shadow));
        }
    }

    fn total(&self) -> Tally {
        let mut total = Tally::default();
        for slot in &self.threads {
            // The thread waits only for the copy, which takes far less time than the sum.
            let copy = slot.lock().tally.clone();
            total.add(&copy);
        }
        total
    }

    /// Counts one request, on the thread that decided it.
    pub fn observe(&self, event: &Event<'_>) {
        let stats = &mut *self.threads.get_or_default().lock();
        let (mut met_a_rule, mut outline, minute) = (false, None, self.minute.load(Relaxed));
        for verdict in event.verdicts() {
            met_a_rule = true;
            stats.tally.count_verdict(&verdict, event.decision(), minute);
            if !verdict.is_shadow()
                && let Some(fullness) = Fullness::of(event, &verdict)
            {
                let (key, now_ms) =
                    ((verdict.rule_position(), verdict.key_digest()), event.decision().time_ms());
                stats.fullest.note(key, fullness, now_ms, || Handle::of(event, &verdict));
            }
            if verdict.outcome() == Outcome::Allowed {
                continue;
            }
            // A refusal caused by a store outage does not count against the client's key.
            if verdict.outcome() != Outcome::Unavailable {
                let key = sketch::Key { client: verdict.key_digest(), shadow: verdict.is_shadow() };
                let outline = *outline.get_or_insert_with(|| Handle::outline(event));
                let refusal = sketch::Refusal { minute, at_ms: event.decision().time_ms(), outline };
                stats.sketch.count(key, refusal, || Handle::of(event, &verdict));
            }
            if !self.refusal_log.write(event, &verdict) {
                stats.unlogged_refusals += 1;
            }
        }
        let is_blocked = !met_a_rule && event.decision().reason() == Some(Reason::Blocked);
        if is_blocked && !self.refusal_log.write_block() {
            stats.unlogged_refusals += 1;
        }
        stats.tally.blocked += u64::from(is_blocked);
        stats.tally.count_request(event, met_a_rule || is_blocked);
    }
}
