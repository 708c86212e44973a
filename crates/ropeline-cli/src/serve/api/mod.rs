//! The `--api` listener: decisions for callers that do their own forwarding.

pub(super) mod blind_spots;
pub(super) mod calls;
pub(super) mod ending;
mod forward_auth;
mod route;

use std::net::IpAddr;

use bytes::Bytes;
use http::{HeaderMap, Request, Response, StatusCode};
use http_body_util::combinators::Fuse;
use ropeline::unstable::Tickets;
use ropeline::unstable::http::{OwnAnswer, RequestHead, check_answer, json_response};
use ropeline::{Error, Limiter};

use self::calls::{AdjustCall, Adjusted, CheckCall, UsageCall};
use self::route::Route;
use super::connection::{bodies::RequestBody, drain_body};
use super::endpoint::problem::Problem;
use super::endpoint::token::{Access, Token};
use super::endpoint::{body, done, origin};
use super::process::shutdown::Lifecycle;
use super::queue::Queue;

pub(super) const UNCONFIRMED: Problem =
    Problem::StoreUnavailable("The store did not confirm the adjustment, which may have been made.");
pub(super) const FROM_A_PAGE: Problem =
    Problem::Forbidden("A web page may not call a listener that has no token.");

#[derive(Debug)]
pub struct Api {
    token: Option<Token>,
    lifecycle: Lifecycle,
    openapi: fn() -> Response<Bytes>,
}

impl Api {
    /// With a `token`, every call but the health checks must carry it.
    pub fn new(token: Option<String>, lifecycle: Lifecycle, openapi: fn() -> Response<Bytes>) -> Self {
        Self { token: token.map(Token::new), lifecycle, openapi }
    }

    /// Whether a call with these headers may spend and refund quota.
    pub fn admits(&self, headers: &HeaderMap) -> bool {
        match &self.token {
            Some(token) => token.check(Access::TokenHeaderOrBearer, headers.into()).is_ok(),
            None => !origin::is_posted_by_a_page(headers.into()),
        }
    }

    pub async fn handle(
        &self,
        limiter: &Limiter,
        queue: &Queue,
        request: Request<RequestBody>,
        peer: IpAddr,
    ) -> Response<Bytes> {
        let (parts, body) = request.into_parts();
        let (head, mut body) = (RequestHead::from(&parts), Fuse::new(body));
        let answer = async {
            let route = self.route(&head)?;
            let json = if route.takes_json() {
                body::read_json(&parts.headers, &mut body).await?
            } else {
                Bytes::new()
            };
            self.answer(limiter, queue, route, (&head, &json), peer).await
        };
        let mut answer = answer.await.map_or_else(Problem::response, OwnAnswer::into_response);
        drain_body::drain_or_close(&parts, body, &mut answer).await;
        answer
    }

    /// The same for a call whose body has arrived with its head.
    pub async fn handle_whole(
        &self,
        limiter: &Limiter,
        queue: &Queue,
        (head, body): (&RequestHead<'_>, &[u8]),
        peer: IpAddr,
    ) -> Result<OwnAnswer, Problem> {
        let route = self.route(head)?;
        if route.takes_json() {
            body::expect_json(head.headers, body.len() as u64)?;
        }
        self.answer(limiter, queue, route, (head, body), peer).await
    }

    /// The route of a call that may use it.
    fn route<'a>(&self, head: &RequestHead<'a>) -> Result<Route<'a>, Problem> {
        let route = Route::of(head.path)
            .ok_or(Problem::NotFound { hint: "`/openapi.json` lists the ones there are." })?;
        match &self.token {
            Some(token) => token.check(route.access(), head.headers)?,
            None if route.is_called_by_a_page(head.headers) => return Err(FROM_A_PAGE),
            None => {}
        }
        route.check_method(head.method).map(|()| route)
    }

    async fn answer(
        &self,
        limiter: &Limiter,
        queue: &Queue,
        route: Route<'_>,
        (head, json): (&RequestHead<'_>, &[u8]),
        peer: IpAddr,
    ) -> Result<OwnAnswer, Problem> {
        Ok(match route {
            Route::Check => check(limiter, queue, json).await?,
            Route::Adjust => Box::pin(adjust(limiter, json)).await?.into(),
            Route::Finish => Box::pin(ending::finish(limiter, json)).await?.into(),
            Route::Renew => Box::pin(ending::renew(limiter, json)).await?.into(),
            Route::Pause => Box::pin(ending::pause(limiter, json)).await?.into(),
            Route::Usage => Box::pin(usage(limiter, json)).await?.into(),
            Route::Auth { suffix } | Route::AuthNginx { suffix } => {
                let request = forward_auth::described_request(head, suffix, peer, limiter.policy());
                let answer = forward_auth::decide(limiter, queue, head, &request).await;
                if matches!(route, Route::Auth { .. }) { answer } else { forward_auth::for_nginx(answer) }
            }
            Route::AuthIngressNginx { suffix } => {
                Box::pin(forward_auth::answer_ingress_nginx(limiter, queue, head, suffix)).await
            }
            Route::Ready if !self.lifecycle.is_ready() => return Err(Problem::Stopping),
            Route::Health | Route::Ready => done().into(),
            Route::OpenApi => (self.openapi)().into(),
        })
    }
}

async fn check(limiter: &Limiter, queue: &Queue, json: &[u8]) -> Result<OwnAnswer, Problem> {
    let call: CheckCall<'_> = body::parse(json)?;
    call.check_names(limiter.policy())?;
    let (policy, tickets, wait) = (limiter.policy(), Tickets::of(limiter), call.wait()?);
    let request = || limiter.request(call.attributes()).cost(call.cost());
    let (decision, ticket) = if call.is_dry_run() {
        (Box::pin(request().dry_run()).await, None)
    } else if tickets.are_issued() || wait.is_some() {
        let hold = |time| queue.hold(call.holder(policy), time);
        Box::pin(tickets.admit(call.attributes(), &call.cost(), wait, hold)).await
    } else {
        (request().check().await, None)
    };
    Ok(check_answer(&decision, ticket.as_deref(), policy))
}

async fn adjust(limiter: &Limiter, json: &[u8]) -> Result<Response<Bytes>, Problem> {
    let call: AdjustCall<'_> = body::parse(json)?;
    call.check_names(limiter.policy())?;
    match ropeline::unstable::adjust(limiter, call.attributes(), &call.adjustment()).await {
        Ok((adjusted, rules)) => {
            let degraded = adjusted.is_degraded().then_some(true);
            Ok(json_response(StatusCode::OK, &Adjusted { status: "ok", rules, degraded }))
        }
        Err(error @ Error::OutOfRange) => Err(Problem::Invalid(format!("`amount`: {error}"))),
        Err(_) => Err(UNCONFIRMED),
    }
}

async fn usage(limiter: &Limiter, json: &[u8]) -> Result<Response<Bytes>, Problem> {
    let call: UsageCall<'_> = body::parse(json)?;
    call.check_names(limiter.policy())?;
    Ok(json_response(StatusCode::OK, &limiter.request(call.attributes()).usage().await))
}
