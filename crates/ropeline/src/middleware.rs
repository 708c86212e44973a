//! What middleware for any HTTP server needs, to answer as Ropeline's gateway does. The packages for Python and Node
//! are built on it. For a tower service, use the feature `tower` instead.
//!
//! ```
//! use http::{HeaderMap, Request, StatusCode};
//! use ropeline::{Limiter, middleware::Incoming};
//!
//! let limiter = Limiter::new("1/min".parse()?);
//! let incoming = || Incoming::new(Request::new(()), Some([192, 0, 2, 7].into()));
//!
//! let mut exchange = incoming().admit(&limiter).blocking().expect("the first request has room");
//! let headers = exchange.respond(StatusCode::OK, &HeaderMap::new());
//! assert_eq!(headers["x-ratelimit-remaining"], "0");
//! exchange.count_bytes(5);
//! drop(exchange);
//!
//! let refusal = incoming().admit(&limiter).blocking().unwrap_err();
//! assert_eq!(refusal.status(), 429);
//! # Ok::<(), ropeline::LimitError>(())
//! ```

use std::borrow::Cow;
use std::fmt;
use std::net::IpAddr;
use std::time::Duration;

use bytes::Bytes;
use http::header::ORIGIN;
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode};

use crate::attributes::source::{AttributeName, Source, canonical_name};
use crate::http::supplied::{Supplied, Supplier, check_body_keys};
use crate::http::{Finisher, Follow, HttpPermit, HttpRequest, RequestHead, add_headers};
use crate::limiter::permit::OpenRequest;
use crate::{Cost, Decision, Limiter, Operation, Policy, PolicyError};

const NO_PEER: &str = "The rate limit policy reads `ip`, but the server gave no peer address, as on a Unix socket. \
    Supply `ip` among the middleware's `attributes`.";

/// Says whether middleware that supplies no attributes can enforce a policy. It sees no body, so it cannot enforce a
/// rule whose key ends in `body.FIELD`, and should refuse to start.
pub fn validate_without_attributes(policy: &Policy) -> Result<(), PolicyError> {
    check_body_keys(policy, |_| false, "the middleware's `attributes`")
}

/// A request that is yet to be decided.
#[must_use]
pub struct Incoming {
    head: Request<()>,
    peer: Option<IpAddr>,
    attributes: Option<Vec<(String, Option<String>)>>,
    cost: Cost,
}

impl Incoming {
    /// `head` has the target and the headers as the client sent them. `peer` is at the other end of the connection,
    /// and the policy's `trusted_proxies` apply to it.
    pub fn new(head: Request<()>, peer: Option<IpAddr>) -> Self {
        Self { head, peer, attributes: None, cost: Cost::default() }
    }

    /// Supplies attributes, such as the user who has signed in. Each replaces any attribute of its name, and `None`
    /// means that it is missing. From then on, so is each field of the body that is not among them.
    pub fn attributes(self, attributes: impl IntoIterator<Item = (String, Option<String>)>) -> Self {
        let spelt = attributes.into_iter().map(|(name, value)| (canonical_name(&name).into_owned(), value));
        Self { attributes: Some(spelt.collect()), ..self }
    }

    /// States the request's cost. Without it, each rule charges its own.
    pub fn cost(self, cost: impl Into<Cost>) -> Self {
        Self { cost: cost.into(), ..self }
    }

    /// Decides the request, and holds it for a rule's `wait` or a leaky bucket's delay. The error is the whole answer
    /// for the client: a refusal, a 400 for a request that can be read in two ways, or a 500 if a rule needs an `ip`
    /// and there is none. The future borrows nothing.
    pub fn admit(
        self,
        limiter: &Limiter,
    ) -> Operation<impl Future<Output = Result<Exchange, Box<Response<Bytes>>>> + Send + use<>> {
        let limiter = limiter.clone();
        Operation::of(async move {
            let (head, policy) = (&self.head, limiter.policy());
            let http = HttpRequest::new(
                &RequestHead::new(head.method(), head.uri(), head.headers()),
                self.peer,
                policy,
            );
            let (request, origin) = (Supplied::new(http, &self), head.headers().get(ORIGIN));
            if let Some(error) = request.check_peer(&limiter, NO_PEER) {
                return Err(error.into());
            }
            // Nothing bounds the requests that are held, other than the server's own limit on its connections.
            let sleep = async |length: Duration| {
                limiter.sleep(length).await;
                Ok(())
            };
            let admission = async {
                let mut permit =
                    HttpPermit::admit(&limiter, &request, &self.cost, Follow::ToTheEnd, sleep).await?;
                permit.hold(sleep).await.map(|()| permit.into_parts())
            };
            let (decision, open) = admission.await.map_err(|rejection| rejection.response(policy, origin))?;
            Ok(Exchange { origin: origin.cloned(), limiter: limiter.clone(), decision, open, finisher: None })
        })
    }

    fn supplied(&self, name: AttributeName<'_>) -> Option<&Option<String>> {
        self.attributes.iter().flatten().rfind(|(known, _)| known == name.as_str()).map(|(_, value)| value)
    }
}

impl Supplier for &Incoming {
    fn supplies(&self, name: AttributeName<'_>) -> bool {
        self.supplied(name).is_some() || self.attributes.is_some() && name.source() == Source::Body
    }

    fn value(&self, name: AttributeName<'_>) -> Option<Cow<'_, str>> {
        self.supplied(name)?.as_deref().map(Cow::Borrowed)
    }
}

/// A request that may go ahead. Dropping it finishes the request, so keep it until the response has ended or the
/// client has left. That never blocks.
#[must_use = "dropping an exchange finishes its request"]
pub struct Exchange {
    limiter: Limiter,
    decision: Decision,
    origin: Option<HeaderValue>,
    /// Present until the response begins, if the request has anything to finish.
    open: Option<Box<OpenRequest>>,
    finisher: Option<Box<Finisher>>,
}

impl Exchange {
    /// The decision that admitted the request. Its delay has been served.
    pub fn decision(&self) -> &Decision {
        &self.decision
    }

    /// Whether anything can change when the request finishes. If not, the exchange may be dropped once it has
    /// [responded](Self::respond).
    pub fn needs_finishing(&self) -> bool {
        self.open.is_some() || self.finisher.is_some()
    }

    /// Takes note of the head of the application's response, and returns the headers to set on it. Each name replaces
    /// all the values that the response has under it. Without this call, the request finishes with no status.
    pub fn respond(&mut self, status: StatusCode, headers: &HeaderMap) -> HeaderMap {
        if let Some(open) = self.open.take() {
            self.finisher = Some(Finisher::start(open, status, headers));
        }
        let mut changed = headers.clone();
        add_headers(&self.decision, self.limiter.policy(), self.origin.as_ref(), &mut changed);
        for name in headers.keys() {
            if changed.get_all(name) == headers.get_all(name) {
                changed.remove(name);
            }
        }
        changed
    }

    /// Counts a part of the response's body, for `response.bytes`.
    pub fn count_bytes(&mut self, bytes: usize) {
        self.finisher.iter_mut().for_each(|finisher| finisher.count(bytes));
    }
}

/// Leaves out the headers, the query and the attributes, which hold API keys.
impl fmt::Debug for Incoming {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Incoming").field("path", &self.head.uri().path()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Exchange {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Exchange").field("decision", &self.decision).finish_non_exhaustive()
    }
}
