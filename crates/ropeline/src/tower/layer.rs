//! The layer, and what an application can tell it.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::Response;
use http::request::Parts;
use tower_layer::Layer;

use super::reload::Reloadable;
use super::{RateLimit, frameworks};
use crate::attributes::source::canonical_name;
use crate::http::supplied::check_body_keys;
use crate::policy::attribute::Attribute;
use crate::{Cost, Decision, Limiter, Policy, PolicyError};

pub(super) type Reader<T> = Arc<dyn Fn(&Parts) -> T + Send + Sync>;
type Rewriter = Arc<dyn Fn(&Parts, &Decision, &mut Response<Bytes>) + Send + Sync>;

/// Decides each request before the inner service sees it, and answers as Ropeline's gateway does.
///
/// An allowed request waits out its [`Decision::delay`], goes on with the [`Decision`] among its extensions,
/// and has the rate limit headers added to its answer. A refused one gets 429, or `RESOURCE_EXHAUSTED` in
/// gRPC. Clones share the limiter's counters.
///
/// ```
/// use axum::{Extension, Router, body::Body, http::Request, routing::get};
/// use ropeline::{Decision, Limiter, tower::RateLimitLayer};
/// use tower::ServiceExt;
///
/// async fn home(Extension(decision): Extension<Decision>) -> String {
///     format!("{:?} left", decision.remaining())
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let layer = RateLimitLayer::new(Limiter::new("1/min".parse()?)).peer(|_| Some([192, 0, 2, 7].into()));
/// let app = Router::new().route("/", get(home)).layer(layer);
///
/// assert_eq!(app.clone().oneshot(Request::new(Body::empty())).await?.status(), 200);
/// assert_eq!(app.oneshot(Request::new(Body::empty())).await?.status(), 429);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct RateLimitLayer {
    settings: Arc<Settings>,
}

#[derive(Clone)]
pub(super) struct Settings {
    pub(super) limiter: Reloadable,
    pub(super) peer: Reader<Option<IpAddr>>,
    pub(super) attributes: Vec<(String, Reader<Option<String>>)>,
    pub(super) cost: Reader<Cost>,
    pub(super) on_refusal: Rewriter,
}

impl RateLimitLayer {
    /// Enforces the limiter's policy. One made by [`Limiter::new`] counts by the attribute `key` if you
    /// supply it, and otherwise by the client's address.
    pub fn new(limiter: Limiter) -> Self {
        let settings = Settings {
            limiter: Reloadable::new(limiter),
            peer: Arc::new(frameworks::peer),
            attributes: Vec::new(),
            cost: Arc::new(|_| Cost::default()),
            on_refusal: Arc::new(|_, _, _| ()),
        };
        Self { settings: Arc::new(settings) }
    }

    /// Replaces the policy of this layer, its clones and all the services made from them. Usage carries over,
    /// as with [`Limiter::with_policy`], and a request under way finishes with the policy that it began with.
    /// If the layer [cannot enforce](Self::validate) the new policy, the old one stays.
    ///
    /// ```
    /// # use ropeline::{Limit, Limiter, tower::RateLimitLayer};
    /// let layer = RateLimitLayer::new(Limiter::new("100/min".parse()?));
    /// let app = axum::Router::<()>::new().layer(layer.clone());
    ///
    /// layer.set_policy("20/min".parse::<Limit>()?)?;
    /// assert_eq!(layer.limiter().dry_run("ada", 1).limit(), Some(20));
    /// # Ok::<(), ropeline::PolicyError>(())
    /// ```
    pub fn set_policy(&self, policy: impl Into<Policy>) -> Result<(), PolicyError> {
        let policy = policy.into();
        self.settings.check(&policy)?;
        self.settings.limiter.set_policy(policy);
        Ok(())
    }

    /// Says whether this layer can enforce its policy. It sees no body, so a rule whose key ends in `body.FIELD`
    /// needs an [`attribute`](Self::attribute) of that name. Without one, applying the layer panics.
    pub fn validate(&self) -> Result<(), PolicyError> {
        self.settings.check(self.settings.limiter.get().policy())
    }

    /// The limiter with the policy that is in force now, to adjust, inspect or reset its counters.
    pub fn limiter(&self) -> Limiter {
        Limiter::clone(&self.settings.limiter.get())
    }

    /// Says who is at the other end of the connection, where the features `axum` and `tonic` cannot. The
    /// policy's `trusted_proxies` apply to this address. A request gets 500 if a rule needs its `ip` and
    /// there is none.
    ///
    /// ```no_run
    /// use hyper::{Response, server::conn::http1};
    /// use hyper_util::{rt::TokioIo, service::TowerToHyperService};
    /// use ropeline::{Limiter, tower::RateLimitLayer};
    /// use tower::{Layer, service_fn};
    ///
    /// # async fn serve(listener: tokio::net::TcpListener) -> Result<(), Box<dyn std::error::Error>> {
    /// let layer = RateLimitLayer::new(Limiter::new("100/min".parse()?));
    /// let hello = service_fn(|_| async { Response::builder().body(String::from("Hello")) });
    /// loop {
    ///     let (stream, address) = listener.accept().await?;
    ///     let service = layer.clone().peer(move |_| Some(address.ip())).layer(hello);
    ///     let service = TowerToHyperService::new(service);
    ///     tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    /// }
    /// # }
    /// ```
    pub fn peer(mut self, read: impl Fn(&Parts) -> Option<IpAddr> + Send + Sync + 'static) -> Self {
        Arc::make_mut(&mut self.settings).peer = Arc::new(read);
        self
    }

    /// Supplies an attribute, such as the user whom an outer layer has authenticated. `read` runs whenever a
    /// rule asks for `name`, and `None` means that it is missing. It replaces any attribute of that name.
    ///
    /// ```
    /// # use ropeline::{Limiter, tower::RateLimitLayer};
    /// # let limiter = Limiter::new("100/min".parse()?);
    /// struct Account { id: u64, plan: String }
    ///
    /// let layer = RateLimitLayer::new(limiter)
    ///     .attribute("user", |request| Some(request.extensions.get::<Account>()?.id.to_string()))
    ///     .attribute("plan", |request| Some(request.extensions.get::<Account>()?.plan.clone()));
    /// # Ok::<(), ropeline::LimitError>(())
    /// ```
    pub fn attribute(
        mut self,
        name: &str,
        read: impl Fn(&Parts) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        let name = canonical_name(name).into_owned();
        Arc::make_mut(&mut self.settings).attributes.insert(0, (name, Arc::new(read)));
        self
    }

    /// States each request's cost: a number, or a [`Cost`] by unit. `Cost::default()` leaves each rule its own.
    ///
    /// ```
    /// # use ropeline::{Limiter, tower::RateLimitLayer};
    /// # let limiter = Limiter::new("100/min".parse()?);
    /// let layer = RateLimitLayer::new(limiter).cost(|request| if request.method.is_safe() { 1 } else { 5 });
    /// # Ok::<(), ropeline::LimitError>(())
    /// ```
    pub fn cost<C: Into<Cost>>(mut self, read: impl Fn(&Parts) -> C + Send + Sync + 'static) -> Self {
        Arc::make_mut(&mut self.settings).cost = Arc::new(move |request| read(request).into());
        self
    }

    /// Changes or replaces the 429 or 503, which comes complete with its headers. A gRPC caller gets the
    /// resulting headers as metadata, and keeps its status.
    ///
    /// ```
    /// # use axum::http::{HeaderValue, header::CONTENT_TYPE};
    /// # use ropeline::{Limiter, tower::RateLimitLayer};
    /// # let limiter = Limiter::new("100/min".parse()?);
    /// let layer = RateLimitLayer::new(limiter).on_refusal(|_request, _decision, response| {
    ///     response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/html"));
    ///     *response.body_mut() = "<h1>Please slow down</h1>".into();
    /// });
    /// # Ok::<(), ropeline::LimitError>(())
    /// ```
    pub fn on_refusal(
        mut self,
        rewrite: impl Fn(&Parts, &Decision, &mut Response<Bytes>) + Send + Sync + 'static,
    ) -> Self {
        Arc::make_mut(&mut self.settings).on_refusal = Arc::new(rewrite);
        self
    }
}

impl<S> Layer<S> for RateLimitLayer {
    type Service = RateLimit<S>;

    /// # Panics
    ///
    /// If [`RateLimitLayer::validate`] fails. A login rule that silently never applied would be worse.
    #[expect(clippy::panic, reason = "the trait cannot return an error, and no request can cause this one")]
    fn layer(&self, inner: S) -> RateLimit<S> {
        if let Err(error) = self.validate() {
            panic!("{error}");
        }
        RateLimit { inner, settings: Arc::clone(&self.settings) }
    }
}

impl Settings {
    fn check(&self, policy: &Policy) -> Result<(), PolicyError> {
        let is_supplied =
            |attribute: &Attribute| self.attributes.iter().any(|(name, _)| *name == attribute.name);
        check_body_keys(policy, is_supplied, "`RateLimitLayer::attribute`")
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Settings").field("limiter", &self.limiter).finish_non_exhaustive()
    }
}
