//! What the store suite cannot ask: the steps that only `sync`, Cluster, eviction and the IETF headers take.

use super::*;
use crate::limit::Algorithm::{FixedWindow, SlidingCounter, SlidingLog, TokenBucket};
use crate::rate::SECOND;

fn unused(rate: &str, algorithm: Algorithm) -> (State, Limit) {
    (State::unused(algorithm), Limit::new(rate.parse().unwrap(), algorithm).unwrap())
}

#[test]
fn a_late_charge_counts_in_the_window_that_admitted_it() {
    // Halfway through a window, of charges from the next one, this one, the last and the one before.
    let now = 150 * SECOND;
    for (algorithm, expected) in
        [(TokenBucket, [6, 6, 6, 6]), (FixedWindow, [6, 6, 0, 0]), (SlidingCounter, [6, 6, 3, 0])]
    {
        let used = [180, 120, 119, 59].map(|second| {
            let (mut state, limit) = unused("10/min", algorithm);
            state.charge_late(&limit, now, 6, second * SECOND);
            state.used(&limit, now).rounded_up()
        });
        assert_eq!(used, expected, "{algorithm}");
    }
}

#[test]
fn late_charges_saturate() {
    let (mut state, limit) = unused("10/s", SlidingCounter);
    (0..2).for_each(|_| state.charge_late(&limit, SECOND, MAX_USED, 0));
    assert_eq!(state.used(&limit, SECOND).rounded_up(), MAX_USED);
}

#[test]
fn a_release_gives_back_only_what_is_still_held() {
    // A cost of 4 comes on top of 2. So many seconds later, another request takes 3 and the 4 are released.
    for (algorithm, expected) in [
        (TokenBucket, [5, 4, 3, 3]),
        (FixedWindow, [5, 5, 5, 3]),
        (SlidingLog, [5, 5, 5, 3]),
        (SlidingCounter, [5, 5, 5, 4]),
    ] {
        let used = [0, 1, 3, 15].map(|second| {
            let ((mut state, limit), now) = (unused("10/10s", algorithm), second * SECOND);
            state.charge(&limit, 0, 2 + 4);
            state.charge(&limit, now, 3);
            state.release(&limit, now, 4, 0, (6 * 10 * SECOND).into());
            state.used(&limit, now).rounded_up()
        });
        assert_eq!(used, expected, "{algorithm}");
    }
}

#[test]
fn a_logs_summary_keeps_its_three_waits_apart() {
    // Four charges, which expire in 20, 30, 40 and 50 seconds.
    let now = 40 * SECOND;
    for (rate, cost, expected) in
        [("9/min", 1, [0, 20, 50]), ("4/min", 3, [40, 20, 50]), ("2/min", 0, [30, 40, 50])]
    {
        let (mut state, limit) = unused(rate, SlidingLog);
        (0..4).for_each(|turn| state.charge(&limit, turn * 10 * SECOND, 1));
        let seen = state.snapshot(&limit, now, cost);
        let retry_after = seen.retry_after(&limit, now, cost).unwrap();
        let waits = [retry_after, seen.more_quota_in(&limit, now), seen.reset(&limit, now)];
        assert_eq!(waits, expected.map(|seconds| seconds * SECOND), "{rate}");
    }
}

#[test]
fn there_is_no_wait_for_what_already_holds() {
    for algorithm in [TokenBucket, FixedWindow, SlidingLog, SlidingCounter] {
        let ((mut state, limit), later) = (unused("5/s", algorithm), 9 * SECOND);
        state.charge(&limit, 0, 3);
        let waits = [
            state.retry_after(&limit, 0, 2).unwrap(),
            state.retry_after(&limit, 0, 1).unwrap(),
            state.reset(&limit, later),
            state.more_quota_in(&limit, later),
        ];
        assert_eq!(waits, [0; 4], "{algorithm}");
    }
}

#[test]
fn usage_is_ranked_by_its_true_size() {
    for (rate, cost) in [("5/s", 3), ("1000000000000/d", 900_000_000_000)] {
        let (mut state, limit) = unused(rate, TokenBucket);
        state.charge(&limit, 0, cost);
        assert_eq!(state.used(&limit, 0).approximate().round(), cost as f64);
    }
}
