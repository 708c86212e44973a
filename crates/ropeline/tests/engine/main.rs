//! The library, tested through its public interface.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a test fails by panicking")]

#[macro_use]
mod suite;

mod builder;
mod constants;
mod custom_store;
mod derived;
mod error_sources;
mod exceptions;
mod failure;
mod file_tables;
mod finishing;
mod frozen;
mod keys;
mod last_known;
#[cfg(all(feature = "axum", feature = "tonic", feature = "redis"))]
mod layer;
mod limits;
#[cfg(feature = "jwt")]
mod lookups;
mod mangled;
mod matching;
mod memory;
mod observer;
mod plans;
mod policy_errors;
#[cfg(feature = "redis")]
mod redis;
#[cfg(feature = "redis")]
mod redis_faults;
mod routes;
mod settings;
#[cfg(feature = "redis")]
mod standing;
mod state;
mod synced;
mod wait;
mod wrapped_store;

use ropeline::{Limiter, ManualClock, Policy};

/// 2026-01-01 12:00:00 UTC.
const NOON: u64 = 1_767_268_800_000_000;

/// A time in RFC 3339 as microseconds since the epoch.
fn micros(time: &str) -> u64 {
    time.parse::<jiff::Timestamp>().unwrap().as_microsecond() as u64
}

fn policy(yaml: &str) -> Policy {
    Policy::from_yaml(yaml).unwrap_or_else(|error| panic!("{error}\n{yaml}"))
}

/// A limiter in memory, on a clock that stands at noon.
fn limiter(yaml: &str) -> (Limiter, ManualClock) {
    let clock = ManualClock::at_micros(NOON);
    (Limiter::builder(policy(yaml)).clock(clock.clone()).build(), clock)
}

/// One limit of each algorithm, as a policy states it, with this rate and its count as the capacity.
fn each_algorithm(count: u64, period: &str) -> [String; 5] {
    let queue = format!("leaky_bucket, queue: {count}");
    ["token_bucket", &queue, "fixed_window", "sliding_log", "sliding_counter"]
        .map(|algorithm| format!("{{ rate: {count}/{period}, algorithm: {algorithm} }}"))
}

fn per_user(limits: &str) -> String {
    format!("rules: [{{ name: r, key: user, limits: [{limits}] }}]")
}
