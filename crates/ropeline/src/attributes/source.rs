//! Where an attribute's value comes from. This is the only place that reads the spelling of a name.

use std::borrow::Cow;

use super::function::Function;

const HEADER: &str = "header.";
const QUERY: &str = "query.";
const COOKIE: &str = "cookie.";
const JWT: &str = "jwt.";
const BODY: &str = "body.";
const PARAM: &str = "param.";
const SECRET_WORDS: [&str; 5] = ["key", "token", "secret", "pass", "auth"];

/// Where an attribute's value comes from. Those that have a normal form stand first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Source {
    /// `ip`
    Ip,
    /// `path`
    Path,
    /// `host`
    Host,
    /// `method`
    Method,
    /// `header.NAME`
    Header,
    /// `query.NAME`
    Query,
    /// `cookie.NAME`
    Cookie,
    /// A name of the caller's own, such as `user`.
    Caller,
    /// `jwt.CLAIM`
    Jwt,
    /// `body.FIELD`
    Body,
    /// `param.NAME`
    Param,
    /// `TABLE.COLUMN`
    Table,
    /// A name under `attributes`.
    Defined,
    /// `lower(A)`, `bearer(A)` or `sha256(A)`
    Function,
}

impl Source {
    /// How many sources have a normal form.
    pub(crate) const NORMALISED: usize = Self::Header as usize;

    /// Whether an HTTP client can leave it out, or make it missing.
    pub fn is_client_controlled(self) -> bool {
        matches!(self, Self::Header | Self::Query | Self::Cookie | Self::Jwt | Self::Body | Self::Table)
    }

    /// Whether an HTTP client can give it any value.
    pub fn is_freely_written(self) -> bool {
        matches!(self, Self::Header | Self::Query | Self::Cookie | Self::Body | Self::Param)
    }

    /// Whether an HTTP request supplies it with no help from the application.
    pub fn comes_with_http(self) -> bool {
        self != Self::Caller
    }

    /// Whether values are rewritten to one spelling before they are compared.
    #[inline]
    pub fn has_normal_form(self) -> bool {
        (self as usize) < Self::NORMALISED
    }
}

/// An attribute's name, together with the source that it spells.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct AttributeName<'a> {
    pub(crate) text: &'a str,
    pub(crate) source: Source,
}

impl<'a> AttributeName<'a> {
    pub(crate) const IP: Self = Self { text: "ip", source: Source::Ip };
    pub(crate) const METHOD: Self = Self { text: "method", source: Source::Method };
    pub(crate) const PREFLIGHT_METHOD: Self =
        Self { text: "header.access-control-request-method", source: Source::Header };

    /// Reads a name as rules ask for it, with a header's name in lower case.
    pub fn parse(text: &'a str) -> Self {
        let source = match text {
            "ip" => Source::Ip,
            "path" => Source::Path,
            "host" => Source::Host,
            "method" => Source::Method,
            _ if text.starts_with(HEADER) => Source::Header,
            _ if text.starts_with(QUERY) => Source::Query,
            _ if text.starts_with(COOKIE) => Source::Cookie,
            _ if text.starts_with(JWT) => Source::Jwt,
            _ if text.starts_with(BODY) => Source::Body,
            _ if text.starts_with(PARAM) => Source::Param,
            _ if text.ends_with(')') => Source::Function,
            _ => Source::Caller,
        };
        Self { text, source }
    }

    /// The whole name, such as `header.x-api-key`.
    #[inline]
    pub fn as_str(self) -> &'a str {
        self.text
    }

    /// Where the value comes from.
    #[inline]
    pub fn source(self) -> Source {
        self.source
    }

    /// The name without its prefix, such as `x-api-key`.
    #[inline]
    pub fn field(self) -> &'a str {
        let prefix = match self.source {
            Source::Header => HEADER,
            Source::Query => QUERY,
            Source::Cookie => COOKIE,
            Source::Jwt => JWT,
            Source::Body => BODY,
            Source::Param => PARAM,
            Source::Table => self.text.split_inclusive('.').next().unwrap_or_default(),
            _ => "",
        };
        self.text.get(prefix.len()..).unwrap_or_default()
    }

    /// Whether a caller who wrote `given` means this attribute. A header's letter case does not count.
    #[inline]
    pub fn matches(self, given: &[u8]) -> bool {
        let name = self.text.as_bytes();
        given == name || self.source == Source::Header && given.eq_ignore_ascii_case(name)
    }

    /// Whether its values are masked wherever they are shown.
    pub fn is_secret(self) -> bool {
        // It names one of a vendor's products, and a policy's prices cannot be reviewed without it.
        if self.text == "body.model" {
            return false;
        }
        // A table of API keys may well be called `apikey`, which makes no secret of its other columns.
        let lower = self.field().to_ascii_lowercase();
        matches!(self.source, Source::Header | Source::Query | Source::Cookie | Source::Body)
            || SECRET_WORDS.iter().any(|word| lower.contains(word))
    }
}

/// A name that a user typed, spelt as rules ask for it: a header's in lower case, and any other unchanged.
pub fn canonical_name(typed: &str) -> Cow<'_, str> {
    let (mut calls, mut innermost) = (Vec::new(), typed);
    while let Some((function, argument)) = Function::parse(innermost) {
        calls.push(function.name());
        innermost = argument;
    }
    if !calls.is_empty() {
        return format!("{}({}{}", calls.join("("), canonical_name(innermost), ")".repeat(calls.len()))
            .into();
    }
    let is_header = typed.get(..HEADER.len()).is_some_and(|prefix| prefix.eq_ignore_ascii_case(HEADER));
    if is_header { typed.to_ascii_lowercase().into() } else { typed.into() }
}

/// Whether a name is one that only a policy can work out, so that no caller may supply it.
pub fn is_reserved(name: &str) -> bool {
    name.starts_with(PARAM) || name.contains(['(', ')'])
}

/// Whether values under this name are masked wherever they are shown.
pub fn is_secret(name: &str) -> bool {
    AttributeName::parse(name).is_secret()
}
