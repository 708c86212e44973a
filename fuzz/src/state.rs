//! The files of a state directory. The input gets a right checksum, or it would never reach their readers.

use std::fs;
use std::sync::LazyLock;

use ropeline::unstable::exceptions::{ExceptionFile, Exceptions};
use ropeline::unstable::{CounterFile, StateDir};
use ropeline::{Limiter, Policy};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::setting::{NOON, at_noon, folder};

const MAX_MEMORY: usize = 16 << 20;

static DIRECTORY: LazyLock<StateDir> = LazyLock::new(|| StateDir::lock(&folder()).unwrap());
static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    Policy::from_yaml(include_str!("../../crates/ropeline/tests/engine/frozen/state-1.yaml")).unwrap()
});

/// Decides for the keys that the frozen files hold.
fn decisions(limiter: &Limiter) -> Vec<Value> {
    let names = ["token", "leaky", "log", "sliding", "month", "lockout", "slots"];
    let keys = names.into_iter().flat_map(|name| [(name, "a"), (name, "b")]);
    let keys = keys.chain([("ip", "192.0.2.1"), ("ip", "203.0.113.9")]);
    keys.map(|key| json!(limiter.check(&[key, ("team", "red"), ("day", "15")]))).collect()
}

/// Counters that load can be charged and saved, and what is saved loads again.
pub fn counters(data: &[u8]) {
    let Some((contents, _checksum)) = data.split_last_chunk::<8>() else { return };
    let mut file = CounterFile::new(&DIRECTORY);
    fs::write(file.path(), [contents, &xxh3_64(contents).to_le_bytes()].concat()).unwrap();
    let Ok(Some(restored)) = file.load(MAX_MEMORY, NOON) else { return };
    let limiter = at_noon(POLICY.clone()).store(restored.store.clone()).build();
    assert!(decisions(&limiter).iter().all(|decision| decision["degraded"] == false));
    file.save(&restored.store, NOON).unwrap();
    assert!(file.load(MAX_MEMORY, NOON).unwrap().is_some());
}

/// Exceptions that load give the same decisions after a restart.
pub fn exceptions(data: &[u8]) {
    let heading = &b"ropeline exceptions 1\n"[..];
    let Some(records) = data.get(heading.len() + 16..) else { return };
    let commit = [records.len() as u64, xxh3_64(&[heading, records].concat())].map(u64::to_le_bytes);
    fs::write(folder().join("exceptions"), [heading, commit.as_flattened(), records].concat()).unwrap();
    let start = || {
        let file = ExceptionFile::load(&DIRECTORY).ok()?;
        let limiter = at_noon(POLICY.clone()).store(file.empty_store(MAX_MEMORY)).obey_exceptions().build();
        Exceptions::of(&limiter).unwrap().keep_in(file).unwrap();
        Some(decisions(&limiter))
    };
    assert_eq!(start(), start());
}
