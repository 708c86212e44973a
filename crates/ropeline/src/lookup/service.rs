//! Calls to an HTTP service that may be slow, down or wrong.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::{self, Client};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tokio::sync::OnceCell;
use tokio::time::timeout;

use crate::error::PolicyError;
use crate::stated::StatedText;
use crate::tls::tls_client;

/// This is below the 5 s after which Node and Apache close an idle connection.
const KEEP_IDLE: Duration = Duration::from_secs(4);
const JSON: HeaderValue = HeaderValue::from_static("application/json");
const AGENT: HeaderValue = HeaderValue::from_static(concat!("ropeline/", env!("CARGO_PKG_VERSION")));

/// A URL, and what to show there. Either may hold a secret, so neither is ever printed.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Endpoint {
    url: Uri,
    pub(super) authorization: Option<HeaderValue>,
}

impl Endpoint {
    pub(super) fn parse(url: &StatedText) -> Result<Self, PolicyError> {
        let error = |advice| url.origin.error(None, advice);
        let has_host = |url: &Uri| url.host().is_some_and(|host| !host.is_empty());
        let is_http = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https")) && has_host(url);
        let url = (url.as_str().parse().ok().filter(is_http))
            .ok_or_else(|| error("this is no URL; write it like `https://example.com/path`"))?;
        let authority = url.authority().map_or("", |authority| authority.as_str());
        if authority.contains('@') {
            return Err(error("a user and a password in a URL are not sent; remove them"));
        }
        if url.port().is_none() && url.host() != Some(authority) {
            return Err(error("the URL's port is no number from 0 to 65535"));
        }
        Ok(Self { url, authorization: None })
    }
}

pub(super) struct Service {
    pub(super) endpoint: Endpoint,
    max_bytes: usize,
    /// It is made by the first call, because it reads the system's root certificates.
    pool: OnceCell<Pool>,
}

enum Pool {
    Plain(Client<HttpConnector, Full<Bytes>>),
    Tls(Client<HttpsConnector<HttpConnector>, Full<Bytes>>),
}

impl Service {
    pub(super) fn new(endpoint: Endpoint, max_bytes: usize) -> Self {
        Self { endpoint, max_bytes, pool: OnceCell::new() }
    }

    /// Posts `json`, or gets the URL if there is none. It gives the body of a 200, and `None` for a 404. An error
    /// says what went wrong, and quotes nothing that was sent or received.
    pub(super) async fn call(&self, json: Option<Bytes>, limit: Duration) -> Result<Option<Bytes>, String> {
        let late = |_| format!("no whole answer within {limit:?}");
        timeout(limit, self.exchange(json)).await.map_err(late)?
    }

    async fn exchange(&self, json: Option<Bytes>) -> Result<Option<Bytes>, String> {
        let pool = self.pool.get_or_try_init(|| async { Pool::to(&self.endpoint.url) }).await?;
        let response = match pool.send(self.request(json.clone())).await {
            // The service may have closed an idle connection just then. A lookup changes nothing, so it is sent again.
            Err(error) if !error.is_connect() => pool.send(self.request(json)).await,
            response => response,
        };
        let (head, body) = response.map_err(|error| root_cause(&error))?.into_parts();
        let body = Limited::new(body, self.max_bytes).collect();
        match head.status {
            StatusCode::OK => body.await.map(|body| Some(body.to_bytes())).map_err(|error| {
                match error.is::<LengthLimitError>() {
                    true => format!("its answer is larger than {} KiB", self.max_bytes >> 10),
                    false => root_cause(&*error),
                }
            }),
            StatusCode::NOT_FOUND => {
                // Only a connection whose answer was read to its end is used again.
                let _ = timeout(Duration::from_millis(50), body).await;
                Ok(None)
            }
            status if status.is_redirection() => Err(format!("it answered {status}, which is not followed")),
            status => Err(format!("it answered {status}")),
        }
    }

    fn request(&self, json: Option<Bytes>) -> Request<Full<Bytes>> {
        let mut request = Request::new(Full::default());
        *request.uri_mut() = self.endpoint.url.clone();
        request.headers_mut().extend([(ACCEPT, JSON), (USER_AGENT, AGENT)]);
        request.headers_mut().extend(self.endpoint.authorization.clone().map(|value| (AUTHORIZATION, value)));
        if let Some(json) = json {
            request.headers_mut().insert(CONTENT_TYPE, JSON);
            (*request.method_mut(), *request.body_mut()) = (Method::POST, Full::new(json));
        }
        request
    }
}

impl Pool {
    fn to(url: &Uri) -> Result<Self, String> {
        let (mut tcp, mut client) = (HttpConnector::new(), Client::builder(TokioExecutor::new()));
        tcp.set_nodelay(true);
        client.pool_timer(TokioTimer::new()).pool_idle_timeout(KEEP_IDLE);
        if url.scheme_str() == Some("http") {
            return Ok(Self::Plain(client.build(tcp)));
        }
        tcp.enforce_http(false);
        let tls = tls_client(None).map_err(|error| error.to_string())?;
        Ok(Self::Tls(client.build(HttpsConnector::from((tcp, tls)))))
    }

    async fn send(&self, request: Request<Full<Bytes>>) -> Result<Response<Incoming>, legacy::Error> {
        match self {
            Self::Plain(client) => client.request(request).await,
            Self::Tls(client) => client.request(request).await,
        }
    }
}

/// The outer errors say only which layer failed.
fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
