//! A stream with bytes put back in front of it.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, ReadBuf};

/// Unlike tokio's `Chain`, it frees those bytes once they have been read.
pub struct Rewound<S> {
    unread: Bytes,
    stream: S,
}

impl<S> Rewound<S> {
    pub fn new(unread: Bytes, stream: S) -> Self {
        Self { unread, stream }
    }

    pub fn unread(&self) -> &[u8] {
        &self.unread
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Rewound<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            return Pin::new(&mut self.stream).poll_read(cx, buf);
        }
        let length = self.unread.len().min(buf.remaining());
        buf.put_slice(&self.unread[..length]);
        if length == self.unread.len() {
            self.unread = Bytes::new()
        } else {
            self.unread.advance(length)
        }
        Poll::Ready(Ok(()))
    }
}
