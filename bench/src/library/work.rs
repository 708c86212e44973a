//! The requests that both sides of a row decide, and the stopwatch.

use std::fmt::Write;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::hint::black_box;
use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

pub const MILLION: usize = 1_000_000;

pub fn key(number: usize) -> String {
    let mut key = String::new();
    write_key(&mut key, number);
    key
}

fn write_key(key: &mut String, number: usize) {
    key.clear();
    write!(key, "user-{number:08}").unwrap();
}

/// A million requests, each made from a number that is drawn below `choices`.
pub struct Requests<F> {
    choices: usize,
    make: F,
}

pub fn draw<R, F: Fn(usize) -> R>(choices: usize, make: F) -> Requests<F> {
    Requests { choices, make }
}

/// Sends one request for each key, and gives the nanoseconds for each, writing the key included.
pub fn take_in(numbers: Range<usize>, mut admits: impl FnMut(&String) -> bool) -> f64 {
    let (mut key, count, started) = (String::new(), numbers.len(), Instant::now());
    for number in numbers {
        write_key(&mut key, number);
        assert!(admits(&key), "a new key was refused");
    }
    started.elapsed().as_nanos() as f64 / count as f64
}

/// The nanoseconds that a request takes. Each must give the answer that `is_right` expects.
pub fn time_each<R>(requests: &Requests<impl Fn(usize) -> R>, is_right: impl Fn(&R) -> bool) -> f64 {
    time_turns(requests, 0..MILLION, is_right)
}

/// The same for the slower of two threads, which take half of the requests each.
pub fn time_each_of_two<R>(
    requests: &Requests<impl Fn(usize) -> R + Sync>,
    is_right: impl Fn(&R) -> bool + Sync,
) -> f64 {
    thread::scope(|scope| {
        let other = scope.spawn(|| time_turns(requests, MILLION / 2..MILLION, &is_right));
        time_turns(requests, 0..MILLION / 2, &is_right).max(other.join().unwrap())
    })
}

/// Requests are made a few at a time while the watch is stopped. They are then in the processor's cache, as
/// they are in a server that has just parsed them.
fn time_turns<R>(
    requests: &Requests<impl Fn(usize) -> R>,
    turns: Range<usize>,
    is_right: impl Fn(&R) -> bool,
) -> f64 {
    const BATCH: usize = 250;
    let seeded = BuildHasherDefault::<DefaultHasher>::default();
    let request = |turn: usize| (requests.make)(seeded.hash_one(turn) as usize % requests.choices);
    let mut elapsed = Duration::ZERO;
    for first in turns.clone().step_by(BATCH) {
        let batch: Vec<R> = (first..first + BATCH).map(request).collect();
        let started = Instant::now();
        let all_right = batch.iter().all(|request| is_right(black_box(request)));
        elapsed += started.elapsed();
        assert!(all_right, "a decision was not the expected one");
    }
    elapsed.as_nanos() as f64 / turns.len() as f64
}
