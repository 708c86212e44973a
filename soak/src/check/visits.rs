//! Slots are neither exceeded nor leaked, a ticket finishes once, and a lockout lasts as long as it says.
//!
//! A client knows only an interval in which a thing happened. So a breach is judged by what was surely held, and a
//! leak by what can have been.

use std::time::Duration;

use crate::faults::Fault;
use crate::fleet::UPSTREAM_TIMEOUT;
use crate::history::{History, Outcome, Visit};
use crate::rules::{Followed, LEASE, LOCKOUT, SLOTS, STREAM_LEASE};

/// `retry_after_ms` is rounded up, and so is the time that Redis keeps.
const ROUNDING: Duration = Duration::from_millis(2);
/// How long the gateway may take to notice that a client has gone and to free its slot, on a shared machine.
const RELEASE: Duration = Duration::from_secs(1);
/// No visit that began this long before another can bear on it.
const REACH: Duration = Duration::from_secs(20);

pub(super) fn breaches(history: &History, rule: Followed) -> Vec<String> {
    let mut visits: Vec<&Visit> = history.visits.iter().filter(|visit| visit.rule == rule).collect();
    visits.sort_unstable_by_key(|visit| visit.sent);
    let position = |time: Duration| visits.partition_point(|visit| visit.sent < time);
    let healthy = visits.iter().filter(|visit| is_healthy(history, visit.sent, visit.ended));
    let faults = healthy.filter_map(|visit| {
        let near = &visits[position(visit.sent.saturating_sub(REACH))..position(visit.ended + LOCKOUT)];
        let fault = fault_in(history, visit, near)?;
        Some(format!("{fault}, at {:?}: {visit:?}", visit.sent - history.start))
    });
    let was_refused = |visit: &&Visit| matches!(visit.outcome, Outcome::NoSlot | Outcome::LockedOut(_));
    let untested = (!visits.iter().any(was_refused)).then(|| format!("{rule:?} were not put to the test"));
    faults.chain(untested).collect()
}

fn is_healthy(history: &History, from: Duration, to: Duration) -> bool {
    !history.was_disturbed(from, to, Fault::takes_store_away)
}

fn fault_in(history: &History, visit: &Visit, near: &[&Visit]) -> Option<&'static str> {
    let count = |holds: &dyn Fn(&Visit) -> bool| near.iter().filter(|other| holds(other)).count();
    let is_sound =
        |other: &Visit| is_healthy(history, other.sent.min(visit.sent), other.ended.max(visit.ended));
    Some(match visit.outcome {
        Outcome::Admitted { finished: [Some(true), Some(true)], .. } => "a ticket was finished twice",
        Outcome::Admitted { finished: [Some(false), Some(false)], .. } => "a ticket could not be finished",
        Outcome::Admitted { .. } | Outcome::Vanished(_)
            if visit.rule != Followed::Lockouts
                && count(&|other| surely_held(other, visit.answered) && is_sound(other)) > SLOTS =>
        {
            "more requests were in flight than there are slots"
        }
        Outcome::NoSlot if visit.rule == Followed::Streams && may_meet_an_orphaned_stream(history, visit) => {
            return None;
        }
        Outcome::NoSlot if count(&|other| may_have_held(other, visit)) < SLOTS => "a slot has leaked",
        Outcome::LockedOut(left) if left > LOCKOUT + ROUNDING => "a lockout was too long",
        Outcome::LockedOut(left) if count(&|other| broke_in(other, visit, left) && is_sound(other)) > 0 => {
            "a request was admitted during a lockout"
        }
        Outcome::Unknown
            if !history.was_disturbed(visit.sent, visit.ended, |fault| fault == Fault::NodeKilled) =>
        {
            "a healthy fleet gave neither a ticket nor a reason"
        }
        _ => return None,
    })
}

fn surely_held(visit: &Visit, moment: Duration) -> bool {
    let until = match visit.outcome {
        Outcome::Admitted { left, .. } => left.min(visit.sent + LEASE),
        Outcome::Vanished(left) => left.min(visit.sent + UPSTREAM_TIMEOUT),
        _ => return false,
    };
    (visit.answered..until).contains(&moment)
}

/// The gateway tells no client whether it has freed a slot, so after a fault any slot may be left to lapse.
fn may_meet_an_orphaned_stream(history: &History, refused: &Visit) -> bool {
    history.was_disturbed(refused.sent.saturating_sub(STREAM_LEASE), refused.ended, Fault::can_lose_a_finish)
}

/// A slot whose finish nobody confirmed may be taken until its lease ends.
fn may_have_held(visit: &Visit, refused: &Visit) -> bool {
    let until = match visit.outcome {
        Outcome::Admitted { finished, .. } if finished.contains(&Some(true)) => visit.ended,
        Outcome::Admitted { .. } | Outcome::Unknown => visit.ended + LEASE,
        Outcome::Vanished(_) => visit.ended + RELEASE,
        _ => return false,
    };
    visit.sent <= refused.answered && refused.sent <= until
}

fn broke_in(visit: &Visit, refused: &Visit, left: Duration) -> bool {
    matches!(visit.outcome, Outcome::Admitted { .. })
        && refused.answered < visit.sent
        && visit.answered + ROUNDING < refused.sent + left
}
