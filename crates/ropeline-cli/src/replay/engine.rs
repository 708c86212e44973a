//! The real limiter on a log's clock.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use ropeline::store::Claim;
use ropeline::unstable::{
    Claims, MAX_TIME, OfRule, Running, admit_with_response, block_on, claim, millis_rounded_up,
    never_call_tables, override_for,
};
use ropeline::{Attributes, Cost, Decision, Limiter, ManualClock, MemoryStore, Policy, Verdict};

use super::lockouts::Lockouts;
use super::outline::{LimitOutline, limits};

/// A limiter whose time is each request's own, and which never evicts a counter.
pub struct Engine {
    limiter: Limiter,
    clock: ManualClock,
    limits: Vec<LimitOutline>,
    /// The requests that are yet to finish, by their end and then the order of their admission.
    running: RefCell<BTreeMap<(u64, u64), Running>>,
    admitted: Cell<u64>,
    lockouts: RefCell<Lockouts>,
}

/// What one request asks of one limit.
#[derive(Clone, Copy)]
pub struct Ask {
    /// The limit's index among all those of the policy.
    pub limit: usize,
    pub claim: Claim,
}

impl Engine {
    /// Starts with every counter unused.
    pub fn new(policy: &Policy) -> Self {
        never_call_tables(policy);
        let (store, clock) = (MemoryStore::with_max_memory(usize::MAX), ManualClock::new());
        let limiter = Limiter::builder(policy.clone()).store(store).clock(clock.clone()).build();
        Self {
            limiter,
            clock,
            limits: limits(policy),
            running: RefCell::default(),
            admitted: Cell::new(0),
            lockouts: RefCell::default(),
        }
    }

    /// Finishes the requests that have ended by a time in microseconds, and then decides one. `each` is
    /// given the verdict of every rule that applied.
    #[inline]
    pub fn check(
        &self,
        time: u64,
        request: &impl Attributes,
        cost: &Cost,
        each: impl FnMut(Verdict<'_>),
    ) -> Decision {
        self.finish_until(time.max(self.now()));
        self.advance_to(time);
        let (decision, admitted) =
            admit_with_response(&self.limiter, (request, &LoggedResponse(request)), cost, each, |lockout| {
                self.lockouts.borrow_mut().note(lockout);
            });
        if let Some(admitted) = admitted {
            let turn = (self.end_of(request, &decision), self.admitted.replace(self.admitted.get() + 1));
            self.running.borrow_mut().insert(turn, admitted);
        }
        decision
    }

    /// When the request that was decided last ends, or would have ended had it been admitted.
    pub fn end_of(&self, request: &impl Attributes, decision: &Decision) -> u64 {
        let lasts_ms = millis_rounded_up(decision.delay()).saturating_add(LoggedResponse(request).took_ms());
        self.now().saturating_add(lasts_ms.saturating_mul(1_000))
    }

    /// Finishes the requests that outlast the log, since they too can start a lockout.
    pub fn finish(self) -> Lockouts {
        self.finish_until(MAX_TIME);
        self.lockouts.into_inner()
    }

    #[inline]
    fn finish_until(&self, time: u64) {
        let mut running = self.running.borrow_mut();
        while let Some(first) = running.first_entry().filter(|first| first.key().0 <= time) {
            self.advance_to(first.key().0);
            first.remove().finish(|lockout| self.lockouts.borrow_mut().note(lockout));
        }
    }

    fn advance_to(&self, time: u64) {
        if time > self.clock.micros() {
            self.clock.set_micros(time);
        }
    }

    pub fn limiter(&self) -> &Limiter {
        &self.limiter
    }

    /// The time of the last decision, in microseconds.
    pub fn now(&self) -> u64 {
        self.clock.micros()
    }

    /// Replaces `asks` with what a request asks of each limit of the policy that it meets. A limit that
    /// `limits_from` has changed or added is left out, because no number in the policy decides it.
    pub fn asks(&self, request: &impl Attributes, cost: &Cost, asks: &mut Vec<Ask>) {
        asks.clear();
        let mut claims = Claims::new();
        block_on(claim(&self.limiter, request, cost, &mut claims));
        for claims in claims.chunk_by(|one, next| one.rule_position() == next.rule_position()) {
            let rule = claims[0].rule_position();
            let list = (rule, override_for(&self.limiter, rule, request));
            let first = self.limits.partition_point(|limit| (limit.rule, limit.in_override) < list);
            let all = (first..).zip(claims).map(|(limit, &claim)| Ask { limit, claim });
            asks.extend(
                all.filter(|ask| self.limits.get(ask.limit).is_some_and(|one| one.is(list, &ask.claim))),
            );
        }
    }
}

/// A line of a log as the response to its request.
struct LoggedResponse<'a, A>(&'a A);

impl<A: Attributes> LoggedResponse<'_, A> {
    fn took_ms(&self) -> u64 {
        let took = self.attribute("ms").and_then(|text| str::from_utf8(&text).ok()?.parse::<f64>().ok());
        took.map_or(0, |took| took.ceil() as u64)
    }
}

impl<A: Attributes> Attributes for LoggedResponse<'_, A> {
    fn attribute(&self, name: &str) -> Option<Cow<'_, [u8]>> {
        let stands_alone = name.starts_with("llm.") || matches!(name, "status" | "bytes");
        self.0
            .attribute(&format!("response.{name}"))
            .or_else(|| self.0.attribute(name).filter(|_| stands_alone))
    }
}
