//! An answer that Ropeline gives itself.
//!
//! The usual answer to a decided request is only a status, a few numbers and a JSON body. It stays in that form, so
//! that a server can write it with no map of headers. Whatever adds anything else turns it into a [`Response`].

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};

use super::headers::{Figures, add_ietf_headers, retry_after_seconds};
use crate::{Decision, Policy};

/// Room for the headers of a refusal.
const HEADER_CAPACITY: usize = 6;

/// The headers of a JSON answer that no cache may keep.
static JSON_HEADERS: [(HeaderName, HeaderValue); 2] = [
    (CONTENT_TYPE, HeaderValue::from_static("application/json")),
    (CACHE_CONTROL, HeaderValue::from_static("no-store")),
];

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
    /// The headers that come first.
    #[inline]
    pub fn text_headers(&self) -> &'static [(HeaderName, HeaderValue)] {
        if self.json.is_empty() { &[] } else { &JSON_HEADERS }
    }

    /// Shows `visit` each of the others, in order.
    #[inline]
    pub fn visit_number_headers(&self, mut visit: impl FnMut(&HeaderName, u64)) {
        self.retry_after.into_iter().for_each(|seconds| visit(&RETRY_AFTER, seconds));
        self.figures.into_iter().for_each(|figures| figures.visit(&mut visit));
    }

    fn into_response(self) -> Response<Bytes> {
        let mut headers = HeaderMap::with_capacity(HEADER_CAPACITY);
        self.text_headers().iter().for_each(|(name, value)| drop(headers.insert(name, value.clone())));
        self.visit_number_headers(|name, number| drop(headers.insert(name, number.into())));
        let mut response = Response::new(self.json.into());
        (*response.status_mut(), *response.headers_mut()) = (self.status, headers);
        response
    }
}
