//! How the cost of a decision grows: Ropeline against itself on a smaller job, in one thread.
//!
//! - An algorithm is compared with the token bucket, at 10,000 keys.
//! - A number of keys is compared with one key. Each store holds all of its keys.
//! - Each rule matches a path prefix of its own, and each request one rule, drawn at random.
//! - An override lists API keys of 32 characters. Both sides get the same requests.
//! - Of many overrides, each is for one API key and has one of ten plans. Both sides get the same requests.
//! - Customers bring a rate and a billing day of their own, or all the same ones. Both sides have all the keys.
//! - A full store has 16 MiB and gets only new keys, as does the store with room that it is compared with.

use ropeline::{Algorithm, Limiter, MemoryStore, Policy};

use super::Allowance;
use super::work::{MILLION, draw, key, take_in, time_each};
use crate::Settings;
use crate::row::{Row, Target, interleave};

const ROOM_FOR_ALL: usize = 1 << 30;

pub fn rows(settings: &Settings) -> Vec<Row> {
    let groups: [fn(u32) -> Vec<Row>; 7] =
        [algorithms, keys, rules, long_override, many_overrides, own_limits, full_store];
    groups.iter().flat_map(|group| group(settings.few_rounds())).collect()
}

fn row(name: &str, against: &'static str, target: Target, rounds: Vec<(f64, f64)>) -> Row {
    Row { name: name.into(), unit: "ns", against, target, rounds }
}

fn within(bytes: usize, allowance: Allowance) -> (impl Fn(&String) -> bool, MemoryStore) {
    let store = MemoryStore::with_max_memory(bytes);
    let limiter = Limiter::builder(allowance.limit(Algorithm::TokenBucket)).store(store.clone()).build();
    (move |key: &String| limiter.check(key).is_allowed(), store)
}

fn from_rules(rules: &str) -> Limiter {
    Limiter::builder(Policy::from_yaml(&format!("rules:\n{rules}")).unwrap()).build()
}

fn algorithms(rounds: u32) -> Vec<Row> {
    let requests = draw(10_000, key);
    let time = |algorithm| {
        let admits = Allowance::FOR_MANY_KEYS.ropeline(algorithm);
        take_in(0..10_000, &admits);
        time_each(&requests, admits)
    };
    let compare = |algorithm| {
        let times = interleave(rounds, || time(algorithm), || time(Algorithm::TokenBucket));
        row(&format!("`{algorithm}`"), "Ropeline, `token_bucket`", Target::None, times)
    };
    [Algorithm::LeakyBucket, Algorithm::FixedWindow, Algorithm::SlidingCounter, Algorithm::SlidingLog]
        .map(compare)
        .into()
}

fn keys(rounds: u32) -> Vec<Row> {
    let ((one, _), same_key) = (within(ROOM_FOR_ALL, Allowance::FOR_ONE_KEY), draw(1, key));
    let compare = |(name, keys)| {
        let ((many, store), requests) = (within(ROOM_FOR_ALL, Allowance::FOR_MANY_KEYS), draw(keys, key));
        take_in(0..keys, &many);
        assert_eq!(store.counters(), keys);
        let times = interleave(rounds, || time_each(&requests, &many), || time_each(&same_key, &one));
        row(name, "Ropeline, 1 key", Target::None, times)
    };
    [
        ("1,000 keys", 1_000),
        ("100,000 keys", 100_000),
        ("a million keys", MILLION),
        ("10 million keys", 10 * MILLION),
    ]
    .map(compare)
    .into()
}

fn rules(rounds: u32) -> Vec<Row> {
    let timer = |count: usize| {
        // Names of many lengths, as real routes have.
        let route =
            |number: usize| format!("/api/{}-{number}", &"subscription-items"[..3 + (number + 7) % 16]);
        let rule = |number| {
            let when = format!("{{ method: GET, path: {}/* }}", route(number));
            format!("- {{ name: r{number}, match: {when}, key: user, limits: [1000000000/300d] }}\n")
        };
        let limiter = from_rules(&(0..count).map(rule).collect::<String>());
        let paths = draw(count, move |number| route(number) + "/42");
        move || {
            time_each(&paths, |path| {
                let decision = limiter.check(&[("method", "GET"), ("path", path), ("user", "ada")]);
                decision.is_allowed() && decision.rule().is_some()
            })
        }
    };
    let one = timer(1);
    let compare = |(name, count)| {
        row(name, "Ropeline, 1 rule", Target::RatioAtMost(3.0), interleave(rounds, timer(count), &one))
    };
    [("10 rules", 10), ("100 rules", 100), ("1,000 rules", 1_000)].map(compare).into()
}

fn api_key(number: usize) -> String {
    format!("sk-{number:029}")
}

fn long_override(rounds: u32) -> Vec<Row> {
    const LISTED_LIMIT: u64 = 2_000_000_000;
    let listing = |count: usize| {
        let when = format!("{{ api_key: [{}] }}", (0..count).map(api_key).collect::<Vec<_>>().join(", "));
        let listed = format!("{{ match: {when}, limits: [{LISTED_LIMIT}/300d] }}");
        from_rules(&format!(
            "- {{ name: r, key: api_key, limits: [1000000000/300d], overrides: [{listed}] }}"
        ))
    };
    let (long, short) = (listing(20_000), listing(1));
    let compare = |(name, first, callers, target)| {
        let requests = draw(callers, |number| (api_key(first + number), first + number));
        let time = |limiter: &Limiter, listed: usize| {
            time_each(&requests, |(key, number)| {
                let decision = limiter.check(&[("api_key", key)]);
                decision.is_allowed() && (decision.limit() == Some(LISTED_LIMIT)) == (*number < listed)
            })
        };
        let times = interleave(rounds, || time(&long, 20_000), || time(&short, 1));
        row(&format!("an override of 20,000 keys, {name}"), "Ropeline, 1 listed", target, times)
    };
    [
        ("one of them calling", 0, 1, Target::RatioAtMost(1.2)),
        ("all of them calling", 0, 20_000, Target::RatioAtMost(1.2)),
        ("20,000 others calling", 20_000, 20_000, Target::RatioAtMost(1.2)),
    ]
    .map(compare)
    .into()
}

fn many_overrides(rounds: u32) -> Vec<Row> {
    const CUSTOMERS: usize = 10_000;
    const OWN_LIMIT: u64 = 1_000_000_000;
    let plan = |number: usize| 2 * OWN_LIMIT + number as u64 % 10;
    let overriding = |count: usize| {
        let one = |number| {
            format!("  - {{ match: {{ api_key: {} }}, limits: [{}/300d] }}\n", api_key(number), plan(number))
        };
        let overrides: String = (0..count).map(one).collect();
        from_rules(&format!(
            "- name: r\n  key: api_key\n  limits: [{OWN_LIMIT}/300d]\n  overrides:\n{overrides}"
        ))
    };
    let (many, one) = (overriding(CUSTOMERS), overriding(1));
    let requests = draw(CUSTOMERS, |number| (api_key(number), number));
    let time = |limiter: &Limiter, overridden: usize| {
        time_each(&requests, |&(ref key, number)| {
            let decision = limiter.check(&[("api_key", key)]);
            let expected = if number < overridden { plan(number) } else { OWN_LIMIT };
            decision.is_allowed() && decision.limit() == Some(expected)
        })
    };
    let times = interleave(rounds, || time(&many, CUSTOMERS), || time(&one, 1));
    vec![row(
        "10,000 overrides, all of them calling",
        "Ropeline, 1 override",
        Target::RatioAtMost(1.5),
        times,
    )]
}

fn own_limits(rounds: u32) -> Vec<Row> {
    const CUSTOMERS: usize = 50_000;
    let timer = |deals: usize| {
        let limiter = from_rules(
            "- { name: r, key: org, limits: [10/300d, 10/month], limits_from: deal, month_starts: day }",
        );
        let requests = draw(CUSTOMERS, move |number| {
            let (count, day) = (400_000 + number % deals, 1 + (14 + number % deals) % 31);
            let deal = format!("{count}/300d, {}/month", 2 * count);
            ([("org", key(number)), ("deal", deal), ("day", day.to_string())], count as u64)
        });
        move || {
            time_each(&requests, |(attributes, count)| {
                let decision = limiter.check(attributes);
                decision.is_allowed() && decision.limit() == Some(*count)
            })
        }
    };
    let times = interleave(rounds, timer(CUSTOMERS), timer(1));
    let name = "50,000 customers with limits of their own";
    vec![row(name, "Ropeline, the same limits for all", Target::RatioAtMost(1.2), times)]
}

fn full_store(rounds: u32) -> Vec<Row> {
    const FILLS_IT: usize = MILLION / 2;
    let time = |bytes: usize| {
        let (admits, store) = within(bytes, Allowance::FOR_MANY_KEYS);
        take_in(0..FILLS_IT, &admits);
        assert_eq!(store.evictions() > 0, bytes < ROOM_FOR_ALL);
        let time = take_in(FILLS_IT..MILLION, &admits);
        assert!(store.bytes() <= bytes && store.counters() + store.evictions() as usize == MILLION);
        time
    };
    let times = interleave(rounds, || time(16 << 20), || time(ROOM_FOR_ALL));
    vec![row("a new key in a full store", "Ropeline, with room", Target::None, times)]
}
