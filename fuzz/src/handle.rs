//! A handle that is accepted shows as text that reads the same, and can be inspected and reset.

use std::sync::{Arc, LazyLock, OnceLock};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ropeline::unstable::{Handle, block_on, inspect_handle, reset_handle};
use ropeline::{Event, Policy};

use crate::setting::{ByteStore, altered, at_noon};

static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    let yaml =
        "rules: [{ name: r, key: user, timezone: Asia/Tokyo, limits: [5/s, 9/month, { concurrent: 2 }] }]";
    Policy::from_yaml(yaml).unwrap()
});

pub fn run(data: &[u8]) {
    let made = Arc::new(OnceLock::new());
    let kept = Arc::clone(&made);
    let keep = move |event: &Event<'_>| {
        kept.get_or_init(|| Handle::of(event, &event.verdicts().next().unwrap()).to_string());
    };
    let limiter = at_noon(POLICY.clone()).store(ByteStore::default()).observer(keep).build();
    assert!(limiter.check("ada").is_allowed());
    let (prefix, text) = made.get().unwrap().split_once('.').unwrap();
    let valid = URL_SAFE_NO_PAD.decode(text).unwrap();
    // With a shared store anyone can work out the check value, so the input gets a right one.
    let mut bytes = altered(&valid[..valid.len() - 4], data);
    bytes.extend_from_slice(&blake3::hash(&bytes).as_bytes()[..4]);
    let Ok(handle) = Handle::parse(&limiter, &format!("{prefix}.{}", URL_SAFE_NO_PAD.encode(bytes))) else {
        return assert!(data.iter().any(|byte| *byte != 0) || data.len() > valid.len() - 4);
    };
    assert_eq!(Handle::parse(&limiter, &handle.to_string()).unwrap().to_string(), handle.to_string());
    let is_inspected = block_on(inspect_handle(&limiter, &handle, &|_| None)).is_ok();
    let is_reset = block_on(reset_handle(&limiter, &handle, &|_| None)).is_ok();
    assert!(handle.rule() != "r" || is_inspected && is_reset);
}
