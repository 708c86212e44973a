//! What a ticket must carry to its finish. The tests of the API have the rest.

use std::time::Duration;

use ropeline::unstable::{Tickets, block_on};
use ropeline::{Cost, Limiter};

use super::{ADA, rule, used};
use crate::limiter;

/// The ticket of a request, which must be allowed.
fn issue(tickets: Tickets<'_>) -> Option<String> {
    let request = [("user", "ada"), ("day", "15")];
    let (decision, ticket) = block_on(tickets.admit(&request, &Cost::default(), None, async |_| Ok(())));
    assert!(decision.is_allowed());
    ticket
}

fn finish(limiter: &Limiter, ticket: &str) -> bool {
    block_on(Tickets::of(limiter).finish(ticket, &[("status", "200")], &Cost::default())).unwrap()
}

#[test]
fn equal_requests_each_refund_the_windows_of_their_own_calendar() {
    let (limiter, _) = limiter(&rule(
        "limits: [2/week, 2/month, 2/year, { rate: 2/d, algorithm: fixed_window }],
         timezone: Asia/Tokyo, month_starts: day, refund: { status: 2xx }",
    ));
    for _ in 0..2 {
        let both = [(); 2].map(|()| issue(Tickets::of(&limiter)).unwrap());
        assert_ne!(both[0], both[1]);
        assert_eq!(both.map(|ticket| finish(&limiter, &ticket)), [true; 2]);
    }
}

#[test]
fn a_finish_frees_its_own_slot_and_a_lapsed_one_is_not_renewed() {
    let (limiter, clock) = limiter(&rule("limits: [9/month, { concurrent: 2, lease: 30s }]"));
    let tickets = Tickets::of(&limiter);
    let first = issue(tickets).unwrap();
    clock.advance(Duration::from_secs(20));
    assert!(finish(&limiter, &issue(tickets).unwrap()));
    assert_eq!(used(&limiter), [2, 1]);
    let third = issue(tickets).unwrap();
    clock.advance(Duration::from_secs(10));
    assert_eq!([first, third].map(|ticket| block_on(tickets.renew(&ticket)).unwrap()), [false, true]);
    assert_eq!(used(&limiter), [3, 1]);
}

#[test]
fn a_ticket_of_nearly_32_kib_finishes_and_a_longer_one_is_withheld() {
    for (length, expected) in [(24_000, Some(true)), (25_000, None)] {
        let refund = format!("refund: {{ header.a: {{ not: {} }} }}", "a".repeat(length));
        let (limiter, _) = limiter(&rule(&format!("limits: [9/month], {refund}")));
        assert_eq!(issue(Tickets::of(&limiter)).map(|ticket| finish(&limiter, &ticket)), expected);
    }
}

#[test]
fn too_many_tickets_of_a_shadow_rule_refuse_nobody() {
    let (limiter, _) = limiter(
        "rules:
          - { name: plain, key: user, limits: [9/month] }
          - { name: locking, key: user, limits: [9/month], lockout: { after: refusal, for: 1h } }
          - { name: trial, key: user, limits: [9/month], refund: { status: 2xx }, shadow: true }",
    );
    let mut tickets = Tickets::of(&limiter);
    tickets.max_unfinished = 2;
    assert_eq!([(); 3].map(|()| issue(tickets).is_some()), [true, true, false]);
    assert_eq!(limiter.dry_run(ADA, 0).remaining(), Some(6));
}

#[test]
fn a_slot_with_a_short_lease_lapses_before_an_older_one_with_a_long_lease() {
    let leased = |lease| rule(&format!("limits: [{{ concurrent: 2, lease: {lease} }}]"));
    let (limiter, clock) = limiter(&leased("1min"));
    issue(Tickets::of(&limiter)).unwrap();
    issue(Tickets::of(&limiter.with_policy(crate::policy(&leased("10s"))))).unwrap();
    clock.advance(Duration::from_secs(10));
    assert_eq!(used(&limiter), [1]);
}

#[test]
fn a_refusal_for_too_many_tickets_gives_back_all_but_turns_and_counted_refusals() {
    let (limiter, _) = limiter(
        "rules:
          - { name: held, key: user, limits: [9/h, { concurrent: 5 }] }
          - { name: counting, key: user, limits: [9/h], count_denied: true }
          - { name: paced, key: user, limits: [{ rate: 9/h, algorithm: leaky_bucket, queue: 9 }] }
          - { name: full, key: user, limits: [1/month], shadow: true }",
    );
    let mut tickets = Tickets::of(&limiter);
    tickets.max_unfinished = 1;
    assert!(limiter.check(ADA).is_allowed(), "this fills the shadow rule");
    issue(tickets).unwrap();
    let (refusal, ticket) = block_on(tickets.admit(ADA, &Cost::default(), None, async |_| Ok(())));
    assert_eq!((refusal.is_allowed(), refusal.rule(), ticket), (false, Some("held"), None));
    assert_eq!(used(&limiter), [2, 1, 3, 3]);
    assert_eq!(limiter.dry_run(ADA, 1).shadow_denied().collect::<Vec<_>>(), ["full"]);
}
