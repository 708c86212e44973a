//! Forward-auth: a proxy describes a request, and forwards it if the answer is 200.

use std::net::IpAddr;

use bytes::Bytes;
use http::header::ORIGIN;
use http::request::Parts;
use http::{HeaderName, Response, StatusCode};
use ropeline::unstable::http::{HttpRequest, add_headers, refusal};
use ropeline::unstable::observe::Observed;

use crate::serve::queue::Queue;

static REAL_STATUS: HeaderName = HeaderName::from_static("x-ratelimit-status");

pub async fn answer(
    observed: &Observed,
    queue: &Queue,
    head: &Parts,
    suffix: &str,
    peer: IpAddr,
) -> Response<Bytes> {
    let policy = observed.policy();
    let request = HttpRequest::forward_auth(&head.method, &head.uri, suffix, &head.headers, peer, policy);
    let decision = match observed.admit(&request).await {
        Ok(decision) => decision,
        Err(bad_request) => return bad_request.response(),
    };
    let origin = head.headers.get(ORIGIN);
    if !decision.is_allowed() {
        return refusal(&decision, policy, origin);
    }
    let mut response = match queue.hold(decision.delay()).await {
        // No body: nginx would not read it, and would close the connection instead of reusing it.
        Ok(()) => Response::new(Bytes::new()),
        Err(full) => full.response(),
    };
    add_headers(&decision, policy, origin, response.headers_mut());
    response
}

/// nginx's `auth_request` turns every refusal but 401 and 403 into a 500.
pub fn for_nginx(mut response: Response<Bytes>) -> Response<Bytes> {
    if response.status() != StatusCode::OK {
        let real_status = std::mem::replace(response.status_mut(), StatusCode::FORBIDDEN);
        response.headers_mut().insert(&REAL_STATUS, real_status.as_u16().into());
    }
    response
}
