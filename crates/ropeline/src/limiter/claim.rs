//! Reading a request into claims, and waiting for the tables and keys that this needs.

use std::borrow::Cow;
use std::convert::Infallible;

use super::Limiter;
use super::observer::ShownKeys;
use crate::attributes::Attributes;
use crate::attributes::bare_key::BareKey;
use crate::attributes::source::AttributeName;
use crate::cost::{Adjustment, Cost};
use crate::lookup::Pending;
use crate::policy::CompiledRule;
use crate::policy::claim::Purpose;
use crate::policy::ending::Booking;
use crate::policy::view::View;
use crate::rate::MAX_AMOUNT;
use crate::store::{Claim, Claims};

/// A table can be keyed by another's column, so a request may wait several times. After this many, a lookup that
/// is still pending counts as failed.
const MAX_WAITS: usize = 8;

/// What a call charges each rule.
pub(crate) trait Amounts {
    /// `own` is the rule's own cost. With `None`, the rule is left out.
    fn of(&self, rule: &CompiledRule, own: u64) -> Option<i64>;

    /// Whether a block refuses the call. A correction is made even for a client that is blocked.
    #[inline]
    fn can_be_blocked(&self) -> bool {
        true
    }
}

/// Each rule charges its own cost.
pub(crate) struct OwnCost;

impl Amounts for OwnCost {
    #[inline]
    fn of(&self, _: &CompiledRule, own: u64) -> Option<i64> {
        Some(own as i64)
    }
}

impl Amounts for Cost {
    #[inline]
    fn of(&self, rule: &CompiledRule, own: u64) -> Option<i64> {
        // Any cost above the largest capacity is too costly alike, and charges `count_denied` alike.
        Some(self.0.get(rule.unit()).unwrap_or(own).min(2 * MAX_AMOUNT) as i64)
    }
}

impl Amounts for Adjustment {
    fn of(&self, rule: &CompiledRule, _: u64) -> Option<i64> {
        self.amounts.get(rule.unit())
    }

    fn can_be_blocked(&self) -> bool {
        false
    }
}

/// One amount in every unit.
impl Amounts for i64 {
    fn of(&self, _: &CompiledRule, _: u64) -> Option<i64> {
        Some(*self)
    }

    fn can_be_blocked(&self) -> bool {
        *self >= 0
    }
}

/// Asks only what the rules read of a request, at their own costs.
pub(crate) struct RulesOnly;

impl Amounts for RulesOnly {
    fn of(&self, _: &CompiledRule, own: u64) -> Option<i64> {
        Some(own as i64)
    }

    fn can_be_blocked(&self) -> bool {
        false
    }
}

impl Limiter {
    #[inline]
    pub(crate) fn view<'a, A: Attributes + ?Sized>(&'a self, request: &'a A) -> View<'a, A> {
        let mut view = View::new(request, &self.clock);
        view.exceptions = self.exceptions.as_deref();
        view
    }

    /// Adds a request's claims as [`Policy::claim`](crate::Policy::claim) does, or only its block if it has one.
    #[inline]
    fn claim_once<E>(
        &self,
        request: &(impl Attributes + ?Sized),
        amounts: &impl Amounts,
        vet: impl Fn(AttributeName<'_>, Purpose) -> Result<(), E>,
        claims: &mut Claims,
        booking: Option<&mut Booking>,
    ) -> Result<Option<Pending>, E> {
        let (view, mut awaited) = (self.view(request), None);
        if view.may_be_blocked() && amounts.can_be_blocked() {
            if let Some(block) = view.block() {
                claims.push(Claim::block(block.until));
                return Ok(None);
            }
            // No rule is to blame for what the blocks have read.
            awaited = view.take_reads().and_then(|(_, pending)| pending);
        }
        let amount = |rule: &CompiledRule, own| amounts.of(rule, own);
        Ok(self.policy.claim(&view, self.digester, amount, vet, claims, booking)?.or(awaited))
    }

    /// Adds a request's claims as they are now. The list is large, so it is filled in place.
    #[inline]
    pub(crate) fn claim_now(
        &self,
        request: &(impl Attributes + ?Sized),
        amounts: &impl Amounts,
        claims: &mut Claims,
    ) -> Option<Pending> {
        let Ok(pending) = self.claim_once(request, amounts, accept, claims, None);
        pending
    }

    /// Fills an empty list with a request's claims, once its lookups have been answered.
    #[inline]
    pub(crate) async fn claim(
        &self,
        request: &(impl Attributes + ?Sized),
        amounts: &impl Amounts,
        claims: &mut Claims,
    ) {
        self.claim_booked(request, amounts, claims, None).await;
    }

    /// The same for a request that will be finished, if it has a booking.
    #[inline]
    pub(crate) async fn claim_booked(
        &self,
        request: &(impl Attributes + ?Sized),
        amounts: &impl Amounts,
        claims: &mut Claims,
        booking: Option<&mut Booking>,
    ) {
        let Ok(()) = self.claim_vetted(request, amounts, accept, claims, booking).await;
    }

    /// The same, unless `vet` refuses something that an enforced rule reads.
    #[inline]
    pub(crate) async fn claim_vetted<E>(
        &self,
        request: &(impl Attributes + ?Sized),
        amounts: &impl Amounts,
        vet: impl Fn(AttributeName<'_>, Purpose) -> Result<(), E>,
        claims: &mut Claims,
        mut booking: Option<&mut Booking>,
    ) -> Result<(), E> {
        if !self.policy.credentials.is_empty() {
            self.policy.vet_credentials(&self.view(request), &vet)?;
        }
        for waits in 0.. {
            let pending = self.claim_once(request, amounts, &vet, claims, booking.as_deref_mut())?;
            let Some(pending) = pending.filter(|_| waits < MAX_WAITS) else { break };
            claims.clear();
            booking.iter_mut().for_each(|booking| booking.rules.clear());
            pending.await;
        }
        Ok(())
    }

    /// Waits for every lookup that `read` needs, whichever rules a request meets. Returns whether all were
    /// answered.
    pub(crate) async fn await_lookups<A: Attributes + ?Sized>(
        &self,
        request: &A,
        read: impl Fn(&View<'_, A>),
    ) -> bool {
        for _ in 0..MAX_WAITS {
            let reads = {
                let view = self.view(request);
                read(&view);
                view.take_reads()
            };
            match reads {
                Some((_, Some(pending))) => pending.await,
                _ => return reads.is_none_or(|(reads, _)| !reads.unanswered),
            }
        }
        false
    }

    /// Reads a request for a future that must not borrow it.
    pub(super) fn detach<C: Amounts + Clone>(
        &self,
        request: &(impl Attributes + ?Sized),
        amounts: &C,
    ) -> Detached<C> {
        self.detach_booked(request, amounts, None)
    }

    /// The same for a request that will be finished, if it has a booking.
    pub(super) fn detach_booked<C: Amounts + Clone>(
        &self,
        request: &(impl Attributes + ?Sized),
        amounts: &C,
        mut booking: Option<Booking>,
    ) -> Detached<C> {
        let mut claims = Claims::new();
        let Ok(pending) = self.claim_once(request, amounts, accept, &mut claims, booking.as_mut());
        let keys = ShownKeys::of(self, &claims, &self.keys_of(request));
        let is_unanswered = pending.is_some() || claims.iter().any(|claim| claim.is_unanswered());
        let unanswered = is_unanswered.then(|| Box::new((Snapshot::of(request, self), amounts.clone())));
        Detached { claims, keys, booking, unanswered }
    }
}

#[expect(clippy::unnecessary_wraps, reason = "it stands where a check that can fail may stand")]
fn accept(_: AttributeName<'_>, _: Purpose) -> Result<(), Infallible> {
    Ok(())
}

/// A request that has been read.
pub(super) struct Detached<C> {
    pub(super) claims: Claims,
    pub(super) keys: ShownKeys,
    pub(super) booking: Option<Booking>,
    /// What it takes to read the request again, if a lookup had no answer.
    unanswered: Option<Box<(Snapshot, C)>>,
}

impl<C: Amounts> Detached<C> {
    /// Reads the request again if a lookup had no answer, and waits for that this time.
    pub(super) async fn complete(&mut self, limiter: &Limiter) {
        let Some((request, amounts)) = self.unanswered.as_deref() else { return };
        self.claims.clear();
        self.booking.iter_mut().for_each(|booking| booking.rules.clear());
        limiter.claim_booked(request, amounts, &mut self.claims, self.booking.as_mut()).await;
        self.keys = ShownKeys::of(limiter, &self.claims, &limiter.keys_of(request));
    }
}

/// A copy of all that a policy and its exceptions can ask a request.
struct Snapshot {
    bare_key: Option<String>,
    values: Vec<(String, Vec<u8>)>,
}

impl Snapshot {
    fn of(request: &(impl Attributes + ?Sized), limiter: &Limiter) -> Self {
        let bare_key = request.bare_key().map(|key| match key {
            BareKey::Text(text) => text.to_owned(),
            BareKey::Typed(key) => String::from_utf8_lossy(&key.text()).into_owned(),
        });
        let excepted = limiter.exceptions.iter().flat_map(|exceptions| exceptions.attributes());
        let names = limiter.policy.attributes.iter().chain(excepted).map(|attribute| attribute.parsed_name());
        let given = names.chain([AttributeName::METHOD, AttributeName::PREFLIGHT_METHOD]);
        let given =
            given.filter_map(|name| Some((name.as_str().to_owned(), request.parsed_attribute(name)?.into())));
        let ip = request.ip().map(|ip| ("ip".to_owned(), ip.to_string().into()));
        Self { bare_key, values: ip.into_iter().chain(given).collect() }
    }
}

impl Attributes for Snapshot {
    fn attribute(&self, name: &str) -> Option<Cow<'_, [u8]>> {
        self.values.iter().find(|(known, _)| known == name).map(|(_, value)| value[..].into())
    }

    fn bare_key(&self) -> Option<BareKey<'_>> {
        self.bare_key.as_deref().map(BareKey::Text)
    }
}
