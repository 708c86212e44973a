//! Holds a history against what Ropeline promises.

mod answers;
mod limits;
mod payments;
#[cfg(test)]
mod tests;
mod visits;

use std::fmt::Write;

use crate::faults::Fault;
use crate::history::{Footprint, History};
use crate::rules::{Followed, RULES};

/// What a node may add to its first footprint, as its pools and its store fill.
const WARMING: Footprint = Footprint { resident_kib: 24 << 10, descriptors: 30 };
/// What it may add once it has been through every fault many times.
const WOBBLE: Footprint = Footprint { resident_kib: 2 << 10, descriptors: 8 };

pub fn violations(history: &History) -> Vec<String> {
    let answers = history.requests.iter().filter_map(|request| {
        let fault = answers::fault_in(history, request)?;
        Some(format!("{fault}, at {:?}: {request:?}", request.sent - history.start))
    });
    let limits = RULES.iter().flat_map(|rule| limits::breaches(history, rule));
    let visits = Followed::ALL.into_iter().flat_map(|rule| visits::breaches(history, rule));
    answers
        .chain(limits)
        .chain(visits)
        .chain(payments::breaches(history))
        .chain(unfelt_faults(history))
        .chain(growth(&history.footprints))
        .collect()
}

/// A fault that no client noticed has proved nothing.
fn unfelt_faults(history: &History) -> impl Iterator<Item = String> {
    history.episodes.iter().filter_map(|episode| {
        let mut during =
            history.requests.iter().filter(|request| (episode.from..episode.to).contains(&request.sent));
        let was_felt = match episode.fault {
            Fault::NodeKilled => during.any(|request| request.answer.is_none()),
            Fault::UpstreamFailing => {
                during.any(|request| request.answer.is_some_and(|answer| answer.status == 502))
            }
            Fault::RedisFrozen | Fault::RedisRestarted | Fault::RedisFailedOver => {
                during.any(|request| request.answer.is_some_and(|answer| answer.is_degraded == Some(true)))
            }
            _ => during.next().is_some(),
        };
        (!was_felt)
            .then(|| format!("no client felt {:?} at {:?}", episode.fault, episode.from - history.start))
    })
}

fn peak(footprints: &[Footprint]) -> Footprint {
    let most = |figure: fn(&Footprint) -> u64| footprints.iter().map(figure).max().unwrap_or(0);
    Footprint { resident_kib: most(|one| one.resident_kib), descriptors: most(|one| one.descriptors) }
}

fn growth(footprints: &[Footprint]) -> impl Iterator<Item = String> {
    let (first_half, second_half) = footprints.split_at(footprints.len() / 2);
    let is_long = first_half.len() > 3 * Fault::ALL.len();
    let comparisons =
        [Some((&footprints[..1], footprints, WARMING)), is_long.then_some((first_half, second_half, WOBBLE))];
    comparisons.into_iter().flatten().filter_map(|(earlier, later, allowance)| {
        let (earlier, later) = (peak(earlier), peak(later));
        let has_grown = later.resident_kib > earlier.resident_kib + allowance.resident_kib
            || later.descriptors > earlier.descriptors + allowance.descriptors;
        has_grown.then(|| format!("a node grew from {earlier:?} to {later:?}"))
    })
}

pub fn figures(history: &History) -> String {
    let History { requests, episodes, footprints, .. } = history;
    let mut text = format!(
        "{} requests, {} more under slots and lockouts, {} more under refunds ({} of them audited), and {} faults in {:.0?}\n",
        requests.len(),
        history.visits.len(),
        history.payments.iter().map(Vec::len).sum::<usize>(),
        payments::audited(history).count(),
        episodes.len(),
        history.end - history.start
    );
    for status in [Some(200), Some(429), Some(502), Some(503), Some(504), None] {
        let with_status =
            requests.iter().filter(|request| request.answer.map(|answer| answer.status) == status);
        let _ = writeln!(
            text,
            "  {}: {}",
            status.map_or("no answer".into(), |code| code.to_string()),
            with_status.count()
        );
    }
    let checks = requests.iter().filter(|request| !request.is_forwarded);
    let slowest = checks.map(|request| request.ended - request.sent).max().unwrap_or_default();
    let degraded = requests
        .iter()
        .filter(|request| request.answer.is_some_and(|answer| answer.is_degraded == Some(true)));
    let after_fault = degraded.filter_map(|request| {
        let cause = episodes.iter().rfind(|episode| episode.from <= request.ended)?;
        request.sent.checked_sub(cause.to)
    });
    let (first_half, second_half) = footprints.split_at(footprints.len() / 2);
    let _ = writeln!(text, "slowest decision: {slowest:.0?}");
    let _ = writeln!(text, "slowest recovery: {:.0?}", after_fault.max().unwrap_or_default());
    let _ = writeln!(
        text,
        "peak in the first half: {:?}; in the second: {:?}",
        peak(first_half),
        peak(second_half)
    );
    text
}
