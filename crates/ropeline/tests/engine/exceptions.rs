//! Exceptions: whom they match, what they do, and how they travel through Redis.

use std::time::Duration;

use ropeline::unstable::exceptions::{Draft, Exceptions, Whom};
use ropeline::{Limiter, ManualClock, Reason, WaitError};

const POLICY: &str = "
attributes: { client: 'lower(user)' }
rules:
  - name: plan
    match: { path: /api/* }
    key: org
    limits: [2/min, 10/month]
    limits_from: deal
    overrides: [{ match: { tier: pro }, limits: [5/min, 100/month] }]
  - { name: keys, key: header.x-api-key, limits: [1/d] }";

fn limiter() -> (Limiter, ManualClock) {
    let clock = ManualClock::at_micros(crate::NOON);
    (Limiter::builder(crate::policy(POLICY)).clock(clock.clone()).obey_exceptions().build(), clock)
}

/// `conditions` is such as `org=a|b ip=10.0.0.0/8`. With no `rates`, it is a block.
fn draft(conditions: &str, rates: &[&str], length: &str) -> Draft {
    let pairs = conditions.split_whitespace().map(|pair| pair.split_once('=').unwrap());
    Draft {
        whom: Whom::Match(
            pairs.map(|(name, values)| (name.into(), values.split('|').map(Into::into).collect())).collect(),
        ),
        amends: (!rates.is_empty()).then(|| ("plan".into(), rates.iter().map(|&rate| rate.into()).collect())),
        length: Some(length.into()),
        until: None,
        reason: None,
    }
}

fn add(limiter: &Limiter, draft: &Draft) -> String {
    let exceptions = Exceptions::of(limiter).unwrap();
    let exception = exceptions.check(draft).unwrap();
    exceptions.insert(exception.clone()).unwrap();
    exception.id
}

fn is_blocked(limiter: &Limiter, request: &[(&str, &str)]) -> bool {
    limiter.dry_run(request, 1).reason() == Some(Reason::Blocked)
}

fn limits(limiter: &Limiter, request: &[(&str, &str)]) -> Vec<(String, u64)> {
    let usage = limiter.request(request).usage().blocking();
    usage.rules[0].limits.iter().map(|limit| (limit.rate.clone(), limit.used)).collect()
}

#[test]
fn the_newest_amendment_counts_after_limits_from_and_keeps_a_windows_usage() {
    let (limiter, clock) = limiter();
    let acme = [("path", "/api/x"), ("org", "acme"), ("deal", "3/min, 20/month")];
    assert!(limiter.check(&acme).is_allowed());
    add(&limiter, &draft("org=acme", &["500/month", "7/h"], "5d"));
    assert_eq!(limits(&limiter, &acme), [("3/min".into(), 1), ("500/month".into(), 1), ("7/h".into(), 0)]);
    assert_eq!(limits(&limiter, &[("org", "other")]), [("2/min".into(), 0), ("10/month".into(), 0)]);

    add(&limiter, &draft("org=acme|globex path=/API//x", &["1/month"], "1h"));
    let refusal = limiter.check(&acme);
    assert_eq!((refusal.reason(), refusal.limit()), (Some(Reason::Rate), Some(1)));
    clock.advance(Duration::from_hours(1));
    assert_eq!(limits(&limiter, &acme)[1], ("500/month".into(), 1));
    clock.advance(Duration::from_hours(119));
    assert_eq!(limits(&limiter, &acme)[1].0, "20/month");
}

#[test]
fn a_block_refuses_with_no_rule_charges_nothing_and_lets_corrections_through() {
    let (limiter, clock) = limiter();
    let acme = [("path", "/api/x"), ("org", "acme")];
    add(&limiter, &draft("org=acme", &[], "1h"));
    add(&limiter, &draft("org=acme", &[], "10min"));
    clock.advance(Duration::from_secs(1));
    let refusal = limiter.check(&acme);
    assert_eq!((refusal.reason(), refusal.rule(), refusal.limit()), (Some(Reason::Blocked), None, None));
    assert_eq!(refusal.retry_after(), Some(Duration::from_secs(3_599)));
    assert!(is_blocked(&limiter, &[("org", "acme")]), "it needs no rule");
    assert_eq!(limiter.request(&acme).admit().blocking().unwrap_err().reason(), Some(Reason::Blocked));
    assert_eq!(limiter.wait(&acme).blocking().unwrap_err(), WaitError::Blocked);
    assert_eq!(limits(&limiter, &acme)[1].1, 0);
    limiter.adjust(&acme, 1).unwrap();
    assert_eq!(limits(&limiter, &acme)[1].1, 1);
    clock.advance(Duration::from_secs(3_599));
    assert!(!is_blocked(&limiter, &acme));
}

#[test]
fn a_match_takes_ranges_functions_and_bare_keys() {
    let (limiter, _) = limiter();
    let range = add(&limiter, &draft("ip=203.0.113.0/24|2001:db8::/32|192.0.2.1", &[], "1h"));
    add(&limiter, &draft("ip=10.0.0.0/8 method=post", &[], "1h"));
    add(&limiter, &draft("client=ADA", &[], "1h"));
    add(&limiter, &draft("Header.X-Api-Key=sk-1", &[], "1h"));
    for (request, blocked) in [
        (&[("ip", "203.0.113.255")][..], true),
        (&[("ip", "::ffff:203.0.113.1")], true),
        (&[("ip", "203.0.114.0")], false),
        (&[("ip", "2001:db8:1::1")], true),
        (&[("ip", "192.0.2.1")], true),
        (&[("ip", "::192.0.2.1")], false),
        (&[("ip", "10.1.1.1"), ("method", "POST")], true),
        (&[("ip", "10.1.1.1"), ("method", "GET")], false),
        (&[("user", " Ada")], true),
        (&[("header.x-api-key", "sk-1")], true),
    ] {
        assert_eq!(is_blocked(&limiter, request), blocked, "{request:?}");
    }
    assert_eq!(limiter.check("sk-1").reason(), Some(Reason::Blocked));
    let exceptions = Exceptions::of(&limiter).unwrap();
    assert!(exceptions.remove(&range).unwrap().is_some() && exceptions.remove(&range).unwrap().is_none());
    assert!(!is_blocked(&limiter, &[("ip", "192.0.2.1")]));
}

#[test]
fn an_exception_that_could_not_work_is_refused_with_the_reason() {
    let (limiter, _) = limiter();
    let until = |time: &str| Draft { length: None, until: Some(time.into()), ..draft("org=a", &[], "") };
    for (draft, why) in [
        (draft("", &[], "1h"), "`match` must name"),
        (draft("orgg=a", &[], "1h"), "knows the attribute `orgg`"),
        (draft("lower(body.name)=a", &[], "1h"), "knows the attribute `body.name`"),
        (draft("org=a*", &[], "1h"), "takes no `*`"),
        (draft("org=", &[], "1h"), "needs a value"),
        (draft("header.a=1 HEADER.A=2", &[], "1h"), "given twice"),
        (draft("ip=10.0.0.0/33", &[], "1h"), "not an address"),
        (draft("org=a", &["5/fortnight"], "1h"), "`limits`"),
        (draft("org=a", &["5/min", "6/min"], "1h"), "do not suit rule `plan`"),
        (draft("org=a", &[], "367d"), "`for`"),
        (until("2020-01-01T00:00:00Z"), "in the future"),
        (until("2030-01-01T00:00:00Z"), "within 366 days"),
        (until("Friday"), "`until` must be"),
    ] {
        let error = Exceptions::of(&limiter).unwrap().check(&draft).unwrap_err();
        assert!(error.contains(why), "{draft:?}: {error}");
    }
}

#[test]
fn exceptions_outlive_a_reload_which_names_those_that_it_disables() {
    let (limiter, _) = limiter();
    add(&limiter, &draft("client=ada", &[], "1h"));
    add(&limiter, &draft("org=acme", &["9/min"], "1h"));
    let reloaded = limiter.with_policy(crate::policy(
        "{ attributes: { client: name }, rules: [{ name: a, key: org, limits: [1/s] }] }",
    ));
    assert!(is_blocked(&reloaded, &[("name", "ada")]) && !is_blocked(&reloaded, &[("user", "ada")]));
    assert_eq!(
        Exceptions::of(&reloaded).unwrap().faults(),
        ["`rule` names `plan`, but the policy has only `default`"]
    );
}

#[cfg(feature = "redis")]
mod on_redis {
    use ropeline::RedisStore;
    use testbed::{Cluster, Redis};

    use super::*;

    const JOURNAL: &str = "ropeline:1:{exceptions}journal";

    fn node(url: &str) -> Limiter {
        let store = RedisStore::builder(url).timeout(Duration::from_secs(30)).build().unwrap();
        Limiter::builder(crate::policy(POLICY)).store(store).obey_exceptions().build()
    }

    fn eventually(holds: impl Fn() -> bool) {
        let is_reached = (0..6_000).any(|_| {
            std::thread::sleep(Duration::from_millis(10));
            holds()
        });
        assert!(is_reached);
    }

    #[test]
    fn every_node_of_a_cluster_follows_and_only_when_asked_to() {
        let cluster = Cluster::start();
        let (one, other) = (node(&cluster.url()), node(&cluster.url()));
        let deaf =
            Limiter::builder(crate::policy(POLICY)).store(RedisStore::open(&cluster.url()).unwrap()).build();
        let id = add(&one, &draft("org=acme", &[], "1h"));
        assert!(is_blocked(&one, &[("org", "acme")]), "it is in force at once where it was added");
        eventually(|| is_blocked(&other, &[("org", "acme")]));
        assert!(!is_blocked(&deaf, &[("org", "acme")]));
        assert!(Exceptions::of(&other).unwrap().remove(&id).unwrap().is_some());
        eventually(|| !is_blocked(&one, &[("org", "acme")]));
    }

    #[test]
    fn redis_holds_no_secret_and_nodes_keep_exceptions_until_it_comes_back_without_them() {
        let mut redis = Redis::start();
        let (node, key) = (node(&redis.url()), "sk-live-0123456789abcdef");
        let reason = Some(format!("{key} has leaked"));
        add(&node, &Draft { reason, ..draft(&format!("header.x-api-key={key}"), &[], "1h") });
        let entries: Vec<Vec<u8>> = redis.query(&["LRANGE", JOURNAL, "0", "-1"]);
        let stored = String::from_utf8_lossy(&entries[0]);
        assert!(stored.contains("sk-…def has leaked") && !stored.contains("0123456789"), "{stored}");

        redis.kill();
        let exceptions = Exceptions::of(&node).unwrap();
        assert!(exceptions.refresh().is_err() && is_blocked(&node, &[("header.x-api-key", key)]));
        assert!(exceptions.insert(exceptions.check(&draft("org=a", &[], "1h")).unwrap()).is_err());
        redis.restart();
        eventually(|| exceptions.count() == 0);
    }

    #[test]
    fn the_journal_stays_short_and_a_node_that_missed_its_removals_recovers() {
        let redis = Redis::start();
        redis.command(&["ACL", "SETUSER", "lagging", "on", ">secret", "~*", "+@all"]);
        let (busy, lagging) =
            (node(&redis.url()), node(&format!("redis://lagging:secret@{}", redis.address())));
        let ids: Vec<_> = (0..700).map(|org| add(&busy, &draft(&format!("org={org}"), &[], "1h"))).collect();
        eventually(|| Exceptions::of(&lagging).unwrap().count() == 700);
        redis.command(&["ACL", "SETUSER", "lagging", "-evalsha"]);
        for id in &ids[2..] {
            Exceptions::of(&busy).unwrap().remove(id).unwrap().unwrap();
        }
        eventually(|| redis.query::<u64>(&["LLEN", JOURNAL]) < 262);
        redis.command(&["ACL", "SETUSER", "lagging", "+evalsha"]);
        for node in [lagging, node(&redis.url()), busy] {
            eventually(|| Exceptions::of(&node).unwrap().count() == 2);
            assert!(is_blocked(&node, &[("org", "1")]) && !is_blocked(&node, &[("org", "2")]));
        }
    }

    /// The entries were made from `docs/reference/redis-format.md` alone.
    #[test]
    fn a_journal_of_format_1_opens_whole() {
        let redis = Redis::start();
        for line in include_str!("frozen/exceptions-1.hex").lines() {
            let bytes: Vec<_> = (0..line.len())
                .step_by(2)
                .map(|at| u8::from_str_radix(&line[at..at + 2], 16).unwrap())
                .collect();
            testbed::redis::cmd("RPUSH").arg(JOURNAL).arg(bytes).exec(&mut redis.connection()).unwrap();
        }
        let builder = Limiter::builder(crate::policy(POLICY)).clock(ManualClock::at_micros(crate::NOON));
        let store = RedisStore::builder(&redis.url()).timeout(Duration::from_secs(30)).build().unwrap();
        let node = builder.store(store).obey_exceptions().build();
        Exceptions::of(&node).unwrap().refresh().unwrap();
        assert_eq!(limits(&node, &[("org", "acme")])[1].0, "500/month");
        assert!(is_blocked(&node, &[("ip", "203.0.113.9")]) && is_blocked(&node, &[("org", "globex")]));
        assert!(!is_blocked(&node, &[("org", "removed")]));
    }
}
