//! Reads a request that can be read in only one way, and leaves every other to hyper.
//!
//! Two parsers that disagree on where a request ends invite request smuggling. So this one never rejects a request
//! and never reads a transfer coding. It uses hyper's own tokenizer, and takes a request only if all of it is here.

use std::{mem::MaybeUninit, rc::Rc};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Uri, request::Parts};
use httparse::Header;
use ropeline::unstable::http::{Headers, RequestHead};

use crate::serve::connection::{
    account::Account,
    bodies::{LazyExchange, RequestBody},
    exchange::head_size,
    incoming::Incoming,
};

pub const MAX_HEADERS: usize = 48;
/// A longer body goes through hyper, so the limits on what is read of a body need hold only there.
const MAX_BODY_BYTES: usize = 8 << 10;
/// The gateway adds headers to a request, and hyper then reuses its map for the upstream's answer, which gets more.
const HEADERS_ADDED_IN_FORWARDING: usize = 8;

/// A whole request, borrowed from the bytes that were read.
pub struct OrdinaryRequest<'a> {
    bytes: &'a Bytes,
    method: Method,
    target: &'a str,
    headers: &'a [Header<'a>],
    pub body: &'a [u8],
    /// How many of the bytes it takes.
    pub length: usize,
    pub exchange: LazyExchange<'a>,
}

impl<'a> OrdinaryRequest<'a> {
    /// Reads the request at the start of `bytes`, if it is an ordinary one.
    #[inline]
    pub fn read(
        bytes: &'a Bytes,
        room: &'a mut [MaybeUninit<Header<'a>>],
        max_header_size: usize,
        account: &'a Rc<Account>,
    ) -> Option<Self> {
        let mut parsed = httparse::Request::new(&mut []);
        let httparse::Status::Complete(head_length) = parsed.parse_with_uninit_headers(bytes, room).ok()?
        else {
            return None;
        };
        let target = parsed.path.filter(|target| is_ordinary_target(target))?;
        // An answer to HEAD has no body, and one to CONNECT starts a tunnel.
        let method = Method::from_bytes(parsed.method?.as_bytes())
            .ok()
            .filter(|it| it != Method::HEAD && it != Method::CONNECT)?;
        if parsed.version != Some(1) || head_length > max_header_size {
            return None;
        }
        let length = head_length + body_length(parsed.headers).filter(|&length| length <= MAX_BODY_BYTES)?;
        let (body, headers) = (bytes.get(head_length..length)?, &*parsed.headers);
        let exchange = LazyExchange::new(account, head_size(length, headers.len()));
        Some(Self { bytes, method, target, headers, body, length, exchange })
    }

    #[inline]
    pub fn head(&self) -> RequestHead<'_> {
        let (path, query) = match self.target.bytes().position(|byte| byte == b'?') {
            Some(mark) => (&self.target[..mark], &self.target[mark + 1..]),
            None => (self.target, ""),
        };
        RequestHead {
            method: &self.method,
            authority: None,
            path,
            query,
            headers: Headers::Lines(self.headers),
        }
    }

    /// The head as hyper would have given it. The `http` crate accepts all that is ordinary.
    #[inline]
    pub fn to_parts(&self) -> http::Result<Parts> {
        let (mut head, ()) = Request::new(()).into_parts();
        head.method = self.method.clone();
        head.uri = Uri::from_maybe_shared(self.bytes.slice_ref(self.target.as_bytes()))?;
        head.headers = HeaderMap::with_capacity(self.headers.len() + HEADERS_ADDED_IN_FORWARDING);
        for line in self.headers {
            let value = HeaderValue::from_maybe_shared(self.bytes.slice_ref(line.value))?;
            head.headers.append(HeaderName::from_bytes(line.name.as_bytes())?, value);
        }
        Ok(head)
    }

    pub fn to_body(&self) -> RequestBody {
        self.exchange.open().receive(Incoming::Whole(self.bytes.slice_ref(self.body)))
    }
}

/// Whether it is a path and a query that hyper would accept and leave as they are.
fn is_ordinary_target(target: &str) -> bool {
    let is_ordinary =
        |byte| matches!(byte, b'!' | b'$'..=b';' | b'=' | b'?'..=b'_' | b'a'..=b'z' | b'|' | b'~');
    target.starts_with('/') && target.bytes().all(is_ordinary)
}

/// It is `None` if the headers say anything else about the framing or the connection.
fn body_length(headers: &[Header<'_>]) -> Option<usize> {
    let mut length = None;
    for line in headers {
        let is = |name: &str| line.name.eq_ignore_ascii_case(name);
        let is_for_hyper = (is("transfer-encoding") || is("expect") || is("upgrade") || is("te"))
            || (is("connection") && !line.value.eq_ignore_ascii_case(b"keep-alive"))
            || (is("content-length") && length.replace(whole_number(line.value)?).is_some());
        if is_for_hyper {
            return None;
        }
    }
    Some(length.unwrap_or(0))
}

/// Digits and nothing else.
pub fn whole_number(text: &[u8]) -> Option<usize> {
    str::from_utf8(text).ok().filter(|digits| !digits.starts_with('+'))?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A request that only the lean implementation accepted would be answered where hyper gives a 400.
    #[test]
    fn the_http_crate_accepts_and_keeps_every_byte_that_is_ordinary() {
        for byte in 0..=u8::MAX {
            for target in [[b'/', byte, b'a'], [b'/', b'?', byte]] {
                if let Some(target) = str::from_utf8(&target).ok().filter(|target| is_ordinary_target(target))
                {
                    assert_eq!(Uri::try_from(target).unwrap().path_and_query().unwrap(), target);
                }
            }
            for line in [[b'a', byte, b':', b'b', b'c', b'd'], [b'a', b'b', b':', b'c', byte, b'd']] {
                let (head, mut room) = ([&line[..], b"\r\n\r\n"].concat(), [httparse::EMPTY_HEADER; 2]);
                if let Ok(httparse::Status::Complete((_, [line]))) = httparse::parse_headers(&head, &mut room)
                {
                    assert!(HeaderName::from_bytes(line.name.as_bytes()).is_ok(), "{byte}");
                    assert!(HeaderValue::from_bytes(line.value).is_ok(), "{byte}");
                }
            }
        }
    }
}
