//! A healthy server behind a network that loses and delays replies.

use std::time::Duration;

use testbed::{PATIENCE, Redis, Relay, wait_until};

use super::{Node, SHORT_TIMEOUT};

/// A node that has charged Ada once.
fn behind_a_relay(timeout: Duration) -> (Node, Relay, Redis) {
    let redis = Redis::start();
    let relay = Relay::to(redis.address());
    let node = Node::with_timeout(&format!("redis://{}", relay.address()), timeout);
    assert_eq!(node.charge("ada"), Some(1));
    (node, relay, redis)
}

#[test]
fn a_call_whose_reply_is_dropped_is_not_sent_again() {
    let (node, relay, _redis) = behind_a_relay(PATIENCE);
    relay.drop_reply_to("EVALSHA");
    let lost = node.limiter.adjust(&[("user", "ada")], 1);
    assert!(matches!(lost, Err(ropeline::Error::Store(error)) if error.may_have_run()));
    assert_eq!(node.charge("ada"), Some(3));
    assert_eq!(node.store.errors(), 1);
}

#[test]
fn one_slow_reply_costs_only_its_own_call() {
    // A second too late for its call, and a second early for the PING that follows it.
    let (node, relay, _redis) = behind_a_relay(SHORT_TIMEOUT * 2);
    relay.delay_reply_to("EVALSHA", SHORT_TIMEOUT * 3);
    assert_eq!(node.charge("ada"), None);
    assert_eq!(node.charge("bob"), Some(1), "the late reply is not taken for this call's");
    assert_eq!(node.charge("ada"), Some(3));
}

#[test]
fn a_connection_that_falls_silent_is_replaced() {
    let (node, relay, _redis) = behind_a_relay(SHORT_TIMEOUT);
    relay.fall_silent_after("EVALSHA");
    assert_eq!(node.charge("ada"), None);
    wait_until("calls are answered", || node.charge("bob").is_some());
    assert_eq!(node.charge("ada"), Some(3));
}

#[test]
fn a_connection_closed_while_idle_costs_nothing() {
    let (node, relay, redis) = behind_a_relay(PATIENCE);
    let probes = || redis.info("cmdstat_eval");
    let before = probes();
    relay.cut();
    wait_until("the store has connected again", || probes() != before);
    assert_eq!((node.charge("ada"), node.store.errors()), (Some(2), 0));
}

#[test]
fn a_server_that_is_always_too_slow_stays_down() {
    let redis = Redis::start();
    let relay = Relay::to(redis.address());
    let timeout = SHORT_TIMEOUT / 5;
    let node = Node::with_timeout(&format!("redis://{}", relay.address()), timeout);
    node.assert_recovers();
    let probes = || crate::redis::calls(&redis, "eval");
    let before = probes();
    relay.delay_replies(timeout * 3);
    assert_eq!(node.charge("ada"), None);
    node.assert_nobody_waits("ada");
    wait_until("a whole probe has been answered", || {
        assert!(!node.store.is_up());
        probes() >= before + 2
    });
    relay.delay_replies(Duration::ZERO);
    node.assert_recovers();
}
