//! Requests whose responses are already known, for `replay` and `test`.

use crate::algorithm::{Meter, State};
use crate::decision::report::Lockout;
use crate::limiter::run::block_on;
use crate::store::{Action, Claims};
use crate::{Attributes, Cost, Limit, Limiter};

/// Renews the slots that a limiter holds, for a caller whose clock jumps faster than they would be renewed.
pub fn renew_leases(limiter: &Limiter) {
    block_on(limiter.renew_all_leases());
}

/// A request whose response is already known. It finishes when this is dropped.
#[expect(missing_debug_implementations, reason = "there is nothing in it that people should see")]
pub struct Running(Box<crate::limiter::permit::OpenRequest>);

impl Running {
    /// Finishes the request. `on_lockout` is given each lockout that this may have started.
    pub fn finish(self, on_lockout: impl FnMut(Lockout)) {
        self.0.finish_here(on_lockout);
    }
}

/// Admits a request in a memory store. `each` is given the verdict of every rule that applied, and `on_lockout`
/// each lockout that a refusal may have started.
#[inline]
pub fn admit_with_response(
    limiter: &Limiter,
    (request, response): (&impl Attributes, &impl Attributes),
    cost: &Cost,
    each: impl FnMut(crate::Verdict<'_>),
    on_lockout: impl FnMut(Lockout),
) -> (crate::Decision, Option<Running>) {
    let (mut claims, mut booking) =
        (Claims::new(), limiter.policy().needs_finishing.then(|| limiter.booking(false)));
    block_on(limiter.claim_booked(request, cost, &mut claims, booking.as_mut()));
    limiter.hold_slots_here(&mut claims);
    let report = block_on(limiter.run(Action::Check, &claims));
    let decision = report.decision();
    report.verdicts(&decision).for_each(each);
    report.lockouts().for_each(on_lockout);
    let mut open =
        booking.filter(|_| decision.is_allowed()).and_then(|booking| limiter.open(&report, booking));
    open.iter_mut().for_each(|open| open.note_response(response, &Cost::default()));
    (decision, open.map(Running))
}

/// A counter that refuses nothing, to measure demand.
#[derive(Debug)]
pub struct Gauge(Limit, State);

impl Gauge {
    pub fn new(limit: Limit) -> Self {
        Self(limit, State::unused(limit.algorithm))
    }

    pub fn charge(&mut self, now: u64, cost: u64) {
        self.1.charge(&self.0, now, cost);
    }

    /// The units in use, rounded up.
    pub fn used(&self, now: u64) -> u64 {
        self.1.used(&self.0, now).rounded_up()
    }
}
