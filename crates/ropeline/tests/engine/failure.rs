//! `on_store_error`, against a store that always fails.

use std::time::Duration;

use ropeline::store::{Call, Reply, Store, StoreError};
use ropeline::{Error, Limiter, ManualClock, MemoryStore, Outcome};

struct Down;

impl Store for Down {
    fn run<'a>(&'a self, _: &'a Call) -> Reply<'a> {
        Box::pin(async { Err(StoreError::new("down")) })
    }
}

fn one_of_three_nodes() -> Limiter {
    let policy = crate::policy(
        "rules:
        - { name: open, key: open, limits: [1/h], on_store_error: allow }
        - { name: local, key: local, limits: [10/h] }
        - { name: trial, key: trial, limits: [1/h], on_store_error: deny, shadow: true }
        - { name: closed, key: closed, limits: [1/h], on_store_error: deny }",
    );
    Limiter::builder(policy).store(Down).fallback(MemoryStore::new(), 3).clock(ManualClock::new()).build()
}

#[test]
fn failing_open_allows_and_says_so() {
    let limiter = one_of_three_nodes();
    for _ in 0..3 {
        let decision = limiter.check(&[("open", "a"), ("trial", "a")]);
        assert!(decision.is_allowed() && decision.is_degraded() && decision.limit().is_none());
    }
    assert!(!limiter.check(&[("unlimited", "a")]).is_degraded());
    assert!(limiter.adjust(&[("open", "a"), ("trial", "a")], 1).unwrap().is_degraded());
}

#[test]
fn one_closed_rule_makes_the_request_unavailable_and_charges_nothing() {
    let limiter = one_of_three_nodes();
    let decision = limiter.check(&[("open", "a"), ("local", "a"), ("closed", "a")]);
    assert_eq!(
        (decision.outcome(), decision.rule(), decision.limit()),
        (Outcome::Unavailable, Some("closed"), None)
    );
    assert_eq!(decision.retry_after(), Some(Duration::from_secs(1)));
    assert_eq!(limiter.dry_run(&[("local", "a")], 0).remaining(), Some(4));
}

#[test]
fn a_node_alone_admits_its_share_rounded_up() {
    let limiter = one_of_three_nodes();
    assert_eq!((0..10).filter(|_| limiter.check(&[("local", "a")]).is_allowed()).count(), 4);
    assert_eq!(limiter.check(&[("local", "a")]).retry_after(), Some(Duration::from_secs(900)));
    assert_eq!(limiter.check_with_cost(&[("local", "b")], 10).outcome(), Outcome::Limited);
    assert_eq!(limiter.check_with_cost(&[("local", "b")], 11).outcome(), Outcome::TooCostly);
}

#[test]
fn an_adjustment_counts_on_this_nodes_share_unless_a_rule_fails_closed() {
    let (limiter, local) = (one_of_three_nodes(), [("local", "a")]);
    assert!(limiter.adjust(&local, 6).unwrap().is_degraded());
    assert_eq!(limiter.check_with_cost(&local, 0).outcome(), Outcome::Limited);
    limiter.adjust(&local, -5).unwrap();
    assert!(matches!(limiter.adjust(&[("local", "a"), ("closed", "a")], 1), Err(Error::Store(_))));
    assert_eq!(limiter.dry_run(&local, 0).remaining(), Some(3));
}
