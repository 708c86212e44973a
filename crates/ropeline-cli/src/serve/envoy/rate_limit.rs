//! `ShouldRateLimit`: a call as descriptors, and the decisions as Envoy reads them.

use bytes::{Bytes, BytesMut};
use http::{HeaderMap, Response};
use ropeline::unstable::http::{HttpPermit, Rejection};
use ropeline::unstable::{Action, ClaimExt, Stopwatch, parse_address, run, seconds_rounded_up};
use ropeline::{Algorithm, Attributes, Decision, Limiter};
use tonic::Status;

use super::{
    claims::{MergedClaims, shown_key},
    descriptor::Descriptor,
    messages::{
        Code, DescriptorStatus, Pair, RateLimit, RateLimitDescriptor, RateLimitRequest, RateLimitResponse,
        Seconds,
    },
    units::{rate_of, unit_of},
};
use crate::serve::{holder::Holder, queue::Queue};

const MAX_DESCRIPTORS: usize = 64;
const MAX_ENTRIES: usize = 64;

/// The status of a descriptor that no limit was asked about.
const UNLIMITED: DescriptorStatus = DescriptorStatus {
    code: Code::Ok as i32,
    current_limit: None,
    limit_remaining: 0,
    duration_until_reset: None,
    shadow_over_limit: false,
};

/// Every refusal is `OVER_LIMIT`, even when the store is at fault: on an error, Envoy would let the request go.
pub async fn answer(
    limiter: &Limiter,
    queue: &Queue,
    call: &RateLimitRequest,
) -> Result<RateLimitResponse, Status> {
    if call.descriptors.len() > MAX_DESCRIPTORS {
        return Err(Status::invalid_argument(format!(
            "a call takes at most {MAX_DESCRIPTORS} `descriptors`"
        )));
    }
    let descriptors =
        call.descriptors.iter().map(|sent| descriptor(call, sent)).collect::<Result<Vec<_>, _>>()?;
    crate::serve::api::blind_spots::warn();
    let stopwatch = Stopwatch::start(limiter);
    let merged = MergedClaims::of(limiter, &descriptors).await.map_err(|error| {
        Status::invalid_argument(format!("a descriptor's `limit` does not suit its rule: {error}"))
    })?;
    let mut statuses: Vec<_> = descriptors.iter().map(|_| UNLIMITED).collect();
    let origin =
        descriptors.iter().find_map(|sent| sent.attribute("header.origin")?.as_ref().try_into().ok());

    // A call that only gives back is an adjustment and not a request, so the observer does not hear of it.
    let is_request = descriptors.is_empty() || descriptors.iter().any(|descriptor| !descriptor.is_refund);
    let mut admission = None;
    if is_request {
        let report = run(limiter, Action::Check, &merged.charges).await;
        for index in (0..descriptors.len()).filter(|&index| !descriptors[index].is_refund) {
            statuses[index] = status(&merged.decision_for(index, &merged.charges, &report));
        }
        let show_key = |rule, digest| shown_key(limiter, &descriptors, rule, digest).unwrap_or_default();
        admission = Some(HttpPermit::from_report(limiter, report, stopwatch, &show_key));
    }
    let mut admission = admission.transpose();
    if admission.is_ok() && !merged.refunds.is_empty() {
        let decision = Box::pin(refund(limiter, &descriptors, &merged, &mut statuses)).await;
        if merged.charges.is_empty() {
            admission = HttpPermit::from_decision(limiter, decision).map(Some);
        }
    }

    let response = async {
        let mut response = Response::default();
        if let Some(mut permit) = admission? {
            permit.hold(|delay| queue.hold(holder(limiter, &descriptors, &merged), delay)).await?;
            permit.add_headers(origin.as_ref(), response.headers_mut());
        }
        Ok::<_, Rejection>(response)
    };
    let response =
        response.await.unwrap_or_else(|rejection| rejection.response(limiter.policy(), origin.as_ref()));
    Ok(RateLimitResponse {
        overall_code: code(response.status().is_success()),
        statuses,
        response_headers_to_add: pairs(response.headers()),
        raw_body: response.into_body(),
    })
}

/// Whose request this is, for the queue: the address in a descriptor, or else the key of its leaky bucket.
fn holder(limiter: &Limiter, descriptors: &[Descriptor<'_>], merged: &MergedClaims) -> Holder {
    let address = ["ip", "remote_address"].iter().find_map(|name| {
        descriptors.iter().find_map(|descriptor| parse_address(&descriptor.attribute(name)?))
    });
    let bucket = merged.charges.iter().find(|claim| claim.limit().algorithm() == Algorithm::LeakyBucket);
    match (address, bucket) {
        (None, Some(bucket)) => Holder::known_by(bucket.counter_id()),
        _ => Holder::at(address, limiter.policy()),
    }
}

/// Makes a call's refunds, and sets the statuses of their descriptors.
async fn refund(
    limiter: &Limiter,
    descriptors: &[Descriptor<'_>],
    merged: &MergedClaims,
    statuses: &mut [DescriptorStatus],
) -> Decision {
    let report = run(limiter, Action::Adjust { at_ms: None }, &merged.refunds).await;
    for index in (0..descriptors.len()).filter(|&index| descriptors[index].is_refund) {
        let decision = merged.decision_for(index, &merged.refunds, &report);
        // Once charges have been made, a refund that the store missed is too late to refuse the request.
        if decision.is_allowed() || merged.charges.is_empty() {
            statuses[index] = status(&decision);
        }
    }
    report.decision()
}

fn descriptor<'a>(
    call: &'a RateLimitRequest,
    sent: &'a RateLimitDescriptor,
) -> Result<Descriptor<'a>, Status> {
    if sent.entries.len() > MAX_ENTRIES {
        return Err(Status::invalid_argument(format!("a descriptor takes at most {MAX_ENTRIES} `entries`")));
    }
    let no_period = || {
        Status::invalid_argument(
            "a descriptor's `limit` needs a `unit` and, with its multiplier, at most 366 days or one MONTH",
        )
    };
    Ok(Descriptor {
        domain: &call.domain,
        entries: &sent.entries,
        hits: sent.hits_addend.unwrap_or(call.hits_addend.max(1).into()),
        is_refund: sent.is_negative_hits,
        limit: sent.limit.as_ref().map(|limit| rate_of(limit).ok_or_else(no_period)).transpose()?,
    })
}

fn status(decision: &Decision) -> DescriptorStatus {
    DescriptorStatus {
        code: code(decision.is_allowed()),
        current_limit: decision.rate().map(|rate| RateLimit {
            requests_per_unit: saturate(rate.count()),
            unit: unit_of(rate).into(),
            name: decision.rule().unwrap_or_default().into(),
        }),
        limit_remaining: decision.remaining().map_or(0, saturate),
        duration_until_reset: decision.reset().map(|wait| Seconds { seconds: seconds_rounded_up(wait) }),
        shadow_over_limit: decision.is_allowed() && decision.shadow_denied().next().is_some(),
    }
}

/// All the names and values share one allocation.
fn pairs(headers: &HeaderMap) -> Vec<Pair> {
    let length = headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
    let mut room = BytesMut::with_capacity(length);
    let mut keep = |text: &[u8]| -> Bytes {
        room.extend_from_slice(text);
        room.split().freeze()
    };
    headers
        .iter()
        .map(|(name, value)| Pair { key: keep(name.as_ref()), value: keep(value.as_ref()) })
        .collect()
}

fn code(is_allowed: bool) -> i32 {
    if is_allowed { Code::Ok } else { Code::OverLimit }.into()
}

fn saturate(count: u64) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}
