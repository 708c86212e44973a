//! A client's socket, and a record of what the server is waiting for on it.
//!
//! Requests only write to the record. One timer per connection reads it now and then, which costs less
//! than a timer per request and treats both versions of HTTP alike.

use std::{
    io::{self, IoSlice},
    net::IpAddr,
    pin::{Pin, pin},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Context, Poll, Waker},
    time::Duration,
};

use http::HeaderValue;
use tokio::{
    io::{AsyncRead, AsyncWrite, Interest, ReadBuf},
    sync::OwnedSemaphorePermit,
    time::{Instant, sleep_until},
};

use super::{body::Guard, limits::Limits, transport::Transport};

/// Over HTTP/2, so short a write is a ping's answer or a farewell, and no sign that the client is reading.
const CONTROL_FRAME_BYTES: usize = 64;

pub struct Client {
    address: IpAddr,
    address_as_header: HeaderValue,
    scheme: HeaderValue,
    // Only one thread ever takes this lock: it is here because hyper upgrades only sockets that are `Send`.
    state: Mutex<State>,
    _place: OwnedSemaphorePermit,
}

struct State {
    stream: Box<dyn Transport>,
    open_requests: u32,
    /// Those of them whose answer waits for the client to widen its HTTP/2 window.
    unread_answers: u32,
    /// Nothing while the next move is the server's.
    awaited: Option<(Awaited, Instant)>,
    unable_to_write_since: Option<Instant>,
    is_shut_down: bool,
}

/// What the client has yet to do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Awaited {
    FirstHeaders,
    NextRequest,
    RestOfHeaders,
    Reading,
}

impl Client {
    pub fn new(
        stream: Box<dyn Transport>,
        address: IpAddr,
        place: OwnedSemaphorePermit,
    ) -> io::Result<Arc<Self>> {
        let address = address.to_canonical();
        let awaited = Some((Awaited::FirstHeaders, Instant::now()));
        Ok(Arc::new(Self {
            address,
            address_as_header: HeaderValue::try_from(address.to_string()).map_err(io::Error::other)?,
            scheme: HeaderValue::from_static(stream.scheme()),
            state: Mutex::new(State {
                stream,
                open_requests: 0,
                unread_answers: 0,
                awaited,
                unable_to_write_since: None,
                is_shut_down: false,
            }),
            _place: place,
        }))
    }

    pub fn address(&self) -> IpAddr {
        self.address
    }

    pub fn address_as_header(&self) -> &HeaderValue {
        &self.address_as_header
    }

    /// `http` or `https`.
    pub fn scheme(&self) -> HeaderValue {
        self.scheme.clone()
    }

    pub fn socket(self: &Arc<Self>) -> Socket {
        Socket(Arc::clone(self))
    }

    pub fn open_request(self: &Arc<Self>, is_http2: bool) -> OpenRequest {
        let mut state = self.state();
        state.open_requests += 1;
        state.awaited = None;
        OpenRequest { client: Arc::clone(self), is_http2, is_unread: false }
    }

    /// Whether the client has closed its end. hyper cannot tell while a body lies unread before the end.
    pub fn has_left(&self) -> bool {
        let state = self.state();
        let readiness = pin!(tokio::task::unconstrained(state.stream.tcp().ready(Interest::READABLE)));
        match readiness.poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(Ok(ready)) => ready.is_read_closed(),
            Poll::Ready(Err(_)) => true,
            Poll::Pending => false,
        }
    }

    /// Whether the server has written its last byte, as it has not when a tunnel takes the socket over.
    pub fn is_shut_down(&self) -> bool {
        self.state().is_shut_down
    }

    /// Completes once the client has kept the server waiting for too long, and says for what.
    pub async fn overdue(&self, limits: Limits) -> Awaited {
        // A wait that starts later cannot end sooner than this.
        let look_again = limits.header_timeout.min(limits.idle_timeout);
        loop {
            let now = Instant::now();
            let wake = match self.deadline(limits) {
                Some((deadline, awaited)) if deadline <= now => return awaited,
                Some((deadline, _)) => deadline.min(now + look_again),
                None => now + look_again,
            };
            sleep_until(wake).await;
        }
    }

    fn deadline(&self, limits: Limits) -> Option<(Instant, Awaited)> {
        let state = self.state();
        let unread = state.unable_to_write_since.map(|since| (Awaited::Reading, since));
        let (awaited, since) = unread.or(state.awaited)?;
        Some((since + awaited.allowance(limits), awaited))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Awaited {
    fn allowance(self, limits: Limits) -> Duration {
        match self {
            Self::FirstHeaders | Self::RestOfHeaders => limits.header_timeout,
            Self::NextRequest | Self::Reading => limits.idle_timeout,
        }
    }
}

impl State {
    fn note_requests(&mut self) {
        let awaited = if self.open_requests == 0 { Awaited::NextRequest } else { Awaited::Reading };
        self.awaited = (self.open_requests == self.unread_answers).then(|| (awaited, Instant::now()));
    }

    fn note_write(&mut self, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        if written.is_pending() {
            self.unable_to_write_since.get_or_insert_with(Instant::now);
        } else {
            self.unable_to_write_since = None;
            // hyper closes a request once it has buffered the last bytes, so this is still its answer.
            match (self.awaited, &written) {
                (None | Some((Awaited::FirstHeaders, _)), _) => {}
                (Some((Awaited::Reading, _)), Poll::Ready(Ok(..=CONTROL_FRAME_BYTES))) => {}
                _ => self.note_requests(),
            }
        }
        written
    }

    /// TLS holds bytes of its own, which the client may leave unread too.
    fn note_flush(&mut self, flushed: Poll<io::Result<()>>) -> Poll<io::Result<()>> {
        let since = self.unable_to_write_since;
        self.unable_to_write_since = flushed.is_pending().then(|| since.unwrap_or_else(Instant::now));
        flushed
    }
}

/// Lives from a request's headers to the end of its answer.
pub struct OpenRequest {
    pub client: Arc<Client>,
    is_http2: bool,
    is_unread: bool,
}

/// Over HTTP/2 a client can stop reading an answer while its socket stays writable. hyper then asks for no more.
impl Guard for OpenRequest {
    fn asked(&mut self, got_some: bool) {
        if self.is_http2 {
            let mut state = self.client.state();
            state.unread_answers = state.unread_answers + u32::from(got_some) - u32::from(self.is_unread);
            self.is_unread = got_some;
            state.note_requests();
        }
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        let mut state = self.client.state();
        state.open_requests -= 1;
        state.unread_answers -= u32::from(self.is_unread);
        state.note_requests();
    }
}

/// Reads from and writes to a [`Client`], keeping its record. It holds the client's place, even in a tunnel.
pub struct Socket(Arc<Client>);

impl AsyncRead for Socket {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let mut state = self.0.state();
        let read = Pin::new(&mut state.stream).poll_read(cx, buf);
        if let (Poll::Ready(_), Some((Awaited::NextRequest, _))) = (&read, state.awaited) {
            state.awaited = Some((Awaited::RestOfHeaders, Instant::now()));
        }
        read
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        let mut state = self.0.state();
        let written = Pin::new(&mut state.stream).poll_write(cx, buf);
        state.note_write(written)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let mut state = self.0.state();
        let written = Pin::new(&mut state.stream).poll_write_vectored(cx, bufs);
        state.note_write(written)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut state = self.0.state();
        let flushed = Pin::new(&mut state.stream).poll_flush(cx);
        state.note_flush(flushed)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut state = self.0.state();
        state.is_shut_down = true;
        let flushed = Pin::new(&mut state.stream).poll_shutdown(cx);
        state.note_flush(flushed)
    }
}
