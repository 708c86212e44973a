//! A key was locked out at noon for 10 minutes, and at ten past for 30. Another was paused at ten past for 25.

use std::time::Duration;

use ropeline::{Decision, Reason};

use super::{POLICY, each_store};

fn refusal(decision: &Decision) -> Option<(Reason, Duration)> {
    decision.reason().zip(decision.retry_after())
}

#[test]
fn a_stored_lockout_keeps_its_end_and_its_count() {
    for opened in each_store(POLICY) {
        let check = || refusal(&opened.limiter.check(&[("lockout", "a")]));
        assert_eq!(check(), Some((Reason::Lockout, Duration::from_mins(20))), "{}", opened.store);
        opened.set_minutes_past_noon(40);
        let third_lockout = Some((Reason::Lockout, Duration::from_mins(90)));
        assert_eq!([check(), check()], [None, third_lockout], "{}", opened.store);
    }
}

#[test]
fn a_stored_pause_keeps_its_end() {
    for opened in each_store(POLICY) {
        let check = || refusal(&opened.limiter.check(&[("pause", "a")]));
        assert_eq!(check(), Some((Reason::Paused, Duration::from_mins(15))), "{}", opened.store);
        opened.set_minutes_past_noon(35);
        assert_eq!(check(), None, "{}", opened.store);
    }
}
