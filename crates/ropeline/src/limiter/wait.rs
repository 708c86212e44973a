//! Waiting until a request is admitted, to stay under someone else's limit.

use std::borrow::Cow;
use std::fmt;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use super::claim::Detached;
use super::observer::{ShownKeys, Stopwatch};
use super::request::Operation;
use super::wait_for_room::{ASK_FOR_A_SLOT_EVERY, without_punishment};
use crate::clock::micros;
use crate::decision::report::Report;
use crate::policy::ending::Booking;
use crate::rate::SECOND;
use crate::store::{Action, Claim};
use crate::{Algorithm, Attributes, Cost, Decision, Limiter, Permit, Reason};

/// Why [`Limiter::wait`] gave up.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum WaitError {
    /// The cost is above a limit's capacity, so no wait will help.
    #[error(
        "a limit is 0, or its capacity is below the cost, so no wait will help; raise it, or lower the cost"
    )]
    TooCostly,
    /// The request cannot go ahead by its deadline. Nothing was charged.
    #[error("the rate limit leaves no room before the deadline")]
    TimedOut,
    /// An exception blocks the request. That is an operator's decision, so it is not waited out.
    #[error("the client is blocked")]
    Blocked,
}

type Admission = Pin<Box<dyn Future<Output = Result<Permit, WaitError>> + Send>>;

/// A wait that is yet to begin, from [`Limiter::wait`]. Await it, or call [`Wait::blocking`].
#[must_use = "a wait does nothing until it is awaited, or `blocking` is called"]
pub struct Wait<'a, A: ?Sized> {
    limiter: &'a Limiter,
    request: &'a A,
    cost: Cost,
    timeout: Option<Duration>,
    deadline: Option<Instant>,
}

impl Limiter {
    /// Waits until a request is admitted and any leaky bucket's delay has passed, and charges it once.
    ///
    /// Callers that share a rule and key are served in the order they came, within this limiter and its
    /// clones; a `check` does not queue behind them. Only the first asks the store, and it sleeps until the
    /// moment that it will pass. It needs no particular runtime.
    ///
    /// Dropping the future gives up its place. That charges nothing, unless a leaky bucket has already
    /// given it a turn or a call to a remote store is under way.
    ///
    /// ```
    /// use std::time::Duration;
    /// use ropeline::{Limiter, WaitError};
    ///
    /// # pollster::block_on(async {
    /// let limiter = Limiter::new("10/min".parse()?);
    /// limiter.wait("api.example.com").await?;
    /// limiter.wait("api.example.com").cost(9).blocking()?;
    ///
    /// let impatient = limiter.wait("api.example.com").timeout(Duration::from_secs(1));
    /// assert!(matches!(impatient.await, Err(WaitError::TimedOut)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// # }).unwrap();
    /// ```
    pub fn wait<'a, A: Attributes + ?Sized>(&'a self, request: &'a A) -> Wait<'a, A> {
        Wait { limiter: self, request, cost: Cost::default(), timeout: None, deadline: None }
    }
}

impl<A: Attributes + ?Sized> Wait<'_, A> {
    /// States the cost: a number, or a [`Cost`] by unit.
    pub fn cost(self, cost: impl Into<Cost>) -> Self {
        Self { cost: cost.into(), ..self }
    }

    /// Gives up after this long, or as soon as it is clear that the wait would be longer.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// The same as [`Wait::timeout`], for the time that is left until `deadline`. Of the two, the earlier holds.
    pub fn deadline(self, deadline: Instant) -> Self {
        Self { deadline: Some(deadline), ..self }
    }

    /// Waits on this thread.
    pub fn blocking(self) -> Result<Admitted, WaitError> {
        pollster::block_on(self.into_future())
    }

    /// Waits in the same way, and gives a [`Permit`], which holds the request's slots until it is finished.
    ///
    /// ```
    /// use ropeline::{Limiter, Policy};
    ///
    /// let policy = Policy::from_yaml("rules: [{ name: vendor, key: [], limits: [5/s], pause: true }]")?;
    /// let limiter = Limiter::builder(policy).build();
    ///
    /// let permit = limiter.wait("").admit().blocking()?;
    /// permit.finish(&[("status", "429"), ("header.retry-after", "30")]).blocking()?;
    /// assert!(!limiter.check("").is_allowed());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn admit(self) -> Operation<Admission> {
        let booking = self.limiter.booking(true);
        Operation::of(self.start(Some(booking)))
    }

    fn start(self, booking: Option<Booking>) -> Admission {
        let (limiter, request) =
            (self.limiter.clone(), self.limiter.detach_booked(self.request, &self.cost, booking));
        let time_left = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let timeout = self.timeout.into_iter().chain(time_left).min();
        let deadline = timeout.map(|timeout| self.limiter.clock.now() + micros(timeout));
        Box::pin(Waiter::admit(limiter, request, deadline))
    }
}

/// The future borrows nothing, so it can be spawned.
impl<A: Attributes + ?Sized> IntoFuture for Wait<'_, A> {
    type Output = Result<Admitted, WaitError>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        let permit = self.start(None);
        Box::pin(async move { Ok(Admitted(permit.await?.decision)) })
    }
}

impl<A: ?Sized> fmt::Debug for Wait<'_, A> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Wait")
            .field("cost", &self.cost)
            .field("timeout", &self.timeout)
            .field("deadline", &self.deadline)
            .finish_non_exhaustive()
    }
}

/// A wait that has ended well. Unlike a [`Decision`], it is safe to ignore.
#[derive(Debug, Clone)]
pub struct Admitted(Decision);

impl Admitted {
    /// The decision that admitted the request. Its delay has been served.
    pub fn decision(&self) -> &Decision {
        &self.0
    }
}

struct Waiter {
    limiter: Limiter,
    claims: Vec<Claim>,
    keys: ShownKeys,
    booking: Option<Booking>,
    /// By the limiter's clock.
    deadline: Option<u64>,
}

impl Waiter {
    async fn admit(
        limiter: Limiter,
        request: Detached<Cost>,
        deadline: Option<u64>,
    ) -> Result<Permit, WaitError> {
        let waiter = Self::start(limiter, request, deadline).await?;
        if waiter.claims.iter().any(|claim| claim.blocked_until().is_some()) {
            return Err(WaitError::Blocked);
        }
        if waiter.enforced().any(|claim| claim.quota.is_too_costly(claim.cost())) {
            return Err(WaitError::TooCostly);
        }
        loop {
            if let Some(permit) = waiter.queue().await? {
                return Ok(permit);
            }
        }
    }

    /// Waits until no table that fails closed lacks an answer.
    async fn start(
        limiter: Limiter,
        mut request: Detached<Cost>,
        deadline: Option<u64>,
    ) -> Result<Self, WaitError> {
        complete_by(&limiter, &mut request, deadline).await?;
        while request.claims.iter().any(|claim| claim.is_unanswered() && claim.fails_closed()) {
            let retry_at = limiter.clock.now() + SECOND;
            if deadline.is_some_and(|deadline| retry_at > deadline) {
                return Err(WaitError::TimedOut);
            }
            limiter.clock.sleep_until(retry_at).await;
            complete_by(&limiter, &mut request, deadline).await?;
        }
        // Being told to wait is no refusal.
        let mut claims: Vec<_> = request.claims.iter().map(without_punishment).collect();
        if request.booking.is_some() {
            limiter.hold_slots_here(&mut claims);
        }
        Ok(Self { limiter, claims, keys: request.keys, booking: request.booking, deadline })
    }

    /// Gives no permit if the request got a leaky bucket's turn, and its key was paused when the turn came.
    async fn queue(&self) -> Result<Option<Permit>, WaitError> {
        let position = self.limiter.wait_queue.join(self.enforced().map(|claim| claim.key).collect());
        loop {
            if !self.until(self.deadline, |context| position.poll_turn(context.waker())).await {
                return Err(WaitError::TimedOut);
            }
            let (stopwatch, claims) = (Stopwatch::start(&self.limiter), self.claims_within_deadline().await?);
            let report = self.limiter.run_admission(&claims).await;
            let decision = report.decision();
            if decision.is_allowed() {
                drop(position);
                return Ok(self.serve_delay(report, stopwatch).await);
            }
            let full = self
                .enforced()
                .find(|claim| Some(self.limiter.policy.rule_name(claim.quota.rule.id)) == decision.rule());
            let (key, retry_at) = (full.ok_or(WaitError::TooCostly)?.key, self.end_of_wait(&decision)?);
            self.until(Some(retry_at), |context| position.poll_refund(key, context.waker())).await;
        }
    }

    fn enforced(&self) -> impl Iterator<Item = &Claim> {
        self.claims.iter().filter(|claim| !claim.quota.rule.shadow && !claim.is_unanswered())
    }

    /// The claims to check. A leaky bucket's turn is never given back, so each queue is cut to what drains by
    /// the deadline. The store then refuses a turn that would come too late, whatever other callers do.
    async fn claims_within_deadline(&self) -> Result<Cow<'_, [Claim]>, WaitError> {
        let is_leaky =
            |claim: &Claim| claim.limit().algorithm == Algorithm::LeakyBucket && !claim.quota.rule.shadow;
        let Some(deadline) = self.deadline.filter(|_| self.claims.iter().any(is_leaky)) else {
            return Ok(self.claims.as_slice().into());
        };
        // Only the whole queue shows that a wait is hopeless from the start.
        self.end_of_wait(&self.limiter.run(Action::DryRun, &self.claims).await.decision())?;
        let time_left = deadline.saturating_sub(self.limiter.clock.now());
        let mut claims = self.claims.clone();
        for claim in claims.iter_mut().filter(|claim| is_leaky(claim)) {
            let (cost, limit) = (claim.cost(), &mut claim.quota.limit);
            let drained =
                u128::from(time_left) * u128::from(limit.rate.count) / u128::from(limit.rate.period.micros());
            limit.capacity = (drained + u128::from(cost)).clamp(1, limit.capacity.into()) as u64;
        }
        Ok(claims.into())
    }

    /// When to go ahead or ask again after a decision that has charged nothing, unless that is too late.
    fn end_of_wait(&self, decision: &Decision) -> Result<u64, WaitError> {
        if decision.reason() == Some(Reason::Concurrency) {
            // A slot may be freed at any moment, so only the deadline itself ends this wait.
            let (now, deadline) = (self.limiter.clock.now(), self.deadline.unwrap_or(u64::MAX));
            return (now < deadline)
                .then(|| deadline.min(now + ASK_FOR_A_SLOT_EVERY))
                .ok_or(WaitError::TimedOut);
        }
        let wait = micros(decision.retry_after().unwrap_or(decision.delay()));
        let end = self.limiter.clock.own_time_of(decision.now()) + wait;
        match self.deadline {
            Some(deadline) if wait > 0 && end > deadline => Err(WaitError::TimedOut),
            _ => Ok(end),
        }
    }

    /// A request that has been charged goes ahead, even if a slow store has made it late.
    async fn serve_delay<'a>(&'a self, mut report: Report<'a>, stopwatch: Stopwatch) -> Option<Permit> {
        if report.failure.is_none() {
            // The figures are those of the whole queue.
            report.claims = self.claims.as_slice().into();
        }
        let decision = report.decision();
        let open = self.booking.clone().and_then(|booking| self.limiter.open(&report, booking));
        self.limiter.observe(&report, &decision, stopwatch.elapsed(), &|_, digest| self.keys.get(digest));
        if !decision.delay().is_zero() {
            let clock = &self.limiter.clock;
            clock.sleep_until(clock.own_time_of(decision.now()) + micros(decision.delay())).await;
            if self.limiter.refusal_if_paused(&report).await.is_some() {
                open.into_iter().for_each(|open| open.abandon());
                self.limiter.release(&mut report).await;
                return None;
            }
        }
        Some(Permit { decision, open })
    }

    /// Waits for an event or a time, and tells whether it was the event.
    async fn until(&self, time: Option<u64>, event: impl Fn(&Context<'_>) -> Poll<()>) -> bool {
        let mut alarm = pin!(time.map(|time| self.limiter.clock.sleep_until(time)));
        poll_fn(|context| match (event(context), alarm.as_mut().as_pin_mut()) {
            (Poll::Ready(()), _) => Poll::Ready(true),
            (Poll::Pending, Some(alarm)) => alarm.poll(context).map(|()| false),
            (Poll::Pending, None) => Poll::Pending,
        })
        .await
    }
}

/// Waits for a request's lookups, whose own timeouts may end after the deadline.
async fn complete_by(
    limiter: &Limiter,
    request: &mut Detached<Cost>,
    deadline: Option<u64>,
) -> Result<(), WaitError> {
    let mut lookups = pin!(request.complete(limiter));
    let mut alarm = pin!(deadline.map(|deadline| limiter.clock.sleep_until(deadline)));
    poll_fn(|context| match (lookups.as_mut().poll(context), alarm.as_mut().as_pin_mut()) {
        (Poll::Pending, Some(alarm)) => alarm.poll(context).map(|()| Err(WaitError::TimedOut)),
        (lookups, _) => lookups.map(Ok),
    })
    .await
}
