//! The way to the store that every entry point of the server takes.

use std::time::Duration;

use quanta::Instant;
use smallvec::SmallVec;

use super::Observed;
use super::event::{Event, Part, Refusal};
use crate::backend::{Fallback, SharedStore};
use crate::store::{Action, Call, Claim, Claims, Reading};
use crate::{Attributes, Decision};

/// Follows one request to its store and back, and notes what its [`Decision`] leaves out.
pub(crate) struct Watch<'l> {
    observed: &'l Observed,
    started: Instant,
    store_took: Option<Duration>,
    refusals: SmallVec<[Refusal; 2]>,
}

impl<'l> Watch<'l> {
    #[inline]
    pub(crate) fn start(observed: &'l Observed) -> Self {
        Self { observed, started: Instant::now(), store_took: None, refusals: SmallVec::new() }
    }

    /// Decides a request with one set of attributes, and reports it.
    pub(crate) async fn check(&mut self, claims: &Claims, request: &impl Attributes) -> Decision {
        let without_store = |watch: &mut Self, fallback: &Fallback, call: &Call| {
            fallback.decide(call, watch.noting(Decision::new))
        };
        let decision = self.run(Action::Check, claims, Decision::new, without_store).await;
        let policy = self.observed.policy();
        self.report(&decision, claims, &|part| policy.show_key(part.rule(), request).unwrap_or_default());
        decision
    }

    /// Gives `read` the store's readings or, if it fails, leaves the call to `without_store`.
    pub(crate) async fn run<T>(
        &mut self,
        action: Action,
        claims: &Claims,
        read: impl Fn(&[Claim], u64, &[Reading]) -> T,
        without_store: impl FnOnce(&mut Self, &Fallback, &Call) -> T,
    ) -> T {
        let limiter = &self.observed.limiter;
        let shared = match limiter.backend.at_once(action, claims, &limiter.clock, self.noting(&read)) {
            Ok(result) => return result,
            Err(shared) => shared,
        };
        // Boxed, so that a call and its answer are no part of the future of a request that needs neither.
        Box::pin(self.ask(shared, action, claims, read, without_store)).await
    }

    async fn ask<T>(
        &mut self,
        shared: &SharedStore,
        action: Action,
        claims: &Claims,
        read: impl Fn(&[Claim], u64, &[Reading]) -> T,
        without_store: impl FnOnce(&mut Self, &Fallback, &Call) -> T,
    ) -> T {
        let (call, asked) = (self.observed.limiter.call(action, claims.clone()), Instant::now());
        let reply = shared.run(&call).await;
        self.store_took = Some(asked.elapsed());
        match reply {
            Ok(answer) => self.noting(read)(claims, answer.now, &answer.readings),
            Err(_) => without_store(self, &shared.fallback, &call),
        }
    }

    /// `read`, after noting which limits had no room.
    #[inline]
    pub(crate) fn noting<T>(
        &mut self,
        read: impl FnOnce(&[Claim], u64, &[Reading]) -> T,
    ) -> impl FnOnce(&[Claim], u64, &[Reading]) -> T {
        |claims, now, readings| {
            for (claim, _) in claims.iter().zip(readings).filter(|(_, reading)| !reading.fitted) {
                let is_too_costly = claim.quota.is_too_costly(claim.cost());
                self.refusals.push(Refusal { client: claim.key, is_too_costly });
            }
            self.refusals.sort_unstable_by_key(|refusal| refusal.client);
            read(claims, now, readings)
        }
    }

    #[inline]
    pub(crate) fn report(&self, decision: &Decision, claims: &[Claim], show_key: &dyn Fn(&Part) -> String) {
        let (took, store_took, refusals) = (self.started.elapsed(), self.store_took, &self.refusals);
        self.observed.observer.observe(&Event { decision, took, store_took, claims, refusals, show_key });
    }
}
