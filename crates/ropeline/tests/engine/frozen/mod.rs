//! What earlier releases read and wrote must keep opening. The fixtures beside this file are never edited.

#[cfg(all(feature = "axum", feature = "tonic", feature = "redis"))]
mod interface_1;
#[cfg(all(feature = "axum", feature = "tonic", feature = "redis"))]
mod interface_2;
#[cfg(all(feature = "jwt", feature = "middleware"))]
mod policy_2;
pub mod state_1;
mod stored_2;

use std::collections::HashMap;
use std::sync::Mutex;

use ropeline::{Cost, Limiter, ManualClock};
use serde_json::{Value, from_value, json};

use crate::custom_store::ByteStore;

const POLICY_1: &str = include_str!("policy-1.yaml");

#[test]
fn a_policy_with_every_field_of_format_1_decides_as_it_did() {
    let (limiter, _) = crate::limiter(POLICY_1);
    let login =
        [("method", "PUT"), ("path", "/login"), ("host", "shop.example"), ("ip", "2001:db8:1:200::1")];
    let cases: [(&[_], _); 10] = [
        (&login, Some(4)),
        (&[&login[..3], &[("ip", "2001:db8:1:2ff::1")]].concat(), Some(3)),
        (&[&login[..], &[("cookie.staff", "1")]].concat(), None),
        (&[("path", "/api/x"), ("query.key", "a")], Some(18)),
        (&[("path", "/api/export"), ("header.x-api-key", "k-52")], Some(990)),
        (&[("path", "/api/x"), ("ip", "192.0.2.9")], None),
        (&[("team", "red"), ("model", "large")], Some(49_999_300)),
        (&[("job", "1")], Some(9)),
        (&[("site", "eu")], Some(89)),
        (&[("trial", "1")], None),
    ];
    for (request, remaining) in cases {
        let decision = limiter.check_with_cost(request, Cost::default().and("tokens", 700));
        assert_eq!((decision.is_allowed(), decision.remaining()), (true, remaining), "{request:?}");
    }
    assert!(ropeline::unstable::trusts(limiter.policy(), [10, 1, 2, 3].into()));
    assert_eq!(limiter.check(&[("trial", "1")]).shadow_denied().collect::<Vec<_>>(), ["trial"]);
}

fn counters(fixture: &str, count: usize) -> Vec<Value> {
    let counters: Vec<Value> = fixture.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(counters.len(), count);
    counters
}

fn assert_opens(limiter: &Limiter, counter: &Value) {
    let request: HashMap<String, String> = from_value(counter["attributes"].clone()).unwrap();
    let decision = json!(limiter.dry_run(&request, 0));
    for figure in ["remaining", "reset_ms"] {
        assert_eq!(decision[figure], counter[figure], "{figure} of {request:?}");
    }
}

/// The keys and values were made from `docs/reference/redis-format.md` alone, so this holds that page true too.
#[cfg(feature = "redis")]
#[test]
fn counters_of_format_1_open_whole() {
    let redis = testbed::Redis::start();
    let (limiter, _) = crate::redis::limiter(&redis.url(), POLICY_1);
    for counter in counters(include_str!("redis-1.jsonl"), 8) {
        let (command, values) = match &counter["list"] {
            Value::Null => ("SET", json!([counter["string"]])),
            entries => ("RPUSH", entries.clone()),
        };
        let mut write = testbed::redis::cmd(command);
        write.arg(counter["key"].as_str()).arg(from_value::<Vec<Vec<u8>>>(values).unwrap());
        write.exec(&mut redis.connection()).unwrap();
        assert_opens(&limiter, &counter);
    }
}

#[test]
fn counters_of_format_1_open_whole_from_a_store_of_your_own() {
    for counter in counters(include_str!("counters-1.jsonl"), 4) {
        let words: Vec<u64> = from_value(counter["words"].clone()).unwrap();
        let bytes = words.into_iter().flat_map(u64::to_le_bytes).collect();
        let store = ByteStore(Mutex::new([(from_value(counter["id"].clone()).unwrap(), bytes)].into()));
        let builder = Limiter::builder(crate::policy(POLICY_1)).clock(ManualClock::at_micros(crate::NOON));
        assert_opens(&builder.store(store).build(), &counter);
    }
}
