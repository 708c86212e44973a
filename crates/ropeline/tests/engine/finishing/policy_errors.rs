//! The formulas and endings that a policy may not have, and their nearest neighbours that it may.

use ropeline::Policy;

use super::rule;

fn assert_refused(fields: &str, advice: &str) {
    let message = Policy::from_yaml(&rule(fields)).expect_err(fields).to_string();
    assert!(message.contains(advice), "{fields}: {message}");
}

#[test]
fn a_bad_formula_says_what_to_write() {
    for (cost, advice) in [
        (&*["n"; 33].join(" + "), "at most 32 terms"),
        (&["n"; 40].join(" - "), "at most 32 terms"),
        ("n+m", "a formula of numbers"),
        ("n / 2", "a formula of numbers"),
        ("0.0000001 * n", "a formula of numbers"),
        (".5 * n", "a formula of numbers"),
        ("1. * n", "a formula of numbers"),
        ("1000000000001 * n", "a formula of numbers"),
        ("response.status", "`response.header.NAME` and `response.bytes`"),
        ("response.header.", "`response.header.NAME` and `response.bytes`"),
        ("llm.total", "the counts are"),
        ("llm.max_output", "only for `reserve`"),
        ("2 * hash(n)", "the functions are"),
        ("n, reserve: 5", "known only at the finish"),
    ] {
        assert_refused(&format!("limits: [5/s], cost: {cost}"), advice);
    }
}

#[test]
fn a_bad_ending_says_what_to_write() {
    for (ending, advice) in [
        ("refund: { path: /x }", "a response has `status`"),
        ("refund: { status: 600 }", "write a status"),
        ("refund: { status: '0200' }", "write a status"),
        ("refund: { status: 6xx }", "write a status"),
        ("refund: { status: { not: 2x } }", "write a status"),
        ("refund: { header.a: { regex: '(' } }", "unclosed group"),
        ("pause: { status: busy }", "write a status"),
        ("lockout: { after: refusal, for: 1h }, pause: true", "make two rules"),
        ("lockout: { after: refusal, for: 1h }, wait: 1s", "make two rules"),
        ("lockout: { after: failure, for: 1h }", "needs `refund`"),
        ("lockout: { after: refusal, for: 1h, max: 59min }", "shorter than `for`"),
        ("lockout: { after: refusal, for: 1h }, sync: { every: 1s }", "remove `sync`"),
        ("refund: { status: 2xx }, sync: { every: 1s }", "remove `sync`"),
    ] {
        assert_refused(&format!("limits: [5/s], {ending}"), advice);
    }
}

#[test]
fn a_lockout_needs_a_rate_which_a_customers_own_limits_may_bring() {
    let fields = "limits: [{ concurrent: 1 }], lockout: { after: refusal, for: 1h, max: 1h }";
    assert_refused(fields, "has no rate");
    assert!(Policy::from_yaml(&rule(&format!("{fields}, limits_from: deal"))).is_ok());
}
