//! The rate limit headers, in each style that a policy can ask for.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{CONTROLS, utf8_percent_encode};

use super::cors;
use crate::clock::seconds_rounded_up;
use crate::{Decision, Policy};

const LIMIT: &str = "x-ratelimit-limit";
const REMAINING: &str = "x-ratelimit-remaining";
const RESET: &str = "x-ratelimit-reset";
static IETF_POLICY: HeaderName = HeaderName::from_static("ratelimit-policy");
static IETF_STATE: HeaderName = HeaderName::from_static("ratelimit");

/// RFC 9651 allows fifteen digits.
const LARGEST_STRUCTURED_INTEGER: u64 = 999_999_999_999_999;

/// Adds the rate limit headers to an answer, which may already hold an upstream's own. `origin` is the
/// request's `Origin` header.
pub fn add_headers(
    decision: &Decision,
    policy: &Policy,
    origin: Option<&HeaderValue>,
    headers: &mut HeaderMap,
) {
    if let Some(figures) = Figures::of(decision, policy)
        && !upstream_has_less(figures.remaining, headers)
    {
        figures.visit(|name, number| drop(headers.insert(HeaderName::from_static(name), number.into())));
    }
    if policy.headers.ietf_10 {
        add_ietf_headers(decision, headers);
    }
    cors::expose_headers(policy, origin, headers);
}

/// The values of the three `X-RateLimit` headers.
#[derive(Debug, Clone, Copy)]
pub(super) struct Figures {
    limit: u64,
    remaining: u64,
    reset: u64,
}

impl Figures {
    /// There are none if no limit applied, or the policy does not send these headers.
    #[inline]
    pub(super) fn of(decision: &Decision, policy: &Policy) -> Option<Self> {
        let reset = match &policy.headers {
            styles if styles.x_ratelimit_seconds => decision.reset()?,
            styles if styles.x_ratelimit => {
                Duration::from_micros(decision.now()).saturating_add(decision.reset()?)
            }
            _ => return None,
        };
        Some(Self {
            limit: decision.limit()?,
            remaining: decision.remaining()?,
            reset: seconds_rounded_up(reset),
        })
    }

    #[inline(always)]
    pub(super) fn visit(self, mut visit: impl FnMut(&'static str, u64)) {
        visit(LIMIT, self.limit);
        visit(REMAINING, self.remaining);
        visit(RESET, self.reset);
    }
}

/// The wait as `Retry-After` states it: never early, and never the 0 that invites a busy loop.
pub(super) fn retry_after_seconds(decision: &Decision) -> Option<u64> {
    decision.retry_after().map(|wait| seconds_rounded_up(wait).max(1))
}

fn upstream_has_less(remaining: u64, headers: &HeaderMap) -> bool {
    // An answer has few headers, and going through them costs less than hashing the name.
    let theirs = headers.iter().find(|(name, _)| name.as_str() == REMAINING);
    // Some servers count in fractions, and some go below zero.
    let theirs = theirs.and_then(|(_, value)| value.to_str().ok()?.trim().parse::<f64>().ok());
    theirs.is_some_and(|theirs| theirs < remaining as f64)
}

/// draft-ietf-httpapi-ratelimit-headers-10. Both fields are lists, so ours join an upstream's.
pub(super) fn add_ietf_headers(decision: &Decision, headers: &mut HeaderMap) {
    let (Some(limit), Some(remaining)) = (decision.limit(), decision.remaining()) else { return };
    let name = structured_string(decision.rule().unwrap_or_default());
    let policy = match quota_and_window(decision, limit) {
        Some((quota, seconds)) => format!("{name};q={quota};w={seconds}"),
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

/// A quota and a window in whole seconds whose ratio is exactly the limit's rate.
///
/// A bucket's capacity need not be its count for a period. It gets the smallest such pair whose quota is at
/// least the capacity, so that what remains is never more than the quota.
fn quota_and_window(decision: &Decision, capacity: u64) -> Option<(u64, u64)> {
    let (count, period) = (decision.rate()?.count, decision.period()?);
    if count == capacity || count == 0 {
        return (period.subsec_nanos() == 0).then_some((count, period.as_secs()));
    }
    // A period is a whole number of milliseconds, so this many units come in that many seconds.
    let (units, seconds) = (count.checked_mul(1_000)?, u64::try_from(period.as_millis()).ok()?);
    let common = greatest_common_divisor(units, seconds);
    let (units, seconds) = (units / common, seconds / common);
    let times = capacity.div_ceil(units);
    Some((units * times, seconds.checked_mul(times)?))
        .filter(|(quota, _)| *quota <= LARGEST_STRUCTURED_INTEGER)
}

fn greatest_common_divisor(one: u64, other: u64) -> u64 {
    if other == 0 { one } else { greatest_common_divisor(other, one % other) }
}

/// An RFC 9651 string, which holds printable ASCII only.
fn structured_string(text: &str) -> String {
    let escaped = text.replace('\\', r"\\").replace('"', r#"\""#);
    format!("\"{}\"", utf8_percent_encode(&escaped, CONTROLS))
}
