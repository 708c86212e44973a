//! Ropeline on Redis, beside `gcra.lua`: one simple `EVALSHA` for each decision.
//!
//! Every request is admitted, so every decision writes. Each side of a row has a Redis of its own.

mod lone;
mod memory;
mod peer;
mod served;

use testbed::Redis;

use crate::Settings;
use crate::row::Row;
use crate::server::{cpu_time, output_of};

/// Requests a day for each of many keys. None is refused, and no counter expires during a run.
const DAILY: u64 = 500;

pub fn rows(settings: &Settings) -> Vec<Row> {
    let mut rows = served::exact(settings);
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
    let mut taskset = std::process::Command::new("taskset");
    output_of(taskset.args(["--all-tasks", "--cpu-list", "--pid", core, &process_id.to_string()]));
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
