//! Sends a request upstream and waits for the head of its answer.
//!
//! A pooled connection can turn out to be closed. A request of which nothing was written then takes a new
//! connection. One that may have arrived does so only if it is idempotent and has no body. Every other
//! request keeps clear of the problem by using only a connection that was busy a moment ago.

use std::{cell::Cell, pin::Pin, time::Duration};

use http::{Request, Response, Version, header::UPGRADE, request::Parts};
use hyper::body::Incoming;
use tokio::{
    select,
    time::{Instant, Sleep, timeout},
};

use super::{
    Gateway,
    failure::Failure,
    pool::{KEEP_IDLE, Lease, Link},
    sender::{SendError, Versions},
    upload::{Progress, Upload},
};

/// Shorter than the time for which any common server keeps an idle connection.
const SAFE_REST: Duration = Duration::from_millis(900);

const LONGEST_CONNECT: Duration = Duration::from_secs(10);

type Answer = (Response<Incoming>, Lease);

impl Gateway {
    pub(super) async fn send(&self, mut head: Parts, body: Incoming) -> Result<Answer, Failure> {
        head.uri = self.upstream.target(head.uri).map_err(|_| Failure::BadTarget)?;
        head.version = Version::HTTP_11;
        let versions = if head.headers.contains_key(UPGRADE) { Versions::Http1Only } else { Versions::Any };
        let body = Upload::new(body);
        let repeatable = head.method.is_idempotent() && body.progress().is_none();

        let longest_rest = if repeatable { KEEP_IDLE } else { SAFE_REST };
        let mut pooled = self.pool.take(versions, longest_rest, Instant::now());
        let mut spare = (repeatable && pooled.is_some()).then(|| head.clone());
        let mut request = Request::from_parts(head, body);
        loop {
            let (link, is_new) = match pooled.take() {
                Some(link) => (link, false),
                // Boxed, so that the state of a TLS handshake is no part of every request's future.
                None => (Box::pin(self.connect(versions)).await?, true),
            };
            let mut error = match self.attempt(link, request).await? {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            // An answer that cannot be parsed came over a live connection.
            let spare = spare.take().filter(|_| !error.error().is_parse());
            match error.take_message().or(spare.map(|head| Request::from_parts(head, Upload::default()))) {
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

    /// The outer error is final. The inner one is the connection's, and another might do better.
    async fn attempt(
        &self,
        mut link: Link,
        mut request: Request<Upload>,
    ) -> Result<Result<Answer, SendError>, Failure> {
        self.upstream.address(&mut request, &link.sender).map_err(|_| Failure::BadTarget)?;
        let progress = request.body().progress();
        let without_body = Cell::new(Progress::WaitingForUpstream(Instant::now()));
        let progress = progress.as_deref().unwrap_or(&without_body);
        progress.set(without_body.get());

        let outcome = select! {
            biased;
            sent = link.sender.send(request) => Ok(sent),
            failure = self.overdue(link.timer.as_mut(), progress) => Err(failure),
        };
        match outcome {
            Ok(Ok(response)) => Ok(Ok((response, self.pool.lease(link)))),
            _ if matches!(progress.get(), Progress::Broken) => Err(Failure::UploadBroke),
            Ok(Err(error)) => {
                self.pool.retire(link);
                Ok(Err(error))
            }
            Err(failure) => {
                self.pool.retire(link);
                Err(failure)
            }
        }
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
