//! How long a key is paused, and from when.

use std::time::Duration;

use ropeline::{Error, Limiter, Reason};

use super::{ADA, Fields, admit, rule, serve, used};
use crate::limiter;

const PAUSING: &str =
    "limits: [9/min, { concurrent: 2 }], pause: { status: { not: 2xx }, default: 5s, max: 1min }";

/// The milliseconds for which a request's key stays paused.
fn paused_ms(limiter: &Limiter, request: Fields) -> u128 {
    let decision = limiter.dry_run(request, 1);
    assert_eq!(decision.reason(), (!decision.is_allowed()).then_some(Reason::Paused));
    decision.retry_after().unwrap_or_default().as_millis()
}

#[test]
fn a_pause_lasts_as_the_response_asks_up_to_its_maximum() {
    for (name, value, expected) in [
        ("header.retry-after", "0", 0),
        ("header.retry-after", "1.5", 1_500),
        ("header.retry-after", "61", 60_000),
        ("header.retry-after", "-1", 5_000),
        ("header.retry-after", "Thu, 01 Jan 2026 12:00:20 GMT", 20_000),
        ("header.retry-after", "Fri, 01 Jan 1960 12:00:00 GMT", 0),
        ("header.retry-after-ms", "250", 250),
    ] {
        let (limiter, _) = limiter(&rule(PAUSING));
        serve(&limiter, ADA, &[("status", "429"), (name, value)]);
        assert_eq!(paused_ms(&limiter, ADA), expected, "{name}: {value}");
    }
}

#[test]
fn a_head_pauses_at_once_and_only_once_while_the_slot_stays_held() {
    let (limiter, clock) = limiter(&rule(PAUSING));
    drop(admit(&limiter, ADA));
    assert_eq!(paused_ms(&limiter, ADA), 0, "without a status nothing is paused");
    let (mut permit, response) = (admit(&limiter, ADA), [("status", "429")]);
    permit.note_head(&response);
    assert_eq!((paused_ms(&limiter, ADA), used(&limiter)[1]), (5_000, 1));
    clock.advance(Duration::from_secs(2));
    permit.finish(&response).blocking().unwrap();
    assert_eq!((paused_ms(&limiter, ADA), used(&limiter)[1]), (3_000, 0));
}

#[test]
fn a_caller_pauses_up_to_the_maximum_and_the_later_end_counts() {
    let (pausing, _) = limiter(&rule(PAUSING));
    let pause =
        |limiter: &Limiter, seconds| limiter.request(ADA).pause("r", Duration::from_secs(seconds)).blocking();
    for (asked, granted, left_ms) in [(20, 20, 20_000), (10, 10, 20_000), (61, 60, 60_000)] {
        assert_eq!((pause(&pausing, asked).unwrap().as_secs(), paused_ms(&pausing, ADA)), (granted, left_ms));
    }
    assert!(matches!(pause(&limiter(&rule("limits: [9/min]")).0, 1), Err(Error::NoPause(_))));
}

#[test]
fn the_counter_of_those_without_a_key_is_paused_too() {
    let (limiter, _) = limiter(&rule(PAUSING).replace("user", "header.x-user"));
    serve(&limiter, ADA, &[("status", "429")]);
    assert_eq!(paused_ms(&limiter, &[("user", "bob")]), 5_000);
}

#[test]
fn a_request_without_limits_pauses_nothing() {
    let exempt = "limits_from: deal, overrides: [{ match: { plan: top }, limits: [] }]";
    let (limiter, _) = limiter(&rule(&format!("{PAUSING}, {exempt}")));
    serve(&limiter, &[("user", "ada"), ("plan", "top")], &[("status", "429")]);
    assert_eq!(paused_ms(&limiter, ADA), 0);
}
