//! What a formula charges at admission, and at the finish.

use ropeline::Outcome;

use super::{ADA, Fields, admit, rule, used};
use crate::limiter;

/// The reservation and the final cost.
fn charged(fields: &str, request: Fields, response: Fields) -> [u64; 2] {
    let (limiter, _) = limiter(&rule(&format!("limits: [1000/month], {fields}")));
    let permit = admit(&limiter, &[ADA, request].concat());
    let reserved = used(&limiter)[0];
    permit.finish(response).blocking().unwrap();
    [reserved, used(&limiter)[0]]
}

#[test]
fn the_result_is_rounded_up_and_at_least_zero_and_only_a_whole_number_counts() {
    for (cost, n, expected) in [
        ("2.5 * n - 1", "3", 7),
        ("n * 0.000001", "1", 1),
        ("n - 10", "3", 0),
        ("1000000000000 * n + 4", "0", 4),
        ("n + 5", "-1", 5),
        ("n + 5", "1.5", 5),
        ("other + 5", "1", 5),
        (&["n"; 32].join(" + "), "1", 32),
    ] {
        assert_eq!(charged(&format!("cost: {cost}"), &[("n", n)], &[]), [expected; 2], "{cost}, {n}");
    }
}

#[test]
fn an_override_brings_its_own_formula_or_a_number_in_place_of_one() {
    let fields =
        "cost: 2 * n, overrides: [{ match: { plan: a }, cost: 3 * n }, { match: { plan: b }, cost: 1 }]";
    let costs = ["a", "b", "c"].map(|plan| charged(fields, &[("n", "5"), ("plan", plan)], &[])[1]);
    assert_eq!(costs, [15, 1, 10]);
}

#[test]
fn once_one_llm_count_is_known_the_others_are_zero() {
    let cost = "cost: 10 * llm.input + llm.cached + llm.output + n";
    let request = [("llm.input", "5"), ("llm.cached", "9"), ("n", "2")];
    assert_eq!(charged(cost, &request, &[("llm.output", "7")]), [52, 9]);
    assert_eq!(charged(cost, &request, &[("status", "200")]), [52, 52]);
}

#[test]
fn a_reservation_stands_unless_the_response_holds_a_whole_number() {
    let fields = "cost: response.header.x-cost + 2, reserve: llm.max_output";
    for (value, expected) in [("0", 2), ("29", 31), ("", 30), ("4.0", 30)] {
        assert_eq!(charged(fields, &[("llm.max_output", "30")], &[("header.x-cost", value)]), [30, expected]);
    }
}

#[test]
fn a_stated_cost_overrules_a_formula_without_late_names_to_the_end() {
    let (limiter, _) = limiter(&rule("limits: [1000/month], cost: 2 * n"));
    drop(limiter.request(&[("user", "ada"), ("n", "1")]).cost(7).admit().blocking().unwrap());
    assert_eq!(used(&limiter), [7]);
}

#[test]
fn a_huge_cost_never_wraps_around_to_a_small_one() {
    let (limiter, _) = limiter(&rule("limits: [1000000000000/month], cost: 4294967296 * n"));
    for n in ["4294967296", "18446744073709551616", &"9".repeat(60)] {
        assert_eq!(limiter.check(&[("user", "ada"), ("n", n)]).outcome(), Outcome::TooCostly, "{n}");
    }
    admit(&limiter, ADA).finish_with_cost(&[("status", "200")], u64::MAX).blocking().unwrap();
    assert_eq!(used(&limiter), [2_000_000_000_000]);
}
