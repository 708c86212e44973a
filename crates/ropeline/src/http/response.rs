//! The answers that Ropeline writes itself: refusals and errors.

use std::fmt;

use bytes::Bytes;
use http::header::RETRY_AFTER;
use http::{HeaderValue, Response, StatusCode};
use serde::Serialize;

use super::body::BodyFault;
use super::headers::{add_headers, retry_after_seconds};
use super::{OwnAnswer, cors, json};
use crate::{Decision, Outcome, Policy};

/// A request that Ropeline cannot read, or that the upstream could read differently.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BadRequest {
    /// The path holds a `..` segment.
    ParentSegment,
    /// The attribute of this name was sent several times, with different values.
    DifferingRepeats(String),
    /// The host holds more than a name and a port.
    MalformedHost,
    /// A proxy's call lacks a header that describes the request, or that header is not in its usual form.
    Undescribed(&'static str),
    /// A rule needs a field of the body, and cannot have it.
    Body(BodyFault),
}

impl BadRequest {
    /// The error that explains it.
    pub fn response(&self) -> Response<Bytes> {
        match self {
            Self::Body(fault) => fault.response(),
            _ => error_response(StatusCode::BAD_REQUEST, "ambiguous_request", &self.to_string()),
        }
    }
}

impl fmt::Display for BadRequest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ParentSegment => {
                formatter.write_str("`path` holds a `..` segment. Send the resolved path.")
            }
            Self::Body(fault) => fault.fmt(formatter),
            Self::MalformedHost => formatter.write_str("`host` holds more than a name and a port."),
            Self::Undescribed(name) => write!(formatter, "`{name}` is missing or malformed."),
            Self::DifferingRepeats(name) => {
                write!(formatter, "`{name}` is repeated with different values. Send it once.")
            }
        }
    }
}

impl std::error::Error for BadRequest {}

/// The answer of `/v1/check`, which is the decision with its ticket.
#[inline]
pub fn check_answer(decision: &Decision, ticket: Option<&str>, policy: &Policy) -> OwnAnswer {
    let body = |error: Option<&'static str>| {
        let mut json = json::body(decision, error);
        json::add_ticket(&mut json, ticket);
        json
    };
    match decision.is_allowed() {
        true => OwnAnswer::decided(StatusCode::OK, body(None), decision, policy),
        false => refusal_with(decision, policy, None, body),
    }
}

/// The 429 or 503 for a decision that did not allow. `origin` is the request's `Origin` header.
#[inline]
pub fn refusal(decision: &Decision, policy: &Policy, origin: Option<&HeaderValue>) -> OwnAnswer {
    refusal_with(decision, policy, origin, |error| json::body(decision, error))
}

fn refusal_with(
    decision: &Decision,
    policy: &Policy,
    origin: Option<&HeaderValue>,
    body: impl FnOnce(Option<&'static str>) -> Vec<u8>,
) -> OwnAnswer {
    let (status, error) = match decision.outcome() {
        Outcome::QueueFull => return queue_full(decision, policy, origin).into(),
        Outcome::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "rate_limiter_unavailable"),
        _ => (StatusCode::TOO_MANY_REQUESTS, "rate_limit_exceeded"),
    };
    let mut answer = OwnAnswer::decided(status, body(Some(error)), decision, policy);
    if origin.is_some() {
        cors::share_refusal(policy, origin, answer.response_mut().headers_mut());
    }
    answer
}

/// The server is at fault and not a limit, so the body is a plain error.
fn queue_full(decision: &Decision, policy: &Policy, origin: Option<&HeaderValue>) -> Response<Bytes> {
    let message = "Too many requests are waiting for their turn.";
    let mut response = error_response(StatusCode::SERVICE_UNAVAILABLE, "queue_full", message);
    response.headers_mut().extend(retry_after_seconds(decision).map(|seconds| (RETRY_AFTER, seconds.into())));
    add_headers(decision, policy, origin, response.headers_mut());
    response
}

/// An error: `code` is for programs, `message` for people.
pub fn error_response(status: StatusCode, code: &str, message: &str) -> Response<Bytes> {
    #[derive(Serialize)]
    struct Body<'a> {
        error: &'a str,
        message: &'a str,
    }

    json_response(status, &Body { error: code, message })
}

/// A JSON answer that no cache may keep.
pub fn json_response(status: StatusCode, body: &impl Serialize) -> Response<Bytes> {
    match serde_json::to_vec(body) {
        Ok(json) => OwnAnswer::json(status, json).into_response(),
        Err(error) => error_response(StatusCode::INTERNAL_SERVER_ERROR, "internal_error", &error.to_string()),
    }
}

/// What a refused caller should do next, written straight into the body.
pub(crate) struct Advice<'a>(pub(crate) &'a Decision);

impl Advice<'_> {
    /// Gives `write` the text in pieces. Formatting it would cost a 429 several hundred instructions.
    #[inline]
    pub(super) fn write(&self, mut write: impl FnMut(&str)) {
        write(match self.0.outcome() {
            Outcome::Unavailable => "The rate limiter is unavailable.",
            Outcome::TooCostly if self.0.limit() == Some(0) => "Requests like this one are not allowed.",
            Outcome::TooCostly => "This request costs more than the limit ever allows.",
            _ => "Too many requests.",
        });
        let Some(seconds) = retry_after_seconds(self.0) else { return write(" Waiting will not help.") };
        write(" Try again in ");
        write(itoa::Buffer::new().format(seconds));
        write(if seconds == 1 { " second." } else { " seconds." });
    }
}

impl fmt::Display for Advice<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut result = Ok(());
        self.write(|piece| result = result.and_then(|()| formatter.write_str(piece)));
        result
    }
}
