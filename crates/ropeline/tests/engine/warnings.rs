//! The traps that a valid policy is warned of.

use ropeline::unstable::warnings;

fn assert_warned(rules: &[&str], expected: &[&str]) {
    let rules: Vec<_> =
        rules.iter().enumerate().map(|(index, rule)| format!("{{ name: r{index}, {rule} }}")).collect();
    let found = warnings(&crate::policy(&format!("rules: [{}]", rules.join(", "))), true);
    assert_eq!(found.len(), expected.len(), "{found:?}");
    assert!(found.iter().zip(expected).all(|(found, expected)| found.contains(expected)), "{found:?}");
}

#[test]
fn a_client_chosen_key_needs_a_per_address_rule_on_the_same_requests() {
    let by_key = "match: { path: /api/* }, key: header.k | ip, limits: [5/s]";
    assert_warned(&[by_key], &["invents"]);
    assert_warned(&[by_key, "key: ip, limits: [9/s], shadow: true"], &["invents"]);
    assert_warned(&[by_key, "match: { path: /login }, key: ip, limits: [9/s]"], &["invents"]);
    assert_warned(&[by_key, "key: ip, limits: [9/s]"], &[]);
}

#[test]
fn attributes_that_http_does_not_supply() {
    assert_warned(
        &["key: user, match: { Method: GET }, limits: [5/s]"],
        &["supply `user`", "supply `Method`"],
    );
    assert_warned(&["key: user | ip, limits: [5/s]"], &[]);
}

#[test]
fn two_leaky_buckets_on_one_request() {
    let leaky = |path, period| {
        format!(
            "match: {{ path: {path} }}, key: ip, limits: {{ rate: 5/{period}, algorithm: leaky_bucket, queue: 5 }}"
        )
    };
    assert_warned(&[&leaky("/a/*", "s"), &leaky("/a/b", "min")], &["rule `r1`: it and rule `r0`"]);
    assert_warned(&[&leaky("/a/*", "s"), &leaky("/b/*", "min")], &[]);
    let both =
        "key: ip, limits: [&a { rate: 5/s, algorithm: leaky_bucket, queue: 5 }, { <<: *a, rate: 9/h }]";
    assert_warned(&[both], &["two leaky buckets"]);
}

#[test]
fn a_cost_that_can_never_fit() {
    assert_warned(&["key: ip, limits: [5/s], overrides: { match: { path: /x }, cost: 6 }"], &["cost of 6"]);
    assert_warned(&["key: ip, limits: [5/s], cost: 5", "key: ip, limits: [0/s]"], &[]);
}
