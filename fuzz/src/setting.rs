//! What the targets run in: a clock that stands still, a folder, and a store of bytes.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use ropeline::store::{Call, Counter, Reply, Store};
use ropeline::{Limiter, LimiterBuilder, ManualClock, Policy};

/// 2026-01-01 12:00:00 UTC, when the frozen files were written.
pub const NOON: u64 = 1_767_268_800_000_000;

pub fn at_noon(policy: impl Into<Policy>) -> LimiterBuilder {
    Limiter::builder(policy).clock(ManualClock::at_micros(NOON))
}

/// An empty folder, which `scripts/fuzz` makes and removes.
pub fn folder() -> PathBuf {
    std::env::var_os("FUZZ_FOLDER").expect("FUZZ_FOLDER names no folder").into()
}

/// Lays the input over valid bytes, so that a short input makes a small change.
pub fn altered(valid: &[u8], data: &[u8]) -> Vec<u8> {
    let byte = |bytes: &[u8], at| bytes.get(at).copied().unwrap_or(0);
    (0..valid.len().max(data.len())).map(|at| byte(valid, at) ^ byte(data, at)).collect()
}

/// Each counter with its id, in the order of the last call.
type Stored = Vec<(String, Vec<u8>)>;

/// A custom store that keeps a few counters as bytes.
#[derive(Clone, Default)]
pub struct ByteStore(pub Arc<Mutex<Stored>>);

impl Store for ByteStore {
    fn run<'a>(&'a self, call: &'a Call) -> Reply<'a> {
        Box::pin(async move {
            let mut stored = self.0.lock().unwrap();
            let ids: Vec<_> = call.claims().iter().map(|claim| claim.counter_id().to_string()).collect();
            let load = |id: &String| match stored.iter().find(|(other, _)| other == id) {
                Some((_, bytes)) => Counter::from_bytes(bytes),
                None => Ok(Counter::default()),
            };
            let mut counters = ids.iter().map(load).collect::<Result<Vec<_>, _>>()?;
            let answer = call.apply(&mut counters)?;
            stored.retain(|(id, _)| !ids.contains(id));
            stored.extend(ids.into_iter().zip(counters.iter().map(Counter::to_bytes)));
            Ok(answer)
        })
    }
}
