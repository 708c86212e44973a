//! Speaks [HTTP/1.1](http1) or HTTP/2 on one connection, until the client disconnects or times out, or the server stops.

use std::{
    cell::Cell,
    io,
    pin::{Pin, pin},
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use futures_util::FutureExt;
use http::{Request, Response, StatusCode};
use tokio::{net::TcpStream, select, time::timeout};

use super::{Accepted, frames::FrameReader, http1, http2_server, listening_socket::Stream, rewound::Rewound};
use crate::serve::{
    connection::{
        account::Account,
        bodies::{self, Answering, ResponseBody},
        client::Client,
        drain_body::announce_close,
        http2,
        incoming::Incoming,
        lazy_poll::poll_on_wake,
        slots::Slot,
        transport::Transport,
        write_batching::BatchedWrites,
    },
    limits::Limits,
    process::shutdown::Phase,
    role::Role,
    worker::{AnswerBody, Worker},
};

pub(super) type Answer = Response<ResponseBody<AnswerBody>>;

/// The first bytes of the HTTP/2 preface. No HTTP/1.1 request starts with them.
const HTTP2_PREFACE_START: &[u8] = b"PRI ";

/// How long the server waits on a connection that it is about to close.
pub(super) const CLOSE_GRACE: Duration = Duration::from_secs(1);

/// How long a connection that found no room may stay, whatever it sends.
const OVERFLOW_LIFETIME: Duration = Duration::from_secs(5);

/// What answers the requests of one connection, in either version of HTTP.
pub(super) struct Requests<'a> {
    pub worker: &'a Rc<Worker>,
    pub account: &'a Rc<Account>,
    pub role: Role,
}

/// Serves one connection, until it ends or must give way.
pub fn serve(worker: Rc<Worker>, accepted: Accepted) -> impl Future<Output = ()> {
    let (status, is_overflow) = (Arc::clone(accepted.slot.status()), accepted.slot.is_overflow());
    // The box is freed once the connection is open, and so takes no room in an idle one.
    let opening = Box::pin(open(Rc::clone(&worker), accepted));
    async move {
        let must_close = async {
            if is_overflow {
                let _ = Box::pin(timeout(OVERFLOW_LIFETIME, status.must_close())).await;
            } else {
                status.must_close().await;
            }
        };
        select! {
            biased;
            () = poll_on_wake(must_close) => {}
            // An error means that the client disconnected or did not speak HTTP, which is not worth logging.
            _ = speak_http(&worker, opening) => {}
        }
    }
}

/// A connection on which the client has begun to speak.
struct Opened {
    client: Arc<Client>,
    role: Role,
    start: Bytes,
}

/// Shakes hands if there is TLS, and waits for the first bytes.
async fn open(worker: Rc<Worker>, accepted: Accepted) -> io::Result<Opened> {
    let Accepted { stream, peer, role, tls, slot } = accepted;
    let limits = limits_of(&worker, &slot);
    let opening = async {
        let stream: Box<dyn Transport> = match (stream, tls) {
            (Stream::Tcp(stream), None) => Box::new(TcpStream::from_std(stream)?),
            // The handshake's state takes kilobytes, so it is boxed to keep it out of a plain connection.
            (Stream::Tcp(stream), Some(tls)) => {
                Box::new(Box::pin(tls.handshake(TcpStream::from_std(stream)?, limits.header_timeout)).await?)
            }
            #[cfg(unix)]
            (Stream::Unix(stream), _) => Box::new(tokio::net::UnixStream::from_std(stream)?),
        };
        let client = Client::new(stream, peer, slot, limits)?;
        let start = select! {
            biased;
            start = read_start(&client) => start?,
            _ = client.timed_out(&limits) => return Err(io::ErrorKind::TimedOut.into()),
        };
        Ok(Opened { client, role, start })
    };
    // During shutdown, a client that has only just connected still gets a moment to start its request.
    let drain_grace_over = async {
        worker.lifecycle.reached(Phase::Draining).await;
        tokio::time::sleep(CLOSE_GRACE).await;
    };
    select! {
        biased;
        opened = opening => opened,
        () = drain_grace_over => Err(io::ErrorKind::TimedOut.into()),
    }
}

fn limits_of(worker: &Worker, slot: &Slot) -> Limits {
    match slot.is_overflow() {
        true => Limits { header_timeout: CLOSE_GRACE, idle_timeout: CLOSE_GRACE, ..worker.limits() },
        false => worker.limits(),
    }
}

async fn speak_http(
    worker: &Rc<Worker>,
    opening: impl Future<Output = io::Result<Opened>>,
) -> io::Result<()> {
    let Opened { client, role, start } = opening.await?;
    let account = Account::open(Arc::clone(&client), start.starts_with(HTTP2_PREFACE_START), &worker.buffers);
    let (requests, limits) = (Requests { worker, account: &account, role }, limits_of(worker, client.slot()));
    if account.is_http2() {
        // The box keeps the state of HTTP/2 out of every other connection.
        return Box::pin(speak_http2(&requests, &client, start, limits)).await;
    }
    let is_closing = Cell::new(false);
    http1::Connection { requests: &requests, client: &client, limits: &limits, is_closing }.serve(start).await
}

/// Enough of what the client sends to tell the version of HTTP.
async fn read_start(client: &Arc<Client>) -> io::Result<Bytes> {
    let (mut socket, mut start) = (client.socket(), Bytes::new());
    while start.len() < HTTP2_PREFACE_START.len() {
        start = match http1::read(&mut socket).await? {
            more if more.is_empty() => return Err(io::ErrorKind::UnexpectedEof.into()),
            more => [start, more].concat().into(),
        };
    }
    Ok(start)
}

impl Requests<'_> {
    /// The future is boxed so that only a pointer is moved, and an idle connection reserves no memory for a request.
    pub fn answer(&self, request: Request<Incoming>) -> Pin<Box<impl Future<Output = Answer> + use<>>> {
        let (worker, role, (request, answering)) =
            (Rc::clone(self.worker), self.role, bodies::open(self.account, request));
        boxed(|| async move {
            let response = worker.answer(role, request, answering.account().client()).await;
            conclude(&worker, answering, response)
        })
    }
}

/// Allocating first lets the compiler build the future in place, where `Box::pin` copies its kilobytes twice.
#[inline(always)]
pub(super) fn boxed<F: Future>(make: impl FnOnce() -> F) -> Pin<Box<F>> {
    Box::into_pin(Box::write(Box::new_uninit(), make()))
}

#[inline]
pub(super) fn conclude(worker: &Worker, answering: Answering, mut response: Response<AnswerBody>) -> Answer {
    // During shutdown, `Connection: close` stops the client from sending another request just as the server closes
    // the connection.
    let stays_http1 = !answering.account().is_http2() && response.status() != StatusCode::SWITCHING_PROTOCOLS;
    if stays_http1 && !worker.lifecycle.is_ready() {
        announce_close(&mut response);
    }
    answering.with(response)
}

async fn speak_http2(
    requests: &Requests<'_>,
    client: &Arc<Client>,
    start: Bytes,
    limits: Limits,
) -> io::Result<()> {
    client.start_http2();
    let (account, go_away) = (requests.account, Cell::new(false));
    let reader = FrameReader::new(Rewound::new(start, client.socket()), Rc::clone(account));
    let io = tokio::io::join(reader, BatchedWrites::new(client.socket()));
    let answer = |request| requests.answer(request).map(Ok);
    let mut connection = pin!(http2_server::serve(
        http2::server(requests.role, limits).handshake(io),
        account,
        &go_away,
        answer
    ));
    select! {
        biased;
        done = &mut connection => return done.map_err(io::Error::other),
        _ = poll_on_wake(client.timed_out(&limits)) => {}
        () = poll_on_wake(requests.worker.lifecycle.reached(Phase::Draining)) => {}
        () = poll_on_wake(account.retired()) => {}
    }
    go_away.set(true);
    // The client may have sent a request before it saw the GOAWAY, and that request is still served.
    select! {
        biased;
        done = connection => done.map_err(io::Error::other),
        () = idle_after_goaway(client, limits) => Ok(()),
    }
}

async fn idle_after_goaway(client: &Client, limits: Limits) {
    tokio::time::sleep(CLOSE_GRACE).await;
    client.timed_out(&Limits { header_timeout: CLOSE_GRACE, ..limits }).await;
}
