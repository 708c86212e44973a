//! `limits_from`, `timezone`, `month_starts` and `until`, as far as no store has a part in them.

use std::time::{Duration, UNIX_EPOCH};

use ropeline::{Limit, Limiter, ManualClock, MemoryStore, Outcome, Override, Policy, Rate, Rule};

use crate::wrapped_store::logged;
use crate::{NOON, limiter, micros, policy};

fn with_deals(limits: &str) -> String {
    format!("rules: [{{ name: r, key: org, limits: [{limits}], limits_from: deal }}]")
}

/// Each limit in force, as its rate, its algorithm's first word and its capacity.
fn in_force(limiter: &Limiter, request: &[(&str, &str)]) -> String {
    let limits = limiter.request(request).inspect().blocking().unwrap().rules.remove(0).limits;
    let shown = limits.iter().filter(|limit| limit.in_force).map(|limit| {
        format!("{} {} {}", limit.rate, limit.algorithm.split('_').next().unwrap(), limit.limit)
    });
    shown.collect::<Vec<_>>().join(", ")
}

fn amended(limits: &str, deal: &str) -> String {
    in_force(&limiter(&with_deals(limits)).0, &[("org", "acme"), ("deal", deal)])
}

#[test]
fn a_rate_gives_its_count_to_the_limits_of_its_period_or_is_added() {
    let leaky = "{ rate: 5/s, algorithm: leaky_bucket, queue: 8 }";
    for (limits, deal, expected) in [
        ("10/min, 1000/month", "600/min", "600/min token 600, 1000/month fixed 1000"),
        ("{ rate: 10/min, burst: 3 }", "600/60s", "600/min token 600"),
        ("{ rate: 10/min, burst: 3 }", "10/min", "10/min token 10"),
        ("9/h, { rate: 5/h, algorithm: sliding_log }", "70/h", "70/h token 70, 70/h sliding 70"),
        ("{ rate: 5/d, algorithm: fixed_window }", "7/24h", "7/d fixed 7"),
        (leaky, "50/s", "50/s leaky 8"),
        (leaky, "0/s", "0/s leaky 0"),
        ("0/min", "5/min", "5/min token 5"),
        ("5/7d", "6/week, 7/year, 8/d", "5/7d token 5, 6/week fixed 6, 7/year fixed 7, 8/d token 8"),
        ("", "5/s", "5/s token 5"),
        ("", "", ""),
    ] {
        assert_eq!(amended(limits, deal), expected, "{limits} with {deal}");
    }
}

#[test]
fn a_deal_leaves_slots_alone_and_amends_a_list_that_is_full() {
    assert_eq!(amended("{ concurrent: 2, lease: 30s }", "9/30s").split(", ").last(), Some("9/30s token 9"));
    let full: Vec<_> = (1..=16).map(|seconds| format!("5/{seconds}s")).collect();
    assert!(amended(&full.join(", "), "7/16s").ends_with("5/15s token 5, 7/16s token 7"));
}

#[test]
fn rates_are_parted_by_commas_or_spaces_and_keep_every_spelling() {
    for deal in [
        "600/10min,2500/month",
        "600/10min 2500/month",
        " 600/10min ,\n 2500/month, ",
        "600 PER 10 minutes  2_500 requests per month",
        "600 r / 10 m\t2 500/Month",
    ] {
        assert_eq!(amended("", deal), "600/10min token 600, 2500/month fixed 2500", "{deal:?}");
    }
}

#[test]
fn text_that_would_be_an_error_in_the_file_changes_nothing() {
    let limits = "10/min, { rate: 100/d, algorithm: leaky_bucket, queue: 1000 }";
    let too_many: String = (1..=15).map(|seconds| format!("5/{seconds}s ")).collect();
    for deal in [
        "600/min, lots",
        "600/min 5",
        "1,000/min",
        "600/min, 700/60s",
        "600/min, 1/d",
        "1000000000001/min",
        "-5/min",
        "5/2months",
        "５/min é,\u{a0}\0",
        &too_many,
    ] {
        assert_eq!(amended(limits, deal), "10/min token 10, 100/d leaky 1000", "{deal:?}");
    }
}

#[test]
fn bad_text_is_logged_with_its_key_at_most_every_ten_seconds() {
    let yaml = "rules: [{ name: r, key: org, limits: [900/month], limits_from: deal, month_starts: day }]";
    let (limiter, clock) = limiter(yaml);
    let check = || drop(limiter.check(&[("org", "acme"), ("deal", "lots\n"), ("day", "0")]));
    let lines = logged(|| (0..50).for_each(|_| check()));
    assert_eq!(lines.len(), 2, "{lines:?}");
    assert!(
        lines[0].contains("`limits_from` ignores `lots\\n` from `deal`") && lines[0].contains("org=acme")
    );
    assert!(lines[1].contains("`month_starts` ignores `0` from `day`: write a day from 1 to 31"));
    clock.advance(Duration::from_secs(10));
    assert!(logged(check)[0].contains("times=50"));
}

#[test]
fn bad_text_in_a_secret_is_not_quoted_by_its_error() {
    let (limiter, _) = limiter(&with_deals("5/s").replace("deal", "token"));
    let lines = logged(|| drop(limiter.check(&[("org", "acme"), ("token", "sk-0123456789abc")])));
    assert!(lines[0].contains("it is not valid") && !lines[0].contains("0123456789"), "{lines:?}");
}

#[test]
fn a_deal_amends_the_override_that_applies_and_can_ban() {
    let (limiter, _) = limiter(
        "rules: [{ name: r, key: org, limits: [10/min], limits_from: deal,
            overrides: [{ match: { plan: pro }, limits: [{ rate: 60/min, algorithm: sliding_log }, 9/h] }] }]",
    );
    let pro = [("org", "a"), ("plan", "pro"), ("deal", "70/min")];
    assert_eq!(in_force(&limiter, &pro), "70/min sliding 70, 9/h token 9");
    assert_eq!(limiter.check(&[("org", "a"), ("deal", "0/d")]).outcome(), Outcome::TooCostly);
}

#[test]
fn a_first_day_is_plain_digits_from_1_to_31() {
    let (limiter, _) =
        limiter("rules: [{ name: r, key: org, limits: [], limits_from: deal, month_starts: day }]");
    let invalid = ["", "0", "32", "+5", "-5", "5.0", "261", "99999999999999999999999", "५"];
    let days = [("5", "01-05"), ("05", "01-05"), ("31", "01-31"), ("1", "02-01")];
    for (day, next) in days.into_iter().chain(invalid.map(|day| (day, "02-01"))) {
        let reset = limiter.check(&[("org", "a"), ("deal", "99/month"), ("day", day)]).reset().unwrap();
        assert_eq!(NOON + reset.as_micros() as u64, micros(&format!("2026-{next}T00:00Z")), "{day}");
    }
}

#[test]
fn an_override_ends_at_its_moment_and_the_next_takes_over() {
    // With many overrides there is an index, which must not stop at one that has ended.
    for others in [0, 20] {
        let others: String =
            (0..others).map(|n| format!("{{ match: {{ org: o{n} }}, limits: [9/h] }},")).collect();
        let (limiter, clock) = limiter(&format!(
            "rules: [{{ name: r, key: org, limits: [5/h], overrides: [{others}
                {{ match: {{ org: acme }}, limits: [9/h], cost: 2, until: 2026-01-01T21:00:00+08:00 }},
                {{ match: {{ org: acme }}, limits: [7/h], until: 2026-01-01T14:00:00Z }},
                {{ match: {{ org: lasting }}, limits: [7/h] }}] }}]"
        ));
        let at = |time: u64, org| {
            clock.set_micros(time);
            let rule = limiter.request(&[("org", org)]).inspect().blocking().unwrap().rules.remove(0);
            (limiter.dry_run(&[("org", org)], 0).limit().unwrap(), rule.cost)
        };
        let (first, second) = (micros("2026-01-01T13:00Z"), micros("2026-01-01T14:00Z"));
        let seen = [first - 1, first, second - 1, second].map(|time| at(time, "acme"));
        assert_eq!((seen, at(second, "lasting")), ([(9, 2), (7, 1), (7, 1), (5, 1)], (7, 1)));
    }
}

#[test]
fn a_policy_that_misuses_these_fields_is_refused_on_their_line() {
    for (field, advice) in [
        ("limits_from: header.x-limits", "anything in `header.x-limits`"),
        ("limits_from: lower(query.q)", "anything in `query.q`"),
        ("limits_from: deal", "anything in `cookie.deal`"),
        ("month_starts: body.day", "when its month starts"),
        ("month_starts: param.day", "anything in `param.day`"),
        ("limits_from: a | b", "not one attribute's name"),
        ("timezone: Mars/Olympus", "not a time zone"),
        ("timezone: Etc/Unknown", "not a time zone"),
        ("timezone: '+08:00'", "IANA name"),
        ("timezone: Asia/Shanghai", "a plain `1000/d` is a token bucket"),
        ("timezone: UTC", "no limit of this rule follows the calendar"),
        ("overrides: { match: { a: b }, cost: 2, until: 2027-01-08 }", "an offset"),
        ("overrides: { match: { a: b }, cost: 2, until: 2027-01-08T00:00:00 }", "an offset"),
        ("overrides: { match: { a: b }, limits: { rate: 5/week, algorithm: sliding_log } }", "`7d`"),
    ] {
        let yaml = format!(
            "attributes: {{ deal: cookie.deal | own }}\nrules:\n- name: r\n  key: ip\n  \
             match: {{ path: {{ route: '/{{day}}' }} }}\n  limits: [1000/d, {{ rate: 5/2d, algorithm: fixed_window }}]\n  {field}"
        );
        let error = Policy::from_yaml(&yaml).unwrap_err();
        assert!(error.line() == Some(7) && error.to_string().contains(advice), "{field}: {error}");
    }
}

#[test]
fn the_builder_states_the_same() {
    let trial = Override::when("org", "acme").limit(Rate::per_year(7).into());
    let rule =
        Rule::new("r").key("org").limit(Rate::per_month(5).into()).limit(Limit::from(Rate::per_week(9)));
    let rule = rule.with_override(trial.until(UNIX_EPOCH + Duration::from_micros(NOON + 1)));
    let built = |rule: Rule| Policy::builder().rule(rule).build();
    let policy =
        built(rule.clone().timezone("asia/shanghai").month_starts("day").limits_from("deal")).unwrap();
    let clock = ManualClock::at_micros(NOON);
    let limiter = Limiter::builder(policy).clock(clock.clone()).build();
    let acme = [("org", "acme"), ("day", "3"), ("deal", "2/month")];
    assert_eq!(in_force(&limiter, &acme), "7/year fixed 7, 2/month fixed 2");
    clock.set_micros(NOON + 1);
    assert_eq!(in_force(&limiter, &acme), "2/month fixed 2, 9/week fixed 9");
    let month = limiter.request(&acme).inspect().blocking().unwrap().rules.remove(0).limits.remove(0);
    assert_eq!((month.timezone.as_deref(), month.month_starts), (Some("Asia/Shanghai"), Some(3)));

    assert!(built(rule.limits_from("header.x")).unwrap_err().to_string().starts_with("rule `r`: `header.x`"));
}

#[test]
fn a_deal_allocates_nothing() {
    let yaml =
        "rules: [{ name: r, key: org, limits: [10/min, 1000/month], limits_from: deal, month_starts: day }]";
    let (limiter, _) = limiter(yaml);
    let decide =
        || limiter.check(&[("org", "acme"), ("deal", "600/min, 250000/month, 9000/d"), ("day", "15")]);
    assert_eq!(decide().remaining(), Some(599));
    assert_eq!(allocation_counter::measure(|| assert_eq!(decide().remaining(), Some(598))).count_total, 0);
}

#[test]
fn fifty_thousand_deals_leave_no_memory_behind() {
    let (store, clock) = (MemoryStore::new(), ManualClock::at_micros(NOON));
    let limiter =
        Limiter::builder(policy(&with_deals("10/h"))).store(store.clone()).clock(clock.clone()).build();
    let empty = store.bytes();
    let held = allocation_counter::measure(|| {
        for count in 1..=50_000u64 {
            let request = [("org", count.to_string()), ("deal", format!("{count}/h"))];
            assert_eq!(limiter.check_with_cost(&request, count).limit(), Some(count));
        }
        assert_eq!(store.counters(), 50_000);
        clock.advance(Duration::from_hours(1));
        limiter.tidy();
    });
    assert_eq!((store.counters(), store.bytes()), (0, empty));
    assert!(held.bytes_current < 64 << 10, "{held:?}");
}

#[test]
fn a_table_gives_each_customer_a_deal_and_a_day_even_by_a_bare_key() {
    let folder = tempfile::tempdir().unwrap();
    let yaml =
        "tables: { customer: { by: org, file: c.csv } }\nrules: [{ name: r, key: org, limits: [5/month],
        limits_from: customer.limits, month_starts: customer.day }]";
    std::fs::write(folder.path().join("c.csv"), "org,limits,day\nacme,\"900/min, 70/month\",3\nglobex,,\n")
        .unwrap();
    std::fs::write(folder.path().join("policy.yaml"), yaml).unwrap();
    let policy = Policy::from_file(folder.path().join("policy.yaml")).unwrap();
    let limiter = Limiter::builder(policy).clock(ManualClock::at_micros(NOON)).build();
    for (org, limit, renewal) in [("acme", 70, "01-03"), ("globex", 5, "02-01"), ("unknown", 5, "02-01")] {
        let decision = limiter.check(org);
        let seen = (decision.limit(), NOON + decision.reset().unwrap().as_micros() as u64);
        assert_eq!(seen, (Some(limit), micros(&format!("2026-{renewal}T00:00Z"))), "{org}");
    }
}
