//! Policies of one rule, named `default`, that need no file.

use super::attribute::Attribute;
use super::condition::Match;
use super::key::{Key, Part};
use super::normalise::parse_range;
use super::rule::add_limit;
use super::{Policy, Rule};
use crate::error::{PolicyError, quoted};
use crate::limit::{Algorithm, Limit};
use crate::quota::{Quota, Terms};
use crate::rate::Rate;

const NAME: &str = "default";

fn default_terms() -> Terms {
    Terms { name: NAME.into(), ..Terms::default() }
}

fn default_policy(parts: Vec<Part>, quotas: Vec<&'static Quota>) -> Policy {
    let (terms, key) = (default_terms(), Key::new(NAME, parts));
    Policy::of(vec![Rule {
        terms,
        when: Match::default(),
        key,
        unit: None,
        cost: 1,
        quotas,
        overrides: Vec::new(),
    }])
}

impl From<Limit> for Policy {
    fn from(limit: Limit) -> Self {
        let mut part = Part::new(NAME, ["key", "ip"].map(|name| Attribute::named(name.into())).into());
        // An empty key is a caller like any other, not a way round the limit.
        part.shared_if_missing = true;
        default_policy(vec![part], vec![Quota::new(&default_terms(), limit)])
    }
}

/// A policy as command-line flags state it.
#[derive(Debug, Clone, Default)]
pub struct Shorthand {
    /// The limits' rates. The three settings below hold for each.
    pub rates: Vec<Rate>,
    /// The limits' algorithm.
    pub algorithm: Option<Algorithm>,
    /// The limits' burst.
    pub burst: Option<u64>,
    /// The limits' queue.
    pub queue: Option<u64>,
    /// The parts of the key.
    pub key: Vec<String>,
    /// Addresses and ranges.
    pub trusted_proxies: Vec<String>,
}

impl Shorthand {
    /// Checks the flags and makes the policy. An error names the flag at fault.
    pub fn build(&self) -> Result<Policy, PolicyError> {
        let fault = |flag: &str, value: &str, advice: &str| {
            PolicyError::new(format!("{flag} {}: {advice}", quoted(value)))
        };
        let mut quotas = Vec::new();
        for &rate in &self.rates {
            Limit::from_parts(rate, self.algorithm, self.burst, self.queue)
                .map_err(|error| error.to_string())
                .and_then(|limit| add_limit(&mut quotas, &default_terms(), limit))
                .map_err(|advice| fault("--limit", &rate.to_string(), &advice))?;
        }
        let parts = self
            .key
            .iter()
            .map(|part| Part::parse(NAME, part).map_err(|advice| fault("--key", part, advice)));
        let mut policy = default_policy(parts.collect::<Result<_, _>>()?, quotas);
        for range in &self.trusted_proxies {
            policy
                .trusted_proxies
                .insert(parse_range(range).map_err(|advice| fault("--trusted-proxy", range, advice))?);
        }
        Ok(policy)
    }
}
