//! The rate limit headers, in each style that a policy can ask for.

use std::time::UNIX_EPOCH;

use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{CONTROLS, utf8_percent_encode};

use super::cors;
use crate::clock::seconds_rounded_up;
use crate::{Decision, Policy};

static LIMIT: HeaderName = HeaderName::from_static("x-ratelimit-limit");
static REMAINING: HeaderName = HeaderName::from_static("x-ratelimit-remaining");
static RESET: HeaderName = HeaderName::from_static("x-ratelimit-reset");
static IETF_POLICY: HeaderName = HeaderName::from_static("ratelimit-policy");
static IETF_STATE: HeaderName = HeaderName::from_static("ratelimit");

/// Adds the rate limit headers to an answer, which may already hold an upstream's own. `origin` is the
/// request's `Origin` header.
pub fn add_headers(
    decision: &Decision,
    policy: &Policy,
    origin: Option<&HeaderValue>,
    headers: &mut HeaderMap,
) {
    add_limit_headers(decision, policy, headers);
    cors::expose_headers(policy, origin, headers);
}

pub(super) fn add_limit_headers(decision: &Decision, policy: &Policy, headers: &mut HeaderMap) {
    let (Some(limit), Some(remaining), Some(reset)) =
        (decision.limit(), decision.remaining(), decision.reset())
    else {
        return;
    };
    let styles = &policy.headers;
    if (styles.x_ratelimit || styles.x_ratelimit_seconds) && !upstream_has_less(remaining, headers) {
        let reset = if styles.x_ratelimit_seconds {
            reset
        } else {
            decision.time().duration_since(UNIX_EPOCH).unwrap_or_default().saturating_add(reset)
        };
        headers.insert(&LIMIT, limit.into());
        headers.insert(&REMAINING, remaining.into());
        headers.insert(&RESET, seconds_rounded_up(reset).into());
    }
    if styles.ietf_10 {
        add_ietf_headers(decision, limit, remaining, headers);
    }
}

/// The wait as `Retry-After` states it: never early, and never the 0 that invites a busy loop.
pub(super) fn retry_after_seconds(decision: &Decision) -> Option<u64> {
    decision.retry_after().map(|wait| seconds_rounded_up(wait).max(1))
}

fn upstream_has_less(remaining: u64, headers: &HeaderMap) -> bool {
    // Some servers count in fractions, and some go below zero.
    let theirs = headers.get(&REMAINING).and_then(|value| value.to_str().ok()?.trim().parse::<f64>().ok());
    theirs.is_some_and(|theirs| theirs < remaining as f64)
}

/// draft-ietf-httpapi-ratelimit-headers-10. Both fields are lists, so ours join an upstream's.
fn add_ietf_headers(decision: &Decision, limit: u64, remaining: u64, headers: &mut HeaderMap) {
    let name = structured_string(decision.rule().unwrap_or_default());
    let policy = match decision.period().filter(|period| period.subsec_nanos() == 0) {
        Some(period) => format!("{name};q={limit};w={}", period.as_secs()),
        None => format!("{name};q={limit}"),
    };
    let state = match decision.more_quota_in().map(seconds_rounded_up) {
        // The draft forbids a `Retry-After` earlier than `t`, which a request of cost 0 could get.
        Some(wait) => {
            format!("{name};r={remaining};t={}", wait.min(retry_after_seconds(decision).unwrap_or(wait)))
        }
        None => format!("{name};r={remaining}"),
    };
    if let (Ok(policy), Ok(state)) = (policy.try_into(), state.try_into()) {
        headers.append(&IETF_POLICY, policy);
        headers.append(&IETF_STATE, state);
    }
}

/// An RFC 9651 string, which holds printable ASCII only.
fn structured_string(text: &str) -> String {
    let escaped = text.replace('\\', r"\\").replace('"', r#"\""#);
    format!("\"{}\"", utf8_percent_encode(&escaped, CONTROLS))
}
