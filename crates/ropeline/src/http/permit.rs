//! An admitted request, from its decision to its answer. The gateway, forward-auth, Envoy and the tower layer
//! all go through here.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response, StatusCode};

use super::{
    BadRequest, Finisher, HttpRequest, OwnAnswer, QueueFull, add_headers, cors, own_refusal, refusal,
};
use crate::attributes::source::AttributeName;
use crate::decision::report::Report;
use crate::limiter::observer::{ShowKey, ShownKeys, Stopwatch};
use crate::limiter::permit::OpenRequest;
use crate::policy::claim::Purpose;
use crate::store::{Action, Claims};
use crate::{Attributes, Cost, Decision, Limiter, Policy};

/// Leave for a request to go ahead, once it has been [held](HttpPermit::hold) for its delay.
#[must_use]
pub struct HttpPermit<'a> {
    limiter: &'a Limiter,
    decision: Decision,
    /// Present until a delayed request's wait ends.
    delayed: Option<Box<Delayed<'a>>>,
    /// Present until the response begins, if the request has anything to finish.
    open: Option<Box<OpenRequest>>,
}

/// What is needed to refuse a request after all. The observer hears of the request only when that is known.
#[derive(Debug)]
struct Delayed<'a> {
    report: Report<'a>,
    keys: ShownKeys,
    took: Duration,
}

/// How far an entry point sees a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Follow {
    /// Only its head. Its reservation stands, and a slot must be free but is not taken.
    ToTheDecision,
    /// Its response too, which it shows to [`HttpPermit::respond`].
    ToTheEnd,
}

/// Why a request gets no permit.
#[derive(Debug)]
pub enum Rejection {
    /// It could not be read in just one way, so it was not decided, and nothing was charged.
    Ambiguous(BadRequest),
    /// It was decided, and may not go ahead.
    Refused(Decision),
}

impl Rejection {
    /// The answer for the client. `origin` is the request's `Origin` header.
    #[inline]
    pub fn answer(&self, policy: &Policy, origin: Option<&HeaderValue>) -> OwnAnswer {
        match self {
            Self::Ambiguous(bad_request) => bad_request.response().into(),
            Self::Refused(decision) => {
                let mut answer = refusal(decision, policy, origin);
                if let Some(own) = own_refusal::for_decision(decision, policy) {
                    own_refusal::apply(own, decision, answer.response_mut());
                }
                answer
            }
        }
    }

    /// The same as a response.
    pub fn response(&self, policy: &Policy, origin: Option<&HeaderValue>) -> Response<Bytes> {
        self.answer(policy, origin).into_response()
    }
}

/// An HTTP request as an entry point describes it.
pub trait HttpAttributes: Attributes {
    /// The request as it came.
    fn http(&self) -> &HttpRequest<'_>;

    /// Refuses a request that leaves in doubt what the value of this name is.
    #[inline]
    fn vet(&self, name: AttributeName<'_>, _purpose: Purpose) -> Result<(), BadRequest> {
        self.http().check_key(name)
    }
}

impl HttpAttributes for HttpRequest<'_> {
    fn http(&self) -> &HttpRequest<'_> {
        self
    }
}

#[expect(clippy::result_large_err, reason = "a permit is larger still, so a box would save nothing")]
impl<'a> HttpPermit<'a> {
    /// Decides an HTTP request, unless Ropeline and the upstream could read it differently. If it must wait for room
    /// under a rule's `wait`, `queue` keeps its place for up to the time that it is given.
    pub async fn admit<F>(
        limiter: &'a Limiter,
        request: &impl HttpAttributes,
        cost: &Cost,
        follow: Follow,
        queue: impl FnOnce(Duration) -> F,
    ) -> Result<Self, Rejection>
    where
        F: Future<Output = Result<(), QueueFull>>,
    {
        let (stopwatch, mut claims, policy) = (Stopwatch::start(limiter), Claims::new(), limiter.policy());
        let mut booking =
            (policy.needs_finishing && follow == Follow::ToTheEnd).then(|| limiter.booking(false));
        let vet = |name: AttributeName<'_>, purpose| request.vet(name, purpose);
        request.http().check_target().map_err(Rejection::Ambiguous)?;
        limiter
            .claim_vetted(request, cost, vet, &mut claims, booking.as_mut())
            .await
            .map_err(Rejection::Ambiguous)?;
        if booking.is_none() && !policy.holds_requests {
            let report = limiter.run(Action::Check, &claims).await;
            return Self::from_report(limiter, report, stopwatch, &limiter.keys_of(request));
        }

        limiter.hold_slots_here(&mut claims);
        let (report, had_to_leave) = match policy.holds_requests {
            // The box keeps the timers out of the future of every other request.
            true => Box::pin(limiter.run_waiting(&claims, queue)).await,
            false => (limiter.run_admission(&claims).await, false),
        };
        let mut decision = report.decision();
        if had_to_leave {
            decision.refuse_for_full_queue();
            limiter.observe(&report, &decision, stopwatch.elapsed(), &limiter.keys_of(request));
            return Err(Rejection::Refused(decision));
        }
        let open =
            booking.filter(|_| decision.is_allowed()).and_then(|booking| limiter.open(&report, booking));
        let mut permit = Self::from_report(limiter, report, stopwatch, &limiter.keys_of(request))?;
        permit.open = open;
        Ok(permit)
    }

    /// The permit that the report of a check gives.
    #[inline]
    pub fn from_report(
        limiter: &'a Limiter,
        report: Report<'_>,
        stopwatch: Stopwatch,
        show_key: ShowKey<'_>,
    ) -> Result<Self, Rejection> {
        let (decision, took) = (report.decision(), stopwatch.elapsed());
        if decision.delay().is_zero() {
            limiter.observe(&report, &decision, took, show_key);
            return Self::from_decision(limiter, decision);
        }
        let keys = ShownKeys::of(limiter, &report.claims, show_key);
        let delayed = Delayed { report: report.keep(limiter.policy()), keys, took };
        Ok(Self { limiter, decision, delayed: Some(Box::new(delayed)), open: None })
    }

    /// The permit for a decision that needs neither a delay nor the observer.
    #[inline]
    pub fn from_decision(limiter: &'a Limiter, decision: Decision) -> Result<Self, Rejection> {
        match decision.is_allowed() {
            true => Ok(Self { limiter, decision, delayed: None, open: None }),
            false => Err(Rejection::Refused(decision)),
        }
    }

    /// The decision that admitted the request.
    pub fn decision(&self) -> &Decision {
        &self.decision
    }

    /// Whether the request may have been held, so that its client may have left meanwhile.
    #[inline]
    pub fn has_waited(&self) -> bool {
        !self.decision.delay().is_zero() || self.limiter.policy().holds_requests
    }

    /// Has `queue` hold the request for its delay, if it has one. If the queue is full, or the key has been paused
    /// when its turn comes, the request is refused, and is charged nothing but its lost turn.
    pub async fn hold<F>(&mut self, queue: impl FnOnce(Duration) -> F) -> Result<(), Rejection>
    where
        F: Future<Output = Result<(), QueueFull>>,
    {
        if self.delayed.is_some() {
            // The box keeps the timer and the store's calls out of the future of a request that has no delay.
            Box::pin(self.serve_delay(queue(self.decision.delay()))).await;
            self.end_delay();
        }
        if self.decision.is_allowed() { Ok(()) } else { Err(Rejection::Refused(self.decision.clone())) }
    }

    async fn serve_delay(&mut self, place: impl Future<Output = Result<(), QueueFull>>) {
        let Some(delayed) = &mut self.delayed else { return };
        let is_queue_full = place.await.is_err();
        // The request counts as refused even if its client leaves while the charges are given back.
        if is_queue_full {
            self.decision.refuse_for_full_queue();
        } else if let Some(refusal) = self.limiter.refusal_if_paused(&delayed.report).await {
            self.decision = refusal;
        } else {
            return;
        }
        self.open.take().into_iter().for_each(|open| open.abandon());
        self.limiter.release(&mut delayed.report).await;
        if is_queue_full {
            self.decision = delayed.report.decision();
            self.decision.refuse_for_full_queue();
        }
    }

    /// Takes note of the head of the response that the client gets. If the request has anything to finish, the
    /// result must go with the response's body. A permit that is dropped without this finishes with no status.
    #[inline]
    pub fn respond(&mut self, status: StatusCode, headers: &HeaderMap) -> Option<Box<Finisher>> {
        Some(Finisher::start(self.open.take()?, status, headers))
    }

    /// Adds the rate limit headers to the request's answer. `origin` is the request's `Origin` header.
    pub fn add_headers(&self, origin: Option<&HeaderValue>, headers: &mut HeaderMap) {
        add_headers(&self.decision, self.limiter.policy(), origin, headers);
    }

    /// A 200 with the rate limit headers and no body, for a proxy that asked about the request.
    #[inline]
    pub fn empty_answer(&self, origin: Option<&HeaderValue>) -> OwnAnswer {
        let policy = self.limiter.policy();
        let mut answer = OwnAnswer::decided(StatusCode::OK, Vec::new(), &self.decision, policy);
        if origin.is_some() {
            cors::expose_headers(policy, origin, answer.response_mut().headers_mut());
        }
        answer
    }

    /// The decision, and what is left to finish, for a holder that cannot borrow the limiter.
    pub(crate) fn into_parts(mut self) -> (Decision, Option<Box<OpenRequest>>) {
        (self.decision.clone(), self.open.take())
    }

    fn end_delay(&mut self) {
        if let Some(delayed) = self.delayed.take() {
            let show_key = |_, digest| delayed.keys.get(digest);
            self.limiter.observe(&delayed.report, &self.decision, delayed.took, &show_key);
        }
    }
}

impl std::fmt::Debug for HttpPermit<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("HttpPermit").field("decision", &self.decision).finish_non_exhaustive()
    }
}

/// A client that leaves while it waits stays charged, and counts as allowed.
impl Drop for HttpPermit<'_> {
    #[inline]
    fn drop(&mut self) {
        self.end_delay();
    }
}
