//! The settings of HTTP/2, for clients and for the upstream.

use hyper::{client, server};
use tokio::task::spawn_local;

use super::{limits::Limits, listener::Role};

/// Requests at once on one connection, in or out.
pub const STREAMS: u32 = 100;
/// The same on `--grpc`. Envoy sends so many before it has heard our limit, and lets a refused call through.
const GRPC_STREAMS: u32 = 1024;
/// The unread bytes that one stream may leave with us.
const STREAM_WINDOW: u32 = 256 << 10;
/// The same for a client's whole connection: enough that a few held uploads do not stall its others.
const CLIENT_WINDOW: u32 = 16 * STREAM_WINDOW;
/// The most that there is, so that a slow client holds up nobody else. h2 also closes a connection whose small
/// unread frames take too large a share of it.
const UPSTREAM_WINDOW: u32 = (1 << 31) - 1;
const LARGEST_UPSTREAM_HEAD: u32 = 256 << 10;

pub fn server(role: Role, limits: Limits) -> server::conn::http2::Builder<ThisThread> {
    let streams = if role == Role::Grpc { GRPC_STREAMS } else { STREAMS };
    let mut settings = server::conn::http2::Builder::new(ThisThread);
    settings
        .max_concurrent_streams(streams)
        // By default, 21 requests that are cancelled together would end all the others on their connection.
        .max_pending_accept_reset_streams(streams as usize)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CLIENT_WINDOW)
        .max_header_list_size(u32::try_from(limits.max_header_size).unwrap_or(u32::MAX));
    settings
}

pub fn client() -> client::conn::http2::Builder<ThisThread> {
    let mut settings = client::conn::http2::Builder::new(ThisThread);
    settings
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(UPSTREAM_WINDOW)
        .max_header_list_size(LARGEST_UPSTREAM_HEAD);
    settings
}

/// Runs hyper's HTTP/2 tasks on the thread that asks.
#[derive(Clone, Copy)]
pub struct ThisThread;

impl<F: Future<Output: 'static> + 'static> hyper::rt::Executor<F> for ThisThread {
    fn execute(&self, task: F) {
        spawn_local(task);
    }
}
