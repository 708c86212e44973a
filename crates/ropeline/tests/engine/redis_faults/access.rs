//! Passwords, users, databases and Unix sockets.

use std::fs;
use std::time::Duration;

use ropeline::RedisStore;
use testbed::{PATIENCE, Redis, Relay, wait_until};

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

/// The guide has one line for every policy, and a second for slots.
fn acl_in_the_guide(position: usize) -> Vec<String> {
    let guide =
        fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference/redis.md")).unwrap();
    let line = guide.lines().filter(|line| line.starts_with("ACL SETUSER")).nth(position);
    line.unwrap().split(' ').map(Into::into).collect()
}

fn user_in_the_guide() -> Vec<String> {
    acl_in_the_guide(0)
}

fn create_user(redis: &Redis) {
    redis.command(&user_in_the_guide().iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn a_user_that_lacks_a_command_is_down_and_the_command_is_named() {
    let redis = Redis::start();
    let guide = user_in_the_guide();
    let commands = guide.iter().filter_map(|word| word.strip_prefix('+'));
    for command in commands.filter(|command| !["ping", "select"].contains(command)) {
        create_user(&redis);
        redis.command(&["ACL", "SETUSER", "ropeline", &format!("-{command}")]);
        let node = Node::on(&format!("redis://ropeline:PASSWORD@{}", redis.address()));
        let refusal = node.refusal("ada").to_lowercase();
        let is_named =
            refusal.contains(&format!("needs {command})")) || refusal.contains(&format!("'{command}'"));
        assert!(is_named && refusal.contains("is down") && !node.store.is_up(), "{command}: {refusal}");
        assert_eq!(redis.query::<u64>(&["DBSIZE"]), 0);
    }
}

#[test]
fn a_user_that_may_not_use_the_namespace_is_down() {
    let redis = Redis::start();
    create_user(&redis);
    let builder = RedisStore::builder(&format!("redis://ropeline:PASSWORD@{}", redis.address()));
    let node = Node::over(builder.namespace("other").timeout(PATIENCE).build().unwrap());
    assert!(node.refusal("ada").contains("is down: NOPERM"));
}

#[test]
fn a_command_that_is_taken_away_later_takes_the_store_down_until_it_is_back() {
    let redis = Redis::start();
    create_user(&redis);
    let node = Node::on(&format!("redis://ropeline:PASSWORD@{}", redis.address()));
    assert_eq!(node.charge("ada"), Some(1));
    redis.command(&["ACL", "SETUSER", "ropeline", "-time"]);
    assert_eq!(node.charge("ada"), None);
    node.assert_nobody_waits("ada");
    assert!(node.refusal("ada").contains("the script needs TIME"));
    redis.command(&["ACL", "SETUSER", "ropeline", "+time"]);
    node.assert_recovers();
    assert_eq!(node.charge("ada"), Some(2));
}

#[test]
fn the_user_in_the_guide_may_do_all_that_the_store_needs() {
    let redis = Redis::start();
    let url = format!("redis://ropeline:PASSWORD@{}/2", redis.address());
    let node = Node::on(&url);
    assert!(node.refusal("ada").contains("WRONGPASS"));
    create_user(&redis);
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
fn only_slots_need_more_commands_and_one_that_is_missing_is_logged() {
    let redis = Redis::start();
    create_user(&redis);
    let url = format!("redis://ropeline:PASSWORD@{}", redis.address());
    // This takes a slot that lapses, and then one that drops the first and is freed.
    let warnings = |rule: &str| {
        redis.command(&["FLUSHALL"]);
        let yaml = format!("rules: [{{ name: r, key: user, {rule} }}]");
        let [(early, _), (late, clock)] = [(); 2].map(|()| crate::redis::limiter(&url, &yaml));
        clock.advance(Duration::from_hours(9));
        let lines = crate::wrapped_store::logged(|| {
            let permits = [early, late].map(|node| node.request("ada").admit().blocking().unwrap());
            for permit in permits.into_iter().rev() {
                drop(permit.finish(&[("status", "429")]).blocking());
            }
        });
        lines.concat()
    };
    assert_eq!(warnings("limits: [1/h], refund: { status: 2xx }, lockout: { after: failure, for: 1h }"), "");
    assert_eq!(warnings("limits: [1/h], pause: true"), "");

    let (with_slots, extra) = ("limits: [1/h, { concurrent: 1 }]", acl_in_the_guide(1));
    let allow_all = || redis.command(&extra.iter().map(String::as_str).collect::<Vec<_>>());
    for command in extra.iter().filter_map(|word| word.strip_prefix('+')) {
        allow_all();
        redis.command(&["ACL", "SETUSER", "ropeline", &format!("-{command}")]);
        let logged = warnings(with_slots);
        assert!(
            logged.contains(&format!("from {}, for a `concurrent` limit", command.to_uppercase())),
            "{logged}"
        );
        for key in redis.query::<Vec<String>>(&["KEYS", "*"]) {
            assert_ne!(redis.query::<i64>(&["PTTL", &key]), -1);
        }
    }
    allow_all();
    assert_eq!(warnings(with_slots), "");
}

#[test]
fn a_unix_socket_reaches_the_same_counters() {
    let redis = Redis::start();
    assert_eq!(Node::on(&redis.url()).charge("ada"), Some(1));
    assert_eq!(Node::on(&format!("redis+unix://{}", redis.socket().display())).charge("ada"), Some(2));
}
