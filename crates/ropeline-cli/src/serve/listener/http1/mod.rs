//! HTTP/1.1 on one connection, which moves between two implementations.
//!
//! The [`lean`] one takes only [ordinary](crate::serve::connection::ordinary) requests that have arrived whole, and writes only short answers of a known
//! length. It keeps no buffer while it waits. Anything else goes to [`full`], which is hyper, with the bytes that have
//! been read; once hyper is idle, the connection comes back. The lean one lends a request to the entry points as it was read, and
//! hyper builds a `Request`. Both then go through the same routing, decision and answer.

mod full;
mod head;
mod lean;

use std::{cell::Cell, future::pending, io, sync::Arc};

use bytes::Bytes;
use http::StatusCode;
use ropeline::unstable::http::error_response;
use tokio::{io::AsyncWriteExt, select, task::yield_now, time::timeout};

pub use self::lean::read;
use super::serving::{Answer, CLOSE_GRACE, Requests};
use crate::serve::{
    connection::{
        client::{Awaited, Client},
        drain_body::lingering_close,
        lazy_poll::poll_on_wake,
    },
    limits::Limits,
    process::shutdown::Phase,
    role::Role,
};

pub(super) struct Connection<'a> {
    pub requests: &'a Requests<'a>,
    pub client: &'a Arc<Client>,
    pub limits: &'a Limits,
    /// Set when the server drains. The connection then ends once it is idle.
    pub is_closing: Cell<bool>,
}

/// What the lean implementation leaves to hyper.
struct Handover {
    unread: Bytes,
    /// The answer to a request that is no longer among the unread bytes.
    answer: Option<Box<Answer>>,
}

impl Connection<'_> {
    /// `unread` is what has been read of the first request.
    pub async fn serve(&self, unread: Bytes) -> io::Result<()> {
        let outcome = select! {
            biased;
            done = self.serve_requests(unread) => done,
            awaited = poll_on_wake(self.timed_out()) => match awaited {
                Awaited::FirstHeaders | Awaited::RestOfHeaders => Box::pin(self.send_request_timeout()).await,
                Awaited::NextRequest | Awaited::ResponseRead => Ok(()),
            },
        };
        if self.client.is_shut_down() {
            Box::pin(lingering_close(self.client.socket(), self.limits.header_timeout)).await;
        }
        outcome
    }

    /// Completes when the client has exceeded a timeout. Until then it also watches for the server to drain.
    async fn timed_out(&self) -> Awaited {
        let draining = async {
            self.requests.worker.lifecycle.reached(Phase::Draining).await;
            self.is_closing.set(true);
            // This has the requests polled once more, so that they see it.
            yield_now().await;
            pending().await
        };
        select! {
            biased;
            awaited = self.client.timed_out(self.limits) => awaited,
            never = draining => never,
        }
    }

    async fn serve_requests(&self, mut unread: Bytes) -> io::Result<()> {
        loop {
            let handover = match self.may_be_lean() {
                true => self.serve_lean(unread).await?,
                false => Some(Handover { unread, answer: None }),
            };
            let Some(handover) = handover else { return Ok(()) };
            // The box keeps hyper's state out of an idle connection.
            let Some(rest) = Box::pin(self.serve_full(handover)).await? else { return Ok(()) };
            unread = rest;
        }
    }

    /// The admin listener allows a half-close, which only hyper knows how to serve.
    fn may_be_lean(&self) -> bool {
        !self.limits.only_hyper && self.requests.role != Role::Admin
    }

    /// There is no request to answer yet, so this 408 is written by hand.
    async fn send_request_timeout(&self) -> io::Result<()> {
        let allowance = humantime::format_duration(self.limits.header_timeout);
        let message = format!("The request's headers did not arrive within {allowance}.");
        let body = error_response(StatusCode::REQUEST_TIMEOUT, "request_timeout", &message).into_body();
        let head = format!(
            "HTTP/1.1 408 Request Timeout\r\nconnection: close\r\n\
             content-type: application/json\r\ncontent-length: {}\r\n\r\n",
            body.len()
        );
        let (mut socket, answer) = (self.client.socket(), [head.as_bytes(), &body].concat());
        timeout(CLOSE_GRACE, socket.write_all(&answer)).await??;
        timeout(CLOSE_GRACE, socket.flush()).await?
    }
}
