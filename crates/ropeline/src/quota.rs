//! A quota: one limit of one rule, with all that a store must know to enforce it.
//!
//! Quotas are interned for the life of the process. Claims and decisions can then point to one without
//! counting references, and a stored counter can name its own in 24 bits. Loading the same policy again
//! adds nothing; each new pairing of a rule and a limit adds about 300 bytes.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard};

use crate::digest;
use crate::limit::Limit;

/// What a rule does when its store fails.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) enum OnStoreError {
    Allow,
    Deny,
    #[default]
    Local,
}

/// How a rule that decides on this node keeps in step with the shared store.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct SyncTerms {
    /// In microseconds.
    pub(crate) every: u64,
    pub(crate) drift: Drift,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Drift {
    Units(u64),
    MillionthsOfCapacity(u64),
}

impl Drift {
    /// The most units that a node may hold unacknowledged.
    pub(crate) fn units(self, limit: &Limit) -> u64 {
        match self {
            Self::Units(units) => units,
            Self::MillionthsOfCapacity(share) => limit.capacity * share / 1_000_000,
        }
    }
}

/// The settings of a rule that hold for each of its limits.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Terms {
    pub(crate) name: Arc<str>,
    pub(crate) shadow: bool,
    pub(crate) count_denied: bool,
    pub(crate) on_store_error: OnStoreError,
    pub(crate) sync: Option<SyncTerms>,
}

#[derive(Debug)]
pub(crate) struct Quota {
    /// The index in [`Quota::all`].
    pub(crate) id: usize,
    pub(crate) rule: Terms,
    pub(crate) limit: Limit,
    /// The capacity of the whole fleet, which is above the limit's own in one node's share.
    pub(crate) full_capacity: u64,
    /// Equal for quotas whose counters, for one key, are the same counter.
    pub(crate) identity: u128,
}

#[derive(Default)]
struct Registry {
    by_id: Vec<&'static Quota>,
    by_value: HashMap<(Terms, Limit, u64), &'static Quota>,
}

static REGISTRY: LazyLock<RwLock<Registry>> = LazyLock::new(RwLock::default);

impl Quota {
    pub(crate) fn new(rule: &Terms, limit: Limit) -> &'static Self {
        Self::intern(rule, limit, limit.capacity)
    }

    /// What one of `nodes` enforces alone while the shared store is away.
    pub(crate) fn share(&self, nodes: u64) -> &'static Self {
        Self::intern(&self.rule, self.limit.divided_among(nodes), self.full_capacity)
    }

    #[inline]
    pub(crate) fn is_too_costly(&self, cost: u64) -> bool {
        cost > self.full_capacity || self.full_capacity == 0
    }

    /// Every quota, by id. No quota can be made while this is held.
    pub(crate) fn all() -> MappedRwLockReadGuard<'static, [&'static Self]> {
        RwLockReadGuard::map(REGISTRY.read(), |registry| registry.by_id.as_slice())
    }

    fn intern(rule: &Terms, limit: Limit, full_capacity: u64) -> &'static Self {
        let value = (rule.clone(), limit, full_capacity);
        if let Some(known) = REGISTRY.read().by_value.get(&value) {
            return known;
        }
        let Registry { by_id, by_value } = &mut *REGISTRY.write();
        by_value.entry(value).or_insert_with(|| {
            let (id, identity) = (by_id.len(), identity(&limit));
            let quota: &Self =
                Box::leak(Box::new(Self { id, rule: rule.clone(), limit, full_capacity, identity }));
            by_id.push(quota);
            quota
        })
    }
}

/// A bucket's state is in ticks that depend on N, so there N is part of the identity. A window's usage
/// outlives a change of N. The rule's name is in the key's digest.
fn identity(limit: &Limit) -> u128 {
    let count = if limit.algorithm.is_bucket() { limit.rate.count } else { 0 };
    digest::stable(format!("{} {} {count}", limit.algorithm, limit.rate.period.micros()).as_bytes())
}
