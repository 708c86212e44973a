//! Every answer must come within its deadline, and be of the configured kind.

use std::time::Duration;

use crate::faults::Fault;
use crate::fleet::{MORTAL_NODE, STORE_TIMEOUT, UPSTREAM_TIMEOUT};
use crate::history::{Answer, History, Request};
use crate::rules::{LONGEST_DELAY, OnStoreError};

/// For the processes to be scheduled on a shared machine. It is less than an outage lasts.
const SLACK: Duration = Duration::from_millis(600);

pub(super) fn fault_in(history: &History, request: &Request) -> Option<&'static str> {
    let met = |fault: Fault| history.was_disturbed(request.sent, request.ended, |other| other == fault);
    let store_was_away = history.was_disturbed(request.sent, request.ended, Fault::takes_store_away);
    let arrivals = history.arrivals.get(&request.id).map_or(0, Vec::len);
    if arrivals > 1 {
        return Some("the upstream got a request twice");
    }
    let Some(Answer { status, has_retry_after, is_degraded }) = request.answer else {
        return (request.node != MORTAL_NODE || !met(Fault::NodeKilled))
            .then_some("a living node gave no answer");
    };
    let forwarding = if request.is_forwarded { LONGEST_DELAY + UPSTREAM_TIMEOUT } else { Duration::ZERO };
    let degraded = is_degraded == Some(true);
    Some(match (status, request.rule.on_store_error) {
        _ if request.ended - request.sent > STORE_TIMEOUT + forwarding + SLACK => "an answer came late",
        _ if degraded && !store_was_away => "an answer was degraded while the store was healthy",
        (429 | 503, _) if arrivals > 0 => "a refused request reached the upstream",
        (429 | 503, _) if !has_retry_after => "a refusal had no Retry-After",
        (200, _) if request.is_forwarded && arrivals == 0 => "the upstream never saw an allowed request",
        (200 | 429, OnStoreError::Deny) if degraded => "a rule that fails closed decided without the store",
        (429, OnStoreError::Allow) if degraded => "a rule that fails open refused without the store",
        (200 | 429, _) => return None,
        (503, OnStoreError::Deny) if degraded => return None,
        (502 | 504, _) if request.is_forwarded && met(Fault::UpstreamFailing) => return None,
        _ => "an answer was of the wrong kind",
    })
}
