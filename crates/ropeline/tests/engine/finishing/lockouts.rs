//! What starts no lockout, and the last moments of one.

use std::time::Duration;

use ropeline::{Outcome, Reason};

use super::{ADA, Fields, admit, rule, serve};
use crate::limiter;

const AFTER_FAILURE: &str = "refund: { status: 2xx }, lockout: { after: failure, for: 1h }";
const AFTER_REFUSAL: &str = "lockout: { after: refusal, for: 1h }";

#[test]
fn the_counter_of_those_without_a_key_is_never_locked_out() {
    for lockout in [AFTER_FAILURE, AFTER_REFUSAL] {
        let (limiter, _) =
            limiter(&format!("rules: [{{ name: r, key: header.x-user, limits: [1/s], {lockout} }}]"));
        let requests: [Fields; 2] = [&[("header.x-user", "ada")], &[("path", "/")]];
        let reasons = requests.map(|request| {
            serve(&limiter, request, &[("status", "401")]);
            limiter.check(request).reason()
        });
        assert_eq!(reasons, [Some(Reason::Lockout), Some(Reason::Rate)], "{lockout}");
    }
}

#[test]
fn a_success_starts_none_although_the_rate_is_still_full() {
    let (limiter, _) = limiter(&rule(&format!("limits: [2/min], {AFTER_FAILURE}")));
    let permit = admit(&limiter, ADA);
    limiter.adjust(ADA, 2).unwrap();
    permit.finish(&[("status", "200")]).blocking().unwrap();
    assert_eq!(limiter.check(ADA).reason(), Some(Reason::Rate));
}

#[test]
fn full_slots_start_none() {
    for lockout in [AFTER_FAILURE, AFTER_REFUSAL] {
        let limits = "limits: [9/min, { concurrent: 2 }], overrides: [{ match: { plan: low }, limits: [9/min, { concurrent: 1 }] }]";
        let (limiter, _) = limiter(&rule(&format!("{limits}, {lockout}")));
        let (first, second) = (admit(&limiter, &[("user", "ada"), ("plan", "low")]), admit(&limiter, ADA));
        assert_eq!(limiter.check(ADA).reason(), Some(Reason::Concurrency), "{lockout}");
        first.finish(&[("status", "401")]).blocking().unwrap();
        drop(second);
        assert!(limiter.check(ADA).is_allowed(), "{lockout}");
    }
}

#[test]
fn neither_a_dry_run_nor_too_large_a_cost_nor_another_rules_refusal_starts_one() {
    let (limiter, clock) = limiter(&format!(
        "rules:
          - {{ name: other, match: {{ path: /shut }}, key: user, limits: [1/h] }}
          - {{ name: r, key: user, limits: [2/s], {AFTER_REFUSAL} }}"
    ));
    let shut = [("user", "ada"), ("path", "/shut")];
    assert_eq!([(); 2].map(|()| limiter.check(&shut).reason()), [None, Some(Reason::Rate)]);
    assert_eq!(limiter.check_with_cost(ADA, 3).outcome(), Outcome::TooCostly);
    assert_eq!(limiter.dry_run(ADA, 2).reason(), Some(Reason::Rate));
    clock.advance(Duration::from_secs(1));
    assert!(limiter.check(ADA).is_allowed());
}

#[test]
fn a_lockout_runs_and_is_remembered_to_its_last_microsecond() {
    const HOUR: u64 = 3_600_000_000;
    let fields = "limits: [1/month], lockout: { after: refusal, for: 1h, factor: 2, forget: 1h }";
    for (later, left) in [(HOUR - 1, 1), (HOUR, 2 * HOUR), (2 * HOUR - 1, 2 * HOUR), (2 * HOUR, HOUR)] {
        let (limiter, clock) = limiter(&rule(fields));
        assert_eq!([(); 2].map(|()| limiter.check(ADA).reason()), [None, Some(Reason::Lockout)]);
        clock.advance(Duration::from_micros(later));
        assert_eq!(limiter.check(ADA).reason(), Some(Reason::Lockout));
        // The rate's own wait is longer, and would hide that of the lockout.
        limiter.adjust(ADA, -1).unwrap();
        let expected = Duration::from_micros(left);
        assert_eq!(limiter.dry_run(ADA, 1).retry_after(), Some(expected), "after {later}");
    }
}
