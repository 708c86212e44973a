use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response};
use pollster::block_on;
use serde_json::{Value, json};

use super::{Lines, header_map, limiter};
use crate::http::{add_headers, check_answer, refusal};
use crate::store::{Call, Reply, Store, StoreError};
use crate::{Adjustment, Cost, Decision, Limiter, Policy};

const X_RATELIMIT: [&str; 3] = ["x-ratelimit-limit", "x-ratelimit-remaining", "x-ratelimit-reset"];
const IETF: [&str; 2] = ["ratelimit-policy", "ratelimit"];
const CORS: [&str; 4] = [
    "access-control-allow-origin",
    "access-control-allow-credentials",
    "access-control-expose-headers",
    "vary",
];
const EXPOSED: &str = "Retry-After, X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset";
const USER: [(&str, &str); 1] = [("user", "u")];

fn five_a_minute(settings: &str) -> Limiter {
    limiter(&format!("{settings}\nrules: [{{name: api, key: user, limits: [5/min]}}]")).0
}

fn spend(limiter: &Limiter, cost: u64) -> Decision {
    block_on(limiter.check_async(&USER, &Cost::from(cost)))
}

fn allowed(limiter: &Limiter, origin: Option<&'static str>, upstream: Lines<'_>) -> HeaderMap {
    let mut headers = header_map(upstream);
    add_headers(
        &spend(limiter, 1),
        limiter.policy(),
        origin.map(HeaderValue::from_static).as_ref(),
        &mut headers,
    );
    headers
}

fn refused(limiter: &Limiter, cost: u64, origin: Option<&'static str>) -> Response<Bytes> {
    let decision = spend(limiter, cost);
    assert!(!decision.is_allowed());
    refusal(&decision, limiter.policy(), origin.map(HeaderValue::from_static).as_ref()).into_response()
}

/// Each header with its lines joined, as a client reads it.
fn values<const N: usize>(headers: &HeaderMap, names: [&str; N]) -> [String; N] {
    names.map(|name| {
        headers.get_all(name).iter().map(|line| line.to_str().unwrap()).collect::<Vec<_>>().join(", ")
    })
}

fn body(response: &Response<Bytes>) -> Value {
    serde_json::from_slice(response.body()).unwrap()
}

#[test]
fn a_refusal_states_the_wait_rounded_up() {
    let (limiter, clock) = limiter("rules: [{name: api, key: user, limits: [5/min]}]");
    assert!(spend(&limiter, 5).is_allowed());
    clock.advance(Duration::from_millis(900));
    let response = refused(&limiter, 1, None);
    assert_eq!(response.status(), 429);
    assert_eq!(values(response.headers(), X_RATELIMIT), ["5", "0", "1800000061"]);
    assert_eq!(
        values(response.headers(), ["retry-after", "cache-control", "content-type"]),
        ["12", "no-store", "application/json"]
    );
    assert_eq!(
        body(&response),
        json!({
            "error": "rate_limit_exceeded", "message": "Too many requests. Try again in 12 seconds.",
            "allowed": false, "outcome": "limited", "reason": "rate", "rule": "api", "limit": 5, "remaining": 0,
            "reset_ms": 59_100, "retry_after_ms": 11_100, "delay_ms": 0, "time_ms": 1_800_000_001_150_u64,
            "shadow_denied": [], "degraded": false,
        })
    );

    clock.advance(Duration::from_micros(11_099_999));
    let response = refused(&limiter, 1, None);
    assert_eq!(response.headers()["retry-after"], "1");
    assert_eq!(body(&response)["message"], "Too many requests. Try again in 1 second.");
}

#[test]
fn a_request_that_can_never_pass_gets_no_retry_after() {
    let response = refused(&five_a_minute(""), 6, None);
    assert_eq!(response.status(), 429);
    assert_eq!(response.headers().get("retry-after"), None);
    assert_eq!(body(&response)["error"], "rate_limit_exceeded");
    assert!(body(&response)["message"].as_str().unwrap().ends_with("Waiting will not help."));
}

#[test]
fn failing_closed_is_not_the_callers_fault() {
    struct Down;

    impl Store for Down {
        fn run<'a>(&'a self, _: &'a Call) -> Reply<'a> {
            Box::pin(async { Err(StoreError::new("down")) })
        }
    }

    let policy = Policy::from_yaml("rules: [{name: api, key: user, limits: [5/min], on_store_error: deny}]");
    let response = refused(&Limiter::builder(policy.unwrap()).store(Down).build(), 1, None);
    assert_eq!(response.status(), 503);
    assert_eq!(response.headers()["retry-after"], "1");
    assert_eq!(values(response.headers(), X_RATELIMIT), [""; 3]);
    assert_eq!(body(&response)["error"], "rate_limiter_unavailable");
}

#[test]
fn each_header_setting_gives_its_own_headers() {
    let (ietf, none) = ([r#""api";q=5;w=60"#, r#""api";r=4;t=12"#], ["", ""]);
    for (setting, x_ratelimit, ietf) in [
        ("", ["5", "4", "1800000013"], none),
        ("headers: [x-ratelimit-seconds]", ["5", "4", "12"], none),
        ("headers: [ietf-10]", ["", "", ""], ietf),
        ("headers: [ietf-10, x-ratelimit]", ["5", "4", "1800000013"], ietf),
        ("headers: []", ["", "", ""], none),
    ] {
        let headers = allowed(&five_a_minute(setting), None, &[]);
        assert_eq!(values(&headers, X_RATELIMIT), x_ratelimit, "{setting}");
        assert_eq!(values(&headers, IETF), ietf, "{setting}");
    }
}

#[test]
fn no_limit_means_no_headers() {
    let (limiter, _) = limiter("rules: [{name: api, key: team, limits: [5/min]}]");
    assert_eq!(allowed(&limiter, None, &[]), HeaderMap::new());
}

#[test]
fn the_set_with_less_remaining_stays() {
    let ours = ["5", "4", "1800000013"];
    for (remaining, kept) in
        [("3", ["90", "3", ""]), ("2.5", ["90", "2.5", ""]), ("4", ours), ("80", ours), ("plenty", ours)]
    {
        let upstream = [("x-ratelimit-limit", "90"), ("x-ratelimit-remaining", remaining)];
        assert_eq!(values(&allowed(&five_a_minute(""), None, &upstream), X_RATELIMIT), kept);
    }
}

#[test]
fn ietf_headers_are_valid_lists_for_any_name_and_period() {
    let (limiter, _) =
        limiter(r#"{headers: [ietf-10], rules: [{name: 'é "a\b"', key: user, limits: [5/1500ms]}]}"#);
    assert_eq!(
        values(&allowed(&limiter, None, &[("ratelimit", r#""theirs";r=9"#)]), IETF),
        [r#""%C3%A9 \"a\\b\"";q=5"#, r#""theirs";r=9, "%C3%A9 \"a\\b\"";r=4;t=1"#]
    );
}

#[test]
fn the_ietf_quota_and_window_give_the_true_rate() {
    for (limit, pair) in [
        ("{ rate: 10/s, burst: 100 }", "q=100;w=10"),
        ("{ rate: 10/s, burst: 25 }", "q=30;w=3"),
        ("{ rate: 100/min, burst: 5 }", "q=5;w=3"),
        ("{ rate: 7/min, burst: 5 }", "q=7;w=60"),
        ("{ rate: 1/250ms, burst: 8 }", "q=8;w=2"),
        ("{ rate: 2/s, algorithm: leaky_bucket, queue: 20 }", "q=20;w=10"),
        ("{ rate: 1000000000000/1ms, burst: 9 }", "q=9"),
        ("{ rate: 60/min, algorithm: sliding_log }", "q=60;w=60"),
        ("0/s", "q=0;w=1"),
    ] {
        let (limiter, _) =
            limiter(&format!("{{headers: [ietf-10], rules: [{{name: a, key: user, limits: [{limit}]}}]}}"));
        assert_eq!(allowed(&limiter, None, &[])["ratelimit-policy"], format!("\"a\";{pair}"), "{limit}");
    }
}

#[test]
fn a_banned_client_is_not_told_that_its_request_costs_too_much() {
    let (limiter, _) = limiter("rules: [{name: ban, key: user, limits: [0/s]}]");
    let body = body(&refused(&limiter, 1, None));
    assert_eq!(body["message"], "Requests like this one are not allowed. Waiting will not help.");
    assert_eq!(body["outcome"], "too_costly");
}

#[test]
fn retry_after_is_never_earlier_than_the_ietf_wait() {
    let limiter = five_a_minute("headers: [ietf-10]");
    block_on(limiter.adjust_async(&USER, &Adjustment::from(6_i64))).unwrap();
    let response = refused(&limiter, 0, None);
    assert_eq!(values(response.headers(), ["retry-after", "ratelimit"]), ["12", r#""api";r=0;t=12"#]);
}

#[test]
fn only_the_listed_origins_may_read_a_refusal() {
    let app = "https://app.example";
    for (origins, origin, cors) in [
        ("['https://app.example']", Some(app), [app, "true", EXPOSED, "Origin"]),
        ("['https://app.example']", Some("https://app.example.net"), [""; 4]),
        ("['https://app.example']", None, [""; 4]),
        ("['*']", Some(app), ["*", "", EXPOSED, "Origin"]),
        ("[]", Some(app), [""; 4]),
    ] {
        let response = refused(&five_a_minute(&format!("cors_origins: {origins}")), 6, origin);
        assert_eq!(values(response.headers(), CORS), cors, "{origin:?} in {origins}");
    }
}

#[test]
fn the_upstream_alone_says_who_may_read_its_answer() {
    let limiter = five_a_minute("cors_origins: ['https://app.example']");
    let origin = Some("https://app.example");
    assert_eq!(values(&allowed(&limiter, origin, &[]), CORS), ["", "", EXPOSED, "Origin"]);

    let upstream = [(CORS[0], "*"), (CORS[2], "ETag"), ("vary", "Accept, origin")];
    let exposed = format!("ETag, {EXPOSED}");
    assert_eq!(values(&allowed(&limiter, origin, &upstream), CORS), ["*", "", &exposed, "Accept, origin"]);
    let stranger = Some("https://other.example");
    assert_eq!(values(&allowed(&limiter, stranger, &upstream), CORS), ["*", "", "ETag", "Accept, origin"]);
}

#[test]
fn a_body_holds_just_what_serde_makes_of_the_decision() {
    let (limiter, _) = limiter(
        "rules: [{name: api, key: user, limits: [{rate: 5/min, algorithm: leaky_bucket, queue: 5}]},
                 {name: trial, key: user, limits: [1/min], shadow: true}]",
    );
    let unlimited = limiter.check(&[("team", "t")]);
    for decision in [1, 2, 3, 6].map(|cost| spend(&limiter, cost)).iter().chain([&unlimited]) {
        let mut written = body(&check_answer(decision, None, limiter.policy()).into_response());
        assert_eq!(written.as_object_mut().unwrap().remove("ticket"), Some(json!(null)));
        for only_in_a_refusal in ["error", "message"] {
            let field = written.as_object_mut().unwrap().remove(only_in_a_refusal);
            assert_eq!(field.is_none(), decision.is_allowed());
        }
        assert_eq!(written, json!(decision));
    }
}
