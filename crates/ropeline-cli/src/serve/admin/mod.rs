//! The `--admin` listener: the dashboard, metrics, health checks, inspect, reset and exceptions.

mod args;
mod client;
pub(super) mod counters;
mod dashboard;
pub(super) mod exceptions;
mod guard;

use std::sync::Arc;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::combinators::Fuse;
use ropeline::Limiter;
use ropeline::unstable::http::json_response;

pub use self::{args::AdminArgs, guard::Guard};
use super::{
    connection::{bodies::RequestBody, drain_body},
    endpoint::{body::read_json, done, problem::Problem},
    fleet::{Fleet, Wanted},
    observe::Observer,
    process::{reload::CurrentPolicy, shutdown::Lifecycle},
    store::Stores,
};

pub struct Admin {
    pub openapi: fn() -> Response<Bytes>,
    pub guard: Guard,
    pub lifecycle: Lifecycle,
    pub observer: Arc<Observer>,
    pub current: Arc<CurrentPolicy>,
    pub stores: Stores,
    pub fleet: Arc<Fleet>,
    pub catalogue: Arc<dashboard::CatalogueCache>,
}

impl Admin {
    pub async fn handle(&self, limiter: &Limiter, request: Request<RequestBody>) -> Response<Bytes> {
        let (head, body) = request.into_parts();
        let mut body = Fuse::new(body);
        let mut answer = self.answer(limiter, &head, &mut body).await.unwrap_or_else(Problem::response);
        guard::protect(answer.headers_mut());
        drain_body::drain_or_close(&head, body, &mut answer).await;
        answer
    }

    async fn answer(
        &self,
        limiter: &Limiter,
        head: &Parts,
        body: &mut Fuse<RequestBody>,
    ) -> Result<Response<Bytes>, Problem> {
        let path = head.uri.path();
        if let "/healthz" | "/readyz" = path {
            only_get(head)?;
            return if path == "/healthz" || self.lifecycle.is_ready() {
                Ok(done())
            } else {
                Err(Problem::Stopping)
            };
        }
        self.guard.check_host(head)?;
        if let Some(file) = dashboard::file(path) {
            return only_get(head).map(|()| file);
        }
        // The routes above need no token, so they must reveal no data.
        self.guard.check_caller(head)?;
        match path {
            "/v1/status" => {
                only_get(head)?;
                dashboard::status(self, head.uri.query()).await
            }
            "/v1/inspect" => counters::inspect(limiter, &self.observer, &posted(head, body).await?).await,
            "/v1/reset" => counters::reset(limiter, &self.observer, &posted(head, body).await?).await,
            "/v1/exceptions" => match head.method {
                Method::POST => exceptions::add(limiter, &posted(head, body).await?).await,
                Method::GET | Method::HEAD => exceptions::list(limiter, head.uri.query()).await,
                _ => Err(Problem::WrongMethod { allow: "GET, HEAD, POST" }),
            },
            _ if let Some(id) = path.strip_prefix("/v1/exceptions/") => match head.method {
                Method::DELETE => exceptions::remove(limiter, id).await,
                _ => Err(Problem::WrongMethod { allow: "DELETE" }),
            },
            "/v1/fleet" => {
                only_get(head)?;
                self.fleet(limiter, head.uri.query().unwrap_or_default()).await
            }
            "/openapi.json" => only_get(head).map(|()| (self.openapi)()),
            "/metrics" => only_get(head).map(|()| self.metrics()),
            _ => Err(Problem::NotFound { hint: "The dashboard is at `/`." }),
        }
    }

    async fn fleet(&self, limiter: &Limiter, query: &str) -> Result<Response<Bytes>, Problem> {
        let (wanted, fleet) =
            (Wanted::parse(query, limiter).map_err(Problem::Invalid)?, Arc::clone(&self.fleet));
        let view = tokio::task::spawn_blocking(move || json_response(StatusCode::OK, &fleet.view(&wanted)));
        view.await.map_err(|_| Problem::Stopping)
    }

    fn metrics(&self) -> Response<Bytes> {
        let mut response = Response::new(self.observer.prometheus(&self.current, &self.stores).into());
        let media_type = HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
        response.headers_mut().insert(CONTENT_TYPE, media_type);
        response
    }
}

fn only_get(head: &Parts) -> Result<(), Problem> {
    match head.method {
        Method::GET | Method::HEAD => Ok(()),
        _ => Err(Problem::WrongMethod { allow: "GET, HEAD" }),
    }
}

async fn posted(head: &Parts, body: &mut Fuse<RequestBody>) -> Result<Bytes, Problem> {
    match head.method {
        Method::POST => read_json(&head.headers, body).await,
        _ => Err(Problem::WrongMethod { allow: "POST" }),
    }
}
