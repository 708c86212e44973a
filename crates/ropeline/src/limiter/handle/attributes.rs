//! The attributes of a handle's key, where its text gives them away.
//!
//! They lead to the client's tables, overrides and exceptions, which a digest does not. The text is only trusted
//! if it makes the same digest again, so a value that is masked, escaped or cut short is left unknown.

use std::borrow::Cow;

use super::{Handle, NamedKey};
use crate::attributes::Attributes;
use crate::attributes::source::AttributeName;
use crate::limiter::Limiter;

/// Attributes under the names that a key is shown with, such as `lower(user)`.
#[derive(Debug, Default)]
pub struct ShownAttributes(pub Vec<(String, String)>);

impl Limiter {
    /// What is known of the request that a handle was made from, and whether that includes the handle's own key.
    pub(crate) fn attributes_in(&self, handle: &Handle) -> (ShownAttributes, bool) {
        let own = self.read_back(&handle.own);
        let is_own_known = own.is_some();
        let all = own.into_iter().chain(handle.others.iter().filter_map(|key| self.read_back(key)));
        (ShownAttributes(all.flat_map(|attributes| attributes.0).collect()), is_own_known)
    }

    fn read_back(&self, key: &NamedKey) -> Option<ShownAttributes> {
        let rule = &self.policy.rules[self.policy.position_of(&key.rule)?];
        let pairs = key.shown.splitn(rule.key.parts.len(), ", ").filter_map(|part| part.split_once('='));
        let attributes = pairs.map(|(name, value)| {
            // An IPv6 client is shown as its network, for which any address in it stands.
            let address = value.split_once('/').filter(|_| name == "ip").map(|(address, _)| address);
            (name.into(), address.unwrap_or(value).into())
        });
        let attributes = ShownAttributes(attributes.collect());
        let digest = rule.key.digest(&self.view(&attributes), self.digester, self.policy.ipv6_prefix).ok()?;
        (digest == key.digest).then_some(attributes)
    }
}

impl Attributes for ShownAttributes {
    fn attribute(&self, name: &str) -> Option<Cow<'_, [u8]>> {
        self.0.attribute(name)
    }

    fn parsed_attribute(&self, name: AttributeName<'_>) -> Option<Cow<'_, [u8]>> {
        self.0.parsed_attribute(name)
    }

    fn gives_reserved_names(&self) -> bool {
        true
    }
}
