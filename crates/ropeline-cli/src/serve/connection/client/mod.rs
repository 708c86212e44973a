//! A client's socket, and the timeouts that apply to it.
//!
//! Requests and socket calls record what the server is waiting for, and since when. One timer per connection
//! checks that record periodically. This costs less than a timer per request, and works for both versions of
//! HTTP.
//!
//! Over HTTP/2, bytes on the socket prove nothing, since they may be pings or settings. There only requests, and
//! the pieces of answers that the client takes, count as activity.

mod socket;

use std::{
    io,
    net::IpAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::Poll,
    time::Duration,
};

use http::HeaderValue;
use tokio::time::{Instant, sleep_until};

pub use self::socket::Socket;
use super::{slots::Slot, transport::Transport};
use crate::serve::limits::Limits;

pub struct Client {
    address: IpAddr,
    address_as_header: HeaderValue,
    scheme: HeaderValue,
    // Only one thread ever takes this lock. It exists because hyper upgrades only sockets that are `Send`.
    state: Mutex<ClientState>,
    slot: Slot,
    max_header_size: usize,
}

struct ClientState {
    stream: Box<dyn Transport>,
    is_http2: bool,
    open_requests: u32,
    /// The open requests of which an HTTP/2 client has yet to take a piece of the response.
    stalled_responses: u32,
    /// What the server is waiting for, and since when. It is `None` while the client is waiting for the
    /// server.
    awaited: Option<(Awaited, Instant)>,
    write_blocked_since: Option<Instant>,
    /// How many bytes have arrived of headers that have not ended.
    unfinished_headers: usize,
    /// When those began, over HTTP/2. They may never make a request, so they do not interrupt `awaited`.
    http2_headers_since: Option<Instant>,
    is_shut_down: bool,
}

/// What the server is waiting for the client to send or do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Awaited {
    FirstHeaders,
    NextRequest,
    RestOfHeaders,
    ResponseRead,
}

impl Client {
    pub fn new(
        stream: Box<dyn Transport>,
        address: IpAddr,
        slot: Slot,
        limits: Limits,
    ) -> io::Result<Arc<Self>> {
        let address = address.to_canonical();
        let awaited = Some((Awaited::FirstHeaders, Instant::now()));
        Ok(Arc::new(Self {
            address,
            address_as_header: HeaderValue::try_from(address.to_string()).map_err(io::Error::other)?,
            scheme: HeaderValue::from_static(stream.scheme()),
            state: Mutex::new(ClientState {
                stream,
                is_http2: false,
                open_requests: 0,
                stalled_responses: 0,
                awaited,
                write_blocked_since: None,
                unfinished_headers: 0,
                http2_headers_since: None,
                is_shut_down: false,
            }),
            slot,
            max_header_size: limits.max_header_size,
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

    pub fn slot(&self) -> &Slot {
        &self.slot
    }

    pub fn start_http2(&self) {
        let mut state = self.state();
        (state.is_http2, state.unfinished_headers) = (true, 0);
    }

    /// A request is open from the arrival of its headers until the last of its response has been written.
    pub fn open_request(&self) {
        let mut state = self.state();
        state.open_requests += 1;
        state.awaited = None;
        match &mut state.http2_headers_since {
            // These are the headers of a later request, which began in the same read.
            Some(since) => *since = Instant::now(),
            None => state.unfinished_headers = 0,
        }
        self.slot.status().set_idle(false);
    }

    pub fn close_request(&self) {
        let mut state = self.state();
        state.open_requests -= 1;
        state.update_awaited();
        self.slot.status().set_idle(state.open_requests == 0);
    }

    /// Counts one more, or one fewer, of the open requests as waiting for an HTTP/2 client to read. Such a
    /// client can stop reading a response while its socket stays writable.
    pub fn set_stalled(&self, is_stalled: bool) {
        let mut state = self.state();
        state.stalled_responses =
            if is_stalled { state.stalled_responses + 1 } else { state.stalled_responses - 1 };
        state.update_awaited();
    }

    /// Notes that an HTTP/2 client has taken part of a response.
    pub fn note_reading(&self) {
        self.state().update_awaited();
    }

    pub fn unfinished_headers(&self) -> usize {
        self.state().unfinished_headers.min(self.max_header_size)
    }

    pub fn set_unfinished_headers(&self, bytes: usize) {
        let mut state = self.state();
        state.unfinished_headers = bytes;
        state.http2_headers_since =
            (bytes > 0).then(|| state.http2_headers_since.unwrap_or_else(Instant::now));
    }

    /// Whether the client has closed its end. hyper cannot detect that while part of a request body is still
    /// unread.
    pub fn has_disconnected(&self) -> bool {
        self.state().stream.has_closed()
    }

    /// Whether the server has shut down its sending half. This is false when a tunnel has taken over the
    /// socket.
    pub fn is_shut_down(&self) -> bool {
        self.state().is_shut_down
    }

    /// Completes when the client has exceeded a timeout, and returns what the server was waiting for.
    ///
    /// It also completes for a client that has left in the middle of a request. HTTP/1.1 stops reading once bytes
    /// of a further request have arrived, so nothing else would notice while the answer stays quiet.
    pub async fn timed_out(&self, limits: &Limits) -> Awaited {
        // A timeout that starts during the sleep lasts at least this long, so it cannot be missed.
        let recheck_interval = limits.header_timeout.min(limits.idle_timeout);
        let mut was_disconnected = false;
        loop {
            let now = Instant::now();
            let wake = match self.deadline(limits) {
                Some((deadline, awaited)) if deadline <= now => return awaited,
                Some((deadline, _)) => deadline.min(now + recheck_interval),
                None if was_disconnected => return Awaited::ResponseRead,
                None => {
                    // A client that has closed only its sending half gets one more interval to read its answer.
                    was_disconnected = self.has_disconnected();
                    now + recheck_interval
                }
            };
            sleep_until(wake).await;
        }
    }

    fn deadline(&self, limits: &Limits) -> Option<(Instant, Awaited)> {
        let state = self.state();
        let blocked = state.write_blocked_since.map(|since| (Awaited::ResponseRead, since));
        let deadline = |(awaited, since): (Awaited, Instant)| (since + awaited.timeout(limits), awaited);
        if !state.is_http2 {
            return blocked.or(state.awaited).map(deadline);
        }
        let headers = state.http2_headers_since.filter(|_| state.open_requests == 0);
        let waits = [blocked, state.awaited, headers.map(|since| (Awaited::RestOfHeaders, since))];
        waits.into_iter().flatten().map(deadline).min_by_key(|(deadline, _)| *deadline)
    }

    fn state(&self) -> MutexGuard<'_, ClientState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Awaited {
    fn timeout(self, limits: &Limits) -> Duration {
        match self {
            Self::FirstHeaders | Self::RestOfHeaders => limits.header_timeout,
            Self::NextRequest | Self::ResponseRead => limits.idle_timeout,
        }
    }
}

impl ClientState {
    fn update_awaited(&mut self) {
        let awaited = if self.open_requests == 0 { Awaited::NextRequest } else { Awaited::ResponseRead };
        self.awaited = (self.open_requests == self.stalled_responses).then(|| (awaited, Instant::now()));
    }

    fn record_http1_read(&mut self, bytes: usize) {
        match self.awaited {
            Some((Awaited::NextRequest, _)) => {
                (self.awaited, self.unfinished_headers) =
                    (Some((Awaited::RestOfHeaders, Instant::now())), bytes);
            }
            Some((Awaited::FirstHeaders | Awaited::RestOfHeaders, _)) => {
                self.unfinished_headers = self.unfinished_headers.saturating_add(bytes);
            }
            Some((Awaited::ResponseRead, _)) | None => {}
        }
    }

    fn record_write(&mut self, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        if written.is_pending() {
            self.write_blocked_since.get_or_insert_with(Instant::now);
        } else {
            self.write_blocked_since = None;
            // hyper can write a response's head or last bytes after its request has closed.
            if !self.is_http2 && !matches!(self.awaited, None | Some((Awaited::FirstHeaders, _))) {
                self.update_awaited();
            }
        }
        written
    }

    /// TLS buffers output of its own, so a pending flush also means that the client is not reading.
    fn record_flush(&mut self, flushed: Poll<io::Result<()>>) -> Poll<io::Result<()>> {
        let since = self.write_blocked_since;
        self.write_blocked_since = flushed.is_pending().then(|| since.unwrap_or_else(Instant::now));
        flushed
    }
}
