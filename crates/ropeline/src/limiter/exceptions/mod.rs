//! What an operator does with exceptions: adding, listing and removing them, and seeing what one would change.
#![allow(
    missing_docs,
    reason = "only the binary sees these types, and the other fields are named for what they hold"
)]

mod draft;

use std::cmp::Reverse;
use std::sync::Arc;

pub use self::draft::{Draft, Whom};
use super::Limiter;
use super::handle::Handle;
use super::run::block_on;
use super::subject::amended;
use crate::attributes::Attributes;
use crate::error::StoreError;
use crate::exception::file::ExceptionFile;
use crate::exception::set::ExceptionSet;
use crate::exception::{Change, Effect, Exception};
use crate::policy::amend::Quotas;
use crate::state_dir::StateError;

/// A limiter's exceptions. The methods that change them block until Redis or the disk has answered.
#[derive(Clone, Copy)]
#[expect(missing_debug_implementations, reason = "there is nothing in it that people should see")]
pub struct Exceptions<'a> {
    limiter: &'a Limiter,
    set: &'a ExceptionSet,
}

/// A client's limits without a new exception and with it, as a policy would write them.
#[derive(Debug, Default)]
pub struct LimitChange {
    pub before: Vec<String>,
    pub after: Vec<String>,
}

impl<'a> Exceptions<'a> {
    /// `None` if the limiter does not obey exceptions.
    pub fn of(limiter: &'a Limiter) -> Option<Self> {
        Some(Self { limiter, set: &limiter.exceptions.as_ref()?.set })
    }

    /// Puts a file's exceptions in force, and keeps every later change in that file. This is for a
    /// limiter on a memory store.
    pub fn keep_in(self, file: ExceptionFile) -> Result<(), StateError> {
        self.set.keep_in(file, self.limiter.backend.local().secret())
    }

    /// Puts in force an exception that [`Exceptions::check`] has made.
    pub fn insert(self, exception: Exception) -> Result<(), StoreError> {
        self.set.commit(Change::Add(exception))
    }

    /// Ends an exception and returns it, or `None` if there is none with this id.
    pub fn remove(self, id: &str) -> Result<Option<Arc<Exception>>, StoreError> {
        let find =
            || self.set.index().get(id).filter(|found| found.until > self.limiter.clock.now()).cloned();
        if find().is_none() {
            self.set.refresh()?;
        }
        let Some(exception) = find() else { return Ok(None) };
        self.set.commit(Change::Remove(id.into())).map(|()| Some(exception))
    }

    /// Learns now of the changes that other nodes have made.
    pub fn refresh(self) -> Result<(), StoreError> {
        self.set.refresh()
    }

    pub fn count(self) -> usize {
        self.set.index().len()
    }

    /// Those in force, from the newest.
    pub fn list(self) -> Vec<Arc<Exception>> {
        self.newest(usize::MAX).0
    }

    /// The first `count` of those, and how many there are in all. The dashboard asks for a few of many thousands.
    pub fn newest(self, count: usize) -> (Vec<Arc<Exception>>, usize) {
        let (mut all, now) = (self.set.index().all().cloned().collect::<Vec<_>>(), self.limiter.clock.now());
        all.retain(|exception| exception.until > now);
        let total = all.len();
        if count < total {
            all.select_nth_unstable_by_key(count, |exception| Reverse(exception.created));
            all.truncate(count);
        }
        all.sort_by_cached_key(|exception| Reverse(exception.created));
        (all, total)
    }

    /// The block on a request, if it has one.
    pub fn block_on(self, request: &(impl Attributes + ?Sized)) -> Option<Arc<Exception>> {
        self.limiter.view(request).block()
    }

    /// What an exception that is not yet in force would do to a request with these attributes. It waits for the
    /// tables that the limits come from. A block takes away the limits of every rule whose key the attributes supply.
    pub fn limit_change(self, exception: &Exception, request: &(impl Attributes + ?Sized)) -> LimitChange {
        let Self { limiter, .. } = self;
        block_on(limiter.await_keys_and_limits(None, request));
        let Effect::Amend { rule, .. } = &exception.effect else {
            let before =
                limiter.claims_in_force(request).1.iter().map(|claim| claim.limit().in_words()).collect();
            return LimitChange { before, after: Vec::new() };
        };
        let Some(position) = limiter.policy.position_of(rule) else { return LimitChange::default() };
        let (rule, view) = (&limiter.policy.rules[position], limiter.view(request));
        let limits_under = |exception: Option<&Exception>| {
            let mut quotas = Quotas::new();
            rule.plan_quotas_under(exception, rule.resolve(&view).quotas, &view, &mut quotas, |_, _, _| {});
            quotas.iter().map(|quota| quota.limit.in_words()).collect()
        };
        LimitChange {
            before: limits_under(view.exception_to(rule).as_deref()),
            after: limits_under(Some(exception)),
        }
    }

    /// The same for a handle's key, under its rule.
    pub fn key_change(self, exception: &Exception, handle: &Handle) -> LimitChange {
        let subject = block_on(self.limiter.own_subject(handle, &|_| None));
        let (Ok(rule), Ok(subject)) = (self.limiter.policy.find_rule(handle.rule()), subject) else {
            return LimitChange::default();
        };
        let in_words = |quotas: &Quotas| quotas.iter().map(|quota| quota.limit.in_words()).collect();
        let after = match exception.effect {
            Effect::Block => Quotas::new(),
            Effect::Amend { .. } => amended(rule, &subject.in_force.base, Some(exception)),
        };
        LimitChange { before: in_words(&subject.in_force.quotas), after: in_words(&after) }
    }
}
