//! Policies: rules that turn a request's attributes into claims on counters.
//!
//! Every way of stating a policy makes a [`model`], and [`compile`] validates it and makes the [`Policy`].

pub(crate) mod amend;
pub(crate) mod attribute;
pub(crate) mod builder;
pub(crate) mod claim;
mod compile;
mod condition;
mod credentials;
pub(crate) mod ending;
#[cfg(feature = "unstable")]
pub(crate) mod ending_text;
pub(crate) mod exceptions;
#[cfg(feature = "yaml")]
mod file_table;
pub(crate) mod formula;
mod index;
pub(crate) mod key;
mod lone_limit;
pub(crate) mod lookups;
mod missing_ip;
pub mod model;
pub(crate) mod normal_form;
mod overrides;
mod plan;
mod possible;
mod ranges;
mod route;
pub(crate) mod rule;
pub(crate) mod trace;
pub(crate) mod view;
pub(crate) mod vocabulary;
#[cfg(feature = "yaml")]
pub(crate) mod yaml;

use std::fmt;
use std::net::IpAddr;
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use smol_str::SmolStr;

use self::attribute::Attribute;
use self::builder::HeaderStyle;
#[cfg(feature = "unstable")]
pub(crate) use self::compile::MAX_LIMITS_IN_A_LIST;
pub use self::compile::compile;
use self::index::Index;
use self::lone_limit::LoneLimit;
use self::lookups::Lookups;
use self::model::PolicyModel;
use self::ranges::RangeSet;
pub(crate) use self::rule::CompiledRule;
use self::view::View;
use self::vocabulary::Vocabulary;
use crate::attributes::Attributes;
use crate::error::Error;
use crate::quota::RuleId;
use crate::short_text::ShortText;
use crate::text::quoted;

/// The name that is reported for a limit which a caller brings itself, and which belongs to no rule.
pub const OWN_LIMIT_RULE: &str = "descriptor-limit";

/// An error names at most so many of the policy's rules.
const MAX_RULES_NAMED: usize = 8;

/// Rules that say which requests are limited, by whose counters, and how.
///
/// Read one from YAML, state one with [`Policy::builder`], or make one from a single [`Limit`](crate::Limit)
/// with `into()`. That has one rule, named `default`, which counts by a bare key, by the attribute `key`, or
/// else by `ip`.
///
/// # Sharing a store
///
/// A counter belongs to a rule's name, a key, an algorithm and a period, and for the two buckets also to the
/// rate's count. It does not belong to a limiter. Two limiters that are each made from a `Limit` both have
/// the rule `default`, so on one store they can share counters. To keep them apart, name their rules:
///
/// ```
/// use ropeline::{Limiter, MemoryStore, Policy, PolicyError, Rule};
///
/// let store = MemoryStore::default();
/// let named = |name| -> Result<Limiter, PolicyError> {
///     let policy = Policy::builder().rule(Rule::new(name).limit("1/h".parse()?)).build()?;
///     Ok(Limiter::builder(policy).store(store.clone()).build())
/// };
/// let (logins, exports) = (named("logins")?, named("exports")?);
/// assert!(logins.check("ada").is_allowed());
/// assert!(exports.check("ada").is_allowed());
/// # Ok::<(), PolicyError>(())
/// ```
#[derive(Clone)]
pub struct Policy {
    /// What the policy was compiled from. Deciding does not read it.
    pub(crate) model: Arc<PolicyModel>,
    pub(crate) rules: Vec<CompiledRule>,
    pub(crate) lone_limit: Option<LoneLimit>,
    /// `None` if it would rule no rule out.
    index: Option<Index<()>>,
    /// Each rule's position in `rules`, by its name.
    positions: HashMap<SmolStr, usize>,
    /// Each attribute that any rule reads, once, with all that they are made from.
    pub(crate) attributes: Vec<Attribute>,
    /// The headers and query values that enforced rules take a token or a table's key from.
    pub(crate) credentials: Vec<credentials::Credential>,
    /// The names that follow `body.` in `attributes`.
    pub(crate) body_fields: Vec<String>,
    pub(crate) max_body: usize,
    /// Whether any cost or reservation has an `llm.` name.
    pub(crate) names_llm: bool,
    pub(crate) lookups: Lookups,
    /// Kept so that an exception's attributes share their work on a request with those of the rules.
    work_ids: Arc<std::sync::Mutex<compile::WorkIds>>,
    /// What a call to the API may name, if the policy says.
    pub(crate) vocabulary: Option<Arc<Vocabulary>>,
    /// Whether a lookup can be pending or fail, so that a claim can be unanswered.
    pub(crate) may_wait: bool,
    /// Whether any rule has something to do when a request finishes.
    pub(crate) needs_finishing: bool,
    /// Whether any rule has `wait`.
    pub(crate) holds_requests: bool,
    /// The positions of the enforced rules that read `ip`.
    enforced_on_ip: Vec<usize>,
    pub(crate) trusted_proxies: RangeSet,
    pub(crate) ipv6_prefix: u8,
    /// May hold `*`.
    pub(crate) cors_origins: Vec<String>,
    pub(crate) headers: HeaderStyles,
    /// Whether the model has a `refusal` anywhere.
    pub(crate) has_refusals: bool,
}

/// Which families of rate limit headers an HTTP answer carries.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct HeaderStyles {
    pub(crate) x_ratelimit: bool,
    pub(crate) x_ratelimit_seconds: bool,
    pub(crate) ietf_10: bool,
}

impl Policy {
    /// Whether an address is among `trusted_proxies`, so that its `X-Forwarded-For` is believed.
    #[inline]
    pub(crate) fn trusts(&self, address: IpAddr) -> bool {
        !self.trusted_proxies.is_empty() && self.trusted_proxies.contains(address.to_canonical())
    }

    /// The position of the rule with this name.
    pub(crate) fn position_of(&self, rule: &str) -> Option<usize> {
        self.positions.get(rule).copied()
    }

    /// The rule with this name. The error lists the names that there are.
    pub(crate) fn find_rule(&self, name: &str) -> Result<&CompiledRule, Error> {
        let rules = &self.rules;
        self.position_of(name).and_then(|position| rules.get(position)).ok_or_else(|| {
            let names: Vec<_> = rules.iter().take(MAX_RULES_NAMED).map(|rule| quoted(&rule.name)).collect();
            let rest = rules.len() - names.len();
            let rest = if rest > 0 { format!(" and {rest} more") } else { String::new() };
            let (name, names) = (quoted(name), names.join(", "));
            Error::UnknownRule(format!("`rule` names {name}, but the policy has only {names}{rest}."))
        })
    }

    /// A request's key under the rule at a position, as people may see it.
    pub(crate) fn show_key_at(
        &self,
        position: usize,
        view: &View<'_, impl Attributes + ?Sized>,
    ) -> Option<String> {
        Some(self.rules.get(position)?.key.show(view, self.ipv6_prefix))
    }

    /// The name under which a claim is reported.
    #[inline]
    pub(crate) fn rule_name(&self, rule: RuleId) -> &str {
        self.rules.get(rule.position()).map_or(OWN_LIMIT_RULE, |rule| &rule.name)
    }

    /// The same, as a decision carries it.
    #[inline]
    pub(crate) fn short_name(&self, rule: RuleId) -> &ShortText {
        static NO_RULE: LazyLock<ShortText> = LazyLock::new(|| OWN_LIMIT_RULE.into());
        self.rules.get(rule.position()).map_or_else(|| &*NO_RULE, |rule| &rule.short_name)
    }
}

/// Shows the rules' names alone, because conditions can hold API keys.
impl fmt::Debug for Policy {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.rules.iter().map(|rule| &rule.name).collect();
        out.debug_struct("Policy").field("rules", &names).finish_non_exhaustive()
    }
}
