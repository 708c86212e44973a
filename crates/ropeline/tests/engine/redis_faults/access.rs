//! Passwords, users, databases, TLS and Unix sockets.

use std::fs;
use std::time::Duration;

use ropeline::RedisStore;
use testbed::{PATIENCE, Redis, Relay, TlsRedis, wait_until};

use super::Node;

#[test]
fn a_wrong_or_missing_password_is_named_but_not_shown() {
    let redis = Redis::with(&["--requirepass", "p@ss/word"]);
    let with = |login: &str| Node::on(&format!("redis://{login}{}", redis.address()));
    assert_eq!(with(":p%40ss%2Fword@").charge("ada"), Some(1));
    assert!(with("").refusal("ada").contains("NOAUTH"));
    let wrong = with(":hunter2@");
    let shown = format!("{} {:?}", wrong.refusal("ada"), wrong.store);
    assert!(shown.contains("user name and password") && !shown.contains("hunter2"), "{shown}");
}

#[test]
fn a_server_that_repeats_the_password_is_not_quoted() {
    let redis = Redis::with(&["--rename-command", "AUTH", "LOGIN"]);
    let refusal = Node::on(&format!("redis://:hunter2@{}", redis.address())).refusal("ada");
    assert!(refusal.contains("password") && !refusal.contains("hunter2"), "{refusal}");
}

#[test]
fn a_server_with_too_many_clients_is_not_taken_for_a_wrong_password() {
    let redis = Redis::start();
    let mut only_client = redis.connection();
    testbed::redis::cmd("CONFIG").arg("SET").arg("maxclients").arg(1).exec(&mut only_client).unwrap();
    // The refusal is sent unasked, and is lost if it comes before the first command has left.
    let relay = Relay::to(redis.address());
    relay.delay_replies(Duration::from_millis(100));
    for login in ["", ":hunter2@"] {
        let node = Node::on(&format!("redis://{login}{}", relay.address()));
        wait_until("the cause is named", || node.refusal("ada").contains("max number of clients"));
    }
}

#[test]
fn the_user_in_the_guide_may_do_all_that_the_store_needs() {
    let guide = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/redis.md")).unwrap();
    let create_user = guide.lines().find(|line| line.starts_with("ACL SETUSER")).unwrap();
    let redis = Redis::start();
    let url = format!("redis://ropeline:PASSWORD@{}/2", redis.address());
    let node = Node::on(&url);
    assert!(node.refusal("ada").contains("WRONGPASS"));
    redis.command(&create_user.split(' ').collect::<Vec<_>>());
    node.assert_recovers();
    redis.command(&["ACL", "LOG", "RESET"]);

    let store = RedisStore::builder(&url).timeout(PATIENCE).build().unwrap();
    for limit in crate::each_algorithm(3, "365d") {
        let clock = ropeline::ManualClock::at_micros(crate::NOON);
        let policy = crate::policy(&crate::per_user(&limit));
        let limiter = ropeline::Limiter::builder(policy).store(store.clone()).clock(clock.clone()).build();
        let ada = [("user", "ada")];
        for days in [1, 1, 1, 1, 363, 1, 800] {
            assert!(!limiter.check(&ada).is_degraded());
            clock.advance(Duration::from_hours(24 * days));
        }
        limiter.adjust(&ada, 2).unwrap();
        limiter.adjust(&ada, -1).unwrap();
        limiter.adjust(&ada, -9).unwrap();
    }
    assert_eq!((node.charge("ada"), store.errors()), (Some(1), 0));
    assert_eq!(redis.query::<Vec<testbed::redis::Value>>(&["ACL", "LOG"]), []);
    assert!(redis.info("db2").is_some() && redis.info("db0").is_none());
}

#[test]
fn tls_trusts_a_private_ca_only_when_given_it() {
    let (server, stranger) = (TlsRedis::start(), TlsRedis::start());
    let trusting = |issuer: &TlsRedis, url: &str| {
        let builder = RedisStore::builder(url).timeout(PATIENCE);
        Node::over(builder.ca_pem(fs::read(issuer.ca_file()).unwrap()).build().unwrap())
    };
    assert_eq!(trusting(&server, &server.url()).charge("ada"), Some(1));
    assert!(trusting(&stranger, &server.url()).refusal("ada").contains("certificate"));
    let by_another_name = server.url().replace("127.0.0.1", "localhost");
    assert!(trusting(&server, &by_another_name).refusal("ada").contains("certificate"));
}

#[test]
fn a_unix_socket_reaches_the_same_counters() {
    let redis = Redis::start();
    assert_eq!(Node::on(&redis.url()).charge("ada"), Some(1));
    assert_eq!(Node::on(&format!("redis+unix://{}", redis.socket().display())).charge("ada"), Some(2));
}
