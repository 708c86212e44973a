//! What `docs/reference/sync.md` guarantees for a fleet. `--nocapture` shows the figures.

use super::{ALGORITHMS, FLOOD, Mistake, Random, Scenario};
use crate::rate::{MILLISECOND, SECOND};

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn any_scenario(seed: u64) -> Scenario {
    let mut random = Random(seed);
    let limit = random.pick(&[50, 200]);
    Scenario {
        seed,
        algorithm: ALGORITHMS[seed as usize % ALGORITHMS.len()],
        limit,
        drift: random.pick(&[1, 2, 5, 10, 20]),
        nodes: 2 + random.below(19),
        per_second: limit * random.pick(&[1, 2, 5, 10]),
        // It ends well into a window: a node sees a new one up to a reply's delay late.
        duration: 3 * SECOND + 500 * MILLISECOND,
        lopsided: random.percent(50),
        most_cost: random.pick(&[1, 1, 3, 12]),
        round_trip: random.pick(&[200, 2_000, 20_000, 90_000]),
        skew: random.pick(&[0, 300 * MILLISECOND, 3_600 * SECOND]),
        lost_requests: random.pick(&[0, 0, 2, 20]),
        lost_replies: random.pick(&[0, 0, 2, 20]),
        bounced_calls: random.pick(&[0, 0, 10]),
        mistake: None,
    }
}

#[test]
fn any_fleet_stays_within_the_bound_and_charges_nothing_twice() {
    let first = setting("ROPELINE_SEED", 0);
    for scenario in (first..first + setting("PROPTEST_CASES", 60)).map(any_scenario) {
        let outcome = scenario.run();
        let excess = scenario.excess(&outcome);
        assert!(excess <= scenario.nodes * scenario.drift, "{excess} over in {scenario:?}");
        assert!(!outcome.has_charged_twice(), "{scenario:?}");
        assert_eq!(outcome.unacknowledged, 0, "{scenario:?}");
        if scenario.lost_requests + scenario.lost_replies + scenario.bounced_calls == 0 {
            assert_eq!(outcome.charged, outcome.admitted(), "{scenario:?}");
            let utilisation = scenario.utilisation(&outcome);
            assert!(utilisation >= 90.0, "{utilisation}% used in {scenario:?}");
        }
    }
}

#[test]
fn a_seed_always_gives_the_same_run() {
    assert_eq!(any_scenario(7).run(), any_scenario(7).run());
}

#[test]
fn a_flood_uses_the_limit_with_few_calls() {
    for algorithm in ALGORITHMS {
        let scenario = Scenario { algorithm, ..FLOOD };
        let outcome = scenario.run();
        let (excess, used) = (scenario.excess(&outcome), scenario.utilisation(&outcome));
        let calls = 100.0 * outcome.calls as f64 / outcome.requests as f64;
        println!("{algorithm}: {excess} over, {used:.1}% used, {calls:.2} calls per 100 requests");
        assert!(excess <= 30 && used >= 99.0 && calls <= 3.0);
    }
}

#[test]
fn a_harder_flood_over_a_slower_network_gets_no_further() {
    for algorithm in ALGORITHMS {
        let (per_second, duration, round_trip) = (50_000, 3 * SECOND / 2, 20 * MILLISECOND);
        let scenario = Scenario { algorithm, per_second, duration, round_trip, ..FLOOD };
        let excess = scenario.excess(&scenario.run());
        println!("{algorithm}: {excess} over");
        assert!(excess <= 30);
    }
}

#[test]
fn below_the_limit_nobody_waits_or_is_refused() {
    for algorithm in ALGORITHMS {
        // Each node's drift lasts 100 ms, which is under two of the slowest round trips.
        let (limit, drift, per_second, round_trip) = (10_000, 100, 3_000, 55 * MILLISECOND);
        let outcome = Scenario { algorithm, limit, drift, per_second, round_trip, ..FLOOD }.run();
        assert_eq!((outcome.waits, outcome.admitted()), (0, outcome.requests), "{algorithm}");
    }
}

#[test]
fn the_checks_catch_each_mistake() {
    for algorithm in ALGORITHMS {
        let small = Scenario { algorithm, limit: 200, drift: 4, per_second: 1_000, ..FLOOD };
        let is_over = |scenario: Scenario| scenario.excess(&scenario.run()) > 12;
        let lossy = Scenario { lost_requests: 30, ..small };
        assert!(!is_over(lossy) && is_over(Scenario { mistake: Some(Mistake::ForgetLostReports), ..lossy }));
        assert!(!is_over(small) && is_over(Scenario { mistake: Some(Mistake::DropFullViews), ..small }));
        let deaf = Scenario { lost_replies: 30, ..small };
        assert!(!deaf.run().has_charged_twice());
        assert!(Scenario { mistake: Some(Mistake::ResendLostReports), ..deaf }.run().has_charged_twice());
    }
}
