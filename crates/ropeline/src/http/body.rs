//! What an entry point that sees bodies needs: whether to read one, and the ways in which that can fail.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;
use std::net::IpAddr;

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode};

use super::{HttpAttributes, HttpRequest, error_response};
use crate::attributes::source::{AttributeName, Source};
use crate::limiter::claim::RulesOnly;
use crate::store::Claims;
use crate::{Attributes, Cost, Limiter};

/// Which rules read the body of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BodyNeed {
    /// None does, so it can stream.
    None,
    /// Only shadow rules do, so no fault of the body may show.
    Shadow,
    /// An enforced rule does.
    Enforced,
}

impl BodyNeed {
    /// Tries the rules on the request's head, and charges nothing.
    pub async fn of(limiter: &Limiter, request: &HttpRequest<'_>) -> Self {
        if request.check_target().is_err() {
            return Self::None;
        }
        let probe = Probe { request, was_asked: Cell::new(false) };
        // Only what an enforced rule reads is vetted.
        let vet = |name: AttributeName<'_>, _| if name.source() == Source::Body { Err(()) } else { Ok(()) };
        match limiter.claim_vetted(&probe, &RulesOnly, vet, &mut Claims::new(), None).await {
            Err(()) => Self::Enforced,
            Ok(()) if probe.was_asked.get() => Self::Shadow,
            Ok(()) => Self::None,
        }
    }

    /// Which rules count the request's `llm.` names. It charges nothing.
    pub async fn of_llm(limiter: &Limiter, request: &impl HttpAttributes) -> Self {
        if !limiter.policy().names_llm || request.http().check_target().is_err() {
            return Self::None;
        }
        let (mut claims, mut booking) = (Claims::new(), limiter.booking(false));
        limiter.claim_booked(request, &Cost::default(), &mut claims, Some(&mut booking)).await;
        let rules = booking.rules.iter().filter(|rule| rule.names_llm());
        let counted = rules.flat_map(|rule| claims.iter().filter(|claim| claim.key == rule.key));
        let needs = counted.map(|claim| if claim.quota.rule.shadow { Self::Shadow } else { Self::Enforced });
        needs.max().unwrap_or(Self::None)
    }
}

/// A request that notes whether it is asked for a field of its body.
struct Probe<'a> {
    request: &'a HttpRequest<'a>,
    was_asked: Cell<bool>,
}

impl Attributes for Probe<'_> {
    fn attribute(&self, name: &str) -> Option<Cow<'_, [u8]>> {
        self.parsed_attribute(AttributeName::parse(name))
    }

    fn parsed_attribute(&self, name: AttributeName<'_>) -> Option<Cow<'_, [u8]>> {
        self.was_asked.set(self.was_asked.get() || name.source() == Source::Body);
        self.request.parsed_attribute(name)
    }

    fn ip(&self) -> Option<IpAddr> {
        self.request.ip()
    }
}

/// Why a rule cannot have a field of the body.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BodyFault {
    /// It has more than so many bytes.
    TooLarge(usize),
    /// The bodies that are being read have taken all the memory for them.
    NoMemory,
    /// It was left unread, because no rule needed it a moment ago.
    Unread,
    /// It stopped arriving, or came too slowly.
    TooSlow,
    /// It ended early, or its framing was wrong.
    Broken,
    /// It has a `Content-Encoding`.
    Encoded,
    /// Its `charset` is one that is not read.
    UnknownCharset,
    /// Parsers could take its `Content-Type` in different ways.
    UnclearType,
    /// It is declared as JSON, and is not.
    InvalidJson,
    /// It is declared as multipart, and parsers could split it in different ways.
    InvalidMultipart,
    /// Parsers could find different values for the attribute of this name.
    AmbiguousField(String),
    /// A key reads the attribute of this name, which is a list, an object or a file.
    NotOneValue(String),
}

impl BodyFault {
    fn status_and_code(&self) -> (StatusCode, &'static str) {
        match self {
            Self::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, "body_too_large"),
            Self::NoMemory => (StatusCode::SERVICE_UNAVAILABLE, "too_many_bodies"),
            Self::Unread => (StatusCode::SERVICE_UNAVAILABLE, "rate_limiter_unavailable"),
            Self::TooSlow => (StatusCode::REQUEST_TIMEOUT, "request_timeout"),
            Self::Broken | Self::InvalidJson | Self::InvalidMultipart => {
                (StatusCode::BAD_REQUEST, "bad_request")
            }
            Self::Encoded | Self::UnknownCharset => {
                (StatusCode::UNSUPPORTED_MEDIA_TYPE, "unsupported_media_type")
            }
            Self::UnclearType | Self::AmbiguousField(_) | Self::NotOneValue(_) => {
                (StatusCode::BAD_REQUEST, "ambiguous_request")
            }
        }
    }

    pub(super) fn response(&self) -> Response<Bytes> {
        let (status, code) = self.status_and_code();
        let mut response = error_response(status, code, &self.to_string());
        if status == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
        } else if *self == Self::Encoded {
            response.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
        response
    }
}

impl fmt::Display for BodyFault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooLarge(most) => write!(out, "The request's body is over {most} bytes."),
            Self::NoMemory => out.write_str("The server is reading too many bodies. Try again in 1 second."),
            Self::Unread => out.write_str("The limits for this request have just changed. Try again."),
            Self::TooSlow => out.write_str("The request's body stopped arriving, or came too slowly."),
            Self::Broken => out.write_str("The request's body is incomplete or malformed."),
            Self::Encoded => out.write_str("Send the request's body without a Content-Encoding."),
            Self::UnknownCharset => out.write_str("Send the request's body in UTF-8."),
            Self::UnclearType => out.write_str("`Content-Type` is repeated or malformed."),
            Self::InvalidJson => out.write_str("The request's body is not valid JSON."),
            Self::InvalidMultipart => out.write_str("The request's body is not a valid multipart form."),
            Self::AmbiguousField(name) => {
                write!(out, "`{name}` can be read in more than one way. Send it once, plainly.")
            }
            Self::NotOneValue(name) => {
                write!(out, "`{name}` must be one value, not a list, an object or a file.")
            }
        }
    }
}
