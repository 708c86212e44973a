//! The layer's own answers, for gRPC callers: status 200, no body, and the outcome in the headers.

use bytes::Bytes;
use http::header::{ACCESS_CONTROL_EXPOSE_HEADERS, CONTENT_LENGTH, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, Response, StatusCode};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::clock::millis_rounded_up;
use crate::http::Advice;
use crate::{Decision, Outcome};

const ESCAPED_IN_MESSAGES: &AsciiSet = &CONTROLS.add(b'%');

#[derive(Clone, Copy, Debug)]
pub(super) enum Code {
    InvalidArgument = 3,
    ResourceExhausted = 8,
    Internal = 13,
    Unavailable = 14,
}

/// Someone who speaks gRPC or gRPC-Web.
pub(super) struct Caller<'a> {
    content_type: &'a HeaderValue,
}

impl<'a> Caller<'a> {
    pub(super) fn of(request: &'a Parts) -> Option<Self> {
        let content_type = request.headers.get(CONTENT_TYPE)?;
        content_type.as_bytes().starts_with(b"application/grpc").then_some(Self { content_type })
    }

    /// Turns the HTTP refusal for `decision` into a gRPC one.
    pub(super) fn refusal(&self, decision: &Decision, response: &mut Response<Bytes>) {
        let code = match decision.outcome() {
            Outcome::Unavailable => Code::Unavailable,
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
    pub(super) fn error(&self, code: Code, message: &str, response: &mut Response<Bytes>) {
        *response.status_mut() = StatusCode::OK;
        response.body_mut().clear();
        let headers = response.headers_mut();
        headers.remove(CONTENT_LENGTH);
        headers.insert(CONTENT_TYPE, self.content_type.clone());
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
