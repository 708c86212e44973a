//! What the server answers with.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header::RETRY_AFTER};
use hyper::body::{Body, Frame, SizeHint};
use ropeline::unstable::http::error_response;

/// The 503 of a server that is momentarily full.
pub fn try_again_soon(code: &str, message: &str) -> Response<Bytes> {
    let mut response = error_response(StatusCode::SERVICE_UNAVAILABLE, code, message);
    response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
    response
}

/// What lives until a body has been sent or abandoned.
pub trait Guard: Unpin {
    /// Hears whether hyper, which has just asked for more, got something to send.
    fn asked(&mut self, _got_some: bool) {}
}

pub struct Guarded<B, G> {
    body: B,
    guard: G,
}

impl<B, G> Guarded<B, G> {
    pub fn new(body: B, guard: G) -> Self {
        Self { body, guard }
    }
}

impl<B: Body + Unpin, G: Guard> Body for Guarded<B, G> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let frame = Pin::new(&mut self.body).poll_frame(cx);
        self.guard.asked(frame.is_ready());
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
