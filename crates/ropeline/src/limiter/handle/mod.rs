//! A handle: one key under one rule, named by its digest and not by its text.
//!
//! The text that people see is masked, escaped and cut short, so it does not lead back to a counter. A handle
//! does, on any node that shares the store, and it holds no more of a secret than that text and the store do.

pub(crate) mod attributes;
#[cfg(feature = "unstable")]
pub(crate) mod fullness;
#[cfg(feature = "unstable")]
mod text;

use super::observer::Event;
use crate::decision::Outcome;
use crate::decision::report::Verdict;
use crate::digest::Digester;
use crate::limit::{Algorithm, Limit};
use crate::rate::MILLISECOND;

/// The most keys in one handle, which bounds its length.
const MAX_KEYS: usize = 4;

/// Names a key to inspect, to reset, or to make an exception for. It displays as opaque text.
#[derive(Debug, Clone)]
pub struct Handle {
    pub(crate) own: NamedKey,
    /// The keys under which other rules refused the same request.
    pub(crate) others: Vec<NamedKey>,
    pub(crate) digester: Digester,
}

#[derive(Debug, Clone)]
pub(crate) struct NamedKey {
    pub(crate) rule: String,
    pub(crate) digest: u128,
    /// The key as people may see it.
    pub(crate) shown: String,
    pub(crate) sighting: Option<Sighting>,
}

/// What one request asked of a rule. A digest alone does not tell which override or plan is the client's.
#[derive(Debug, Clone, Default)]
pub struct Sighting {
    /// In milliseconds since the epoch.
    pub at_ms: u64,
    /// Whether the rule refused it, or would have.
    pub was_refused: bool,
    /// In the rule's unit.
    pub cost: u64,
    /// The limits that it met. The list is empty if they are not known.
    pub limits: Vec<Limit>,
}

/// Finds the last refusal of the key with a digest, if one is remembered.
pub type LastRefusal<'a> = &'a (dyn Fn(u128) -> Option<Sighting> + Sync);

impl Handle {
    /// The handle of a request's key under one rule. It allocates.
    pub fn of(event: &Event<'_>, verdict: &Verdict<'_>) -> Self {
        let verdicts = (!event.decision().is_allowed()).then(|| event.verdicts()).into_iter().flatten();
        let refused_too = verdicts.filter(|other| {
            other.key_digest() != verdict.key_digest()
                && !other.is_shadow()
                && !matches!(other.outcome(), Outcome::Allowed | Outcome::Unavailable)
        });
        Self {
            own: NamedKey::of(event, verdict),
            others: refused_too.take(MAX_KEYS - 1).map(|other| NamedKey::of(event, &other)).collect(),
            digester: event.digester,
        }
    }

    /// A number that differs, as a rule, between two requests that met other limits or costs, or were refused by
    /// other rules. It is cheap, and tells when a key's handle is worth making again.
    pub fn outline(event: &Event<'_>) -> u64 {
        let met = event.report.claims.iter().zip(&event.report.answer.readings);
        met.fold(0, |outline: u64, (claim, reading)| {
            let own = claim.limit().capacity << 1 | u64::from(reading.fitted);
            (outline.rotate_left(7) ^ own).wrapping_add(claim.cost().rotate_left(32))
        })
    }

    /// The rule's name.
    pub fn rule(&self) -> &str {
        &self.own.rule
    }

    /// The digest of the rule's name and the key, as the store has it.
    pub fn digest(&self) -> u128 {
        self.own.digest
    }

    /// The key as people may see it.
    pub fn key(&self) -> &str {
        &self.own.shown
    }

    /// The request that it was made from.
    pub fn sighting(&self) -> Option<&Sighting> {
        self.own.sighting.as_ref()
    }
}

impl NamedKey {
    fn of(event: &Event<'_>, verdict: &Verdict<'_>) -> Self {
        let claims = event.report.asked().iter().filter(|claim| {
            claim.key == verdict.key_digest()
                && !claim.is_unanswered()
                && claim.limit().algorithm != Algorithm::Penalty
        });
        let sighting = Sighting {
            at_ms: event.report.answer.now / MILLISECOND,
            was_refused: verdict.outcome() != Outcome::Allowed,
            cost: claims
                .clone()
                .find(|claim| claim.limit().algorithm.is_rate())
                .map_or(1, |claim| claim.cost()),
            limits: claims.map(|claim| *claim.limit()).collect(),
        };
        Self {
            rule: verdict.rule().into(),
            digest: verdict.key_digest(),
            shown: event.key(verdict),
            sighting: Some(sighting),
        }
    }
}
