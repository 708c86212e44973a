//! Attribute names as a policy uses them, and a request's values in normal form.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::net::IpAddr;

use super::normalise::{self, Text};
use crate::attributes::Attributes;
use crate::text::{masked, printable};

const CLIENT_CONTROLLED: [&str; 3] = ["header.", "query.", "cookie."];
const RESERVED: [&str; 3] = ["body.", "jwt.", "param."];

/// Whether a name is kept for a later release to give a meaning.
pub fn is_reserved(name: &str) -> bool {
    RESERVED.iter().any(|prefix| name.starts_with(prefix)) || name.contains(['(', ')'])
}

/// Whether values under this name are masked wherever they are shown.
pub fn is_secret(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    CLIENT_CONTROLLED.iter().any(|prefix| name.starts_with(prefix))
        || ["key", "token", "secret", "pass", "auth"].iter().any(|word| lower.contains(word))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Ip,
    Path,
    Host,
    Method,
    /// Taken as it is.
    Plain,
}

impl Kind {
    pub(crate) fn normalise(self, given: Cow<'_, [u8]>) -> Text<'_> {
        match self {
            Self::Ip => normalise::parse_address(&given).map_or(Text::Given(given), normalise::address),
            Self::Path => normalise::path(given),
            Self::Host => normalise::host(&given),
            Self::Method => normalise::method(given),
            Self::Plain => Text::Given(given),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Attribute {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    /// Whether its rule is keyed on it, so that a bare key supplies it.
    pub(crate) in_key: bool,
}

impl Attribute {
    pub(crate) fn parse(name: &str) -> Result<Self, &'static str> {
        let is_header = name.get(..7).is_some_and(|prefix| prefix.eq_ignore_ascii_case("header."));
        if name.is_empty() || CLIENT_CONTROLLED.iter().any(|prefix| name.eq_ignore_ascii_case(prefix)) {
            Err("an attribute needs a name, such as `ip`, `user` or `header.x-api-key`")
        } else if is_reserved(name) {
            Err(
                "`body.`, `jwt.`, `param.` and parentheses are reserved; pass the value under a name of your own",
            )
        } else if name.contains(|c: char| c.is_control() || ",|".contains(c)) || name.contains(" + ") {
            Err("not one attribute's name; write several parts of a key as a list, like `[ip, path]`")
        } else if is_header && name.contains(|c: char| !c.is_ascii_graphic()) {
            Err("a header's name has no spaces, and only ASCII; write it like `header.x-api-key`")
        } else {
            Ok(Self::named(if is_header { name.to_ascii_lowercase() } else { name.to_owned() }))
        }
    }

    pub(crate) fn named(name: String) -> Self {
        let kind = match name.as_str() {
            "ip" => Kind::Ip,
            "path" => Kind::Path,
            "host" => Kind::Host,
            "method" => Kind::Method,
            _ => Kind::Plain,
        };
        Self { name, kind, in_key: false }
    }

    /// The value as it came, or `None` if it is missing.
    #[inline]
    pub(super) fn given<'a>(&self, request: &'a (impl Attributes + ?Sized)) -> Option<Cow<'a, [u8]>> {
        let value = match request.bare_key() {
            Some(key) => Some(key.as_bytes().into()),
            None => request.attribute(&self.name),
        };
        value.filter(|value| !value.is_empty())
    }

    pub(crate) fn is_client_controlled(&self) -> bool {
        CLIENT_CONTROLLED.iter().any(|prefix| self.name.starts_with(prefix))
    }

    pub(crate) fn comes_with_http(&self) -> bool {
        self.kind != Kind::Plain || self.is_client_controlled()
    }

    /// A value of this attribute as people may see it.
    pub(crate) fn show(&self, value: &[u8]) -> String {
        let value = String::from_utf8_lossy(value);
        if is_secret(&self.name) { masked(&value) } else { printable(&value) }
    }
}

/// A request's attributes, each normalised at most once and only if a rule asks.
pub(crate) struct View<'a, A: ?Sized> {
    pub(crate) request: &'a A,
    address: OnceCell<Option<IpAddr>>,
    normalised: [OnceCell<Option<Text<'a>>>; 4],
}

impl<'a, A: Attributes + ?Sized> View<'a, A> {
    #[inline]
    pub(crate) fn new(request: &'a A) -> Self {
        Self { request, address: OnceCell::new(), normalised: [const { OnceCell::new() }; 4] }
    }

    #[inline]
    fn withholds(&self, attribute: &Attribute) -> bool {
        self.request.bare_key().is_some() && !attribute.in_key
    }

    /// The value in normal form, or `None` if it is missing.
    #[inline]
    pub(crate) fn text(&self, attribute: &Attribute) -> Option<Cow<'_, [u8]>> {
        if self.withholds(attribute) {
            return None;
        }
        let Some(cached) = self.normalised.get(attribute.kind as usize) else {
            return attribute.given(self.request);
        };
        let normalise = || match self.address(attribute) {
            Some(address) => Some(normalise::address(address)),
            None => attribute.given(self.request).map(|given| attribute.kind.normalise(given)),
        };
        cached.get_or_init(normalise).as_deref().map(Cow::Borrowed)
    }

    /// The value as an address, if the attribute is `ip` and holds one.
    #[inline]
    pub(crate) fn address(&self, attribute: &Attribute) -> Option<IpAddr> {
        if attribute.kind != Kind::Ip || self.withholds(attribute) {
            return None;
        }
        *self.address.get_or_init(|| match self.request.ip() {
            Some(address) => Some(address.to_canonical()),
            None => normalise::parse_address(&attribute.given(self.request)?),
        })
    }

    /// Browsers send these without the page's headers and cookies.
    pub(crate) fn is_preflight(&self) -> bool {
        self.request.attribute("method").is_some_and(|method| method.eq_ignore_ascii_case(b"OPTIONS"))
            && self
                .request
                .attribute("header.access-control-request-method")
                .is_some_and(|value| !value.is_empty())
    }
}
