//! Each ticket was issued at ten past noon. The call reserved 100 tokens and stated 10 bytes.

use ropeline::Cost;
use ropeline::unstable::{Tickets, block_on};

use super::{MINUTE_MS, Opened, POLICY, each_store};

const CALL: &[(&str, &str)] = &[("call", "a"), ("first", "15")];

/// Each store under the policy that issued the tickets, and under one whose endings have all changed. There the
/// formula and the conditions can only come from a ticket's own text.
fn under_either_policy() -> impl Iterator<Item = Opened> {
    let changes =
        [("2 * llm.input", "9 * llm.input"), ("status: 2xx", "status: 418"), ("status: 503", "status: 418")];
    let changed = changes.into_iter().fold(POLICY.to_owned(), |policy, (old, new)| {
        assert!(policy.contains(old));
        policy.replace(old, new)
    });
    each_store(POLICY).into_iter().chain(each_store(&changed))
}

fn finish(opened: &Opened, ticket: &str, response: &[(&str, &str)], cost: &Cost) -> bool {
    block_on(Tickets::of(&opened.limiter).finish(&opened.text(ticket), response, cost)).unwrap()
}

#[test]
fn an_old_ticket_corrects_every_kind_of_limit_once() {
    let response = [("status", "200"), ("llm.input", "10"), ("llm.output", "5"), ("header.x-extra", "1")];
    let cost = Cost::default().and("bytes", 30);
    for opened in under_either_policy() {
        let used = || ["tokens", "bytes", "synced"].map(|rule| opened.used(rule, CALL)).concat();
        assert_eq!(used(), [100, 100, 100, 100, 100, 100, 1, 10, 10, 10], "{}", opened.store);
        for is_first in [true, false] {
            assert_eq!(finish(&opened, "call", &response, &cost), is_first, "{}", opened.store);
            // The formula gives 41, and the second limit is a leaky bucket, which refunds nothing.
            assert_eq!(used(), [41, 100, 41, 41, 41, 41, 0, 30, 30, 30], "{}", opened.store);
        }
    }
}

#[test]
fn an_old_ticket_refunds_or_locks_out_by_its_own_conditions() {
    for opened in under_either_policy() {
        for (login, result, used, lockout_ms) in
            [("right", "okay", 0, None), ("wrong", "denied", 1, Some(15 * MINUTE_MS))]
        {
            let response = [("status", "200"), ("header.x-result", result)];
            assert!(finish(&opened, login, &response, &Cost::default()), "{}", opened.store);
            let rule = opened.inspect("login", &[("login", login)]);
            assert_eq!((rule.limits[0].used, rule.locked_out_ms), (used, lockout_ms), "{}", opened.store);
        }
    }
}

#[test]
fn an_old_ticket_pauses_by_its_own_settings() {
    for opened in under_either_policy() {
        assert!(finish(&opened, "vendor", &[("status", "503")], &Cost::default()), "{}", opened.store);
        assert_eq!(opened.inspect("vendor", &[("vendor", "a")]).paused_ms, Some(7_000), "{}", opened.store);
    }
}

#[test]
fn an_old_ticket_renews_its_slot_and_lapses_an_hour_after_its_last_renewal() {
    for opened in each_store(POLICY) {
        let renewal = block_on(Tickets::of(&opened.limiter).renew(&opened.text("call")));
        assert!(renewal.unwrap(), "{}", opened.store);
        for (minutes, held) in [(49, 1), (50, 0)] {
            opened.set_minutes_past_noon(minutes);
            assert_eq!(opened.used("tokens", CALL).last(), Some(&held), "{}", opened.store);
        }
        opened.set_minutes_past_noon(71);
        let finished = ["vendor", "call"].map(|ticket| finish(&opened, ticket, &[], &Cost::default()));
        assert_eq!(finished, [false, true], "{}", opened.store);
    }
}
