//! A connection and its requests, as the entry points see them: the [`client`], the [`bodies`] that pass, and an
//! [`account`] of what the server holds for each. The gateway uses the parts for HTTP/2 towards its upstream too.

pub mod account;
pub mod bodies;
pub mod buffers;
pub mod client;
pub mod drain_body;
pub mod exchange;
pub mod forwarded;
pub mod http2;
pub mod http2_body;
pub mod incoming;
pub mod lazy_poll;
pub mod ordinary;
pub mod outgoing;
pub mod response;
pub mod short_reads;
pub mod slots;
pub mod transport;
pub mod write_batching;
