//! A program written against the library's second release. It uses every public item that this release added,
//! and is never edited: if it stops compiling or passing, a released program has broken.

use std::borrow::Cow;
use std::convert::Infallible;
use std::fmt::Debug;
use std::hash::Hash;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::{HeaderMap, Request, Response, StatusCode};
use ropeline::middleware::{Exchange, Incoming, validate_without_attributes};
use ropeline::store::{Store, StoreError};
use ropeline::tower::{FinishingPace, FinishingPaceLayer, PaceLayer, RateLimitLayer};
use ropeline::{
    Algorithm, Attributes, Condition, Decision, Error, Event, ExceptionInForce, HeaderStyle, Inspection,
    Limit, LimitUsage, Limiter, LimiterBuilder, ManualClock, MemoryStore, Observer, OnStoreError, Operation,
    Outcome, Override, Permit, Policy, PolicyBuilder, PolicyError, Rate, Reason, RedisStore, RequestBuilder,
    Reset, Rule, RuleUsage, Scope, SkippedRule, Standing, Usage, UsageOfLimit, UsageOfRule, Verdict,
    WaitError,
};
use serde::{Serialize, de::DeserializeOwned};
use tower::{Layer, ServiceExt, service_fn};

type Checked = Result<(), Box<dyn std::error::Error + Send + Sync>>;

const NOON_MS: u64 = 1_767_268_800_000;
const HOUR: Duration = Duration::from_secs(3600);
const ADA: &[(&str, &str)] = &[("user", "ada")];

/// Compiles only if each type has the bounds.
macro_rules! implements {
    ($($type:ty),+ => $($bounds:tt)+) => {
        const _: fn() = || {
            fn has_bounds<T: $($bounds)+>() {}
            $(has_bounds::<$type>();)+
        };
    };
}

implements!(Reason, HeaderStyle, OnStoreError => Copy + Eq + Hash);
implements!(Scope, Standing, Verdict<'static> => Copy + Debug);
implements!(Scope, Standing, Usage, UsageOfRule, UsageOfLimit => Eq);
implements!(OnStoreError, Standing => Default);
implements!(
    Inspection, RuleUsage, LimitUsage, SkippedRule, ExceptionInForce, Reset, Scope, Standing, Usage, UsageOfRule,
    UsageOfLimit
    => Serialize + DeserializeOwned + Clone + Debug + Send + Sync + Unpin + 'static
);
implements!(
    Reason, HeaderStyle, OnStoreError, PolicyBuilder, Rule, Override, Condition, FinishingPaceLayer, FinishingPace<()>
    => Clone + Debug + Send + Sync + Unpin + 'static
);
implements!(Permit, Incoming, Exchange, RequestBuilder<'static, str> => Debug + Send + Sync + Unpin);
implements!(Event<'static> => Debug);
implements!(Operation<std::future::Ready<u8>> => Debug + Send + Future<Output = u8>);
implements!(Condition => From<&'static str> + From<String> + From<&'static String> + From<Vec<String>>);
implements!(Arc<MemoryStore>, Arc<dyn Store> => Store);
implements!(Box<str>, Arc<str>, Cow<'static, str>, IpAddr, Ipv4Addr, Ipv6Addr => Attributes);
implements!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize => Attributes);

fn at_noon(policy: impl Into<Policy>) -> LimiterBuilder {
    Limiter::builder(policy).clock(ManualClock::at_micros(NOON_MS * 1000))
}

fn rule(fields: &str) -> Result<Policy, PolicyError> {
    Policy::from_yaml(&format!("rules: [{{ name: r, {fields} }}]"))
}

#[test]
fn constant_rates_and_limits() -> Checked {
    const RATES: [Rate; 7] = [
        Rate::per_second(1),
        Rate::per_minute(2),
        Rate::per_hour(3),
        Rate::per_day(4),
        Rate::per_week(5),
        Rate::per_month(6),
        Rate::per_year(7),
    ];
    const PLAIN: Limit = Limit::from_rate(RATES[2]);
    const OTHERS: [Option<Limit>; 3] =
        [PLAIN.with_burst(9), PLAIN.with_queue(2), PLAIN.with_algorithm(Algorithm::SlidingLog)];
    const PARTS: (u64, u64, Algorithm) = (PLAIN.rate().count(), PLAIN.capacity(), PLAIN.algorithm());

    assert_eq!(
        RATES.map(|rate| rate.to_string()),
        ["1/s", "2/min", "3/h", "4/d", "5/week", "6/month", "7/year"]
    );
    assert_eq!(PARTS, (3, 3, Algorithm::TokenBucket));
    assert_eq!(OTHERS.map(|limit| limit.map(|limit| limit.capacity())), [9, 2, 3].map(Some));
    assert_eq!(Limit::concurrent(4, HOUR)?.algorithm(), Algorithm::Concurrent);
    Ok(())
}

#[test]
fn a_policy_in_code() -> Checked {
    let monthly = |count| Limit::from(Rate::per_month(count));
    let new_year = SystemTime::UNIX_EPOCH + Duration::from_millis(NOON_MS) + 365 * 24 * HOUR;
    let plan = Rule::new("plan")
        .when("path", Condition::route("/orgs/{name}"))
        .when("method", Condition::not(["PUT", "POST"]))
        .key("user")
        .limit(monthly(10))
        .cost(2)
        .unit("credits")
        .limits_from("deal")
        .month_starts("day")
        .timezone("Asia/Tokyo")
        .on_store_error(OnStoreError::Deny)
        .with_override(Override::when("user", "root").unlimited())
        .with_override(
            Override::when("user", Condition::regex("^b"))
                .and("tier", "pro")
                .limit(monthly(50))
                .cost(5)
                .until(new_year),
        );
    let site = |name| Rule::new(name).global().limit(monthly(1)).shadow(true).count_denied(true).sync(true);
    let policy = Policy::builder()
        .trusted_proxy("10.0.0.0/8")
        .ipv6_prefix(56)
        .cors_origin("https://shop.example")
        .headers([HeaderStyle::XRateLimit, HeaderStyle::Ietf10])
        .headers([HeaderStyle::XRateLimitSeconds])
        .rule(plan)
        .rule(
            site("units")
                .sync_every(Duration::from_secs(1))
                .sync_drift(5)
                .on_store_error(OnStoreError::Allow),
        )
        .rule(site("share").sync_drift_percent(2.5).on_store_error(OnStoreError::Local));
    let limiter = at_noon(policy.build()?).obey_exceptions().build();
    let check =
        |user| limiter.check(&[("path", "/orgs/a"), ("method", "GET"), ("tier", "pro"), ("user", user)]);
    assert_eq!(["ada", "bob", "root"].map(|user| check(user).remaining()), [Some(8), Some(45), None]);
    assert_eq!(check("ada").shadow_denied().collect::<Vec<_>>(), ["units", "share"]);
    Ok(())
}

#[tokio::test]
async fn requests_and_permits() -> Checked {
    let limiter =
        at_noon(rule("key: user, limits: [10/h, { concurrent: 1 }], refund: { status: 5xx }")?).build();
    let request = || -> RequestBuilder<'_, _> { limiter.request(ADA) };
    let decision: Decision = request().cost(2).check().await;
    assert_eq!(
        (decision.remaining(), decision.rate(), decision.reason()),
        (Some(8), Some("10/h".parse()?), None)
    );
    assert_eq!(request().adjust(-1).await?.rules_touched(), 1_usize);

    let mut permit: Permit = request().admit().await.map_err(|_: Decision| "refused")?;
    assert_eq!((permit.needs_finishing(), permit.decision().remaining()), (true, Some(8)));
    assert_eq!(request().dry_run().blocking().reason(), Some(Reason::Concurrency));
    permit.note_head(&[("status", "500")]);
    permit.finish(&[("status", "500")]).await?;
    let permit: Permit = request().wait().admit().await.map_err(|error: WaitError| error.to_string())?;
    permit.finish_with_cost(&[("status", "200")], 4).await?;
    assert_eq!(request().dry_run().await.remaining(), Some(4));
    assert_eq!((limiter.await_finishes(HOUR), limiter.may_block()), (true, false));

    use Reason::{Blocked, Concurrency, Lockout, Paused};
    let reasons = [Reason::Rate, Concurrency, Lockout, Paused, Blocked].map(Reason::as_str);
    assert_eq!(reasons, ["rate", "concurrency", "lockout", "paused", "blocked"]);
    assert!(matches!(request().reset("other").await, Err(Error::UnknownRule(_))));
    assert!(matches!(limiter.request(&[("a", "b")]).reset("r").await, Err(Error::MissingKey(_))));
    assert!(matches!(request().pause("r", HOUR).await, Err(Error::NoPause(_))));
    assert_ne!(WaitError::Blocked, WaitError::TimedOut);
    Ok(())
}

#[test]
fn inspecting_pausing_and_resetting() -> Checked {
    let yaml = "rules: [{ name: r, key: user, limits: [9/month], pause: true }, { name: s, key: org, limits: [1/s] }]";
    let limiter = at_noon(Policy::from_yaml(yaml)?).build();
    let (request, left_ms) = (|| limiter.request(ADA), 732 * 3_600_000_u64);
    assert!(request().cost(2).check().blocking().is_allowed());

    let Usage { degraded, rules, .. } = request().usage().blocking();
    let UsageOfRule { rule, limits, .. } = &rules[0];
    let UsageOfLimit { rate, limit, used, remaining, reset_ms, .. } = limits[0].clone();
    assert_eq!((degraded, &**rule, &*rate), (false, "r", "9/month"));
    assert_eq!([limit, used, remaining, reset_ms], [9, 2, 7, left_ms]);

    let Inspection { time_ms, scope, degraded, note, block, rules, skipped, .. } =
        request().inspect().blocking()?;
    assert_eq!((time_ms, scope, degraded, note.is_some()), (NOON_MS, Scope::Node, false, true));
    let SkippedRule { rule, reason, .. } = &skipped[0];
    assert_eq!((&**rule, reason.contains("org")), ("s", true));
    let RuleUsage { rule, key, shadow, matches, unit, cost, has_room, verdict, reason, .. } =
        rules[0].clone();
    assert_eq!(
        (&*rule, &*key, shadow, matches, unit, cost),
        ("r", "user=ada", false, true, None::<String>, 1_u64)
    );
    assert_eq!((has_room, verdict, reason), (true, Standing::HasRoom, None::<String>));
    let RuleUsage { last_refused_ms, handle, exception, locked_out_ms, paused_ms, limits, .. } =
        rules[0].clone();
    assert_eq!(([last_refused_ms, locked_out_ms, paused_ms], handle.is_empty()), ([None::<u64>; 3], false));
    let parts = |ExceptionInForce { id, until_ms, reason, .. }| -> (String, u64, Option<String>) {
        (id, until_ms, reason)
    };
    assert_eq!([block, exception].map(|exception| exception.map(parts)), [None, None]);
    let LimitUsage { rate, algorithm, r#override, amended, timezone, month_starts, in_force, .. } =
        limits[0].clone();
    assert_eq!(
        (&*rate, &*algorithm, r#override, amended, in_force),
        ("9/month", "fixed_window", None::<usize>, false, true)
    );
    assert_eq!((timezone, month_starts), (None::<String>, None::<u8>));
    let LimitUsage { limit, used, remaining, reset_ms, has_room, retry_after_ms, .. } = limits[0];
    assert_eq!(
        ([limit, used, remaining, reset_ms], has_room, retry_after_ms),
        ([9, 2, 7, left_ms], true, None::<u64>)
    );

    assert_eq!(request().pause("r", HOUR / 60).blocking()?, HOUR / 60);
    assert_eq!(request().inspect_rule("r").blocking()?.rules[0].verdict, Standing::Paused);
    let Reset { rule, key, scope, note, .. } = request().reset("r").blocking()?;
    assert_eq!((&*rule, &*key, scope == Scope::Fleet, note.is_some()), ("r", "user=ada", false, true));

    use Standing::{Blocked, LockedOut, NoLimit, NotApplicable, Refusing, RefusingSome, Unknown};
    assert_eq!(
        serde_json::to_value([NoLimit, NotApplicable, RefusingSome, Refusing, LockedOut, Blocked, Unknown])?,
        serde_json::json!([
            "no_limit",
            "not_applicable",
            "refusing_some",
            "refusing",
            "locked_out",
            "blocked",
            "unknown"
        ])
    );
    Ok(())
}

type Line = (String, Outcome, Option<Reason>);

struct Journal(Arc<Mutex<Vec<Line>>>);

impl Observer for Journal {
    fn observe(&self, event: &Event<'_>) {
        let _: (Duration, Option<Duration>) = (event.duration(), event.store_duration());
        assert!(event.store_error().map(StoreError::may_have_run).is_none());
        for verdict in event.verdicts() {
            let _: u128 = verdict.key_digest();
            assert_eq!(
                (verdict.rule(), verdict.is_shadow(), verdict.delay()),
                ("r", false, event.decision().delay())
            );
            self.0.lock().unwrap().push((event.key(&verdict), verdict.outcome(), verdict.reason()));
        }
    }
}

type Callback = fn(&Event<'_>);

implements!(Callback => Observer);

#[test]
fn observers_and_stores() -> Checked {
    let lines = Arc::default();
    let builder = at_noon(rule("key: user, limits: [1/h]")?).store(Arc::new(MemoryStore::new()));
    let limiter = builder.observer(Journal(Arc::clone(&lines))).build();
    assert_eq!([(); 2].map(|()| limiter.check(&7_u64).is_allowed()), [true, false]);
    let expected = [(Outcome::Allowed, None), (Outcome::Limited, Some(Reason::Rate))];
    assert_eq!(
        *lines.lock().unwrap(),
        expected.map(|(outcome, reason)| ("user=7".to_owned(), outcome, reason))
    );

    assert_eq!(StoreError::wrap(std::io::Error::other("down")).to_string(), "down");
    assert!(
        RedisStore::builder("rediss://127.0.0.1:1").client_cert_pem("no chain", "no key").build().is_err()
    );
    Ok(())
}

#[tokio::test]
async fn middleware_for_any_server() -> Checked {
    let policy = rule("key: [ip, user], limits: [3/h], refund: { status: 5xx }")?;
    validate_without_attributes(&policy)?;
    let limiter = at_noon(policy).build();
    let admit = || {
        let incoming = Incoming::new(Request::new(()), Some([192, 0, 2, 1].into()));
        incoming.attributes([("user".to_owned(), Some("ada".to_owned()))]).cost(2).admit(&limiter)
    };
    let mut exchange: Exchange = admit().await.map_err(|_| "refused")?;
    assert_eq!((exchange.needs_finishing(), exchange.decision().remaining()), (true, Some(1)));
    let added: HeaderMap = exchange.respond(StatusCode::OK, &HeaderMap::new());
    exchange.count_bytes(5_usize);
    let refusal: Box<Response<Bytes>> = admit().await.unwrap_err();
    assert_eq!((added["x-ratelimit-remaining"].to_str()?, refusal.status().as_u16()), ("1", 429));
    Ok(())
}

#[tokio::test]
async fn layers_that_change_their_policy_or_finish() -> Checked {
    let layer = RateLimitLayer::new(Limiter::new("1/d".parse()?));
    layer.validate()?;
    layer.set_policy("5/d".parse::<Limit>()?)?;
    assert_eq!(layer.limiter().check("ada").limit(), Some(5));

    let pace = PaceLayer::new(Limiter::new("9/d".parse()?)).timeout(Duration::from_secs(1));
    pace.set_policy(rule("key: [], limits: [9/d], pause: { default: 1min }")?);
    let finishing: FinishingPaceLayer = pace.finishing();
    let busy =
        |_: Request<()>| async { Ok::<_, Infallible>(Response::builder().status(429).body(()).unwrap()) };
    let client: FinishingPace<_> = finishing.layer(service_fn(busy));
    assert_eq!(client.clone().oneshot(Request::new(())).await?.status(), 429);
    assert_eq!(
        client.oneshot(Request::new(())).await.unwrap_err().downcast_ref(),
        Some(&WaitError::TimedOut)
    );
    Ok(())
}
