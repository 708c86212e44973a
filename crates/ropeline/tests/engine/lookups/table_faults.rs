//! A service that is slow, failing or lying, and a flood of invented keys.

use std::time::Duration;

use ropeline::{Cost, Outcome, Policy};
use testbed::{PATIENCE, Reply, Service, wait_until};

use super::{limit_of, plan, table_policy, table_status, with_table};

#[test]
fn a_wrong_answer_leaves_the_old_row_and_degrades_a_new_key() {
    let (billing, elsewhere) = (Service::always(plan("pro")), Service::always(plan("pro")));
    let (limiter, clock) = with_table(&billing, "");
    assert_eq!(limit_of(&limiter, "acme"), Some(100));
    let faults = [
        Reply::Status(500),
        Reply::Status(401),
        Reply::Status(204),
        Reply::Endless,
        Reply::Ok(format!(r#"{{"plan": "{}"}}"#, "x".repeat(70_000))),
        Reply::Ok("<html>".into()),
        Reply::Ok("[]".into()),
        Reply::Ok("null".into()),
        Reply::Raw(format!("HTTP/1.1 307 \r\nlocation: {}\r\ncontent-length: 0\r\n\r\n", elsewhere.url())),
        Reply::Raw("HTTP/1.1 200 \r\ncontent-length: 100\r\n\r\n{}".into()),
        Reply::Raw("-ERR unknown command\r\n".into()),
        Reply::Raw(String::new()),
    ];
    for (round, fault) in (1..).zip(faults) {
        billing.answer_always(fault.clone());
        clock.advance(2 * PATIENCE);
        assert_eq!(limit_of(&limiter, "new"), None, "{fault:?}");
        assert_eq!(limit_of(&limiter, "new"), None, "it is not asked for again at once");
        assert_eq!(limit_of(&limiter, "acme"), Some(100), "{fault:?}");
        wait_until("both calls have failed", || table_status(&limiter).calls.failed == 2 * round);
    }
    assert!(elsewhere.calls().is_empty() && table_status(&limiter).calls.is_failing);

    billing.answer_always(plan("free"));
    clock.advance(2 * PATIENCE);
    assert_eq!(limit_of(&limiter, "new"), Some(10));
    wait_until("the old row is replaced", || limit_of(&limiter, "acme") == Some(10));
}

#[test]
fn an_answer_that_comes_after_the_timeout_serves_later_requests() {
    let billing = Service::always(Reply::Held);
    let (limiter, _) = crate::limiter(&table_policy(&billing, "timeout: 50ms, on_error: deny"));
    for _ in 0..2 {
        let decision = limiter.check(&[("org", "acme")]);
        assert_eq!((decision.outcome(), decision.is_degraded()), (Outcome::Unavailable, true));
    }
    billing.answer_always(plan("pro"));
    wait_until("the answer is in", || limit_of(&limiter, "acme") == Some(100));
    assert_eq!(billing.calls().len(), 1);
}

#[test]
fn invented_keys_are_bounded_and_do_not_stop_a_known_rows_refresh() {
    let billing = Service::start(|call| if call.key == "acme" { plan("free") } else { Reply::Held });
    let (limiter, clock) = with_table(&billing, "");
    assert_eq!(limit_of(&limiter, "acme"), Some(10));
    // The request is read, and so its call is made, although nobody waits for the decision.
    (0..3_000)
        .for_each(|n| drop(limiter.check_async(&[("org", format!("x{n}").as_str())], &Cost::default())));
    assert_eq!(table_status(&limiter).calls.dropped, 3_000 - 1_024);
    wait_until("the calls are in flight", || billing.calls().len() > 32);

    billing.answer(|call| if call.key == "acme" { plan("pro") } else { Reply::Held });
    clock.advance(Duration::from_secs(60));
    wait_until("the row is refreshed", || limit_of(&limiter, "acme") == Some(100));
    assert_eq!(billing.calls().len(), 2 + 32);

    billing.answer_always(Reply::Status(404));
    wait_until("the queue has drained", || table_status(&limiter).calls.succeeded == 2 + 1_024);
    assert_eq!((limit_of(&limiter, "x2999"), table_status(&limiter).rows), (Some(10), 1));
}

#[test]
fn a_key_is_not_paused_while_a_table_that_its_rule_reads_fails() {
    let billing = Service::always(Reply::Status(500));
    let (limiter, _) = crate::limiter(&(table_policy(&billing, "timeout: 1min") + "\n    pause: true"));
    let pause = limiter.request(&[("org", "acme")]).pause("plan", Duration::from_secs(3)).blocking();
    assert!(pause.unwrap_err().to_string().contains("gave no answer"));
}

#[test]
fn a_table_without_a_column_is_an_error() {
    let yaml = table_policy(&Service::always(plan("pro")), "");
    for (name, advice) in [("customer", "name one of its columns"), ("customer.", "after the dot")] {
        let message = Policy::from_yaml(&yaml.replace("customer.plan", name)).unwrap_err().to_string();
        assert!(message.contains(advice), "{message}");
    }
}
