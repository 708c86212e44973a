//! Calls while Redis is down or the queue is full.

use prost::Message;
use testbed::Redis;
use tokio::select;

use super::caller::{Caller, DAY, GRPC, OK, OVER, SHOULD_RATE_LIMIT, Verdict, call, framed, of};
use crate::support::{Client, full, request};

const POLICY: &str = "rules:
  - { name: open, key: open, limits: [1/d], on_store_error: allow }
  - { name: closed, key: closed, limits: [1/d], on_store_error: deny }
  - { name: local, key: local, limits: [10/d] }";

#[tokio::test]
async fn each_rule_fails_its_own_way_and_failing_closed_is_no_grpc_error() {
    let mut redis = Redis::start();
    redis.kill();
    let mut caller = Caller::start(POLICY, &["--store", &redis.url(), "--nodes", "3"]).await;
    assert!(caller.server.log().contains("--store-timeout can hold an answer for 100ms"));

    let closed = caller.ask([of("local=a"), of("closed=a")]).await;
    assert_eq!((closed.code, closed.figures()), (OVER, vec![(OK, 0), (OVER, 0)]));
    assert_eq!((closed.error(), &*closed.headers["retry-after"]), ("rate_limiter_unavailable".into(), "1"));

    let both = [of("open=a").costing(5), of("local=a").costing(3)];
    assert_eq!(caller.ask(both.clone()).await.figures(), [(OK, 0), (OK, 1)]);
    assert_eq!(caller.ask(both).await.figures(), [(OK, 0), (OVER, 1)]);
    assert_eq!(caller.ask([of("local=a").refunding(2)]).await.figures(), [(OK, 3)]);
    assert_eq!(caller.ask([of("closed=a").refunding(2)]).await.code, OVER);

    // A third of 10 and a third of 11 both round to 4, and so to one counter.
    let alike = caller.ask([of("local=b"), of("local=b plan=x").limited_to(11, DAY)]).await;
    assert_eq!(alike.figures(), [(OK, 3), (OK, 3)]);
}

#[tokio::test]
async fn a_store_timeout_within_envoys_needs_no_warning() {
    let redis = Redis::start();
    let caller = Caller::start(POLICY, &["--store", &redis.url(), "--store-timeout", "15ms"]).await;
    assert!(!caller.server.log().contains("Envoy"));
}

#[tokio::test]
async fn a_full_queue_is_no_grpc_error_either() {
    let policy =
        "rules: [{ name: paced, key: [], limits: [{ rate: 1/h, algorithm: leaky_bucket, queue: 5 }] }]";
    let mut first = Caller::start(policy, &["--max-queued", "1"]).await;
    assert_eq!(first.ask([of("a=b")]).await.code, OK);
    let mut second = Client::http2(first.server.address_of("gRPC service")).await;
    let post = || request("POST", SHOULD_RATE_LIMIT, &[GRPC], full(framed(&call([of("a=b")]))));
    // One of the two takes the only place, and waits there.
    let answer = select! {
        answer = first.client.send(post()) => answer,
        answer = second.send(post()) => answer,
    };
    let verdict = Verdict::decode(&answer.body[5..]).unwrap();
    assert_eq!((verdict.code, verdict.error()), (OVER, "queue_full".into()));
}
