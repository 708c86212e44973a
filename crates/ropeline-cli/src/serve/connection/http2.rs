//! The settings of HTTP/2, for clients and for the upstream.

use h2::{client, server};

use crate::serve::limits::Limits;
use crate::serve::role::Role;

/// The most concurrent requests on one connection, from a client or to the upstream.
pub const MAX_STREAMS: u32 = 100;
/// The most concurrent requests on a `--grpc` connection. Envoy sends up to this many before it receives our
/// settings, and it fails open when a stream is refused.
const MAX_GRPC_STREAMS: u32 = 1024;
/// The flow-control window of an upload, which bounds the bytes that the server buffers for it.
const STREAM_WINDOW: u32 = 256 << 10;
/// The same for a download. It is smaller, because a download that nobody reads costs its client nothing.
pub const UPSTREAM_STREAM_WINDOW: u32 = 80 << 10;
/// With this limit, h2 queues a piece of a body only once the one before it has been written. A limit in
/// kilobytes would let in many short pieces, each of which keeps a whole read buffer alive.
const MAX_SEND_BUFFER: usize = 1;
/// The window of a client's whole connection. It is large enough that a few queued uploads do not stall the
/// other streams.
pub const CLIENT_WINDOW: u32 = 16 * STREAM_WINDOW;
/// The window of an upstream connection is the protocol's maximum, so that one slow client cannot stall the
/// streams of others. A smaller one would also make h2 close the connection when small unread frames fill too
/// much of it.
const UPSTREAM_WINDOW: u32 = (1 << 31) - 1;
const MAX_UPSTREAM_HEADER_BYTES: u32 = 256 << 10;

pub fn server(role: Role, limits: Limits) -> server::Builder {
    let streams = if role == Role::Grpc { MAX_GRPC_STREAMS } else { MAX_STREAMS };
    let mut settings = server::Builder::new();
    settings
        .max_concurrent_streams(streams)
        // With the default, a client that cancelled 21 requests together would lose its whole connection.
        .max_pending_accept_reset_streams(streams as usize)
        .initial_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CLIENT_WINDOW)
        .max_send_buffer_size(MAX_SEND_BUFFER)
        .max_header_list_size(u32::try_from(limits.max_header_size).unwrap_or(u32::MAX));
    settings
}

pub fn client() -> client::Builder {
    let mut settings = client::Builder::new();
    settings
        .enable_push(false)
        .initial_max_send_streams(MAX_STREAMS as usize)
        .initial_window_size(UPSTREAM_STREAM_WINDOW)
        .initial_connection_window_size(UPSTREAM_WINDOW)
        .max_send_buffer_size(MAX_SEND_BUFFER)
        .max_header_list_size(MAX_UPSTREAM_HEADER_BYTES);
    settings
}
