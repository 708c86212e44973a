//! One request's values, in normal form.

mod derived;
pub(crate) mod finding;
mod memo;

use std::borrow::Cow;
use std::cell::OnceCell;
use std::net::IpAddr;

use self::memo::Memo;
use super::attribute::Attribute;
use super::exceptions::ExceptionsInForce;
use crate::attributes::Attributes;
use crate::attributes::bare_key::{BareKey, KeyText};
use crate::attributes::normalise::{self, Text};
use crate::attributes::source::{AttributeName, Source};
use crate::clock::Clock;

/// A request's attributes, each normalised at most once and only if a rule asks.
pub(crate) struct View<'a, A: ?Sized> {
    pub(crate) request: &'a A,
    clock: &'a Clock,
    /// Present if the limiter obeys exceptions.
    pub(crate) exceptions: Option<&'a ExceptionsInForce>,
    address: OnceCell<Option<IpAddr>>,
    normalised: [OnceCell<Option<Text<'a>>>; Source::NORMALISED],
    typed_key: OnceCell<KeyText>,
    /// It is made when a derived attribute is first read, so that other policies pay nothing for it.
    memo: OnceCell<Box<Memo>>,
}

impl<'a, A: Attributes + ?Sized> View<'a, A> {
    #[inline]
    pub(crate) fn new(request: &'a A, clock: &'a Clock) -> Self {
        Self {
            request,
            clock,
            exceptions: None,
            address: OnceCell::new(),
            // A constant array would be copied in whole, which is a fifth of the work of a simple rule.
            normalised: std::array::from_fn(|_| OnceCell::new()),
            typed_key: OnceCell::new(),
            memo: OnceCell::new(),
        }
    }

    /// The limiter's time.
    pub(crate) fn now(&self) -> u64 {
        self.clock.now()
    }

    /// The text of the request's bare key, if that is an integer or an address.
    #[inline]
    fn typed_key(&self) -> Option<&[u8]> {
        let BareKey::Typed(key) = self.request.bare_key()? else { return None };
        Some(self.typed_key.get_or_init(|| key.text()))
    }

    /// A bare key stands only for the attributes of a rule's key. To conditions, the others are missing.
    #[inline]
    fn withholds(&self, attribute: &Attribute) -> bool {
        self.request.bare_key().is_some() && !attribute.in_key
    }

    /// The value in normal form, or `None` if it is missing.
    #[inline]
    pub(crate) fn text<'v>(&'v self, attribute: &'v Attribute) -> Option<Cow<'v, [u8]>> {
        if let Some(derived) = &attribute.derived {
            return self.derive(attribute, derived, None);
        }
        if self.withholds(attribute) {
            return None;
        }
        let Some(cached) = self.normalised.get(attribute.source as usize) else {
            return self.typed_key().map(Cow::Borrowed).or_else(|| attribute.given(self.request));
        };
        let normalise = || match self.address(attribute) {
            Some(address) => Some(normalise::address(address)),
            None => match self.typed_key() {
                Some(key) => Some(normalise::value(attribute.source, key.into()).detached()),
                None => Some(normalise::value(attribute.source, attribute.given(self.request)?)),
            },
        };
        cached.get_or_init(normalise).as_deref().map(Cow::Borrowed)
    }

    /// The value as an address, if the attribute is `ip` and holds one.
    #[inline]
    pub(crate) fn address(&self, attribute: &Attribute) -> Option<IpAddr> {
        if attribute.source != Source::Ip || self.withholds(attribute) {
            return None;
        }
        *self.address.get_or_init(|| match self.request.ip() {
            Some(address) => Some(address.to_canonical()),
            None => normalise::parse_address(&attribute.given(self.request)?),
        })
    }

    /// Whether this is a CORS preflight, which browsers send without the page's headers and cookies.
    pub(crate) fn is_preflight(&self) -> bool {
        let read = |name| self.request.parsed_attribute(name);
        read(AttributeName::METHOD).is_some_and(|method| method.eq_ignore_ascii_case(b"OPTIONS"))
            && read(AttributeName::PREFLIGHT_METHOD).is_some_and(|value| !value.is_empty())
    }
}
