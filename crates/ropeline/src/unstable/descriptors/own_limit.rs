//! Quotas for the limits that descriptors bring with them.

use std::collections::HashMap;
use std::sync::LazyLock;

use parking_lot::RwLock;

use crate::quota::{Quota, Terms};
use crate::rate::Period;
use crate::{Algorithm, Limit, LimitError, Rate};

/// Quotas are never freed, so callers may only make so many.
const MOST: usize = 10_000;

/// The rule that a limit is reported under when it replaces none.
pub const OWN_LIMIT_RULE: &str = "descriptor-limit";

/// By the id of the quota that is replaced, and the rate.
type Made = HashMap<(Option<usize>, Rate), &'static Quota>;

static MADE: LazyLock<RwLock<Made>> = LazyLock::new(RwLock::default);

/// Why a descriptor's own limit cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum OwnLimitError {
    /// With this rate, the rule's `queue` would take too long to drain.
    #[error("a descriptor's `limit` does not suit its rule: {0}")]
    Invalid(#[from] LimitError),
    /// It is a new one, and there is room for no more.
    #[error("descriptors have brought {MOST} different limits, the most that one process keeps; use fewer")]
    TooMany,
}

/// The quota with this rate, and otherwise the settings and the algorithm of the one it replaces.
pub(super) fn quota(replaced: Option<&Quota>, rate: Rate) -> Result<&'static Quota, OwnLimitError> {
    let key = (replaced.map(|quota| quota.id), rate);
    if let Some(known) = MADE.read().get(&key) {
        return Ok(known);
    }
    let limit = match replaced.map(|quota| quota.limit) {
        Some(old) if rate.count > 0 && rate.period != Period::MONTH => match old.algorithm {
            Algorithm::LeakyBucket => Limit::leaky_bucket(rate, old.capacity.max(1))?,
            algorithm => Limit::new(rate, algorithm)?,
        },
        _ => rate.into(),
    };
    let terms = replaced
        .map_or_else(|| Terms { name: OWN_LIMIT_RULE.into(), ..Terms::default() }, |old| old.rule.clone());
    let mut made = MADE.write();
    if made.len() >= MOST && !made.contains_key(&key) {
        return Err(OwnLimitError::TooMany);
    }
    Ok(made.entry(key).or_insert_with(|| Quota::new(&terms, limit)))
}
