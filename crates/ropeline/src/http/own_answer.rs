//! An answer that Ropeline gives itself.
//!
//! The usual answer to a decided request is only a status, a few numbers and a JSON body. It stays in that form, so
//! that a server can write it with no map of headers. Whatever adds anything else turns it into a [`Response`].

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};

use super::headers::{Figures, add_ietf_headers, retry_after_seconds};
use crate::{Decision, Policy};

/// Room for the headers of a refusal.
const HEADER_CAPACITY: usize = 6;

/// An answer in either form.
#[derive(Debug, Default)]
pub struct OwnAnswer {
    plain: PlainAnswer,
    /// Once this is present, it is the whole answer.
    response: Option<Box<Response<Bytes>>>,
}

/// An answer in its short form.
#[derive(Debug, Default)]
pub struct PlainAnswer {
    /// It is always one that has a reason phrase.
    pub status: StatusCode,
    /// It is empty if there is no body.
    pub json: Vec<u8>,
    retry_after: Option<u64>,
    figures: Option<Figures>,
}

impl OwnAnswer {
    /// An answer with the decision's `Retry-After` and rate limit headers.
    #[inline]
    pub(super) fn decided(status: StatusCode, json: Vec<u8>, decision: &Decision, policy: &Policy) -> Self {
        let (retry_after, figures) = (retry_after_seconds(decision), Figures::of(decision, policy));
        let mut answer = Self { plain: PlainAnswer { status, json, retry_after, figures }, response: None };
        if policy.headers.ietf_10 {
            add_ietf_headers(decision, answer.response_mut().headers_mut());
        }
        answer
    }

    pub(super) fn json(status: StatusCode, json: Vec<u8>) -> Self {
        Self { plain: PlainAnswer { status, json, ..PlainAnswer::default() }, response: None }
    }

    /// The status, in either form.
    pub fn status(&self) -> StatusCode {
        self.response.as_ref().map_or(self.plain.status, |response| response.status())
    }

    /// The answer in its short form, if it still has that.
    #[inline]
    pub fn as_plain(&self) -> Option<&PlainAnswer> {
        self.response.is_none().then_some(&self.plain)
    }

    /// Gives up the short form, so that anything can be changed.
    pub fn response_mut(&mut self) -> &mut Response<Bytes> {
        self.response.get_or_insert_with(|| Box::new(std::mem::take(&mut self.plain).into_response()))
    }

    /// The answer for any server.
    pub fn into_response(self) -> Response<Bytes> {
        self.response.map_or_else(|| self.plain.into_response(), |response| *response)
    }
}

impl From<Response<Bytes>> for OwnAnswer {
    fn from(response: Response<Bytes>) -> Self {
        Self { plain: PlainAnswer::default(), response: Some(Box::new(response)) }
    }
}

impl PlainAnswer {
    /// Shows `visit` the name and the value of each header, in order. The names are constants, so that the
    /// compiler can copy each in a few instructions.
    #[inline(always)]
    pub fn visit_headers(&self, mut visit: impl FnMut(&'static str, &str)) {
        if !self.json.is_empty() {
            visit("content-type", "application/json");
            visit("cache-control", "no-store");
        }
        if let Some(seconds) = self.retry_after {
            visit("retry-after", itoa::Buffer::new().format(seconds));
        }
        if let Some(figures) = self.figures {
            figures.visit(
                #[inline(always)]
                |name, number| visit(name, itoa::Buffer::new().format(number)),
            );
        }
    }

    fn into_response(self) -> Response<Bytes> {
        let mut headers = HeaderMap::with_capacity(HEADER_CAPACITY);
        self.visit_headers(|name, value| {
            if let Ok(value) = HeaderValue::from_str(value) {
                headers.insert(HeaderName::from_static(name), value);
            }
        });
        let mut response = Response::new(self.json.into());
        (*response.status_mut(), *response.headers_mut()) = (self.status, headers);
        response
    }
}
