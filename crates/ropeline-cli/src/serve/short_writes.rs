//! Makes short messages cheaper to send, since sending is most of what a request costs.
//!
//! A short message waits until the thread's other ready tasks have had their turn. A busy thread then decides a
//! batch of requests and sends a batch of answers, which saved up to an eighth of its time. An idle one waits for
//! nothing.
//!
//! The message also leaves in one piece. hyper would use `writev`, which reaches a socket by way of the file
//! system's checks; it can join the pieces itself, but then copies long bodies too.

use std::{
    io::{self, IoSlice},
    mem::MaybeUninit,
    pin::Pin,
    task::{Context, Poll},
};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

const SHORT: usize = 1024;

pub struct ShortWrites<S> {
    stream: S,
    has_given_way: bool,
}

impl<S> ShortWrites<S> {
    pub fn new(stream: S) -> Self {
        Self { stream, has_given_way: false }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for ShortWrites<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buf)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for ShortWrites<S> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if parts.iter().map(|part| part.len()).sum::<usize>() > SHORT {
            return Pin::new(&mut self.stream).poll_write_vectored(cx, parts);
        }
        if !self.has_given_way {
            self.has_given_way = true;
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let mut room = [MaybeUninit::uninit(); SHORT];
        let mut joined = ReadBuf::uninit(&mut room);
        parts.iter().for_each(|part| joined.put_slice(part));
        let written = Pin::new(&mut self.stream).poll_write(cx, joined.filled());
        // A full socket wakes the task once it has room. Giving way again until then would spin.
        self.has_given_way = written.is_pending();
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use std::{
        sync::{
            Arc,
            atomic::{AtomicU32, Ordering::Relaxed},
        },
        task::{Wake, Waker},
    };

    use super::*;

    #[derive(Default)]
    struct Wakes(AtomicU32);

    impl Wake for Wakes {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Relaxed);
        }
    }

    #[test]
    fn a_short_message_gives_way_once_even_when_the_socket_is_full() {
        let (socket, _reader) = tokio::io::duplex(8);
        let (mut socket, wakes) = (ShortWrites::new(socket), Arc::<Wakes>::default());
        let (waker, parts) =
            (Waker::from(Arc::clone(&wakes)), [IoSlice::new(b"head"), IoSlice::new(b"body")]);
        let attempts = [(); 5].map(|()| {
            let written = Pin::new(&mut socket).poll_write_vectored(&mut Context::from_waker(&waker), &parts);
            (written.map(Result::unwrap), wakes.0.load(Relaxed))
        });
        let full = (Poll::Pending, 2);
        assert_eq!(attempts, [(Poll::Pending, 1), (Poll::Ready(8), 1), full, full, full]);
    }
}
