//! The observer, and the request builder beside the plain methods.

use std::sync::{Arc, Mutex};

use pollster::block_on;
use ropeline::store::{Call, Reply, Store, StoreError};
use ropeline::{Cost, Error, Event, Limiter, LimiterBuilder, ManualClock};

use crate::{limiter, per_user, policy};

const RULES: &str = "rules:
    - { name: each, key: user, limits: [4/h, 9/d] }
    - { name: trial, key: token, limits: [1/h], shadow: true }";
const ADA: [(&str, &str); 2] = [("user", "ada"), ("token", "sk-0123456789abc")];

/// A limiter, and a line for each request that its observer has heard of.
fn observed(builder: LimiterBuilder) -> (Limiter, Arc<Mutex<Vec<String>>>) {
    let lines = Arc::new(Mutex::new(Vec::new()));
    let heard = Arc::clone(&lines);
    let observer = move |event: &Event<'_>| {
        let verdicts =
            event.verdicts().map(|one| format!(", {} {}", event.key(&one), one.outcome().as_str()));
        let cause = event.store_error().map_or(String::new(), |error| format!(" ({error})"));
        let line = format!("{}{cause}{}", event.decision().outcome().as_str(), verdicts.collect::<String>());
        heard.lock().unwrap().push(line);
    };
    (builder.clock(ManualClock::new()).observer(observer).build(), lines)
}

#[test]
fn an_admission_is_observed_once_and_its_finish_is_not() {
    let (limiter, lines) = observed(Limiter::builder(policy(&per_user("1/h"))));
    limiter.request("ada").admit().blocking().unwrap().finish_with_cost("", 2).blocking().unwrap();
    assert!(limiter.request("ada").admit().blocking().is_err());
    assert_eq!(*lines.lock().unwrap(), ["allowed, user=ada allowed", "limited, user=ada limited"]);
}

#[test]
fn every_way_to_decide_is_observed_once_and_nothing_else_is() {
    let (limiter, lines) = observed(Limiter::builder(policy(RULES)));
    assert!(limiter.check(&ADA).is_allowed());
    assert!(block_on(limiter.check_async(&ADA, &Cost::default())).is_allowed());
    assert!(limiter.request(&ADA).check().blocking().is_allowed());
    limiter.request(&ADA).wait().blocking().unwrap();
    assert!(!limiter.with_policy(policy(RULES)).check_with_cost(&ADA, 2).is_allowed());

    assert!(!limiter.dry_run(&ADA, 1).is_allowed());
    limiter.adjust(&ADA, -1).unwrap();
    limiter.request(&ADA).inspect().blocking().unwrap();
    let shadowed = "allowed, user=ada allowed, token=sk…bc limited";
    assert_eq!(
        *lines.lock().unwrap(),
        [
            "allowed, user=ada allowed, token=sk…bc allowed",
            shadowed,
            shadowed,
            shadowed,
            "limited, user=ada limited, token=sk…bc too_costly"
        ]
    );
}

#[test]
fn a_single_limit_in_memory_is_observed_too() {
    let (limiter, lines) = observed(Limiter::builder(policy(&per_user("1/h"))));
    assert_eq!([(); 2].map(|()| limiter.check("bo").is_allowed()), [true, false]);
    assert_eq!(*lines.lock().unwrap(), ["allowed, user=bo allowed", "limited, user=bo limited"]);
}

struct Down;

impl Store for Down {
    fn run<'a>(&'a self, _: &'a Call) -> Reply<'a> {
        Box::pin(async { Err(StoreError::new("no route")) })
    }
}

#[test]
fn the_observer_learns_why_a_decision_is_degraded() {
    let rules = "rules:
        - { name: local, key: user, limits: [1/h] }
        - { name: closed, key: team, limits: [1/h], on_store_error: deny }";
    let (limiter, lines) = observed(Limiter::builder(policy(rules)).store(Down));
    drop([limiter.check(&[("user", "ada")]), limiter.check(&[("user", "ada"), ("team", "red")])]);
    let expected = [
        "allowed (no route), user=ada allowed",
        "unavailable (no route), user=ada allowed, team=red unavailable",
    ];
    assert_eq!(*lines.lock().unwrap(), expected);
    assert!(matches!(limiter.request("ada").reset("local").blocking(), Err(Error::Store(_))));
    assert!(limiter.check(&[("user", "ada")]).is_allowed(), "this node's share was not reset");
}

#[test]
fn a_request_is_charged_only_when_its_operation_runs_and_can_move_between_threads() {
    fn sendable<T: Send>(value: T) -> T {
        value
    }
    let (limiter, _) = limiter(&per_user("10/h"));
    drop(limiter.request("ada").cost(5).check());
    assert_eq!(block_on(sendable(limiter.request("ada").cost(3).check())).remaining(), Some(7));
    assert_eq!(block_on(sendable(limiter.request("ada").cost(2).dry_run())).remaining(), Some(5));
    block_on(sendable(limiter.request("ada").adjust(-1))).unwrap();
    assert_eq!(block_on(sendable(limiter.request("ada").inspect())).unwrap().rules[0].limits[0].used, 2);
    block_on(sendable(limiter.request("ada").reset("r"))).unwrap();
    assert_eq!(limiter.check("ada").remaining(), Some(9));

    let unknown = limiter.request("ada").reset("other").blocking();
    assert!(matches!(unknown, Err(Error::UnknownRule(message)) if message.contains("only `r`")));
    let keyless = limiter.request(&[("team", "red")]).inspect_rule("r").blocking();
    assert!(matches!(keyless, Err(Error::MissingKey(message)) if message.contains("needs `user`")));
}
