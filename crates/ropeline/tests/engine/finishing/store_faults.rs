//! Ending a request in a store that is slow, fails, or loses an answer.

use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use ropeline::store::{Call, Reply, Store, StoreError};
use ropeline::{Limiter, ManualClock, Reason};

use super::{ADA, admit, rule, used};
use crate::custom_store::ByteStore;
use crate::{NOON, policy};

const LONG_ENOUGH: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    Slow,
    Down,
    LosesNextAnswer,
}

struct Faulty(ByteStore, Arc<Mutex<Fault>>);

impl Store for Faulty {
    fn run<'a>(&'a self, call: &'a Call) -> Reply<'a> {
        let fault = || *self.1.lock().unwrap();
        Box::pin(async move {
            poll_fn(|context| {
                context.waker().wake_by_ref();
                if fault() == Fault::Slow { Poll::Pending } else { Poll::Ready(()) }
            })
            .await;
            if fault() == Fault::Down {
                return Err(StoreError::new("down"));
            }
            let answer = self.0.run(call).await;
            if fault() == Fault::LosesNextAnswer {
                *self.1.lock().unwrap() = Fault::None;
                return Err(StoreError::new("the answer was lost"));
            }
            answer
        })
    }
}

/// A limiter, and a function that sets its store's fault.
fn faulty(fields: &str) -> (Limiter, impl Fn(Fault) + use<>) {
    faulty_on(ManualClock::at_micros(NOON), fields)
}

fn faulty_on(clock: ManualClock, fields: &str) -> (Limiter, impl Fn(Fault) + use<>) {
    let fault = Arc::new(Mutex::new(Fault::None));
    let builder = Limiter::builder(policy(&rule(fields))).clock(clock);
    let limiter = builder.store(Faulty(ByteStore::default(), Arc::clone(&fault))).build();
    (limiter, move |next| *fault.lock().unwrap() = next)
}

#[test]
fn awaiting_finishes_says_whether_the_store_has_heard_of_a_dropped_permit() {
    let (limiter, set) = faulty("limits: [{ concurrent: 1 }]");
    let permit = admit(&limiter, ADA);
    assert!(limiter.await_finishes(Duration::ZERO));
    set(Fault::Slow);
    drop(permit);
    let has_heard = limiter.await_finishes(Duration::ZERO);
    set(Fault::None);
    assert!(!has_heard && limiter.await_finishes(LONG_ENOUGH));
    assert_eq!(used(&limiter), [0]);
}

#[test]
fn an_admission_whose_answer_is_lost_frees_its_slot_and_is_not_charged_twice() {
    let (limiter, set) = faulty("limits: [9/month, { concurrent: 1 }]");
    set(Fault::LosesNextAnswer);
    let permit = admit(&limiter, ADA);
    assert!(permit.decision().is_degraded() && limiter.await_finishes(LONG_ENOUGH));
    assert_eq!(used(&limiter), [1, 0]);
}

#[test]
fn a_finish_that_the_store_fails_is_an_error_and_its_reservation_stands() {
    let (limiter, set) = faulty("limits: [9/month], refund: { status: 2xx }");
    let [refunded, unchanged] = [(); 2].map(|()| admit(&limiter, ADA));
    set(Fault::Down);
    assert!(refunded.finish(&[("status", "200")]).blocking().is_err());
    assert!(unchanged.finish(&[("status", "401")]).blocking().is_ok(), "it has nothing to tell the store");
    set(Fault::None);
    assert_eq!(used(&limiter), [2]);
}

#[test]
fn a_pause_that_the_store_fails_is_an_error_and_holds_on_this_node() {
    let (limiter, set) = faulty("limits: [9/month], pause: true");
    let pause = |user| limiter.request(user).pause("r", Duration::from_secs(3)).blocking();
    assert!(pause("bob").is_ok());
    assert_eq!(limiter.check("bob").reason(), Some(Reason::Paused));
    set(Fault::Down);
    assert!(pause("ada").is_err());
    assert_eq!(limiter.check("ada").reason(), Some(Reason::Paused));
}

#[test]
fn a_finished_request_is_renewed_no_more() {
    let clock = ManualClock::at_micros(NOON);
    let (limiter, set) = faulty_on(clock.clone(), "limits: [{ concurrent: 1, lease: 30s }]");
    admit(&limiter, ADA).finish(&[("status", "200")]).blocking().unwrap();
    set(Fault::LosesNextAnswer);
    clock.advance(Duration::from_secs(20));
    ropeline::unstable::renew_leases(&limiter);
    assert!(limiter.check(ADA).is_degraded(), "a renewal has met the fault first");
}
