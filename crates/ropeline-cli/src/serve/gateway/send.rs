//! Sends a request upstream and waits for the head of its answer.
//!
//! The upstream may already have closed a pooled connection. If none of the request was written, it is
//! retried on a new connection. If it may have arrived, it is retried only when it is idempotent and has no
//! body. A request that cannot be retried avoids the risk by using only a connection that was active a moment
//! ago.
//!
//! An HTTP/2 upstream says which requests it did not process, as it does routinely when it retires a
//! connection. Any of those is sent again, provided that the start of its body was kept.

use std::{cell::Cell, pin::Pin, rc::Rc, time::Duration};

use http::{
    Request, Response,
    header::{CONTENT_LENGTH, TRANSFER_ENCODING, UPGRADE},
    request::Parts,
};
use tokio::{
    select,
    time::{Instant, Sleep, timeout},
};

use super::{
    Gateway,
    failure::Failure,
    pool::{IDLE_TIMEOUT, Lease, PooledConnection},
    sender::{Answered, SendError, Versions},
    upload::{Progress, Source, Upload},
};
use crate::serve::connection::incoming::Incoming;

/// This is shorter than the keep-alive timeout of any common server.
const SAFE_IDLE_TIME: Duration = Duration::from_millis(900);

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The later attempts each open a connection, on which they are first in line.
const MAX_ATTEMPTS: u8 = 5;
const MAX_POOLED_ATTEMPTS: u8 = 3;

type Answer = (Response<Incoming>, Lease);

impl Gateway {
    /// `head_again` makes the request's head anew. Without it, a copy is kept of a request that may be sent again.
    pub(super) async fn send(
        &self,
        mut request: Request<Upload>,
        head_again: Option<impl Fn() -> Option<Parts>>,
    ) -> Result<Answer, Failure> {
        let versions =
            if request.headers().contains_key(UPGRADE) { Versions::Http1Only } else { Versions::Any };
        let (upload, without_body) = (request.body().source(), Cell::new(Progress::Broken));
        let progress = upload.as_ref().map_or(&without_body, |upload| &upload.progress);
        let mut repeatable = request.method().is_idempotent() && upload.is_none();
        let (mut attempt, mut uses_pool) = (1, true);
        loop {
            let (now, max_idle) = (Instant::now(), if repeatable { IDLE_TIMEOUT } else { SAFE_IDLE_TIME });
            let pooled = if uses_pool { self.pool.take(versions, max_idle, now) } else { None };
            let is_reused = pooled.is_some();
            let (mut connection, since) = match pooled {
                Some(connection) => (connection, now),
                // Connecting is boxed to keep the state of a TLS handshake out of every request's future.
                None => (Box::pin(self.connect(versions, uses_pool)).await?, Instant::now()),
            };
            self.upstream.address(&mut request, &connection.sender).map_err(|_| Failure::BadTarget)?;
            let may_be_unprocessed = connection.sender.is_http2() && attempt < MAX_ATTEMPTS;
            let may_be_resent = may_be_unprocessed || (repeatable && is_reused);
            let copy = (may_be_resent && head_again.is_none()).then(|| Box::new(without_upload(&request)));
            upload.iter().for_each(|upload| upload.record(may_be_unprocessed));
            progress.set(Progress::WaitingForUpstream(since));
            let outcome = select! {
                biased;
                sent = connection.sender.send(request) => Ok(sent),
                failure = self.timed_out(connection.timer.as_mut(), progress) => Err(failure),
            };
            let failed = match outcome {
                Ok(Ok(answered)) => return Ok(self.accept(answered, connection, upload)),
                _ if matches!(progress.get(), Progress::Broken) => return Err(Failure::UploadBroke),
                Ok(Err(error)) => Ok(error),
                Err(failure) => Err(failure),
            };
            self.pool.retire(connection);
            attempt += 1;
            let copy = match &head_again {
                Some(make) if may_be_resent => {
                    make().map(|head| Request::from_parts(head, Upload::default()))
                }
                _ => copy.map(|copy| *copy),
            };
            (request, uses_pool) = match (failed?, copy) {
                (SendError::Unsent(request, _), _) if is_reused => (*request, false),
                (SendError::Unprocessed(error), Some(copy)) => {
                    let body = upload.as_ref().map_or_else(|| Some(Upload::default()), Source::start_over);
                    let too_long = || {
                        Failure::NoAnswer(error.context("too much of the upload was gone to send it again"))
                    };
                    let body = body.ok_or_else(too_long)?;
                    (copy.map(|_| body), attempt <= MAX_POOLED_ATTEMPTS)
                }
                (SendError::Unanswered(_), Some(copy)) if repeatable && is_reused => {
                    repeatable = false;
                    (copy, false)
                }
                (error, _) => return Err(Failure::NoAnswer(error.into_cause())),
            };
        }
    }

    /// Takes an answer, and settles what becomes of an upload that is still under way.
    fn accept(&self, answered: Answered, connection: PooledConnection, upload: Option<Rc<Source>>) -> Answer {
        let (mut response, mut lease) = (answered.response, self.pool.lease(connection));
        if let Some(upload) = upload.filter(|upload| !upload.has_ended()) {
            upload.record(false);
            // An upstream that has refused an upload may never read the rest, and a client may not read the
            // refusal until it has sent everything. After a success, the upstream may well want the rest.
            match response.status().as_u16() {
                300.. => {
                    lease.stop_upload(answered.uploader);
                    response = ending_at_a_reset(response);
                }
                _ => upload.discard_leftovers(),
            }
        }
        (response, lease)
    }

    /// With `may_share`, it may return an HTTP/2 connection that another request was opening.
    async fn connect(&self, versions: Versions, may_share: bool) -> Result<PooledConnection, Failure> {
        let connecting = async {
            let turn =
                if may_share && versions == Versions::Any { self.pool.turn_to_connect().await } else { None };
            if let Some(connection) = turn.as_ref().and_then(|_| self.pool.take_http2(Instant::now())) {
                return Ok(connection);
            }
            self.pool.close_idle_beyond(self.forwarded.free_places());
            let sender = self.upstream.connect(versions).await.map_err(Failure::Unreachable)?;
            Ok(self.pool.register(sender, versions))
        };
        timeout(self.upstream.timeout.min(CONNECT_TIMEOUT), connecting)
            .await
            .map_err(|_| Failure::ConnectTimedOut)?
    }

    /// Completes when the upstream or the client, whichever is being waited for, exceeds its timeout.
    async fn timed_out(&self, mut timer: Pin<&mut Sleep>, progress: &Cell<Progress>) -> Failure {
        // A timeout that starts during the sleep lasts at least this long, so it cannot be missed.
        let recheck_interval = self.upstream.timeout.min(self.upload_idle_timeout);
        loop {
            let (deadline, failure) = match progress.get() {
                Progress::WaitingForUpstream(since) => {
                    (since + self.upstream.timeout, Failure::AnswerTimedOut)
                }
                Progress::WaitingForClient(since) => {
                    (since + self.upload_idle_timeout, Failure::UploadStalled)
                }
                Progress::Broken => return Failure::UploadBroke,
            };
            let now = Instant::now();
            if deadline <= now {
                return failure;
            }
            timer.as_mut().reset(deadline.min(now + recheck_interval));
            timer.as_mut().await;
        }
    }
}

/// Closing a socket on an unread upload resets it. For a refusal whose only end is the end of its connection,
/// that is how it ends, and no sign that it was cut short.
fn ending_at_a_reset(response: Response<Incoming>) -> Response<Incoming> {
    let is_framed =
        [CONTENT_LENGTH, TRANSFER_ENCODING].iter().any(|name| response.headers().contains_key(name));
    response.map(|body| match body {
        Incoming::Http1(body) if !is_framed => Incoming::UntilHangUp(body),
        body => body,
    })
}

fn without_upload(request: &Request<Upload>) -> Request<Upload> {
    let mut copy = Request::new(Upload::default());
    *copy.method_mut() = request.method().clone();
    *copy.uri_mut() = request.uri().clone();
    *copy.headers_mut() = request.headers().clone();
    copy
}
