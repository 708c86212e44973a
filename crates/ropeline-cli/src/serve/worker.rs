//! Routes each request to its entry point. Every thread has one worker, with its own limiter and upstream
//! connections.

use std::{cell::RefCell, rc::Rc, sync::Arc};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{Either, Full};
use ropeline::{Limiter, unstable::http::OwnAnswer};
use tokio::task::spawn_local;

use super::{
    admin::Admin,
    api::Api,
    capacity::{BodyMemory, Bounds},
    connection::{
        bodies::RequestBody, buffers::Buffers, client::Client, drain_body::announce_close,
        forwarded::Forwarded, ordinary::OrdinaryRequest, response::overloaded,
    },
    endpoint::problem::Problem,
    envoy,
    gateway::{Download, Gateway, Upstream, reads_bodies},
    limits::Limits,
    process::{reload::CurrentPolicy, shutdown::Lifecycle},
    queue::Queue,
    role::Role,
};

pub type AnswerBody = Either<Full<Bytes>, Either<Download, envoy::Reply>>;

/// The state that all worker threads share.
pub struct ServerState {
    pub current: Arc<CurrentPolicy>,
    pub lifecycle: Lifecycle,
    pub api: Api,
    pub admin: Admin,
    pub queue: Queue,
    pub body_memory: BodyMemory,
    pub upstream: Option<Arc<Upstream>>,
    pub limits: Limits,
    pub bounds: Bounds,
    pub workers: usize,
}

pub struct Worker {
    shared: Arc<ServerState>,
    /// Each thread has its own copy, so that no request updates a reference count that threads share. A
    /// request that is in flight during a reload finishes with the limiter that it began with.
    limiter: RefCell<Rc<Limiter>>,
    /// Each thread has its own copy of the shutdown phase too, so that no request takes a shared lock.
    pub lifecycle: Lifecycle,
    pub buffers: Rc<Buffers>,
    gateway: Option<Gateway>,
}

impl Worker {
    pub fn new(shared: Arc<ServerState>, limiter: Limiter) -> Self {
        let gateway = shared.upstream.clone().map(|upstream| {
            let forwarded = Forwarded::new(shared.bounds.forwarded().div_ceil(shared.workers));
            Gateway::new(upstream, forwarded, shared.body_memory.clone(), shared.limits.idle_timeout)
        });
        let buffers = Buffers::start(shared.limits.max_buffered, shared.workers);
        let lifecycle = Lifecycle::default();
        spawn_local(lifecycle.clone().follow(shared.lifecycle.clone()));
        Self { limiter: RefCell::new(Rc::new(limiter)), lifecycle, buffers, gateway, shared }
    }

    pub fn set_limiter(&self, limiter: Limiter) {
        self.limiter.replace(Rc::new(limiter));
    }

    pub fn limits(&self) -> Limits {
        self.shared.limits
    }

    pub async fn answer(
        &self,
        role: Role,
        request: Request<RequestBody>,
        client: &Client,
    ) -> Response<AnswerBody> {
        let limiter = Rc::clone(&self.limiter.borrow());
        let (limiter, ServerState { api, admin, queue, lifecycle, .. }) = (&*limiter, &*self.shared);
        let is_overflow = client.slot().is_overflow();
        let mut own_answer = match (role, &self.gateway) {
            _ if is_overflow && !is_health_check(role, request.uri().path()) => too_many_connections(),
            (Role::Gateway, Some(gateway)) => match gateway.handle(limiter, queue, request, client).await {
                Ok(forwarded) => return forwarded.map(|body| Either::Right(Either::Left(body))),
                Err(own_answer) => own_answer,
            },
            (Role::Api, _) => api.handle(limiter, queue, request, client.address()).await,
            (Role::Admin, _) => Box::pin(admin.handle(limiter, request)).await,
            (Role::Grpc, _) => match Box::pin(envoy::handle(limiter, queue, api, lifecycle, request)).await {
                Ok(reply) => return reply.map(|body| Either::Right(Either::Right(body))),
                Err(not_grpc) => not_grpc,
            },
            (Role::Gateway, None) => too_many_connections(),
        };
        if is_overflow {
            announce_close(&mut own_answer);
        }
        with_own_body(own_answer)
    }

    /// The same for a request that has arrived whole. The error is an answer of the server's own, which needs no
    /// map of headers for the request, and seldom one for itself.
    pub async fn answer_ordinary(
        &self,
        role: Role,
        request: &OrdinaryRequest<'_>,
        client: &Client,
    ) -> Result<Response<AnswerBody>, OwnAnswer> {
        let limiter = Rc::clone(&self.limiter.borrow());
        let (limiter, ServerState { api, queue, .. }) = (&*limiter, &*self.shared);
        let has_room = !client.slot().is_overflow();
        match (role, &self.gateway) {
            (Role::Api, _) if has_room => {
                let answer =
                    api.handle_whole(limiter, queue, (&request.head(), request.body), client.address()).await;
                Err(answer.unwrap_or_else(|problem| problem.response().into()))
            }
            (Role::Gateway, Some(gateway)) if has_room && !reads_bodies(limiter.policy()) => {
                let forwarded = gateway.handle_ordinary(limiter, queue, request, client).await?;
                Ok(forwarded.map(|body| Either::Right(Either::Left(body))))
            }
            _ => {
                let head =
                    request.to_parts().map_err(|error| Problem::Invalid(error.to_string()).response())?;
                Ok(Box::pin(self.answer(role, Request::from_parts(head, request.to_body()), client)).await)
            }
        }
    }
}

pub fn with_own_body(answer: Response<Bytes>) -> Response<AnswerBody> {
    answer.map(|body| Either::Left(Full::new(body)))
}

/// A full listener still answers these, or a flood would have the node restarted or taken out of service.
fn is_health_check(role: Role, path: &str) -> bool {
    match role {
        Role::Api | Role::Admin => matches!(path, "/healthz" | "/readyz"),
        Role::Grpc => path == envoy::HEALTH_CHECK,
        Role::Gateway => false,
    }
}

fn too_many_connections() -> Response<Bytes> {
    overloaded("too_many_connections", "The server has too many open connections.")
}
