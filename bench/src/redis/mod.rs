//! Ropeline on Redis, beside `gcra.lua`: one simple `EVALSHA` for each decision.
//!
//! Every request is admitted, so every decision writes. Each side of a row has a Redis of its own.

mod crowd;
mod lone;
mod memory;
mod peer;
mod served;

use std::fs;
use std::process::Command;

use testbed::Redis;

use crate::Settings;
use crate::row::{Row, Target};
use crate::server::{cpu_time, output_of};

/// Requests a day for each of many keys. None is refused, and no counter expires during a run.
const DAILY: u64 = 500;
/// More than a run can ask of a hot key.
const HOT_DAILY: u64 = 100_000_000;
const MANY_KEYS: u32 = 100_000;
/// The requests that are open at once.
const CONNECTIONS: u32 = 256;
/// About a turn's work for the peer.
const PEER_REQUESTS: u32 = 16_000;
/// After so many, most keys exist.
const WARMING_TURNS: u32 = 12;

pub fn rows(settings: &Settings) -> Vec<Row> {
    let mut rows = served::exact(settings);
    rows.extend(crowd::rows(settings));
    rows.extend(lone::rows(settings));
    rows.extend(memory::rows());
    rows
}

pub use served::synced as sync_rows;

fn redis_on(core: &str) -> Redis {
    let redis = Redis::start();
    pin(figure(&redis, "process_id"), core);
    redis
}

/// Moves all the threads of a process to one core.
fn pin(process_id: u32, core: &str) {
    let mut taskset = Command::new("taskset");
    output_of(taskset.args(["--all-tasks", "--cpu-list", "--pid", core, &process_id.to_string()]));
}

/// Moves this thread to one core, with the threads that it starts later.
fn pin_this_thread(core: &str) {
    let this_thread = fs::read_link("/proc/thread-self").unwrap();
    output_of(Command::new("taskset").args(["--cpu-list", "--pid", core]).args(this_thread.file_name()));
}

fn figure(redis: &Redis, field: &str) -> u32 {
    redis.info(field).and_then(|figure| figure.parse().ok()).expect("`INFO` lacks a figure")
}

/// Runs `load`, which tells how many requests were decided, and gives Redis's CPU seconds for each.
fn cpu_per_decision(redis: &Redis, load: impl FnOnce() -> u64) -> f64 {
    let process_id = figure(redis, "process_id");
    let before = cpu_time(process_id);
    let decisions = load();
    (cpu_time(process_id) - before).as_secs_f64() / decisions as f64
}

/// `costs` holds, for each round, Redis's CPU seconds per decision: Ropeline's and the peer's.
fn rate_row(name: &str, least: f64, costs: &[(f64, f64)]) -> Row {
    Row {
        name: format!("exact on Redis, {name}, per second of Redis CPU"),
        unit: "decisions",
        against: peer::NAME,
        target: Target::RatioAtLeast(least),
        rounds: costs.iter().map(|(ours, theirs)| (ours.recip(), theirs.recip())).collect(),
    }
}
