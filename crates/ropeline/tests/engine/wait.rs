//! `Limiter::wait`, on a clock that the tests move.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use ropeline::store::{Call, Reply, Store};
use ropeline::{Limiter, ManualClock, MemoryStore, WaitError};

use crate::{NOON, each_algorithm, limiter, per_user, policy};

type Waiting = Pin<Box<dyn Future<Output = Option<WaitError>>>>;

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

/// Polls only what was woken, and the latest first, so that neither a lost wake-up nor luck goes unseen.
struct Tasks {
    clock: ManualClock,
    running: Vec<(&'static str, Waiting, Arc<Woken>)>,
    /// Each task that has ended, with the milliseconds since noon.
    ended: Vec<String>,
}

impl Tasks {
    fn on(clock: ManualClock) -> Self {
        Self { clock, running: Vec::new(), ended: Vec::new() }
    }

    fn start<T>(
        &mut self,
        name: &'static str,
        wait: impl IntoFuture<Output = Result<T, WaitError>, IntoFuture: 'static>,
    ) {
        let wait = wait.into_future();
        self.running.push((name, Box::pin(async { wait.await.err() }), Arc::new(Woken(true.into()))));
        self.settle();
    }

    fn cancel(&mut self, name: &str) {
        self.running.retain(|task| task.0 != name);
        self.settle();
    }

    fn settle(&mut self) {
        while let Some(index) = self.running.iter().rposition(|task| task.2.0.swap(false, SeqCst)) {
            let (name, wait, woken) = &mut self.running[index];
            if let Poll::Ready(result) =
                wait.as_mut().poll(&mut Context::from_waker(&Waker::from(woken.clone())))
            {
                let error = result.map_or(String::new(), |error| format!(" {error:?}"));
                self.ended.push(format!("{name}@{}{error}", (self.clock.micros() - NOON) / 1000));
                drop(self.running.remove(index));
            }
        }
    }

    fn after(&mut self, milliseconds: u64) -> String {
        for _ in 0..milliseconds {
            self.clock.advance(Duration::from_millis(1));
            self.settle();
        }
        self.ended.join(", ")
    }
}

#[test]
fn each_algorithm_lets_a_caller_go_at_the_first_moment_it_can() {
    let timelines = [
        "a@0, b@0, c@500, d@1000",
        "a@0, b@500, c@1000, d@1500",
        "a@0, b@0, c@1000, d@1000",
        "a@0, b@0, c@1000, d@1000",
        "a@0, b@0, c@1500, d@2000",
    ];
    for (limit, timeline) in each_algorithm(2, "s").iter().zip(timelines) {
        let (limiter, clock) = limiter(&per_user(limit));
        let mut tasks = Tasks::on(clock);
        ["a", "b", "c", "d"].into_iter().for_each(|name| tasks.start(name, limiter.wait("host")));
        assert_eq!(tasks.after(3000), timeline, "{limit}");
    }
}

#[test]
fn a_small_cost_does_not_overtake_a_large_one() {
    let (limiter, clock) = limiter(&per_user("10/s"));
    let mut tasks = Tasks::on(clock);
    tasks.start("first", limiter.wait("host").cost(8));
    tasks.start("large", limiter.wait("host").cost(10));
    tasks.start("small", limiter.clone().wait("host"));
    tasks.start("never", limiter.wait("host").cost(11));
    assert_eq!(tasks.after(2000), "first@0, never@0 TooCostly, large@800, small@900");
}

#[test]
fn a_busy_key_does_not_hold_up_another_through_a_shared_rule() {
    let (limiter, clock) = limiter(
        "rules: [{ name: all, key: [], limits: [{ rate: 10/s, burst: 1 }] }, { name: each, key: host, limits: [1/s] }]",
    );
    let mut tasks = Tasks::on(clock);
    for (name, host) in [("a1", "a"), ("a2", "a"), ("a3", "a"), ("b1", "b"), ("c1", "c")] {
        tasks.start(name, limiter.wait(&[("host", host)]));
    }
    assert_eq!(tasks.after(3000), "a1@0, b1@100, c1@200, a2@1000, a3@2000");
}

#[test]
fn a_caller_that_leaves_is_not_charged_and_passes_its_turn_on() {
    let (limiter, clock) = limiter(&per_user("1/s"));
    let mut tasks = Tasks::on(clock);
    ["a", "b", "c", "d", "e"].into_iter().for_each(|name| tasks.start(name, limiter.wait("host")));
    tasks.after(500);
    tasks.cancel("d");
    tasks.cancel("b");
    assert_eq!(tasks.after(3000), "a@0, c@1000, e@2000");
}

#[test]
fn a_deadline_ends_a_wait_as_soon_as_it_is_hopeless() {
    let within = Duration::from_millis;
    let (limiter, clock) = limiter(&per_user("1/s"));
    let mut tasks = Tasks::on(clock);
    tasks.start("now", limiter.wait("host").timeout(Duration::ZERO));
    tasks.start("short", limiter.wait("host").timeout(within(999)));
    tasks.start("enough", limiter.wait("host").timeout(within(1000)));
    tasks.start("in-line", limiter.wait("host").timeout(within(300)));
    tasks.start("next", limiter.wait("host").timeout(within(1900)));
    tasks.start("patient", limiter.wait("host").timeout(Duration::MAX));
    assert_eq!(
        tasks.after(3000),
        "now@0, short@0 TimedOut, in-line@300 TimedOut, enough@1000, next@1000 TimedOut, patient@2000"
    );
}

#[test]
fn a_leaky_turn_that_would_come_too_late_is_not_taken() {
    let (limiter, clock) = limiter(&per_user("{ rate: 1/s, algorithm: leaky_bucket, queue: 9 }"));
    let mut tasks = Tasks::on(clock);
    tasks.start("a", limiter.wait("host"));
    tasks.start("hasty", limiter.wait("host").timeout(Duration::from_millis(999)));
    tasks.start("b", limiter.wait("host"));
    assert_eq!(tasks.after(3000), "a@0, hasty@0 TimedOut, b@1000");
}

#[test]
fn a_refund_lets_the_next_caller_go_at_once() {
    let (limiter, clock) = limiter(&per_user("10/h"));
    let mut tasks = Tasks::on(clock);
    tasks.start("a", limiter.wait("host").cost(10));
    tasks.start("b", limiter.wait("host").cost(4));
    tasks.after(5);
    limiter.adjust("host", -6).unwrap();
    tasks.settle();
    assert_eq!(tasks.after(5), "a@0, b@5");
}

#[test]
fn a_refund_at_a_finish_lets_the_next_caller_go_at_once() {
    let (limiter, clock) = limiter("rules: [{ name: r, key: user, limits: [1/h], refund: { status: 5xx } }]");
    let (permit, mut tasks) = (limiter.request("ada").admit().blocking().unwrap(), Tasks::on(clock));
    tasks.start("next", limiter.wait("ada"));
    assert_eq!(tasks.after(5), "");
    permit.finish(&[("status", "503")]).blocking().unwrap();
    tasks.settle();
    assert_eq!(tasks.after(5), "next@5");
}

#[test]
fn waiting_is_no_refusal_and_a_shadow_rule_holds_nobody() {
    let (limiter, clock) = limiter(
        "rules:
        - { name: r, key: user, limits: [1/s], count_denied: true }
        - { name: trial, key: user, limits: [0/s], shadow: true }",
    );
    let mut tasks = Tasks::on(clock);
    ["a", "b", "c"].into_iter().for_each(|name| tasks.start(name, limiter.wait("host")));
    assert_eq!(tasks.after(3000), "a@0, b@1000, c@2000");
}

#[cfg(feature = "tower")]
#[test]
fn a_client_behind_the_layer_is_paced_by_host_and_cost() {
    use tower::{Layer, ServiceExt};

    let clock = ManualClock::at_micros(NOON);
    let limiter = Limiter::builder("2/s".parse::<ropeline::Limit>().unwrap()).clock(clock.clone()).build();
    let sent = Arc::new(AtomicUsize::new(0));
    let counted = sent.clone();
    let client = tower::service_fn(move |_: http::Request<()>| {
        counted.fetch_add(1, SeqCst);
        std::future::ready(Ok::<_, std::io::Error>(()))
    });
    let client = ropeline::tower::PaceLayer::new(limiter).timeout(Duration::from_millis(700)).layer(client);
    let mut tasks = Tasks::on(clock);
    for (name, url, cost) in [
        ("a1", "http://a.example/1", 2),
        ("a2", "http://A.example/2", 1),
        ("a3", "http://a.example/3", 1),
        ("b1", "http://b.example/1", 1),
        ("b2", "http://b.example/2", 3),
        ("no-host", "/1", 2),
        ("again", "/2", 1),
    ] {
        let request = http::Request::get(url).extension(ropeline::Cost::from(cost)).body(()).unwrap();
        let response = client.clone().oneshot(request);
        tasks.start(name, async { response.await.map_err(|error| *error.downcast::<WaitError>().unwrap()) });
    }
    assert_eq!(tasks.after(900), "a1@0, b1@0, b2@0 TooCostly, no-host@0, again@500, a2@500, a3@500 TimedOut");
    assert_eq!(sent.load(SeqCst), 5);
}

#[test]
fn a_wait_for_a_slot_ends_when_one_is_freed_or_at_its_deadline() {
    let (limiter, clock) = limiter("rules: [{ name: r, key: user, limits: [{ concurrent: 1 }] }]");
    let (permit, mut tasks) = (limiter.wait("ada").admit().blocking().unwrap(), Tasks::on(clock));
    tasks.start("impatient", limiter.wait("ada").timeout(Duration::from_millis(120)).admit());
    tasks.start("patient", limiter.wait("ada").timeout(Duration::from_millis(900)).admit());
    assert_eq!(tasks.after(330), "impatient@120 TimedOut");
    drop(permit);
    tasks.settle();
    assert!(tasks.after(0).ends_with("patient@330"));
}

#[cfg(feature = "tower")]
#[test]
fn a_finishing_client_sends_nothing_into_a_pause_even_with_a_turn_in_hand() {
    use tower::{Layer, ServiceExt};

    let (limiter, clock) = limiter(
        "rules: [{ name: r, key: [], limits: [{ rate: 10/s, algorithm: leaky_bucket, queue: 9 }], pause: true }]",
    );
    let vendor = tower::service_fn(async |request: http::Request<()>| {
        let status = if request.uri() == "/busy" { 429 } else { 200 };
        http::Response::builder().status(status).header("retry-after", "2").body(())
    });
    let client = ropeline::tower::PaceLayer::new(limiter).finishing().layer(vendor);
    let mut tasks = Tasks::on(clock);
    for path in ["/first", "/busy", "/later"] {
        let response = client.clone().oneshot(http::Request::get(path).body(()).unwrap());
        tasks.start(path, async { response.await.map_err(|error| *error.downcast::<WaitError>().unwrap()) });
    }
    assert_eq!(tasks.after(3000), "/first@0, /busy@100, /later@2100");
}

struct Counting(MemoryStore, Arc<AtomicUsize>);

impl Store for Counting {
    fn run<'a>(&'a self, call: &'a Call) -> Reply<'a> {
        self.1.fetch_add(1, SeqCst);
        self.0.run(call)
    }
}

#[test]
fn a_long_line_asks_the_store_twice_for_each_caller() {
    let (clock, calls) = (ManualClock::at_micros(NOON), Arc::new(AtomicUsize::new(0)));
    let builder = Limiter::builder(policy(&per_user("1/10ms"))).clock(clock.clone());
    let limiter = builder.store(Counting(MemoryStore::new(), calls.clone())).build();
    let mut tasks = Tasks::on(clock);
    (0..100).for_each(|_| tasks.start("t", limiter.wait("host")));
    assert!(tasks.after(1000).ends_with("t@990"));
    assert_eq!(calls.load(SeqCst), 1 + 2 * 99);
}

/// Lets a rival take a turn between each dry run and the check that follows it.
struct Overtaken(MemoryStore, Limiter);

impl Store for Overtaken {
    fn run<'a>(&'a self, call: &'a Call) -> Reply<'a> {
        Box::pin(async move {
            let answer = self.0.run(call).await;
            if self.1.dry_run("host", 0).remaining() == Some(9) {
                assert!(self.1.check("host").is_allowed());
            }
            answer
        })
    }
}

#[test]
fn a_wait_that_loses_a_race_for_its_turn_times_out_uncharged() {
    let (clock, store) = (ManualClock::at_micros(NOON), MemoryStore::new());
    let leaky = "{ rate: 1/s, algorithm: leaky_bucket, queue: 9 }";
    let builder = || Limiter::builder(policy(&per_user(&format!("{leaky}, 100/month")))).clock(clock.clone());
    let rival = builder().store(Counting(store.clone(), Arc::default())).build();
    let limiter = builder().store(Overtaken(store, rival.clone())).build();
    let mut tasks = Tasks::on(clock.clone());
    tasks.start("hasty", limiter.wait("host").timeout(Duration::from_millis(999)));
    assert_eq!(tasks.after(0), "hasty@0 TimedOut");
    let inspection = rival.request("host").inspect().blocking().unwrap();
    assert_eq!(inspection.rules[0].limits.iter().map(|limit| limit.used).collect::<Vec<_>>(), [1, 1]);
}

#[test]
fn a_wait_with_a_deadline_reports_the_whole_queue() {
    let (limiter, _) = limiter(&per_user("{ rate: 1/s, algorithm: leaky_bucket, queue: 9 }"));
    let admitted = limiter.wait("host").timeout(Duration::from_secs(2)).blocking().unwrap();
    assert_eq!((admitted.decision().limit(), admitted.decision().remaining()), (Some(9), Some(8)));
}

/// Has one thread for each limiter wait five times, under a limit of `1/5ms`.
fn assert_paced_together(limiters: [Limiter; 3]) {
    let pace = |limiter: &Limiter| {
        let wait = || limiter.wait("host").deadline(Instant::now() + testbed::PATIENCE).blocking().unwrap();
        [(); 5].map(|()| wait().decision().clone())
    };
    let mut admitted = std::thread::scope(|scope| {
        limiters
            .each_ref()
            .map(|limiter| scope.spawn(move || pace(limiter)))
            .map(|thread| thread.join().unwrap())
    })
    .concat();
    admitted.sort_by_key(|decision| decision.time());
    assert!(admitted.iter().all(|decision| decision.is_allowed() && !decision.is_degraded()));
    assert!(admitted.is_sorted_by(|one, next| one.time() + Duration::from_millis(5) <= next.time()));
}

#[test]
fn threads_on_the_real_clock_are_paced() {
    let limiter = Limiter::new("1/5ms".parse().unwrap());
    assert_paced_together([(); 3].map(|()| limiter.clone()));
}

#[cfg(feature = "redis")]
#[test]
fn limiters_that_share_only_redis_are_paced_together() {
    let redis = testbed::Redis::start();
    assert_paced_together([(); 3].map(|()| {
        let store = ropeline::RedisStore::builder(&redis.url()).timeout(testbed::PATIENCE).build().unwrap();
        Limiter::builder(policy(&per_user("1/5ms"))).store(store).build()
    }));
}

#[test]
fn a_deadline_counts_the_time_before_the_wait_begins() {
    let (limiter, _) = limiter(&per_user("1/200ms"));
    assert!(limiter.check("ada").is_allowed());
    let wait = limiter.wait("ada").deadline(Instant::now() + Duration::from_millis(210));
    // An `Instant` is real time, whatever the limiter's clock.
    std::thread::sleep(Duration::from_millis(20));
    let outcome = wait.into_future().as_mut().poll(&mut Context::from_waker(Waker::noop()));
    assert!(matches!(outcome, Poll::Ready(Err(WaitError::TimedOut))));
}
