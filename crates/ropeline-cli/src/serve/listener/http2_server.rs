//! Serves a client over HTTP/2.
//!
//! This calls h2, the protocol's implementation below hyper, because hyper cannot send `100 Continue` in HTTP/2.

use std::{
    cell::{Cell, RefCell},
    convert::Infallible,
    future::poll_fn,
    pin::{Pin, pin},
    task::Poll,
    time::Duration,
};

use bytes::Buf;
use h2::{
    Reason,
    server::{Handshake, SendResponse},
};
use http::{
    HeaderValue, Method, Request, Response, StatusCode,
    header::{CONNECTION, CONTENT_LENGTH, DATE, EXPECT},
};
use hyper::body::Body;
use jiff::{Timestamp, fmt::rfc2822::DateTimePrinter};
use ropeline::unstable::now_ms;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::oneshot,
    task::spawn_local,
};

use crate::serve::connection::{
    account::Account,
    http2_body::Http2Body,
    incoming::{BodyError, Incoming},
    lazy_poll::lazy_timeout,
    outgoing::{Piece, Polled, send_body},
};

/// The longest that the head of a refused upload waits for the start of its body.
const MAX_HEAD_DELAY: Duration = Duration::from_millis(500);

/// Gives each request to `answer`, in a task of its own, until the connection ends. Setting `go_away` starts a
/// graceful shutdown at the next poll.
pub async fn serve<T, F, B>(
    handshake: Handshake<T, Piece<B::Data>>,
    account: &Account,
    go_away: &Cell<bool>,
    answer: impl Fn(Request<Incoming>) -> F,
) -> Result<(), h2::Error>
where
    T: AsyncRead + AsyncWrite + Unpin,
    F: Future<Output = Result<Response<B>, Infallible>> + Unpin + 'static,
    B: Body<Error: Into<BodyError>> + Unpin + 'static,
{
    let mut connection = handshake.await?;
    loop {
        let accepted = poll_fn(|cx| {
            if go_away.take() {
                connection.graceful_shutdown();
            }
            connection.poll_accept(cx)
        });
        let Some((request, reply)) = accepted.await.transpose()? else { return Ok(()) };
        let (head, stream) = request.into_parts();
        let expects_continue = head
            .headers
            .get(EXPECT)
            .is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(b"100-continue"));
        let (on_first_read, first_read) = expects_continue.then(oneshot::channel).unzip();
        let body = Incoming::http2(stream, |stream| Http2Body::request(&head.headers, stream, on_first_read));
        let asked =
            Asked { is_head: head.method == Method::HEAD, has_upload: !body.is_end_stream(), first_read };
        let answering = answer(Request::from_parts(head, body));
        let (exchange, mut reply) = (account.newest_exchange(), Reply { stream: reply, is_complete: false });
        let watched = exchange.clone();
        let task = spawn_local(async move {
            respond(answering, &mut reply.stream, asked).await;
            // Only this task can reset the stream, so it stays until nothing of a forwarded request is left.
            // Without it, the only way to cut the request would be to close the whole connection.
            if let Some(exchange) = watched.filter(|exchange| exchange.is_forwarded()) {
                exchange.finished().await;
            }
            reply.complete();
        });
        exchange.inspect(|exchange| exchange.set_task(task.abort_handle()));
    }
}

/// What the sending of an answer must know of its request.
struct Asked {
    is_head: bool,
    has_upload: bool,
    /// Completes when the body of a request with `Expect: 100-continue` is wanted.
    first_read: Option<oneshot::Receiver<()>>,
}

/// Resets a stream whose task is aborted, which frees whatever is queued on it.
struct Reply<B: Buf> {
    stream: SendResponse<B>,
    is_complete: bool,
}

impl<B: Buf> Reply<B> {
    fn complete(mut self) {
        self.is_complete = true;
    }
}

impl<B: Buf> Drop for Reply<B> {
    fn drop(&mut self) {
        if !self.is_complete {
            self.stream.send_reset(Reason::CANCEL);
        }
    }
}

async fn respond<B: Body<Error: Into<BodyError>> + Unpin>(
    mut answering: impl Future<Output = Result<Response<B>, Infallible>> + Unpin,
    reply: &mut SendResponse<Piece<B::Data>>,
    Asked { is_head, has_upload, mut first_read }: Asked,
) {
    let answered = poll_fn(|cx| {
        if let Poll::Ready(Ok(response)) = Pin::new(&mut answering).poll(cx) {
            return Poll::Ready(Some(response));
        }
        // The client is asked for its body only once that is wanted, so a refused one is never sent.
        if let Some(Poll::Ready(was_read)) = first_read.as_mut().map(|read| Pin::new(read).poll(cx)) {
            first_read = None;
            if was_read.is_ok() {
                let mut interim = Response::new(());
                *interim.status_mut() = StatusCode::CONTINUE;
                // This fails only on a stream that has been reset, which is noticed below.
                let _ = reply.send_informational(interim);
            }
        }
        reply.poll_reset(cx).map(|_| None)
    });
    let Some((mut head, mut body)) = answered.await.map(Response::into_parts) else { return };
    drop(answering);

    head.headers.remove(CONNECTION);
    if !head.headers.contains_key(DATE) {
        head.headers.extend(date().map(|date| (DATE, date)));
    }
    if let Some(length @ 1..) = body.size_hint().exact() {
        head.headers.entry(CONTENT_LENGTH).or_insert_with(|| length.into());
    }
    let has_body = !is_head && !body.is_end_stream();
    let refuses_upload = has_upload && head.status.as_u16() >= 300;
    let first = if has_body && refuses_upload { start_of_refusal(&mut body).await } else { None };
    match reply.send_response(Response::from_parts(head, ()), !has_body) {
        Ok(stream) if has_body => send_body(first, body, stream).await,
        Ok(_) => {}
        Err(_) => reply.send_reset(Reason::INTERNAL_ERROR),
    }
}

/// When curl sees the head of a refusal, it ends its upload short of the stated length. h2 then resets the stream,
/// and a body that had not been written yet would be lost. So the head and the start of the body leave together.
async fn start_of_refusal<B: Body<Error: Into<BodyError>> + Unpin>(body: &mut B) -> Option<Polled<B::Data>> {
    let first = poll_fn(|cx| Pin::new(&mut *body).poll_frame(cx).map_err(Into::into));
    lazy_timeout(MAX_HEAD_DELAY, pin!(first)).await.ok()
}

/// The `Date` header, which each thread writes out once a second.
fn date() -> Option<HeaderValue> {
    thread_local!(static LAST: RefCell<(u64, Option<HeaderValue>)> = RefCell::default());
    LAST.with_borrow_mut(|(second, date)| {
        let now = now_ms() / 1000;
        if *second != now {
            let time = Timestamp::from_second(now.try_into().ok()?).ok()?;
            let text = DateTimePrinter::new().timestamp_to_rfc9110_string(&time).ok()?;
            (*second, *date) = (now, text.try_into().ok());
        }
        date.clone()
    })
}
