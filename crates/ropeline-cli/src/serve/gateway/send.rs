//! Sends a request upstream and waits for the head of its answer.
//!
//! A pooled connection can turn out to be closed. A request of which nothing was written then takes a new
//! connection. One that may have arrived does so only if it is idempotent and has no body. Every other
//! request keeps clear of the problem by using only a connection that was busy a moment ago.

use std::{cell::Cell, pin::Pin, time::Duration};

use http::{Request, Response, header::UPGRADE};
use hyper::body::Incoming;
use tokio::{
    select,
    time::{Instant, Sleep, timeout},
};

use super::{
    Gateway,
    failure::Failure,
    pool::{KEEP_IDLE, Lease, Link},
    sender::Versions,
    upload::{Progress, Upload},
};

/// Shorter than the time for which any common server keeps an idle connection.
const SAFE_REST: Duration = Duration::from_millis(900);

const LONGEST_CONNECT: Duration = Duration::from_secs(10);

type Answer = (Response<Incoming>, Lease);

impl Gateway {
    pub(super) async fn send(&self, mut request: Request<Upload>) -> Result<Answer, Failure> {
        let versions =
            if request.headers().contains_key(UPGRADE) { Versions::Http1Only } else { Versions::Any };
        let (upload, without_body) = (request.body().progress(), Cell::new(Progress::Broken));
        let progress = upload.as_deref().unwrap_or(&without_body);
        let repeatable = request.method().is_idempotent() && upload.is_none();

        let now = Instant::now();
        let mut pooled = self.pool.take(versions, if repeatable { KEEP_IDLE } else { SAFE_REST }, now);
        let mut spare = (repeatable && pooled.is_some()).then(|| without_upload(&request));
        loop {
            let is_new = pooled.is_none();
            let (mut link, since) = match pooled.take() {
                Some(link) => (link, now),
                // Boxed, so that the state of a TLS handshake is no part of every request's future.
                None => (Box::pin(self.connect(versions)).await?, Instant::now()),
            };
            self.upstream.address(&mut request, &link.sender).map_err(|_| Failure::BadTarget)?;
            progress.set(Progress::WaitingForUpstream(since));
            let sending = link.sender.send(request);
            let outcome = select! {
                biased;
                sent = sending => Ok(sent),
                failure = self.overdue(link.timer.as_mut(), progress) => Err(failure),
            };
            let failed = match outcome {
                Ok(Ok(response)) => return Ok((response, self.pool.lease(link))),
                _ if matches!(progress.get(), Progress::Broken) => return Err(Failure::UploadBroke),
                Ok(Err(error)) => Ok(error),
                Err(failure) => Err(failure),
            };
            self.pool.retire(link);
            let mut error = failed?;
            // An answer that cannot be parsed came over a live connection.
            let spare = spare.take().filter(|_| !error.error().is_parse());
            match error.take_message().or(spare) {
                Some(again) if !is_new => request = again,
                _ => return Err(Failure::NoAnswer(error.into_error())),
            }
        }
    }

    async fn connect(&self, versions: Versions) -> Result<Link, Failure> {
        let connecting = timeout(self.upstream.timeout.min(LONGEST_CONNECT), self.upstream.connect(versions));
        let sender = connecting.await.map_err(|_| Failure::ConnectTimedOut)?.map_err(Failure::Unreachable)?;
        Ok(self.pool.adopt(sender))
    }

    /// Completes once the side whose turn it is has done nothing for too long.
    async fn overdue(&self, mut timer: Pin<&mut Sleep>, progress: &Cell<Progress>) -> Failure {
        // The turn may change sides meanwhile, but a wait that starts later cannot end sooner than this.
        let look_again = self.upstream.timeout.min(self.longest_upload_pause);
        loop {
            let (deadline, failure) = match progress.get() {
                Progress::WaitingForUpstream(since) => {
                    (since + self.upstream.timeout, Failure::AnswerTimedOut)
                }
                Progress::WaitingForClient(since) => {
                    (since + self.longest_upload_pause, Failure::UploadStalled)
                }
                Progress::Broken => return Failure::UploadBroke,
            };
            let now = Instant::now();
            if deadline <= now {
                return failure;
            }
            timer.as_mut().reset(deadline.min(now + look_again));
            timer.as_mut().await;
        }
    }
}

fn without_upload(request: &Request<Upload>) -> Request<Upload> {
    let mut copy = Request::new(Upload::default());
    *copy.method_mut() = request.method().clone();
    *copy.uri_mut() = request.uri().clone();
    *copy.headers_mut() = request.headers().clone();
    copy
}
