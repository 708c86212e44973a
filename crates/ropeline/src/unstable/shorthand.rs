//! The policy that `--limit` and its companions state.

use crate::error::PolicyError;
use crate::limit::{Algorithm, Limit};
use crate::policy::Policy;
use crate::policy::key::Part;
use crate::policy::normalise::parse_range;
use crate::policy::rule::add_limit;
use crate::policy::single::{NAME, default_policy, default_terms};
use crate::rate::Rate;
use crate::text::quoted;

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
