//! What the limiter is doing: counts for Prometheus and the dashboard, the most refused keys, and the log.
//!
//! Each thread writes only to a [`Tally`] and a [`Sketch`] of its own. Whoever asks adds them up.

mod activity;
mod histogram;
mod log;
mod prometheus;
mod refusal_log;
mod sketch;
mod tally;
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

use ropeline::{
    Outcome,
    unstable::observe::{self, Event},
};
use thread_local::ThreadLocal;
use tracing_appender::non_blocking::ErrorCounter;

pub use self::{
    log::{Log, LogArgs},
    upstream::UpstreamError,
};
use self::{refusal_log::RefusalLog, sketch::Sketch, tally::Tally};

const TICK: Duration = Duration::from_secs(1);

pub struct Observer {
    threads: ThreadLocal<OwnLines>,
    refusal_log: RefusalLog,
    lost_log_lines: ErrorCounter,
    /// Whole minutes since the start. Kept by [`Observer::tick`], so that a refusal need not read a clock.
    minute: AtomicU64,
}

/// Shares no cache line with another thread's. Only a reader, for the time of a copy, ever competes for the lock.
#[derive(Default)]
#[repr(align(128))]
struct OwnLines(Mutex<Seen>);

/// What one thread has seen.
#[derive(Default)]
struct Seen {
    tally: Tally,
    sketch: Sketch,
    unlogged_refusals: u64,
}

impl OwnLines {
    fn lock(&self) -> MutexGuard<'_, Seen> {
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
        self.log_left_out();
        self.refusal_log.renew();
    }

    /// Says how many refusals got no line of their own, since it last did.
    pub fn log_left_out(&self) {
        let unlogged = self.threads.iter().map(|own| std::mem::take(&mut own.lock().unlogged_refusals));
        self.refusal_log.sum_up(unlogged.sum());
    }

    fn total(&self) -> Tally {
        let mut total = Tally::default();
        self.threads.iter().for_each(|own| total.add(&own.lock().tally));
        total
    }
}

impl observe::Observer for Observer {
    fn observe(&self, event: &Event<'_>) {
        let seen = &mut *self.threads.get_or_default().lock();
        seen.tally.count_request(event);
        for part in event.parts() {
            seen.tally.count_part(&part, event.decision);
            if part.outcome == Outcome::Allowed {
                continue;
            }
            // A store that is down is not the client's doing.
            if part.outcome != Outcome::Unavailable {
                let key = sketch::Key { client: part.client, rule: part.rule(), shadow: part.is_shadow() };
                seen.sketch.count(key, self.minute.load(Relaxed), || event.shown_key(&part));
            }
            if !self.refusal_log.write(event, &part) {
                seen.unlogged_refusals += 1;
            }
        }
    }
}
