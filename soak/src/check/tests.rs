//! The checker passes a good history, and finds each way in which one can be spoiled.

use std::time::Duration;

use super::violations;
use crate::faults::Fault;
use crate::fleet::MORTAL_NODE;
use crate::history::{Answer, Episode, Footprint, History, Outcome, Payment, Request, Visit};
use crate::rules::{Followed, RULES};

fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// Ten seconds in which each rule gets a request every 25 ms, and admits every other one.
fn good() -> History {
    let footprints = vec![Footprint { resident_kib: 9_000, descriptors: 30 }; 80];
    let mut history = History { end: ms(10_000), footprints, ..History::default() };
    for (id, (tick, rule)) in (0..).zip((0..400).flat_map(|tick| RULES.iter().map(move |rule| (tick, rule))))
    {
        let (sent, status) = (ms(25 * tick), [200, 429][tick as usize % 2]);
        let answer = Some(Answer { status, has_retry_after: status == 429, is_degraded: Some(false) });
        history.requests.push(Request {
            id,
            node: 1,
            rule,
            is_forwarded: true,
            sent,
            ended: sent + ms(1),
            answer,
        });
        if status == 200 {
            history.arrivals.insert(id, vec![sent + ms(1)]);
        }
    }
    let visit = |rule, sent, outcome| Visit {
        rule,
        sent: ms(sent),
        answered: ms(sent + 1),
        ended: ms(sent + 90),
        outcome,
    };
    history.visits = vec![
        visit(Followed::Slots, 3_000, stayed_until(3_080)),
        visit(Followed::Slots, 3_010, stayed_until(3_090)),
        visit(Followed::Slots, 3_020, Outcome::NoSlot),
        visit(Followed::Lockouts, 3_000, Outcome::LockedOut(ms(500))),
        visit(Followed::Lockouts, 3_500, stayed_until(3_580)),
        visit(Followed::Streams, 6_000, Outcome::Vanished(ms(6_080))),
        visit(Followed::Streams, 6_010, Outcome::Vanished(ms(6_090))),
        visit(Followed::Streams, 6_020, Outcome::NoSlot),
    ];
    let payment = |sent, is_forwarded, is_refunded, used| Payment {
        is_forwarded,
        sent: ms(sent),
        ended: ms(sent + 50),
        is_refunded: Some(is_refunded),
        used: Some(used),
    };
    history.payments = vec![vec![
        payment(4_000, true, false, 7),
        payment(4_100, true, true, 7),
        payment(4_200, false, true, 7),
        payment(4_300, false, false, 8),
    ]];
    history
}

fn stayed_until(left: u64) -> Outcome {
    Outcome::Admitted { left: ms(left), finished: [Some(true), Some(false)] }
}

fn finish_as(history: &mut History, finished: bool) {
    history.visits[0].outcome = Outcome::Admitted { left: ms(3_080), finished: [Some(finished); 2] };
}

fn refuse_a_stream_at(history: &mut History, time: u64) {
    let refused = &mut history.visits[7];
    (refused.sent, refused.answered, refused.ended) = (ms(time), ms(time + 1), ms(time + 1));
}

/// Refusals at 25 ms, of the log, which fails closed, and of the fixed window, which fails open.
const CLOSED: usize = 6;
const OPEN: usize = 9;

fn answer(history: &mut History, request: usize) -> &mut Answer {
    history.requests[request].answer.as_mut().unwrap()
}

fn in_outage(history: &mut History, request: usize) -> &mut Answer {
    history.episodes.push(Episode { fault: Fault::RedisFrozen, from: ms(0), to: ms(100) });
    answer(history, request).is_degraded = Some(true);
    answer(history, request)
}

fn admit_too(history: &mut History, request: usize) {
    answer(history, request).status = 200;
    history.arrivals.insert(request as u64, vec![history.requests[request].ended]);
}

#[test]
fn a_good_history_passes() {
    let mut history = good();
    assert_eq!(violations(&history), [""; 0]);
    in_outage(&mut history, CLOSED).status = 503;
    admit_too(&mut history, OPEN);
    assert_eq!(violations(&history), [""; 0]);
}

#[test]
fn what_a_killed_node_may_lose_is_no_violation() {
    let mut history = good();
    history.payments[0][3].used = Some(9);
    refuse_a_stream_at(&mut history, 7_200);
    assert_eq!(violations(&history).len(), 2);
    history.episodes.push(Episode { fault: Fault::NodeKilled, from: ms(4_300), to: ms(6_100) });
    let cut_off = history.requests.iter_mut().find(|request| request.sent == ms(4_325)).unwrap();
    (cut_off.node, cut_off.answer) = (MORTAL_NODE, None);
    assert_eq!(violations(&history), [""; 0]);
}

#[test]
fn each_kind_of_violation_is_found() {
    type Spoil = fn(&mut History);
    let cases: [(&str, Spoil); 32] = [
        ("a refund was made twice", |history| history.payments[0][2].used = Some(6)),
        ("a charge was lost", |history| history.payments[0][3].used = Some(7)),
        ("a charge was made twice", |history| history.payments[0][3].used = Some(9)),
        ("a refund was lost", |history| history.payments[0][3].is_refunded = Some(true)),
        ("through tickets were not put", |history| history.payments[0][2].is_refunded = None),
        ("than there are slots", |history| history.visits[7].outcome = Outcome::Vanished(ms(6_100))),
        ("leaked", |history| refuse_a_stream_at(history, 7_200)),
        ("finished twice", |history| finish_as(history, true)),
        ("could not be finished", |history| finish_as(history, false)),
        ("than there are slots", |history| history.visits[2].outcome = stayed_until(3_100)),
        ("leaked", |history| history.visits[0].ended = ms(3_015)),
        ("during a lockout", |history| history.visits[3].outcome = Outcome::LockedOut(ms(900))),
        ("too long", |history| history.visits[3].outcome = Outcome::LockedOut(ms(2_000))),
        ("neither a ticket", |history| history.visits[4].outcome = Outcome::Unknown),
        ("Lockouts were not put", |history| history.visits.truncate(3)),
        ("`sliding_log` admitted 21", |history| admit_too(history, CLOSED)),
        ("`fixed_window` admitted 21", |history| admit_too(history, OPEN)),
        ("`leaky_bucket` admitted", |history| {
            [8, 20, 32].into_iter().for_each(|request| admit_too(history, request))
        }),
        ("admitted only", |history| history.end *= 3),
        ("refused nothing", |history| {
            history.requests.retain(|request| request.answer.unwrap().status == 200)
        }),
        ("twice", |history| history.arrivals.get_mut(&0).unwrap().push(ms(2))),
        ("never saw", |history| drop(history.arrivals.remove(&0))),
        ("reached the upstream", |history| drop(history.arrivals.insert(CLOSED as u64, vec![ms(26)]))),
        ("no answer", |history| history.requests[CLOSED].answer = None),
        ("came late", |history| history.requests[CLOSED].ended += ms(2_000)),
        ("no Retry-After", |history| answer(history, CLOSED).has_retry_after = false),
        ("while the store was healthy", |history| answer(history, CLOSED).is_degraded = Some(true)),
        ("fails closed", |history| _ = in_outage(history, CLOSED)),
        ("fails open", |history| _ = in_outage(history, OPEN)),
        ("wrong kind", |history| in_outage(history, OPEN).status = 503),
        ("no client felt", |history| {
            history.episodes.push(Episode { fault: Fault::NodeKilled, from: ms(0), to: ms(90) })
        }),
        ("grew", |history| history.footprints[79].descriptors += 9),
    ];
    for (words, spoil) in cases {
        let mut history = good();
        spoil(&mut history);
        let found = violations(&history);
        assert!(found.iter().any(|violation| violation.contains(words)), "{words}: {found:?}");
    }
}
