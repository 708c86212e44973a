//! Ropeline's own answers, for gRPC callers: status 200, no body, and the outcome in the headers.

use bytes::Bytes;
use http::header::{ACCESS_CONTROL_EXPOSE_HEADERS, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderValue, Response, StatusCode};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::response::Advice;
use super::{Headers, Rejection};
use crate::clock::millis_rounded_up;
use crate::{Decision, Outcome};

const ESCAPED_IN_MESSAGES: &AsciiSet = &CONTROLS.add(b'%');

#[derive(Clone, Copy, Debug)]
pub(crate) enum Code {
    InvalidArgument = 3,
    ResourceExhausted = 8,
    Internal = 13,
    Unavailable = 14,
}

/// Someone who speaks gRPC or gRPC-Web.
#[derive(Debug)]
pub struct Caller<'a> {
    content_type: &'a [u8],
}

impl<'a> Caller<'a> {
    /// The sender of a request with these headers, if it is a gRPC call.
    pub fn of(request: impl Into<Headers<'a>>) -> Option<Self> {
        let content_type = request.into().first(CONTENT_TYPE)?;
        content_type.starts_with(b"application/grpc").then_some(Self { content_type })
    }

    /// Turns the HTTP answer to a rejected request into a gRPC one.
    pub fn reject(&self, rejection: &Rejection, response: &mut Response<Bytes>) {
        match rejection {
            Rejection::Refused(decision) => self.refusal(decision, response),
            Rejection::Ambiguous(fault) => {
                let code = match response.status() {
                    StatusCode::PAYLOAD_TOO_LARGE => Code::ResourceExhausted,
                    StatusCode::SERVICE_UNAVAILABLE => Code::Unavailable,
                    _ => Code::InvalidArgument,
                };
                self.error(code, &fault.to_string(), response);
            }
        }
    }

    fn refusal(&self, decision: &Decision, response: &mut Response<Bytes>) {
        let code = match decision.outcome() {
            Outcome::Unavailable | Outcome::QueueFull => Code::Unavailable,
            _ => Code::ResourceExhausted,
        };
        self.error(code, &Advice(decision).to_string(), response);
        // A client with a retry policy waits exactly this long, and reads a negative number as "never".
        let milliseconds = decision
            .retry_after()
            .map_or(-1, |wait| i32::try_from(millis_rounded_up(wait)).unwrap_or(i32::MAX));
        response.headers_mut().insert("grpc-retry-pushback-ms", milliseconds.into());
    }

    /// Turns an HTTP error into a gRPC one. Its headers become metadata.
    pub(crate) fn error(&self, code: Code, message: &str, response: &mut Response<Bytes>) {
        *response.status_mut() = StatusCode::OK;
        response.body_mut().clear();
        let headers = response.headers_mut();
        headers.remove(CONTENT_LENGTH);
        if let Ok(content_type) = HeaderValue::from_bytes(self.content_type) {
            headers.insert(CONTENT_TYPE, content_type);
        }
        headers.insert("grpc-status", (code as u16).into());
        if let Ok(message) = utf8_percent_encode(message, ESCAPED_IN_MESSAGES).to_string().try_into() {
            headers.insert("grpc-message", message);
        }
        if headers.contains_key(ACCESS_CONTROL_EXPOSE_HEADERS) {
            let names = HeaderValue::from_static("grpc-status, grpc-message, grpc-retry-pushback-ms");
            headers.append(ACCESS_CONTROL_EXPOSE_HEADERS, names);
        }
    }
}
