//! One request at a time, over loopback TCP, with Redis on one core and the caller on the other.
//!
//! Both sides are awaited on a single-threaded tokio runtime: `check_async`, and the `redis` crate's multiplexed
//! connection. The store's own thread shares the caller's core. A round's latency is its median.

use std::thread;
use std::time::Instant;

use ropeline::{Cost, Limit, Limiter, RedisStore};
use testbed::Redis;
use tokio::runtime::Builder;

use super::peer::{self, Peer};
use super::{DAILY, cpu_per_decision, pin_this_thread, redis_on};
use crate::Settings;
use crate::row::{Row, Target, interleave, median};
use crate::server::{LOAD_CORE, SERVER_CORE};

const REQUESTS: u64 = 2_000;

/// In microseconds, for one request.
struct Costs {
    latency: f64,
    redis_cpu: f64,
}

pub fn rows(settings: &Settings) -> Vec<Row> {
    let rounds = thread::scope(|scope| scope.spawn(|| on_this_thread(settings.rounds)).join().unwrap());
    let row = |name: &str, target, figure: fn(&Costs) -> f64| Row {
        name: name.into(),
        unit: "µs",
        against: peer::NAME,
        target,
        rounds: rounds.iter().map(|(ours, theirs)| (figure(ours), figure(theirs))).collect(),
    };
    vec![
        row("a lone request on Redis, latency", Target::RatioAtMost(1.5), |costs| costs.latency),
        row("a lone request on Redis, Redis CPU", Target::None, |costs| costs.redis_cpu),
    ]
}

fn on_this_thread(rounds: u32) -> Vec<(Costs, Costs)> {
    pin_this_thread(LOAD_CORE);
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();

    let (redis, peer) = (redis_on(SERVER_CORE), Peer::allowing(DAILY));
    let store = RedisStore::open(&redis.url()).unwrap();
    let limit: Limit = format!("{DAILY}/d").parse().unwrap();
    let limiter = Limiter::builder(limit).store(store.clone()).build();
    let ours = async |key: &str| limiter.check_async(key, &Cost::default()).await.is_allowed();

    let client = redis::Client::open(peer.redis.url()).unwrap();
    let mut connection = runtime.block_on(client.get_multiplexed_async_connection()).unwrap();
    let mut theirs = async |key: &str| peer.check(key).query_async(&mut connection).await.unwrap();

    let rounds = interleave(
        rounds,
        || costs(&redis, || runtime.block_on(latency(&ours))),
        || costs(&peer.redis, || runtime.block_on(latency(&mut theirs))),
    );
    assert_eq!(store.errors(), 0, "Redis did not decide every request");
    rounds
}

fn costs(redis: &Redis, measure: impl FnOnce() -> f64) -> Costs {
    let mut latency = 0.0;
    let cpu = cpu_per_decision(redis, || {
        latency = measure();
        REQUESTS
    });
    Costs { latency, redis_cpu: cpu * 1e6 }
}

async fn latency(mut is_admitted: impl AsyncFnMut(&str) -> bool) -> f64 {
    let mut latencies = Vec::new();
    for number in 0..REQUESTS {
        let (key, start) = (format!("user-{}", number % 1_000), Instant::now());
        assert!(is_admitted(&key).await, "a request was refused");
        latencies.push(start.elapsed().as_secs_f64() * 1e6);
    }
    median(latencies)
}
