//! Which responses a `refund` holds for, and how much it gives back.

use std::time::Duration;

use super::{ADA, Fields, admit, rule, serve, used};
use crate::limiter;

fn is_refunded(refund: &str, response: Fields) -> bool {
    let (limiter, _) = limiter(&rule(&format!("limits: [5/month], refund: {refund}")));
    serve(&limiter, ADA, response);
    used(&limiter) == [0]
}

#[test]
fn a_class_or_a_pattern_stands_for_its_statuses_alone() {
    let statuses = ["101", "204", "302", "404", "503"];
    for (condition, own) in ["1xx", "2XX", "3xx", "4xx", "'50*'"].into_iter().zip(statuses) {
        for status in statuses {
            let refund = format!("{{ status: {condition} }}");
            assert_eq!(is_refunded(&refund, &[("status", status)]), status == own, "{condition}, {status}");
        }
    }
    let in_header =
        |value| is_refunded("{ header.x-kind: 2xx }", &[("status", "200"), ("header.x-kind", value)]);
    assert_eq!(["2xx", "200"].map(in_header), [true, false]);
}

#[test]
fn without_a_status_not_even_a_negation_holds() {
    let responses: [Fields; 4] = [&[("status", "200")], &[("status", "401")], &[("status", "")], &[]];
    let refunded = responses.map(|response| is_refunded("{ status: { not: 4xx } }", response));
    assert_eq!(refunded, [true, false, false, false]);
}

#[test]
fn a_bucket_gives_back_what_has_not_drained_to_the_fraction_of_a_unit() {
    let (limiter, clock) = limiter(&rule("limits: [10/10s], cost: 4, refund: { status: 2xx }"));
    assert!(limiter.check(ADA).is_allowed());
    clock.advance(Duration::from_millis(500));
    let permit = admit(&limiter, ADA);
    // The admission left 7.5 units, of which 1.5 are still there after six seconds.
    clock.advance(Duration::from_secs(6));
    assert!(limiter.check(ADA).is_allowed());
    permit.finish(&[("status", "200")]).blocking().unwrap();
    assert_eq!(limiter.dry_run(ADA, 0).reset(), Some(Duration::from_secs(4)));
}
