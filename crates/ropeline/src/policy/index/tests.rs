//! The index against a plain scan, for rules and for overrides.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;

use super::*;
use crate::digest::Digester;
use crate::policy::Policy;
use crate::quota::Quota;
use crate::store::Claims;

const NAMES: [&str; 5] = ["path", "host", "method", "user", "ip"];
const VALUES: &[&str] = &[
    "",
    "/",
    "/a",
    "/A/",
    "/a/b",
    "/ab",
    "/a/b/c",
    "/o",
    "a",
    "A.b:1",
    "ab",
    "abc",
    "10.0.0.1",
    "10.1.0.1",
    "::ffff:10.0.0.1",
    "192.0.2.1",
    "2001:db8::1",
    "2001:db9::1",
];
const TEXTS: &[&str] = &[
    "*", "/", "/*", "/a", "/a*", "/a/*", "/a/*/c", "/a/b/*", "/o*", "a", "a*", "a*c", "A.b", "*b", "10.0.*",
];
const ADDRESSES: &[&str] = &[
    "10.0.0.1",
    "10.0.0.0/8",
    "10.1.0.0/16",
    "0.0.0.0/0",
    "2001:db8::/32",
    "2001:db8::1",
    "::/8",
    "10.1.*",
    "a",
];

static CLOCK: std::sync::LazyLock<crate::clock::Clock> =
    std::sync::LazyLock::new(crate::clock::Clock::steady);

fn condition(name: &'static str) -> impl Strategy<Value = String> {
    let texts = if name == "ip" { ADDRESSES } else { TEXTS };
    let alternative = prop_oneof![
        8 => select(texts).prop_map(|text| format!("'{text}'")),
        1 => select(texts).prop_map(|text| format!("{{ not: '{text}' }}")),
        1 => Just("{ regex: 'a.*' }".to_owned()),
    ];
    vec(alternative, 1..4).prop_map(move |any| format!("{name}: [{}]", any.join(", ")))
}

fn conditions() -> impl Strategy<Value = String> {
    subsequence(&NAMES, 1..3)
        .prop_flat_map(|names| names.into_iter().map(condition).collect::<Vec<_>>())
        .prop_map(|all| format!("match: {{ {} }}", all.join(", ")))
}

fn keyed() -> impl Strategy<Value = String> {
    select(&["user", "path", "ip", "[]"]).prop_map(|key| format!("key: {key}, limits: [1/s]"))
}

fn rule() -> impl Strategy<Value = String> {
    (conditions(), keyed()).prop_map(|(when, rest)| format!("{when}, {rest}"))
}

fn rule_with_overrides() -> impl Strategy<Value = String> {
    let effects =
        &["limits: []", "limits: [2/s]", "limits: [3/s, 9/h]", "cost: 2", "cost: 3", "limits: 4/s, cost: 4"];
    let one = (conditions(), select(effects)).prop_map(|(when, effect)| format!("{{ {when}, {effect} }}"));
    (keyed(), vec(one, 1..30)).prop_map(|(rest, all)| format!("{rest}, overrides: [{}]", all.join(", ")))
}

fn policy(rules: impl IntoIterator<Item = String>) -> Policy {
    let named = rules.into_iter().zip(0..).map(|(rule, number)| format!("- {{ name: r{number}, {rule} }}\n"));
    Policy::from_yaml(&format!("rules:\n{}", named.collect::<String>())).unwrap()
}

fn claimed(policy: &Policy, request: &(impl Attributes + ?Sized)) -> Vec<(Quota, u128)> {
    let mut claims = Claims::new();
    let accept = |_: crate::attributes::source::AttributeName<'_>, _| Ok::<_, ()>(());
    policy
        .claim(&View::new(request, &CLOCK), Digester::secret(), |_, _| Some(1), accept, &mut claims, None)
        .unwrap();
    claims.iter().map(|claim| (claim.quota, claim.key)).collect()
}

/// Compares the first rule's settings with those of the first overrides that match, as the model states them.
fn assert_overridden_as_by_a_scan(policy: &Policy, request: &(impl Attributes + ?Sized)) {
    let (view, rule, stated) = (View::new(request, &CLOCK), &policy.rules[0], &policy.model.rules[0]);
    let matching = || {
        let all = stated.overrides.iter().enumerate();
        all.filter(|&(position, _)| rule.overrides.conditions(position).holds(&view))
    };
    let limits = matching().find_map(|(position, each)| Some((position, each.limits.as_ref()?)));
    let cost = matching().find_map(|(position, each)| Some((position, each.cost.as_ref()?.value)));

    let found = rule.resolve(&view);
    assert_eq!(found.limits_override, limits.map(|(position, _)| position));
    assert_eq!(found.cost_override, cost.map(|(position, _)| position));
    assert_eq!(found.cost, cost.map_or(1, |(_, cost)| cost));
    let expected = limits.map_or(&stated.limits, |(_, limits)| limits).iter().map(|limit| limit.value);
    assert!(found.quotas.iter().map(|quota| quota.limit).eq(expected));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn the_index_claims_what_a_plain_scan_does(rules in vec(rule(), 5..30), requests in vec(vec(select(VALUES), 5), 40)) {
        let indexed = policy(rules);
        let scanned = Policy { index: None, ..indexed.clone() };
        for values in requests {
            prop_assert_eq!(claimed(&indexed, values[0]), claimed(&scanned, values[0]));
            let request: Vec<_> = NAMES.into_iter().zip(values).collect();
            prop_assert_eq!(claimed(&indexed, &request), claimed(&scanned, &request));
        }
    }

    #[test]
    fn the_index_finds_the_overrides_that_a_plain_scan_does(rule in rule_with_overrides(), requests in vec(vec(select(VALUES), 5), 80)) {
        let policy = policy([rule]);
        for values in requests {
            assert_overridden_as_by_a_scan(&policy, values[0]);
            assert_overridden_as_by_a_scan(&policy, &NAMES.into_iter().zip(values).collect::<Vec<_>>());
        }
    }
}

fn tried<T: Copy>(index: &Index<T>, request: &[(&str, &str)]) -> Vec<u32> {
    let mut tried = Vec::new();
    index
        .for_each_list(&View::new(request, &CLOCK), |list| tried.extend(list.iter().map(|one| one.position)));
    tried
}

#[test]
fn the_index_files_a_rule_under_its_rarest_condition() {
    let rule = |number| format!("match: {{ method: GET, path: /{number}/* }}, key: [], limits: [1/s]");
    let index = policy((0..100).map(rule)).index.unwrap();
    assert_eq!(tried(&index, &[("method", "GET"), ("path", "/42/x")]), [42]);
}

#[test]
fn a_request_tries_only_the_override_for_its_value_prefix_address_or_range() {
    for (name, condition, value) in [
        ("user", "u-N", "u-42"),
        ("path", "/N/*", "/42/x"),
        ("ip", "10.0.0.N", "10.0.0.42"),
        ("ip", "2001:db8:N::/48", "2001:db8:42::7"),
    ] {
        let one = |number: u8| {
            let condition = condition.replace('N', &number.to_string());
            format!("{{ match: {{ method: GET, {name}: '{condition}' }}, cost: 2 }}")
        };
        let overrides = (0..100).map(one).collect::<Vec<_>>().join(", ");
        let policy = policy([format!("key: [], limits: [9/s], overrides: [{overrides}]")]);
        assert_eq!(
            tried(&policy.rules[0].overrides.index, &[("method", "GET"), (name, value)]),
            [42],
            "{value}"
        );
    }
}
