//! Speaks HTTP/1.1 or HTTP/2 on one connection, until the client leaves or outstays a limit, or the server stops.

use std::{
    convert::Infallible,
    io::{self, Cursor},
    pin::pin,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use http::{HeaderValue, StatusCode, header::CONNECTION};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use ropeline::unstable::http::error_response;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    select,
    time::timeout,
};

use super::{
    body::Guarded,
    client::{Awaited, Client},
    http2,
    limits::Limits,
    listener::{Accepted, Role},
    seldom::seldom,
    short_writes::ShortWrites,
    shutdown::Phase,
    transport::Transport,
    unread::linger,
    worker::Worker,
};

/// How every HTTP/2 connection begins, and no HTTP/1.1 request.
const HTTP2_START: [u8; 4] = *b"PRI ";

/// The time given to a connection that is only being told to go.
const FAREWELL: Duration = Duration::from_secs(1);

/// An error here is a client that left or did not speak HTTP, which is no news for the log.
pub async fn serve(worker: Rc<Worker>, accepted: Accepted) -> io::Result<()> {
    let Accepted { stream, peer, role, tls, place } = accepted;
    let limits = match role {
        Role::Overflow => Limits { header_timeout: FAREWELL, idle_timeout: FAREWELL, ..worker.limits() },
        _ => worker.limits(),
    };
    let mut draining = pin!(seldom(worker.lifecycle.reached(Phase::Draining)));
    // A client that has only just connected gets a moment to start its request.
    let mut last_call = pin!(async {
        worker.lifecycle.reached(Phase::Draining).await;
        tokio::time::sleep(FAREWELL).await;
    });

    let stream = TcpStream::from_std(stream)?;
    let stream: Box<dyn Transport> = match tls {
        None => Box::new(stream),
        Some(tls) => select! {
            biased;
            // Boxed, so that its kilobytes are no part of every connection.
            stream = Box::pin(tls.handshake(stream, limits.header_timeout)) => Box::new(stream?),
            () = &mut last_call => return Ok(()),
        },
    };
    let client = Client::new(stream, peer.ip(), place)?;
    let mut overdue = pin!(seldom(client.overdue(limits)));

    let (mut socket, mut start) = (client.socket(), [0; HTTP2_START.len()]);
    select! {
        biased;
        read = socket.read_exact(&mut start) => read?,
        _ = &mut overdue => return Ok(()),
        () = last_call => return Ok(()),
    };
    let io =
        TokioIo::new(tokio::io::join(Cursor::new(start).chain(socket), ShortWrites::new(client.socket())));

    let service = service_fn(|request| {
        let (worker, open) = (Rc::clone(&worker), client.open_request(start == HTTP2_START));
        // Boxed, so that hyper moves a pointer about, and an idle connection keeps no room for a request.
        Box::pin(async move {
            let mut response = worker.answer(role, request, &open.client).await;
            // Told to leave, a client cannot send a request just as its idle connection is closed.
            let stays_http1 = start != HTTP2_START && response.status() != StatusCode::SWITCHING_PROTOCOLS;
            if stays_http1 && !worker.lifecycle.is_ready() {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response.map(|body| Guarded::new(body, open)))
        })
    });

    if start == HTTP2_START {
        let mut connection = Box::pin(http2::server(role, limits).serve_connection(io, service));
        select! {
            biased;
            done = &mut connection => return done.map_err(io::Error::other),
            _ = overdue => {}
            () = draining => {}
        }
        connection.as_mut().graceful_shutdown();
        // A request may have crossed the GOAWAY; it is still served.
        select! {
            biased;
            done = connection => done.map_err(io::Error::other),
            () = gone_quiet(&client, limits) => Ok(()),
        }
    } else {
        let mut settings = http1::Builder::new();
        settings.max_header_size(limits.max_header_size).header_read_timeout(None);
        // `nc` and its kin close their half at once. Where requests are held, that must count as leaving.
        settings.half_close(role == Role::Admin);
        let outcome = {
            let mut connection = pin!(settings.serve_connection(io, service).with_upgrades());
            let mut is_closing = false;
            loop {
                select! {
                    biased;
                    done = &mut connection => break done.map_err(io::Error::other),
                    awaited = &mut overdue => break match awaited {
                        Awaited::FirstHeaders | Awaited::RestOfHeaders => say_too_slow(&client, limits).await,
                        Awaited::NextRequest | Awaited::Reading => Ok(()),
                    },
                    () = &mut draining, if !is_closing => {
                        is_closing = true;
                        connection.as_mut().graceful_shutdown();
                    }
                }
            }
        };
        if client.is_shut_down() {
            linger(client.socket(), limits.header_timeout).await;
        }
        outcome
    }
}

async fn gone_quiet(client: &Client, limits: Limits) {
    tokio::time::sleep(FAREWELL).await;
    client.overdue(Limits { header_timeout: FAREWELL, ..limits }).await;
}

/// hyper has no request to answer yet, so this 408 is written by hand.
async fn say_too_slow(client: &Arc<Client>, limits: Limits) -> io::Result<()> {
    let allowance = humantime::format_duration(limits.header_timeout);
    let message = format!("The request's headers did not arrive within {allowance}.");
    let body = error_response(StatusCode::REQUEST_TIMEOUT, "request_timeout", &message).into_body();
    let head = format!(
        "HTTP/1.1 408 Request Timeout\r\nconnection: close\r\n\
         content-type: application/json\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    let (mut socket, answer) = (client.socket(), [head.as_bytes(), &body].concat());
    timeout(FAREWELL, socket.write_all(&answer)).await??;
    timeout(FAREWELL, socket.flush()).await?
}
