//! Redis's `used_memory` for each counter, with 50,000 of them. It does not vary, so there is one round.

use std::thread;

use ropeline::{Algorithm, Limit, Limiter, RedisStore};
use testbed::{PATIENCE, Redis};

use super::peer::{self, Peer};
use super::{DAILY, figure};
use crate::row::{Row, Target};

const KEYS: u32 = 50_000;
/// Fewer keys are enough to see a log grow.
const LONG_LOGS: u32 = 1_000;
const ENTRIES: u32 = 100;
const CALLERS: u32 = 50;

pub fn rows() -> Vec<Row> {
    let peer = Peer::allowing(DAILY);
    let theirs = bytes_per_key(&peer.redis, KEYS, || {
        let mut all = redis::pipe();
        (0..KEYS).for_each(|key| _ = all.add_command(peer.check(&format!("user-{key}"))));
        all.exec(&mut peer.redis.connection()).unwrap();
    });
    let row = |name: &str, ours| Row {
        name: format!("Redis memory per counter, {name}"),
        unit: "bytes",
        against: peer::NAME,
        target: Target::None,
        rounds: vec![(ours, theirs)],
    };
    vec![
        row("all algorithms but the log", ours(Algorithm::TokenBucket, KEYS, 1)),
        row("a log of one entry", ours(Algorithm::SlidingLog, KEYS, 1)),
        row("a log of 100 entries", ours(Algorithm::SlidingLog, LONG_LOGS, ENTRIES)),
    ]
}

fn ours(algorithm: Algorithm, keys: u32, requests_each: u32) -> f64 {
    let redis = Redis::start();
    let store = RedisStore::builder(&redis.url()).timeout(PATIENCE).build().unwrap();
    let limit = Limit::new(format!("{DAILY}/d").parse().unwrap(), algorithm).unwrap();
    let limiter = Limiter::builder(limit).store(store).build();
    // Connects, and loads the script, before the first reading.
    assert!(limiter.dry_run("user-0", 1).is_allowed());
    let call = |caller: u32| {
        for key in (caller..keys).step_by(CALLERS as usize) {
            (0..requests_each)
                .for_each(|_| assert!(limiter.check(format!("user-{key}").as_str()).is_allowed()));
        }
    };
    let call = &call;
    bytes_per_key(&redis, keys, || {
        thread::scope(|scope| (0..CALLERS).for_each(|caller| _ = scope.spawn(move || call(caller))));
    })
}

fn bytes_per_key(redis: &Redis, keys: u32, fill: impl FnOnce()) -> f64 {
    let before = figure(redis, "used_memory");
    fill();
    assert_eq!(redis.query::<u32>(&["DBSIZE"]), keys, "some counters are missing");
    f64::from(figure(redis, "used_memory") - before) / f64::from(keys)
}
