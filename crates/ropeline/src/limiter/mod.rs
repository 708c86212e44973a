//! The limiter, which takes a request from its attributes to claims, [runs](run) them, and reads the report.

pub(crate) mod adjust;
mod background;
mod builder;
pub(crate) mod claim;
mod counters;
#[cfg(feature = "unstable")]
pub(crate) mod exceptions;
mod fallback;
pub(crate) mod handle;
mod inspect;
mod inspection;
#[cfg(feature = "unstable")]
pub(crate) mod issued;
mod leases;
pub(crate) mod observer;
mod pause;
pub(crate) mod permit;
mod request;
mod reset;
pub(crate) mod run;
mod standing;
mod subject;
pub(crate) mod ticket;
mod usage;
mod wait;
pub(crate) mod wait_for_room;
mod wait_queue;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use self::builder::LimiterBuilder;
use self::claim::{Amounts, OwnCost};
pub use self::counters::Scope;
pub use self::inspection::{ExceptionInForce, Inspection, LimitUsage, RuleUsage, SkippedRule, Standing};
use self::leases::Leases;
use self::observer::Stopwatch;
pub use self::observer::{Event, Observer};
pub use self::permit::Permit;
pub use self::request::{Operation, RequestBuilder};
pub use self::reset::Reset;
use self::run::{Backend, block_on};
pub use self::usage::{Usage, UsageOfLimit, UsageOfRule};
pub use self::wait::{Admitted, Wait, WaitError};
use self::wait_queue::WaitQueue;
use crate::attributes::Attributes;
use crate::clock::Clock;
use crate::cost::{Adjusted, Adjustment, Cost};
use crate::decision::Decision;
use crate::digest::Digester;
use crate::error::Error;
use crate::limit::Limit;
use crate::policy::Policy;
use crate::policy::exceptions::ExceptionsInForce;
use crate::quota::Quota;
use crate::short_text::ShortText;
use crate::store::memory::MemoryStore;
use crate::store::{Action, Claim, Claims};

/// Decides requests by a policy. It is cheap to clone, and clones share their counters.
///
/// The plain methods need no runtime, and block only while a remote store answers. In async code with
/// such a store, use [`Limiter::request`].
///
/// ```
/// use ropeline::Limiter;
///
/// let limiter = Limiter::new("2/min".parse()?);
/// assert!(limiter.check("user-7").is_allowed());
/// assert!(limiter.check("user-7").is_allowed());
/// assert!(!limiter.check("user-7").is_allowed());
/// assert!(limiter.check("user-8").is_allowed());
/// # Ok::<(), ropeline::LimitError>(())
/// ```
#[derive(Clone)]
pub struct Limiter {
    policy: Arc<Policy>,
    backend: Backend,
    pub(crate) digester: Digester,
    clock: Clock,
    observer: Option<Arc<dyn Observer>>,
    wait_queue: Arc<WaitQueue>,
    leases: Arc<Leases>,
    exceptions: Option<Arc<ExceptionsInForce>>,
    /// When the policy replaced another, or 0.
    reloaded_at: u64,
}

impl Limiter {
    /// One limit for each key, kept in memory.
    ///
    /// The limit becomes a rule named `default`. For several limits or another name, use [`Policy::builder`].
    pub fn new(limit: Limit) -> Self {
        Self::builder(limit).build()
    }

    /// Starts from a [`Policy`] or a single [`Limit`], to choose a store, a clock or an observer.
    ///
    /// A single limit becomes a rule named `default`, and counters go by their rule's name. So two limiters that
    /// are built this way on one store can share counters. To keep them apart, give each rule a name with
    /// [`Policy::builder`].
    pub fn builder(policy: impl Into<Policy>) -> LimiterBuilder {
        LimiterBuilder::new(policy.into())
    }

    /// The policy in force.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Whether a check can ever wait: for a remote store, a table with a `url`, or the keys of `jwt`. If not, the
    /// plain methods are safe to call from an event loop.
    ///
    /// ```
    /// assert!(!ropeline::Limiter::new("2/min".parse()?).may_block());
    /// # Ok::<(), ropeline::LimitError>(())
    /// ```
    #[inline]
    pub fn may_block(&self) -> bool {
        self.policy.may_wait || matches!(self.backend, Backend::Remote(_))
    }

    /// A limiter with another policy and the same counters, so that usage carries over. So do the keys
    /// of `jwt` and the cached rows of tables.
    #[must_use]
    pub fn with_policy(&self, policy: impl Into<Policy>) -> Self {
        let policy: Policy = policy.into();
        policy.lookups.adopt(&self.policy.lookups);
        let policy = Arc::new(policy);
        let exceptions = self.exceptions.as_ref().map(|exceptions| exceptions.under(&policy));
        Self { policy, exceptions, reloaded_at: self.clock.now(), ..self.clone() }
    }

    /// Decides a request at each rule's own cost, and charges it if it is allowed.
    #[inline]
    pub fn check(&self, request: &(impl Attributes + ?Sized)) -> Decision {
        self.check_at(request, &OwnCost)
    }

    /// Decides a request at a stated cost: a number, or a [`Cost`] by unit.
    ///
    /// ```
    /// use ropeline::{Limiter, Outcome};
    ///
    /// let limiter = Limiter::new("10/min".parse()?);
    /// assert_eq!(limiter.check_with_cost("ada", 7).remaining(), Some(3));
    /// assert_eq!(limiter.check_with_cost("ada", 7).outcome(), Outcome::Limited);
    /// assert_eq!(limiter.check_with_cost("ada", 11).outcome(), Outcome::TooCostly);
    /// # Ok::<(), ropeline::LimitError>(())
    /// ```
    pub fn check_with_cost(&self, request: &(impl Attributes + ?Sized), cost: impl Into<Cost>) -> Decision {
        self.check_at(request, &cost.into())
    }

    /// Gives the answer that [`Limiter::check_with_cost`] would, and charges nothing.
    pub fn dry_run(&self, request: &(impl Attributes + ?Sized), cost: impl Into<Cost>) -> Decision {
        self.request(request).cost(cost).dry_run().blocking()
    }

    /// Settles a cost that is known only afterwards. A charge always lands, and may overdraw.
    ///
    /// While the store fails, `on_store_error` decides, as it does for a check: one rule with `deny` makes
    /// this an error, and otherwise the result [is degraded](Adjusted::is_degraded).
    ///
    /// ```
    /// use ropeline::{Adjustment, Limiter};
    ///
    /// let limiter = Limiter::new("1000/d".parse()?);
    /// let estimate = limiter.check_with_cost("ada", 500);
    /// limiter.adjust("ada", Adjustment::from(-300).at_ms(estimate.time_ms()))?;
    /// assert_eq!(limiter.check_with_cost("ada", 0).remaining(), Some(800));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn adjust(
        &self,
        request: &(impl Attributes + ?Sized),
        amount: impl Into<Adjustment>,
    ) -> Result<Adjusted, Error> {
        self.request(request).adjust(amount).blocking()
    }

    /// [`Limiter::check_with_cost`] for async code; `&Cost::default()` states no cost.
    ///
    /// The request is read at once, and nothing is charged until the future is polled.
    pub fn check_async<'a, A: Attributes + ?Sized>(
        &'a self,
        request: &A,
        cost: &Cost,
    ) -> impl Future<Output = Decision> + Send + use<'a, A> {
        let (stopwatch, mut request) = (Stopwatch::start(self), self.detach(request, cost));
        async move {
            request.complete(self).await;
            self.decide(&request.claims, stopwatch, |_, digest| request.keys.get(digest)).await
        }
    }

    /// [`Limiter::dry_run`] for async code.
    pub fn dry_run_async<'a, A: Attributes + ?Sized>(
        &'a self,
        request: &A,
        cost: &Cost,
    ) -> impl Future<Output = Decision> + Send + use<'a, A> {
        let mut request = self.detach(request, cost);
        async move {
            request.complete(self).await;
            self.run(Action::DryRun, &request.claims).await.decision()
        }
    }

    /// [`Limiter::adjust`] for async code.
    pub fn adjust_async<'a, A: Attributes + ?Sized>(
        &'a self,
        request: &A,
        amount: &Adjustment,
    ) -> impl Future<Output = Result<Adjusted, Error>> + Send + use<'a, A> {
        let (mut request, amount) = (self.detach(request, amount), amount.clone());
        async move {
            request.complete(self).await;
            self.adjust_claims(&request.claims, &amount).await
        }
    }

    /// Gives back the memory of drained counters. Decisions do so as they go, so this is only for a
    /// limiter that may stand idle after a busy spell.
    pub fn tidy(&self) {
        self.backend.tidy(self.clock.now());
        self.exceptions.iter().for_each(|exceptions| exceptions.set.tidy());
    }

    /// Blocks until the store has heard of the requests that have just finished, or `timeout` has passed, and returns
    /// whether it has. A permit that is dropped finishes in the background, so call this before the process exits.
    pub fn await_finishes(&self, timeout: Duration) -> bool {
        let started = Instant::now();
        while self.unconfirmed_finishes() > 0 && started.elapsed() < timeout {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.unconfirmed_finishes() == 0
    }

    /// Sleeps by the limiter's clock.
    pub(crate) async fn sleep(&self, length: Duration) {
        self.clock.sleep_until(self.clock.now() + crate::clock::micros(length)).await;
    }

    /// Checks a request's claims, and tells the observer.
    async fn decide(
        &self,
        claims: &[Claim],
        stopwatch: Stopwatch,
        show_key: impl Fn(usize, u128) -> String,
    ) -> Decision {
        let report = self.run(Action::Check, claims).await;
        let decision = report.decision();
        self.observe(&report, &decision, stopwatch.elapsed(), &show_key);
        decision
    }

    /// The one short cut: a check in memory with no observer needs no future, and no report either if it meets
    /// a single limit. That more than halves the time of its decision.
    #[inline]
    fn check_at(&self, request: &(impl Attributes + ?Sized), amounts: &impl Amounts) -> Decision {
        let (Backend::Memory(store), None, None) = (&self.backend, &self.observer, &self.exceptions) else {
            return self.check_by_rules(request, amounts, None);
        };
        // The clock is read first, so that the processor works the time out while it digests the key.
        let now = self.clock.now();
        if let (Some(lone), [rule, ..]) = (&self.policy.lone_limit, &self.policy.rules[..])
            && let Some(cost) = amounts.of(rule, rule.cost)
            && let Some(key) = lone.key(request, self.digester)
        {
            return check_one(store, &lone.rule_name, &lone.quota, key, cost.max(0) as u64, now);
        }
        self.check_by_rules(request, amounts, Some((store, now)))
    }

    /// It is never inlined, so that a policy of one limit does not pay for this large stack frame.
    #[inline(never)]
    fn check_by_rules(
        &self,
        request: &(impl Attributes + ?Sized),
        amounts: &impl Amounts,
        short_cut: Option<(&MemoryStore, u64)>,
    ) -> Decision {
        let (stopwatch, mut claims) = (Stopwatch::start(self), Claims::new());
        if self.claim_now(request, amounts, &mut claims).is_some() {
            claims.clear();
            block_on(self.claim(request, amounts, &mut claims));
        }
        match (&claims[..], short_cut.filter(|_| !self.policy.may_wait)) {
            ([claim], Some((store, now))) => {
                let rule = self.policy.short_name(claim.quota.rule.id);
                check_one(store, rule, &claim.quota, claim.key, claim.cost(), now)
            }
            (claims, Some((store, now))) => {
                let mut report = self.empty_report(Action::Check, claims, now);
                store.answer_in(Action::Check, claims, &mut report.answer);
                report.decision()
            }
            _ => block_on(self.decide(&claims, stopwatch, self.keys_of(request))),
        }
    }
}

fn check_one(
    store: &MemoryStore,
    rule: &ShortText,
    quota: &Quota,
    key: u128,
    cost: u64,
    now: u64,
) -> Decision {
    store.check_one(
        quota,
        key,
        cost,
        now,
        #[inline(always)]
        |now, reading| Decision::of_one(rule, quota, cost, now, reading),
    )
}

impl fmt::Debug for Limiter {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Limiter").field("policy", &self.policy).finish_non_exhaustive()
    }
}
