//! Serves ordinary requests, one at a time, and holds no buffer between them.

use std::{
    future::poll_fn,
    io,
    mem::{self, MaybeUninit},
    pin::{Pin, pin},
    task::{Context, Poll, ready},
};

use bytes::{Buf, Bytes};
use http::Response;
use hyper::body::Body;
use smallvec::SmallVec;
use tokio::io::{AsyncRead, AsyncWriteExt, ReadBuf};

use super::{Connection, Handover, head};
use crate::serve::{
    capacity::allowance,
    connection::{
        bodies::ResponseBody,
        client::Socket,
        ordinary::{MAX_HEADERS, OrdinaryRequest},
        write_batching::BatchedWrites,
    },
    listener::serving::{Answer, Requests, boxed, conclude},
    worker::{AnswerBody, with_own_body},
};

/// A longer request does not arrive in one read, and so goes to hyper.
const READ_BYTES: usize = 8 << 10;
/// A longer answer is not worth copying behind its head.
const MAX_ANSWER_BYTES: u64 = 8 << 10;

/// The next bytes from a client. None mean that it has closed its end.
pub async fn read(socket: &mut Socket) -> io::Result<Bytes> {
    poll_fn(|cx| poll_read(socket, cx)).await
}

/// The buffer is on the stack, and only what arrives is kept.
#[inline(never)]
fn poll_read(socket: &mut Socket, cx: &mut Context<'_>) -> Poll<io::Result<Bytes>> {
    let mut buffer = [MaybeUninit::uninit(); READ_BYTES];
    let mut buffer = ReadBuf::uninit(&mut buffer);
    ready!(allowance::poll_read(cx, &mut buffer, |cx, buffer| Pin::new(socket).poll_read(cx, buffer)))?;
    Poll::Ready(Ok(Bytes::copy_from_slice(buffer.filled())))
}

/// The client's side of the connection.
struct Wire {
    socket: Socket,
    writer: BatchedWrites<Socket>,
    unread: Bytes,
}

/// What is left to do once a request has been served.
enum Step {
    /// Write these bytes, which are the whole answer.
    Write(Vec<u8>),
    Done,
    /// Leave the connection to hyper, with the answer if the request has been taken.
    HandOver(Option<Box<Answer>>),
}

impl Connection<'_> {
    /// Returns at the first request or answer that is for hyper, or with `None` when the connection has ended.
    pub(super) async fn serve_lean(&self, unread: Bytes) -> io::Result<Option<Handover>> {
        let mut wire =
            Wire { socket: self.client.socket(), writer: BatchedWrites::new(self.client.socket()), unread };
        loop {
            if wire.unread.is_empty() {
                let next = poll_fn(|cx| match self.is_closing.get() {
                    true => Poll::Ready(Ok(Bytes::new())),
                    false => poll_read(&mut wire.socket, cx),
                });
                wire.unread = next.await?;
                if wire.unread.is_empty() {
                    return wire.socket.shutdown().await.map(|()| None);
                }
            }
            // The box keeps a request's state out of an idle connection.
            let step = boxed(|| self.serve_one(&mut wire)).await?;
            match step {
                Step::Write(answer) => {
                    self.client.open_request();
                    wire.write(&answer).await?;
                    self.client.close_request();
                }
                Step::Done => {}
                Step::HandOver(answer) => return Ok(Some(Handover { unread: wire.unread, answer })),
            }
        }
    }

    async fn serve_one(&self, wire: &mut Wire) -> io::Result<Step> {
        let Requests { worker, account, role } = *self.requests;
        let (bytes, mut room) = (mem::take(&mut wire.unread), [MaybeUninit::uninit(); MAX_HEADERS]);
        let Some(mut request) =
            OrdinaryRequest::read(&bytes, &mut room, self.limits.max_header_size, account)
        else {
            wire.unread = bytes.clone();
            return Ok(Step::HandOver(None));
        };
        if request.length < bytes.len() {
            wire.unread = bytes.slice(request.length..);
        }
        let answer = {
            let mut answering = pin!(worker.answer_ordinary(role, &request, self.client));
            let answered = poll_fn(|cx| {
                let polled = answering.as_mut().poll(cx);
                if polled.is_pending() {
                    request.exchange.open();
                }
                wire.unless_client_leaves(polled, cx)
            });
            answered.await?
        };
        let response = match answer {
            Ok(response) => response,
            Err(own) => match own.as_plain() {
                Some(plain) if worker.lifecycle.is_ready() => {
                    return Ok(Step::Write(head::encode_plain(plain)));
                }
                _ => with_own_body(own.into_response()),
            },
        };
        let answer = conclude(worker, request.exchange.take(), response);
        let length = answer.body().size_hint().exact().filter(|&length| length <= MAX_ANSWER_BYTES);
        let (head, body) = answer.into_parts();
        let Some((out, length)) =
            length.and_then(|length| Some((head::encode(&head, length as usize)?, length)))
        else {
            return Ok(Step::HandOver(Some(Box::new(Response::from_parts(head, body)))));
        };
        drop(head);
        wire.send(out, body, length as usize).await.map(|()| Step::Done)
    }
}

impl Wire {
    /// Fails if the client has left while `work` is pending. Once more bytes have arrived it is not read any further,
    /// as under hyper, so that it cannot fill memory.
    #[inline]
    fn unless_client_leaves<T>(&mut self, work: Poll<T>, cx: &mut Context<'_>) -> Poll<io::Result<T>> {
        if work.is_pending() && self.unread.is_empty() {
            self.unread = ready!(poll_read(&mut self.socket, cx))?;
            if self.unread.is_empty() {
                return Poll::Ready(Err(io::ErrorKind::UnexpectedEof.into()));
            }
        }
        work.map(Ok)
    }

    /// Sends a head and its body: in one write if the body is at hand, and otherwise as it comes. A body that breaks
    /// off ends the connection.
    async fn send(
        &mut self,
        mut out: Vec<u8>,
        body: ResponseBody<AnswerBody>,
        mut left: usize,
    ) -> io::Result<()> {
        // Each piece counts against its request until it has been written.
        let (mut body, mut pieces) = (Some(body), SmallVec::<[_; 1]>::new());
        while let Some(rest) = body.as_mut().filter(|_| left > 0) {
            let next = poll_fn(|cx| match Pin::new(&mut *rest).poll_frame(cx) {
                Poll::Pending if !out.is_empty() => Poll::Ready(Ok(None)),
                polled => self.unless_client_leaves(polled.map(Some), cx),
            });
            let Some(frame) = next.await? else {
                self.write(&out).await?;
                (out, pieces) = Default::default();
                continue;
            };
            let piece = frame.and_then(|frame| frame.ok()?.into_data().ok());
            let piece = piece.filter(|piece| piece.remaining() <= left).ok_or(io::ErrorKind::InvalidData)?;
            out.extend_from_slice(piece.chunk());
            left -= piece.remaining();
            pieces.push(piece);
        }
        // The request finishes, and its upstream connection is free, before the client can know of the end.
        body.take();
        self.write(&out).await
    }

    async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.writer.write_all(bytes).await?;
        self.writer.flush().await
    }
}
