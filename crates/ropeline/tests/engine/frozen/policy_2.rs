//! A policy with the fields that the second release added.

use std::time::Duration;

use futures_util::FutureExt;
use ropeline::middleware::Incoming;
use ropeline::{Limiter, ManualClock, Outcome, Policy, Reason, unstable};
use serde_json::{Value, json};
use testbed::tokens::{jwks, token};
use testbed::{Reply, Service};

use crate::{NOON, micros};

type Pairs<'a> = &'a [(&'a str, &'a str)];

struct Shop {
    limiter: Limiter,
    clock: ManualClock,
    billing: Service,
}

impl Shop {
    /// Only the table's address is changed, to that of a service on loopback.
    fn open() -> Self {
        let billing = Service::start(|call| match call.key.as_str() {
            "acme" => Reply::Ok(json!({ "limits": "40/month", "day": 15 }).to_string()),
            "down" => Reply::Status(500),
            _ => Reply::Status(404),
        });
        let yaml = include_str!("policy-2.yaml").replace("http://billing.example/", &billing.url());
        let folder = tempfile::tempdir().unwrap();
        let write = |name, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
        write("policy.yaml", &yaml);
        write("policy-2.csv", include_str!("policy-2.csv"));
        write("keys.json", &jwks(&["RS256"]));
        let (policy, clock) =
            (Policy::from_file(folder.path().join("policy.yaml")), ManualClock::at_micros(NOON));
        Self { limiter: Limiter::builder(policy.unwrap()).clock(clock.clone()).build(), clock, billing }
    }

    fn admit_and_finish(&self, request: Pairs, response: Pairs) {
        let permit = self.limiter.request(request).admit().blocking().unwrap();
        permit.finish(response).blocking().unwrap();
    }

    /// Why a request would be refused, and for how many seconds.
    fn refusal(&self, request: Pairs) -> Option<(Reason, u64)> {
        let decision = self.limiter.dry_run(request, 1);
        decision.reason().zip(decision.retry_after().map(|wait| wait.as_secs()))
    }
}

fn incoming(path: &str) -> Incoming {
    Incoming::new(http::Request::get(path).body(()).unwrap(), None)
}

#[test]
fn tokens_and_tables_choose_a_customers_limit_and_month() {
    let shop = Shop::open();
    let plan = |client: Pairs| shop.limiter.check(&[client, &[("path", "/plan")]].concat());
    let session = [("cookie.session", token("RS256"))];
    let cases: [(Pairs, _, _); 3] = [
        (&session, 39, "2026-01-15T00:00:00+08:00"),
        (&[("header.authorization", "Bearer sk-globex")], 999, "2026-02-01T00:00:00+08:00"),
        (&[("team", "red"), ("weight", "2")], 2, "2026-02-01T00:00:00+08:00"),
    ];
    for (client, remaining, end) in cases {
        let (decision, left) = (plan(client), Duration::from_micros(micros(end) - NOON));
        assert_eq!((decision.remaining(), decision.reset()), (Some(remaining), Some(left)), "{client:?}");
    }
    let calls = shop.billing.calls();
    assert_eq!(calls.iter().map(|call| call.key.as_str()).collect::<Vec<_>>(), ["acme", "globex", "red"]);
    assert!(calls[0].head.to_lowercase().contains("authorization: bearer ropeline"), "{}", calls[0].head);
    assert_eq!(plan(&[("team", "down")]).outcome(), Outcome::Unavailable);

    shop.clock.advance(Duration::from_hours(1));
    assert_eq!(plan(&[("team", "red")]).limit(), Some(1000));
    let expiry = micros("2100-01-01T00:00:00Z");
    for (seconds_late, limit) in [(4, Some(40)), (6, None)] {
        shop.clock.set_micros(expiry + seconds_late * 1_000_000);
        assert_eq!(plan(&session).limit(), limit);
    }
}

#[test]
fn routes_weeks_and_years_count_as_they_did() {
    let shop = Shop::open();
    let seconds_to = |end| Some((Reason::Rate, (micros(end) - NOON) / 1_000_000));
    shop.admit_and_finish(&[("path", "/orgs/acme/files/a/b")], &[]);
    shop.admit_and_finish(&[("path", "/report")], &[]);
    assert_eq!(shop.refusal(&[("path", "/orgs/acme/files/c")]), seconds_to("2026-01-05T00:00:00Z"));
    assert_eq!(shop.refusal(&[("path", "/orgs/globex/files/c")]), None);
    assert_eq!(shop.refusal(&[("path", "/report")]), seconds_to("2027-01-01T00:00:00Z"));
    assert_eq!(unstable::max_body(shop.limiter.policy()), 64 << 10);
}

#[test]
fn failures_lock_out_for_longer_each_time_until_they_are_forgotten() {
    let shop = Shop::open();
    let login = |name| [("path", "/login"), ("body.user.name", name)];
    for status in ["204", "500"] {
        shop.admit_and_finish(&login("ada"), &[("status", status)]);
        assert_eq!(shop.refusal(&login("ada")), None);
    }
    for (hours_before, minutes) in [(0, 15), (1, 30), (12, 40), (13, 15)] {
        shop.clock.advance(Duration::from_hours(hours_before));
        shop.admit_and_finish(&login("ada"), &[("status", "200"), ("header.x-result", "denied")]);
        assert_eq!(shop.refusal(&login(" ADA ")), Some((Reason::Lockout, minutes * 60)));
    }
}

#[test]
fn a_formula_corrects_its_reservation_and_frees_its_slot() {
    let shop = Shop::open();
    let chat = [("path", "/chat"), ("llm.input", "100"), ("llm.output", "10"), ("llm.max_output", "200")];
    let permit = shop.limiter.request(&chat).admit().blocking().unwrap();
    assert_eq!(permit.decision().remaining(), Some(700));
    assert_eq!(shop.refusal(&chat), Some((Reason::Concurrency, 1)));
    let counts = [("llm.input", "100"), ("llm.cached", "41"), ("llm.output", "20")];
    let response = [&counts[..], &[("status", "200"), ("bytes", "7"), ("header.x-extra", "2")]].concat();
    permit.finish(&response).blocking().unwrap();
    // The exact cost is 50 - 10.25 + 60 + 7 + 2, which is rounded up.
    let usage = shop.limiter.request(&chat).inspect_rule("chat").blocking().unwrap();
    assert_eq!(usage.rules[0].limits.iter().map(|limit| limit.used).collect::<Vec<_>>(), [109, 0]);
}

#[tokio::test]
async fn pauses_last_as_stated_and_only_a_short_one_is_waited_for() {
    let shop = Shop::open();
    let (vendor, partner) = ([("path", "/vendor")], [("path", "/partner")]);
    let is_held = || incoming("/vendor").admit(&shop.limiter).now_or_never().is_none();
    shop.admit_and_finish(&partner, &[("status", "429")]);
    assert_eq!(shop.refusal(&partner), Some((Reason::Paused, 5)));
    shop.admit_and_finish(&vendor, &[("status", "503")]);
    assert_eq!((shop.refusal(&vendor), is_held()), (Some((Reason::Paused, 7)), true));
    shop.clock.advance(Duration::from_secs(7));
    shop.admit_and_finish(&vendor, &[("status", "429"), ("header.retry-after", "3600")]);
    assert_eq!((shop.refusal(&vendor), is_held()), (Some((Reason::Paused, 120)), false));
}

#[test]
fn each_kind_of_refusal_keeps_its_form() {
    let shop = Shop::open();
    let second_answer = |path| {
        let _first = incoming(path).admit(&shop.limiter).blocking().unwrap();
        incoming(path).admit(&shop.limiter).blocking().unwrap_err()
    };
    let json_of = |body: &[u8]| serde_json::from_slice::<Value>(body).unwrap();

    let own = second_answer("/search");
    assert_eq!((own.status().as_u16(), json_of(own.body())), (402, json!({ "error": ["lockout", 1, null] })));
    assert_eq!([&own.headers()["x-rule"], &own.headers()["retry-after"]], ["search", "180"]);
    assert_eq!(second_answer("/report").body(), "0 of 1 left");
    assert_eq!(second_answer("/orgs/acme/files/a").headers()["content-type"], "application/problem+json");
    assert_eq!(json_of(second_answer("/chat").body())["error"]["type"], "rate_limit_error");
}
