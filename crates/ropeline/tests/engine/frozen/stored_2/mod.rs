//! What the second release wrote under `policy.yaml`, from noon on. Each test file says what led to its part.
//!
//! The same requests were made on Redis, on a store of the user's own, and on a memory store that was then saved.
//! A ticket has no secret: its text vouches for itself through a slot, which is among the counters.

mod calendars;
#[cfg(feature = "redis")]
mod exceptions;
mod handles;
#[cfg(feature = "redis")]
mod late_refunds;
mod penalties;
mod slots;
mod tickets;

use std::any::Any;
use std::sync::Mutex;

use ropeline::{Limiter, ManualClock, RuleUsage};
use serde_json::Value;

use crate::NOON;
use crate::custom_store::ByteStore;
use crate::state::Node;

const POLICY: &str = include_str!("policy.yaml");
const MINUTE_MS: u64 = 60_000;

/// A limiter on a store that holds the fixtures, with a clock that stands at twenty past noon.
struct Opened {
    store: &'static str,
    limiter: Limiter,
    clock: ManualClock,
    _server_or_directory: Box<dyn Any>,
}

impl Opened {
    /// A ticket or a handle that was given out by this store's limiter.
    fn text(&self, name: &str) -> String {
        let texts: Value = include_str!("texts.json").parse().unwrap();
        texts[self.store][name].as_str().unwrap().into()
    }

    fn set_minutes_past_noon(&self, minutes: u64) {
        self.clock.set_micros(past_noon(minutes));
    }

    fn inspect(&self, rule: &str, request: &[(&str, &str)]) -> RuleUsage {
        let mut inspection = self.limiter.request(request).inspect_rule(rule).blocking().unwrap();
        assert!(!inspection.degraded, "{}", self.store);
        inspection.rules.remove(0)
    }

    /// The usage of each of a rule's limits.
    fn used(&self, rule: &str, request: &[(&str, &str)]) -> Vec<u64> {
        self.inspect(rule, request).limits.iter().map(|limit| limit.used).collect()
    }
}

fn past_noon(minutes: u64) -> u64 {
    NOON + minutes * MINUTE_MS * 1000
}

fn each_store(policy: &str) -> Vec<Opened> {
    vec![
        in_own_store(policy),
        in_state_directory(policy),
        #[cfg(feature = "redis")]
        in_redis(policy, include_str!("redis.jsonl")),
    ]
}

fn in_own_store(policy: &str) -> Opened {
    let rows = lines(include_str!("own-store.jsonl"));
    let rows = rows.map(|row| (row["id"].as_str().unwrap().to_owned(), from_hex(&row["bytes"])));
    let clock = ManualClock::at_micros(past_noon(20));
    let builder = Limiter::builder(crate::policy(policy)).clock(clock.clone());
    let limiter = builder.store(ByteStore(Mutex::new(rows.collect()))).build();
    Opened { store: "own store", limiter, clock, _server_or_directory: Box::new(()) }
}

fn in_state_directory(policy: &str) -> Opened {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("counters"), include_bytes!("counters.bin")).unwrap();
    let Node { limiter, clock, .. } = Node::start(&directory, policy, past_noon(20));
    Opened { store: "state directory", limiter, clock, _server_or_directory: Box::new(directory) }
}

/// Each line of `fixture` has a key, the command that restores it, and that command's arguments in hex.
#[cfg(feature = "redis")]
fn in_redis(policy: &str, fixture: &str) -> Opened {
    let redis = testbed::Redis::start();
    for row in lines(fixture) {
        let arguments: Vec<_> = row["arguments"].as_array().unwrap().iter().map(from_hex).collect();
        let mut restore = testbed::redis::cmd(row["command"].as_str().unwrap());
        restore.arg(row["key"].as_str()).arg(arguments).exec(&mut redis.connection()).unwrap();
    }
    let store = ropeline::RedisStore::builder(&redis.url()).timeout(testbed::PATIENCE).build().unwrap();
    let clock = ManualClock::at_micros(past_noon(20));
    let builder = Limiter::builder(crate::policy(policy)).clock(clock.clone());
    let limiter = builder.store(store).obey_exceptions().build();
    Opened { store: "redis", limiter, clock, _server_or_directory: Box::new(redis) }
}

fn lines(fixture: &str) -> impl Iterator<Item = Value> {
    fixture.lines().map(|line| line.parse().unwrap())
}

fn from_hex(hex: &Value) -> Vec<u8> {
    let hex = hex.as_str().unwrap();
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
}
