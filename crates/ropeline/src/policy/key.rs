//! `key`: whose counter a request is charged to.

use std::convert::Infallible;
use std::net::{IpAddr, Ipv6Addr};

use super::attribute::Attribute;
use super::model::{KeyPartModel, Stated};
use super::view::View;
use crate::attributes::Attributes;
use crate::attributes::source::AttributeName;
use crate::digest::{self, Digester};
use crate::text::masked;

/// Keeps an address's octets apart from a host name with the same bytes.
const OCTETS: u128 = 1;

#[derive(Debug, Clone)]
pub(crate) struct Key {
    pub(crate) parts: Vec<KeyPart>,
    /// The digest of the rule's name. It stands for a key with no parts, and for a part that is missing.
    rule_digest: u128,
}

/// Alternatives, of which the first one present counts.
#[derive(Debug, Clone)]
pub(crate) struct KeyPart {
    /// Each has a salt, made from the rule's name and its own, so that equal values from different
    /// alternatives or rules are different keys.
    alternatives: Vec<(Attribute, u128)>,
    /// Whether requests that lack every alternative share a counter, instead of skipping the rule.
    shared_if_missing: bool,
    /// The field of the body that is tried last, if one is.
    pub(crate) last_in_body: Option<Attribute>,
}

impl KeyPart {
    fn new(rule: &str, part: &KeyPartModel) -> Self {
        let salted = |attribute: &Attribute| {
            let salt = digest::stable(format!("{rule}\0{}", attribute.name).as_bytes());
            (attribute.clone(), salt)
        };
        Self {
            alternatives: part.alternatives.iter().map(salted).collect(),
            shared_if_missing: part.shared_if_missing,
            last_in_body: part.alternatives.last().and_then(Attribute::last_in_body).cloned(),
        }
    }

    /// Whether a request that lacks this part shares a counter with all such. It skips the rule if the part could
    /// not have been there: in a CORS preflight, or in a body that is not seen.
    pub(super) fn shares_if_missing(&self, view: &View<'_, impl Attributes + ?Sized>) -> bool {
        self.shared_if_missing
            && !view.is_preflight()
            && self
                .last_in_body
                .as_ref()
                .is_none_or(|field| view.request.can_supply_body(field.parsed_name()))
    }

    pub(crate) fn attributes(&self) -> impl DoubleEndedIterator<Item = &Attribute> {
        self.alternatives.iter().map(|(attribute, _)| attribute)
    }

    #[inline]
    fn digest<E>(
        &self,
        view: &View<'_, impl Attributes + ?Sized>,
        digester: Digester,
        ipv6_prefix: u8,
        vet: impl Fn(AttributeName<'_>) -> Result<(), E>,
    ) -> Result<Option<u128>, E> {
        for (attribute, salt) in &self.alternatives {
            if attribute.derived.is_some() {
                view.vet_origins(attribute, &vet)?;
                let Some(text) = view.key_text(attribute, ipv6_prefix) else { continue };
                return Ok(Some(digester.digest(&text) ^ salt));
            }
            vet(attribute.parsed_name())?;
            let value = match view.address(attribute).map(|address| network(address, ipv6_prefix)) {
                Some(IpAddr::V4(address)) => digester.digest(&address.octets()) ^ OCTETS,
                Some(IpAddr::V6(address)) => digester.digest(&address.octets()) ^ OCTETS,
                None => match view.text(attribute) {
                    Some(text) => digester.digest(&text),
                    None => continue,
                },
            };
            return Ok(Some(value ^ salt));
        }
        Ok(None)
    }

    /// The alternative that a request supplies, and its value as people may see it.
    fn show(
        &self,
        view: &View<'_, impl Attributes + ?Sized>,
        ipv6_prefix: u8,
        is_also_secret: &impl Fn(&Attribute) -> bool,
    ) -> Option<String> {
        self.attributes().find_map(|attribute| {
            let value = view.key_text(attribute, ipv6_prefix)?;
            let shown = match is_also_secret(attribute) {
                true => masked(&String::from_utf8_lossy(&value)),
                false => attribute.show(&value),
            };
            Some(format!("{}={shown}", attribute.name))
        })
    }
}

impl Key {
    pub(super) fn new(rule: &str, parts: &[Stated<KeyPartModel>]) -> Self {
        let parts = parts.iter().map(|part| KeyPart::new(rule, part)).collect();
        Self { parts, rule_digest: digest::stable(rule.as_bytes()) }
    }

    /// A request's key as people may see it.
    pub(crate) fn show(&self, view: &View<'_, impl Attributes + ?Sized>, ipv6_prefix: u8) -> String {
        self.show_masking(view, ipv6_prefix, |_| false)
    }

    /// The same, with more attributes masked than their names call for.
    pub(crate) fn show_masking(
        &self,
        view: &View<'_, impl Attributes + ?Sized>,
        ipv6_prefix: u8,
        is_also_secret: impl Fn(&Attribute) -> bool,
    ) -> String {
        let missing = |part: &KeyPart| {
            format!("all without {}", part.attributes().next_back().map_or("", |last| &last.name))
        };
        let parts: Vec<_> = self
            .parts
            .iter()
            .map(|part| part.show(view, ipv6_prefix, &is_also_secret).unwrap_or_else(|| missing(part)))
            .collect();
        if parts.is_empty() { "everyone".into() } else { parts.join(", ") }
    }

    /// The attribute that is tried first, and its salt, if the key has one part and that counts as it is given.
    pub(super) fn plain_attribute(&self) -> Option<&(Attribute, u128)> {
        let [part] = &self.parts[..] else { return None };
        part.alternatives
            .first()
            .filter(|(first, _)| !first.source.has_normal_form() && first.derived.is_none())
    }

    /// The digest that a key has under another rule, if both count by the one attribute that `shown` names. The
    /// two then differ only in their salts.
    pub(crate) fn digest_under(&self, other: &Self, digest: u128, shown: &str) -> Option<u128> {
        let salt = |key: &Self| {
            let [part] = &key.parts[..] else { return None };
            let is_named = |name: &str| shown.strip_prefix(name).is_some_and(|value| value.starts_with('='));
            part.alternatives.iter().find(|(attribute, _)| is_named(&attribute.name)).map(|(_, salt)| *salt)
        };
        Some(digest ^ salt(self)? ^ salt(other)?)
    }

    /// Whether a digest is that of a key with no parts, or of one whose only part is missing.
    pub(crate) fn is_everyones(&self, digest: u128) -> bool {
        digest == self.rule_digest
    }

    /// Whether a request lacks a part, and so shares its counter with others.
    pub(crate) fn is_shared(&self, view: &View<'_, impl Attributes + ?Sized>) -> bool {
        self.parts.iter().any(|part| part.attributes().all(|attribute| view.text(attribute).is_none()))
    }

    /// The digest of the rule's name and the request's key, or else the part that the request lacks.
    pub(crate) fn digest(
        &self,
        view: &View<'_, impl Attributes + ?Sized>,
        digester: Digester,
        ipv6_prefix: u8,
    ) -> Result<u128, &KeyPart> {
        let Ok(digest) = self.vetted_digest(view, digester, ipv6_prefix, |_| Ok::<_, Infallible>(()));
        digest
    }

    /// [`Key::digest`], unless `vet` refuses one of the attributes that are tried.
    #[inline]
    pub(super) fn vetted_digest<E>(
        &self,
        view: &View<'_, impl Attributes + ?Sized>,
        digester: Digester,
        ipv6_prefix: u8,
        vet: impl Fn(AttributeName<'_>) -> Result<(), E>,
    ) -> Result<Result<u128, &KeyPart>, E> {
        let mut whole = None;
        for part in &self.parts {
            let digest = match part.digest(view, digester, ipv6_prefix, &vet)? {
                Some(digest) => digest,
                None if part.shares_if_missing(view) => self.rule_digest,
                None => return Ok(Err(part)),
            };
            whole = Some(whole.map_or(digest, |earlier| digester.join(earlier, digest)));
        }
        Ok(Ok(whole.unwrap_or(self.rule_digest)))
    }
}

/// One IPv6 client holds a whole network, so that is what counts.
#[inline]
pub(super) fn network(address: IpAddr, ipv6_prefix: u8) -> IpAddr {
    let IpAddr::V6(address) = address else { return address };
    let host_bits = u128::MAX.checked_shr(ipv6_prefix.into()).unwrap_or(0);
    Ipv6Addr::from_bits(address.to_bits() & !host_bits).into()
}
