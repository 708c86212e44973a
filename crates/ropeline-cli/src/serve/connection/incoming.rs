//! The body of a message that is arriving, from a client or from the upstream, in either version of HTTP.

use std::{
    cell::RefCell,
    error::Error,
    pin::Pin,
    rc::{Rc, Weak},
    task::{Context, Poll},
};

use bytes::Bytes;
use h2::RecvStream;
use hyper::body::{Body, Frame, SizeHint};

use super::http2_body::Http2Body;

pub type BodyError = Box<dyn Error + Send + Sync>;

pub enum Incoming {
    /// It arrived with its head, or there is none.
    Whole(Bytes),
    Http1(hyper::body::Incoming),
    /// It ends with its connection, whether that is closed or reset.
    UntilHangUp(hyper::body::Incoming),
    Http2(Rc<RefCell<Http2Body>>),
}

/// Lets the audit of buffers reach an HTTP/2 body, whoever owns it by then.
#[derive(Default)]
pub struct Unread(Weak<RefCell<Http2Body>>);

impl Unread {
    /// See [`Http2Body::gather`]. Any other body, and one that has been dropped, takes nothing.
    pub fn gather(&self) -> usize {
        self.0.upgrade().map_or(0, |body| body.borrow_mut().gather())
    }
}

impl Incoming {
    /// Calls `body` unless the stream ended with its headers.
    pub fn http2(stream: RecvStream, body: impl FnOnce(RecvStream) -> Http2Body) -> Self {
        if stream.is_end_stream() {
            Self::Whole(Bytes::new())
        } else {
            Self::Http2(Rc::new(body(stream).into()))
        }
    }

    pub fn unread(&self) -> Unread {
        match self {
            Self::Http2(body) => Unread(Rc::downgrade(body)),
            _ => Unread::default(),
        }
    }
}

impl Body for Incoming {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        match self.get_mut() {
            Self::Http1(body) => Pin::new(body).poll_frame(cx).map_err(Into::into),
            Self::UntilHangUp(body) => Pin::new(body).poll_frame(cx).map(|frame| frame?.ok().map(Ok)),
            Self::Http2(body) => body.borrow_mut().poll_frame(cx).map_err(Into::into),
            Self::Whole(body) => {
                Poll::Ready((!body.is_empty()).then(|| Ok(Frame::data(std::mem::take(body)))))
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Http1(body) | Self::UntilHangUp(body) => body.is_end_stream(),
            Self::Http2(body) => body.borrow().has_ended(),
            Self::Whole(body) => body.is_empty(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Http1(body) | Self::UntilHangUp(body) => body.size_hint(),
            Self::Http2(body) => body.borrow().bytes_left().map(SizeHint::with_exact).unwrap_or_default(),
            Self::Whole(body) => SizeHint::with_exact(body.len() as u64),
        }
    }
}
