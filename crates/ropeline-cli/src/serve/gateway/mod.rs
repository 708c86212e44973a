//! The reverse proxy: decide, hold for the delay, forward.

mod args;
mod body_rules;
mod client_body;
mod download;
mod early_answer;
mod failure;
mod fields;
mod forward;
mod headers;
mod liveness;
mod llm;
mod multiplexed;
mod pool;
mod recording;
mod send;
mod sender;
mod tunnel;
mod upload;
mod upstream;

use std::{rc::Rc, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, request::Parts};
use ropeline::{
    Attributes, Cost, Limiter, Policy,
    unstable::{
        body_fields,
        http::{
            BadRequest, Follow, Headers, HttpPermit, HttpRequest, OwnAnswer, Rejection, error_response, grpc,
        },
        names_llm,
    },
};

pub use self::{args::UpstreamArgs, body_rules::max_body_warning, download::Download, upstream::Upstream};
use self::{client_body::ClientBody, failure::Failure, forward::Admitted, llm::Call, pool::Pool};
use super::{
    capacity::BodyMemory,
    connection::{
        bodies::RequestBody, client::Client, drain_body, forwarded::Forwarded, ordinary::OrdinaryRequest,
    },
    holder::Holder,
    queue::Queue,
};

/// One worker's gateway.
pub struct Gateway {
    upstream: Arc<Upstream>,
    pool: Rc<Pool>,
    forwarded: Rc<Forwarded>,
    body_memory: BodyMemory,
    upload_idle_timeout: Duration,
}

impl Gateway {
    pub fn new(
        upstream: Arc<Upstream>,
        forwarded: Rc<Forwarded>,
        body_memory: BodyMemory,
        upload_idle_timeout: Duration,
    ) -> Self {
        Self { pool: Pool::new(upstream.max_age), upstream, forwarded, body_memory, upload_idle_timeout }
    }

    /// Returns the upstream's answer or, as the error, the gateway's own.
    pub async fn handle(
        &self,
        limiter: &Limiter,
        queue: &Queue,
        request: Request<RequestBody>,
        client: &Client,
    ) -> Result<Response<Download>, Response<Bytes>> {
        let (head, mut body) = request.map(ClientBody::new).into_parts();
        let mut call = None;
        match self.admit(limiter, queue, &head, &mut body, client, &mut call).await {
            Ok(mut permit) => {
                let admitted =
                    Admitted { permit: &mut permit, call, client, policy: limiter.policy(), original: None };
                self.forward(admitted, head, body).await
            }
            Err(refusal) => {
                let mut refusal = refusal.into_response();
                if let Some(unread) = body.into_unread() {
                    drain_body::drain_or_close(&head, unread, &mut refusal).await;
                }
                Err(refusal)
            }
        }
    }

    /// The same for a policy that [reads no body](reads_bodies). A request that is refused is never copied.
    pub async fn handle_ordinary(
        &self,
        limiter: &Limiter,
        queue: &Queue,
        request: &OrdinaryRequest<'_>,
        client: &Client,
    ) -> Result<Response<Download>, OwnAnswer> {
        let (policy, head) = (limiter.policy(), request.head());
        let attributes = HttpRequest::new(&head, Some(client.address()), policy);
        let holder = Holder::at(attributes.ip(), policy);
        request.exchange.set_holder(holder);
        let hold = |time| queue.hold(holder, time);
        let reject = |rejection: &Rejection| answer_rejection(rejection, head.headers, policy);
        let mut admission =
            HttpPermit::admit(limiter, &attributes, &Cost::default(), Follow::ToTheEnd, hold).await;
        let permit = admission.as_mut().map_err(|rejection| reject(rejection))?;
        permit.hold(hold).await.as_ref().map_err(reject)?;
        let head = request.to_parts().map_err(|_| Failure::BadTarget.report())?;
        let admitted = Admitted { permit, call: None, client, policy, original: Some(request) };
        Ok(self.forward(admitted, head, ClientBody::new(request.to_body())).await?)
    }

    /// Decides a request and holds it for its delay. It returns the permit or, as the error, the refusal. It fills
    /// `call` if the request meets a rule with `llm.` names.
    async fn admit<'a>(
        &self,
        limiter: &'a Limiter,
        queue: &Queue,
        head: &Parts,
        body: &mut ClientBody,
        client: &Client,
        call: &mut Option<Box<Call>>,
    ) -> Result<HttpPermit<'a>, OwnAnswer> {
        if let Some(refusal) = unsupported(head) {
            return Err(refusal.into());
        }
        let policy = limiter.policy();
        let attributes = HttpRequest::new(&head.into(), Some(client.address()), policy);
        let holder = Holder::at(attributes.ip(), policy);
        body.exchange().set_holder(holder);
        let reject = |rejection: Rejection| answer_rejection(&rejection, (&head.headers).into(), policy);
        let hold = |time| queue.hold(holder, time);
        let admission = if reads_bodies(policy) {
            // The box keeps the reading of a body out of the futures of other policies.
            Box::pin(async {
                let attributes = match self.with_body(limiter, &attributes, head, body).await {
                    Ok(attributes) => attributes,
                    Err(fault) => return Err(Rejection::Ambiguous(BadRequest::Body(fault))),
                };
                *call = attributes.call.clone().map(Box::new);
                HttpPermit::admit(limiter, &attributes, &Cost::default(), Follow::ToTheEnd, hold).await
            })
            .await
        } else {
            HttpPermit::admit(limiter, &attributes, &Cost::default(), Follow::ToTheEnd, hold).await
        };
        let mut permit = admission.map_err(reject)?;
        permit.hold(hold).await.map_err(reject)?;
        Ok(permit)
    }
}

/// Whether a policy can need a request's body to decide it.
pub fn reads_bodies(policy: &Policy) -> bool {
    !body_fields(policy).is_empty() || names_llm(policy)
}

fn answer_rejection(rejection: &Rejection, request: Headers<'_>, policy: &Policy) -> OwnAnswer {
    let mut answer = rejection.answer(policy, request.origin(policy).as_ref());
    if let Some(caller) = grpc::Caller::of(request) {
        caller.reject(rejection, answer.response_mut());
    }
    answer
}

/// The refusal of a request that could not be forwarded faithfully. It comes before any charge.
fn unsupported(head: &Parts) -> Option<Response<Bytes>> {
    let is_path = head.uri.path().starts_with('/');
    let message = if head.method == Method::CONNECT {
        "The gateway does not support CONNECT."
    } else if !is_path && (head.method != Method::OPTIONS || head.uri != "*") {
        return Some(error_response(StatusCode::BAD_REQUEST, "bad_request", "The path must start with /."));
    } else if headers::has_unknown_transfer_coding(&head.headers) {
        "The only Transfer-Encoding that the gateway supports is chunked."
    } else {
        return None;
    };
    Some(error_response(StatusCode::NOT_IMPLEMENTED, "not_implemented", message))
}
