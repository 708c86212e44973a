//! Forward-auth: a proxy describes a request, and forwards it if the answer is 200.

use std::net::IpAddr;

use http::{HeaderName, StatusCode};
use ropeline::unstable::http::{Follow, HttpPermit, HttpRequest, OwnAnswer, RequestHead};
use ropeline::{Attributes, Cost, Limiter, Policy};

use super::blind_spots;
use crate::serve::holder::Holder;
use crate::serve::observe::ThrottledLog;
use crate::serve::queue::Queue;

static REAL_STATUS: HeaderName = HeaderName::from_static("x-ratelimit-status");

/// The request that a proxy other than ingress-nginx asks about.
pub fn described_request<'a>(
    call: &RequestHead<'a>,
    suffix: &'a str,
    peer: IpAddr,
    policy: &Policy,
) -> HttpRequest<'a> {
    static LOG: ThrottledLog = ThrottledLog::new();
    if call.headers.has("x-original-url") && !call.headers.has("x-forwarded-uri") {
        LOG.warn(format_args!(
            "a forward-auth call has X-Original-URL and no X-Forwarded-Uri, so rules cannot see its path; \
             ingress-nginx must call /v1/auth-ingress-nginx"
        ));
    }
    HttpRequest::forward_auth(call, suffix, peer, policy)
}

/// This has a route of its own because each proxy passes on the headers that the other kind would set. A route
/// that believed both sets would believe the client behind either.
pub async fn answer_ingress_nginx(
    limiter: &Limiter,
    queue: &Queue,
    call: &RequestHead<'_>,
    suffix: &str,
) -> OwnAnswer {
    for_nginx(match HttpRequest::ingress_nginx(suffix, call.headers, limiter.policy()) {
        Ok(request) => decide(limiter, queue, call, &request).await,
        Err(fault) => fault.response().into(),
    })
}

pub async fn decide(
    limiter: &Limiter,
    queue: &Queue,
    call: &RequestHead<'_>,
    request: &HttpRequest<'_>,
) -> OwnAnswer {
    blind_spots::warn();
    let (policy, origin) = (limiter.policy(), call.headers.origin(limiter.policy()));
    let hold = |time| queue.hold(Holder::at(request.ip(), policy), time);
    match &mut HttpPermit::admit(limiter, request, &Cost::default(), Follow::ToTheDecision, hold).await {
        Ok(permit) => match &permit.hold(hold).await {
            // There is no body. nginx would not read one, and would close the connection instead of reusing it.
            Ok(()) => permit.empty_answer(origin.as_ref()),
            Err(rejection) => rejection.answer(policy, origin.as_ref()),
        },
        Err(rejection) => rejection.answer(policy, origin.as_ref()),
    }
}

/// nginx's `auth_request` turns every refusal but 401 and 403 into a 500.
pub fn for_nginx(mut answer: OwnAnswer) -> OwnAnswer {
    if answer.status() != StatusCode::OK {
        let response = answer.response_mut();
        let real_status = std::mem::replace(response.status_mut(), StatusCode::FORBIDDEN);
        response.headers_mut().insert(&REAL_STATUS, real_status.as_u16().into());
    }
    answer
}
