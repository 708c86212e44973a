//! What lets scripts on the policy's `cors_origins` read a refusal and the rate limit headers.

use http::header::{
    ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS, VARY,
};
use http::{HeaderMap, HeaderValue};

use crate::Policy;

/// Lets `origin` read a refusal, which Ropeline wrote and which holds nothing of the upstream's.
pub(super) fn share_refusal(policy: &Policy, origin: Option<&HeaderValue>, headers: &mut HeaderMap) {
    match origin {
        Some(origin) if is_listed(policy, origin.as_bytes()) => {
            headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
            // Without this, a request that carried cookies sees a network error in place of the 429.
            headers.insert(ACCESS_CONTROL_ALLOW_CREDENTIALS, HeaderValue::from_static("true"));
        }
        Some(_) if is_listed(policy, b"*") => {
            headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static("*"));
        }
        _ => return,
    }
    expose_headers(policy, origin, headers);
}

/// Lets `origin` read the rate limit headers of an answer that it may read at all. Whether it may is for the
/// upstream to say: allowing the origin here would hand it the upstream's body too.
pub(super) fn expose_headers(policy: &Policy, origin: Option<&HeaderValue>, headers: &mut HeaderMap) {
    if !origin.is_some_and(|origin| is_listed(policy, origin.as_bytes()) || is_listed(policy, b"*")) {
        return;
    }
    headers.append(ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(names_to_expose(policy)));
    if !varies_by_origin(headers) {
        headers.append(VARY, HeaderValue::from_static("Origin"));
    }
}

fn is_listed(policy: &Policy, origin: &[u8]) -> bool {
    policy.cors_origins.iter().any(|listed| listed.as_bytes().eq_ignore_ascii_case(origin))
}

fn names_to_expose(policy: &Policy) -> &'static str {
    let styles = &policy.headers;
    match (styles.x_ratelimit || styles.x_ratelimit_seconds, styles.ietf_10) {
        (false, false) => "Retry-After",
        (false, true) => "Retry-After, RateLimit, RateLimit-Policy",
        (true, false) => "Retry-After, X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset",
        (true, true) => {
            "Retry-After, X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset, RateLimit, RateLimit-Policy"
        }
    }
}

fn varies_by_origin(headers: &HeaderMap) -> bool {
    (headers.get_all(VARY).iter())
        .flat_map(|line| line.as_bytes().split(|&byte| byte == b','))
        .map(<[u8]>::trim_ascii)
        .any(|name| name == b"*" || name.eq_ignore_ascii_case(b"origin"))
}
