//! Serves requests through hyper, until the connection ends or is idle again.

use std::{
    cell::Cell,
    convert::Infallible,
    future::{poll_fn, ready},
    io::{self, IoSlice},
    pin::Pin,
    sync::Arc,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::{FutureExt, future::Either};
use http::{Request, Version};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::{Connection, Handover};
use crate::serve::{
    connection::{
        client::Socket,
        incoming::Incoming,
        short_reads::{READ_BUFFER_BYTES, ShortReads},
        write_batching::BatchedWrites,
    },
    listener::rewound::Rewound,
    role::Role,
};

/// hyper writes an answer only to a request that it has read. It frames one alike for this and any ordinary request.
const STAND_IN_REQUEST: &[u8] = b"GET / HTTP/1.1\r\n\r\n";

impl Connection<'_> {
    /// Returns the bytes that hyper has not used, or `None` when the connection has ended.
    pub(super) async fn serve_full(
        &self,
        Handover { unread, answer }: Handover,
    ) -> io::Result<Option<Bytes>> {
        let has_answer = answer.is_some();
        let unread = if has_answer { [STAND_IN_REQUEST, &unread].concat().into() } else { unread };
        let (answer, requests, is_writing) =
            (Cell::new(answer), Cell::new(0_u64), Arc::<AtomicBool>::default());
        // hyper remembers the version of the last request, and answers a malformed one in that.
        let version = Cell::new(Version::HTTP_11);
        let service = service_fn(|request: Request<_>| {
            requests.update(|count| count + 1);
            version.set(request.version());
            let answer = match answer.take() {
                Some(answer) => Either::Left(ready(*answer)),
                None => Either::Right(self.requests.answer(request.map(Incoming::Http1))),
            };
            answer.map(Ok::<_, Infallible>)
        });
        let io = Watched {
            reader: ShortReads(Rewound::new(unread, self.client.socket())),
            writer: BatchedWrites::new(self.client.socket()),
            is_writing: Arc::clone(&is_writing),
        };
        let mut hyper = self.settings().serve_connection(TokioIo::new(io), service).with_upgrades();
        let is_idle = || {
            self.may_be_lean()
                && requests.get() > 0
                && version.get() == Version::HTTP_11
                && self.requests.account.is_between_requests()
                && !(is_writing.load(Relaxed) || self.is_closing.get() || self.client.is_shut_down())
        };
        let mut was_told_to_close = false;
        let has_ended = poll_fn(|cx| {
            // hyper also returns early to let other tasks run, so it must be found idle twice in a row.
            let mut idle_after = None;
            loop {
                match Pin::new(&mut hyper).poll(cx) {
                    Poll::Ready(ended) => return Poll::Ready(ended.map(|()| true)),
                    // Told before it has read a request, hyper would close at once and lose the answer.
                    Poll::Pending
                        if self.is_closing.get()
                            && !was_told_to_close
                            && (requests.get() > 0 || !has_answer) =>
                    {
                        was_told_to_close = true;
                        Pin::new(&mut hyper).graceful_shutdown();
                    }
                    Poll::Pending if !is_idle() => return Poll::Pending,
                    Poll::Pending if idle_after.replace(requests.get()) == Some(requests.get()) => {
                        return Poll::Ready(Ok(false));
                    }
                    Poll::Pending => {}
                }
            }
        });
        if has_ended.await.map_err(io::Error::other)? {
            return Ok(None);
        }
        Ok(hyper
            .into_parts()
            .map(|parts| [&parts.read_buf, parts.io.inner().reader.0.unread()].concat().into()))
    }

    fn settings(&self) -> http1::Builder {
        let mut settings = http1::Builder::new();
        // This bounds what hyper holds of a response too, which would otherwise be 400 KiB.
        settings.max_buf_size(self.limits.max_header_size.max(READ_BUFFER_BYTES) + 1);
        settings.max_header_size(self.limits.max_header_size).header_read_timeout(None);
        // Tools such as `nc` close their sending half right after the request. Only the admin listener allows
        // that: the others can queue a request, and must treat a half-close as a disconnect.
        settings.half_close(self.requests.role == Role::Admin);
        settings
    }
}

/// hyper's stream, which tells whether hyper has bytes left to write.
struct Watched {
    reader: ShortReads<Rewound<Socket>>,
    writer: BatchedWrites<Socket>,
    is_writing: Arc<AtomicBool>,
}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.reader).poll_read(cx, buf)
    }
}

impl AsyncWrite for Watched {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.is_writing.store(true, Relaxed);
        Pin::new(&mut self.writer).poll_write_vectored(cx, parts)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// hyper flushes the stream only once it has written all that it holds.
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flushed = Pin::new(&mut self.writer).poll_flush(cx);
        self.is_writing.store(flushed.is_pending(), Relaxed);
        flushed
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.writer).poll_shutdown(cx)
    }
}
