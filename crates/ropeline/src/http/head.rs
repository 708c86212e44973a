//! A request's line and headers, borrowed from whichever parser has read them.

use std::slice;

use http::header::{AsHeaderName, ORIGIN, ValueIter};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Uri};

use super::host::authority;
use crate::Policy;

/// What precedes a request's body.
#[derive(Clone, Copy)]
#[allow(missing_debug_implementations, reason = "the headers and the query hold API keys")]
pub struct RequestHead<'a> {
    /// As it was sent.
    pub method: &'a Method,
    /// The host and port, if the target names them.
    pub authority: Option<&'a [u8]>,
    /// As it was sent, and not yet in its normal form.
    pub path: &'a str,
    /// Without the `?`, and empty if there is none.
    pub query: &'a str,
    /// All of them, `Host` included.
    pub headers: Headers<'a>,
}

impl<'a> RequestHead<'a> {
    /// Borrows the parts of an `http` request.
    pub fn new(method: &'a Method, uri: &'a Uri, headers: &'a HeaderMap) -> Self {
        let (path, query) = (uri.path(), uri.query().unwrap_or_default());
        Self { method, authority: authority(uri), path, query, headers: headers.into() }
    }
}

impl<'a> From<&'a Parts> for RequestHead<'a> {
    fn from(head: &'a Parts) -> Self {
        Self::new(&head.method, &head.uri, &head.headers)
    }
}

/// A request's headers.
#[derive(Clone, Copy)]
#[allow(missing_debug_implementations, reason = "they hold API keys")]
pub enum Headers<'a> {
    /// Those of an `http` request.
    Map(&'a HeaderMap),
    /// The lines as they arrived. A decision reads few of them, so searching costs less than building a map.
    Lines(&'a [httparse::Header<'a>]),
}

impl<'a> From<&'a HeaderMap> for Headers<'a> {
    fn from(map: &'a HeaderMap) -> Self {
        Self::Map(map)
    }
}

impl<'a> Headers<'a> {
    /// The value of each line with this name, in order.
    #[inline]
    pub fn all<N: AsHeaderName + AsRef<str>>(self, name: N) -> impl DoubleEndedIterator<Item = &'a [u8]> {
        match self {
            Self::Map(map) => Values::Mapped(map.get_all(name).iter()),
            Self::Lines(lines) => Values::Searched(lines.iter(), name),
        }
    }

    /// The value of the first line with this name.
    #[inline]
    pub fn first(self, name: impl AsHeaderName + AsRef<str>) -> Option<&'a [u8]> {
        self.all(name).next()
    }

    /// Whether any line has this name.
    #[inline]
    pub fn has(self, name: impl AsHeaderName + AsRef<str>) -> bool {
        self.first(name).is_some()
    }

    /// The `Origin` header, if the policy has any use for it.
    #[inline]
    pub fn origin(self, policy: &Policy) -> Option<HeaderValue> {
        if policy.cors_origins.is_empty() { None } else { HeaderValue::from_bytes(self.first(ORIGIN)?).ok() }
    }

    /// It is false only if no name stands on two lines.
    #[inline]
    pub(super) fn may_repeat(self) -> bool {
        match self {
            Self::Map(map) => map.len() > map.keys_len(),
            Self::Lines(lines) => {
                // Equal names have the same length and last letter, and so set the same bit.
                let mut seen = 0_u128;
                lines.iter().any(|line| {
                    let last = line.name.bytes().next_back().unwrap_or_default().to_ascii_lowercase();
                    let bit = 1 << ((line.name.len() * 29 + usize::from(last)) % 128);
                    let before = seen;
                    seen |= bit;
                    before == seen
                })
            }
        }
    }
}

enum Values<'a, N> {
    Mapped(ValueIter<'a, HeaderValue>),
    Searched(slice::Iter<'a, httparse::Header<'a>>, N),
}

impl<'a, N: AsRef<str>> Iterator for Values<'a, N> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        match self {
            Self::Mapped(values) => values.next().map(HeaderValue::as_bytes),
            Self::Searched(lines, name) => lines.find_map(|line| value_if_named(line, name.as_ref())),
        }
    }
}

impl<N: AsRef<str>> DoubleEndedIterator for Values<'_, N> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        match self {
            Self::Mapped(values) => values.next_back().map(HeaderValue::as_bytes),
            Self::Searched(lines, name) => lines.rev().find_map(|line| value_if_named(line, name.as_ref())),
        }
    }
}

#[inline(always)]
fn value_if_named<'a>(line: &httparse::Header<'a>, name: &str) -> Option<&'a [u8]> {
    line.name.eq_ignore_ascii_case(name).then_some(line.value)
}
