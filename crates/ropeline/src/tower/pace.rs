//! The client-side layer: each outbound request waits until it is admitted.

use std::borrow::Cow;
use std::error::Error;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use http::{Request, Response};
use tower_layer::Layer;
use tower_service::Service;

use super::ResponseBody;
use super::reload::Reloadable;
use crate::http::{Finisher, HttpRequest, RequestHead};
use crate::{Attributes, Cost, Limiter, Policy, Wait};

type BoxError = Box<dyn Error + Send + Sync>;

/// Keeps an HTTP client under someone else's limit, by [`Limiter::wait`].
///
/// A plain limit counts each host apart. A policy can read `host`, `method`, `path`, `header.NAME`,
/// `query.NAME` and `cookie.NAME`. A [`Cost`] among a request's extensions is its cost. A request that is
/// not sent fails with a [`WaitError`](crate::WaitError).
///
/// ```
/// use ropeline::{Limiter, tower::PaceLayer};
/// use tower::ServiceBuilder;
///
/// # let http_client = tower::service_fn(async |_: http::Request<()>| Ok::<_, std::io::Error>(()));
/// let client = ServiceBuilder::new().layer(PaceLayer::new(Limiter::new("5/s".parse()?))).service(http_client);
/// # Ok::<(), ropeline::LimitError>(())
/// ```
#[derive(Debug, Clone)]
pub struct PaceLayer {
    limiter: Reloadable,
    timeout: Option<Duration>,
}

impl PaceLayer {
    /// A layer whose requests wait as long as it takes.
    pub fn new(limiter: Limiter) -> Self {
        Self { limiter: Reloadable::new(limiter), timeout: None }
    }

    /// Replaces the policy of this layer, its clones and all the clients made from them. Usage carries over.
    pub fn set_policy(&self, policy: impl Into<Policy>) {
        self.limiter.set_policy(policy.into());
    }

    /// Fails a request that would have to wait longer than this.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Follows each request to the end of its response, which `concurrent`, `pause`, `refund` and a cost that
    /// is read from the response need. The client must answer with an [`http::Response`].
    pub fn finishing(self) -> FinishingPaceLayer {
        FinishingPaceLayer(self)
    }

    /// Reads a request, and has `start` begin its wait.
    fn wait<Body, T>(&self, request: &Request<Body>, start: impl FnOnce(Wait<'_, Outbound<'_>>) -> T) -> T {
        let limiter = self.limiter.get();
        let (method, uri, headers) = (request.method(), request.uri(), request.headers());
        let outbound =
            Outbound(HttpRequest::new(&RequestHead::new(method, uri, headers), None, limiter.policy()));
        let wait =
            limiter.wait(&outbound).cost(request.extensions().get::<Cost>().cloned().unwrap_or_default());
        start(self.timeout.iter().fold(wait, |wait, timeout| wait.timeout(*timeout)))
    }
}

impl<S> Layer<S> for PaceLayer {
    type Service = Pace<S>;

    fn layer(&self, inner: S) -> Pace<S> {
        Pace { inner, settings: self.clone() }
    }
}

/// A client behind a [`PaceLayer`].
#[derive(Debug, Clone)]
pub struct Pace<S> {
    inner: S,
    settings: PaceLayer,
}

impl<S, Body> Service<Request<Body>> for Pace<S>
where
    S: Service<Request<Body>, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
    Body: Send + 'static,
{
    type Response = S::Response;
    type Error = BoxError;
    type Future = Pin<Box<dyn Future<Output = Result<S::Response, BoxError>> + Send>>;

    /// The client is made ready first, so that a request leaves at the moment it is admitted.
    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(context).map_err(Into::into)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let (admitted, mut client) =
            (self.settings.wait(&request, |wait| wait.into_future()), self.take_ready());
        Box::pin(async move {
            admitted.await?;
            client.call(request).await.map_err(Into::into)
        })
    }
}

impl<S: Clone> Pace<S> {
    /// A clone has not been made ready, so it is the clone that stays behind.
    fn take_ready(&mut self) -> S {
        let unready = self.inner.clone();
        std::mem::replace(&mut self.inner, unready)
    }
}

/// A [`PaceLayer`] that sees responses, from [`PaceLayer::finishing`].
#[derive(Debug, Clone)]
pub struct FinishingPaceLayer(PaceLayer);

impl<S> Layer<S> for FinishingPaceLayer {
    type Service = FinishingPace<S>;

    fn layer(&self, inner: S) -> FinishingPace<S> {
        FinishingPace(self.0.layer(inner))
    }
}

/// A client behind a [`FinishingPaceLayer`].
#[derive(Debug, Clone)]
pub struct FinishingPace<S>(Pace<S>);

impl<S, Sent, Received> Service<Request<Sent>> for FinishingPace<S>
where
    S: Service<Request<Sent>, Response = Response<Received>, Error: Into<BoxError>, Future: Send>,
    S: Clone + Send + 'static,
    Sent: Send + 'static,
{
    type Response = Response<ResponseBody<Received>>;
    type Error = BoxError;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, BoxError>> + Send>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, request: Request<Sent>) -> Self::Future {
        let (admitted, mut client) =
            (self.0.settings.wait(&request, |wait| wait.admit()), self.0.take_ready());
        Box::pin(async move {
            let open = admitted.await?.open;
            let response = client.call(request).await.map_err(Into::into)?;
            let finisher = open.map(|open| Finisher::start(open, response.status(), response.headers()));
            Ok(response.map(|body| ResponseBody::inner(body, finisher)))
        })
    }
}

/// A request with its host as `key`, which is what a plain limit counts by.
struct Outbound<'a>(HttpRequest<'a>);

impl Attributes for Outbound<'_> {
    fn attribute(&self, name: &str) -> Option<Cow<'_, [u8]>> {
        // A client that adds the host further in, as tonic's does, talks to only one.
        let host = || {
            self.0.attribute("host").map_or(b"the one host".into(), |host| host.to_ascii_lowercase().into())
        };
        if name == "key" { Some(host()) } else { self.0.attribute(name) }
    }
}
