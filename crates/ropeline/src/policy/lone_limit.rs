//! A short cut past [`Policy::claim`](super::Policy::claim), for one limit on a plain key. That is the policy which
//! [`Limiter::new`](crate::Limiter::new) makes.

use super::CompiledRule;
use super::attribute::Attribute;
use crate::attributes::Attributes;
use crate::attributes::bare_key::BareKey;
use crate::digest::Digester;
use crate::quota::Quota;
use crate::short_text::ShortText;

/// A copy of all that a check reads of such a policy, so that it follows no pointers.
#[derive(Clone)]
pub(crate) struct LoneLimit {
    pub(crate) rule_name: ShortText,
    pub(crate) quota: Quota,
    attribute: Attribute,
    salt: u128,
}

impl LoneLimit {
    pub(super) fn of(rules: &[CompiledRule]) -> Option<Self> {
        let [rule] = rules else { return None };
        let is_plain = rule.when.0.is_empty()
            && rule.overrides.is_empty()
            && rule.plan.is_none()
            && rule.ending.is_none()
            && rule.formula.is_none();
        let (true, &[quota]) = (is_plain, &rule.quotas[..]) else { return None };
        let (attribute, salt) = rule.key.plain_attribute()?.clone();
        Some(Self { rule_name: rule.short_name.clone(), quota, attribute, salt })
    }

    /// The digest of a request's key. It is `None` if the request lacks the key's first alternative.
    #[inline(always)]
    pub(crate) fn key(&self, request: &(impl Attributes + ?Sized), digester: Digester) -> Option<u128> {
        let value = match request.bare_key() {
            Some(BareKey::Typed(key)) => digester.digest(&key.text()),
            _ => digester.digest(&self.attribute.given(request)?),
        };
        Some(value ^ self.salt)
    }
}
