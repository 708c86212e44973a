//! Answering an HTTP/1.1 request whose body nobody wants, so that the client still gets the answer.
//!
//! Left alone, hyper closes such a connection without saying so, and closing a socket with unread bytes
//! resets it. Most clients then report a broken pipe in place of the 429.

use std::time::Duration;

use bytes::Bytes;
use http::{
    HeaderValue, Response, Version,
    header::{CONNECTION, EXPECT},
    request::Parts,
};
use http_body_util::{BodyExt, Limited};
use hyper::body::Body;
use tokio::{io::AsyncReadExt, time::timeout};

use super::client::Socket;

/// A body within both is read and dropped, which is cheaper than a new connection.
const MOST_SKIPPED: usize = 64 << 10;
const LONGEST_SKIP: Duration = Duration::from_millis(100);

/// A client that is silent for this long has stopped sending.
const QUIET: Duration = Duration::from_secs(1);

/// Whether the rest of this body stands before the connection's next request.
pub fn blocks_connection(version: Version, body: &impl Body) -> bool {
    version < Version::HTTP_2 && !body.is_end_stream()
}

/// Skips what is left of a short body. For any other, makes `answer` the connection's last.
pub async fn dismiss<B>(head: &Parts, body: B, answer: &mut Response<Bytes>)
where
    B: Body<Error = hyper::Error>,
{
    if !blocks_connection(head.version, &body) {
        return;
    }
    // With `Expect`, reading would ask the client for a body that it is holding back.
    let is_at_hand = !head.headers.contains_key(EXPECT) && body.size_hint().lower() <= MOST_SKIPPED as u64;
    // Boxed, so that the timer is no part of every request's future.
    let skip = || Box::pin(timeout(LONGEST_SKIP, Limited::new(body, MOST_SKIPPED).collect()));
    if !(is_at_hand && matches!(skip().await, Ok(Ok(_)))) {
        announce_close(answer);
    }
}

pub fn announce_close(answer: &mut Response<Bytes>) {
    answer.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
}

/// After the last answer, drops what the client still sends, until it stops or `longest` is over.
pub async fn linger(mut socket: Socket, longest: Duration) {
    let mut scrap = vec![0; 16 << 10];
    let discard = async { while let Ok(Ok(1..)) = timeout(QUIET, socket.read(&mut scrap)).await {} };
    let _ = timeout(longest, discard).await;
}
