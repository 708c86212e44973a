//! While the store is healthy, the fleet must admit no more than a limit, and not much less.
//!
//! A request is admitted somewhere between being sent and being seen. Those whose whole intervals lie in
//! one span were surely admitted in it, so a breach found here is a real one.

use std::time::Duration;

use crate::faults::Fault;
use crate::history::{History, Request};
use crate::rules::{PER_SECOND, Rule};

/// Spans are tried up to this length, which is several periods.
const LONGEST_SPAN: Duration = Duration::from_secs(3);
/// A leaky bucket with a short queue lets many turns pass unused.
const LEAST_SHARE_USED: f64 = 0.5;

pub(super) fn breaches(history: &History, rule: &Rule) -> Vec<String> {
    // A node that starts again counts as one more towards a synced rule's bound.
    let spoils =
        |fault: Fault| fault.takes_store_away() || fault == Fault::NodeKilled && rule.name == "synced";
    let is_healthy = |from, to| !history.was_disturbed(from, to, spoils);
    let requests: Vec<&Request> = history
        .requests
        .iter()
        .filter(|request| request.rule == rule && is_healthy(request.sent, request.ended))
        .collect();
    let mut admitted: Vec<_> =
        requests.iter().filter_map(|request| Some((request.sent, history.admitted_by(request)?))).collect();
    admitted.sort_unstable();

    let mut found = Vec::new();
    for (index, &(from, _)) in admitted.iter().enumerate() {
        let later = admitted[index..].iter().take_while(|(sent, _)| *sent < from + LONGEST_SPAN);
        let mut ends: Vec<_> = later.map(|(_, by)| *by).collect();
        ends.sort_unstable();
        let over =
            (1..).zip(ends).find(|&(count, to)| count > rule.most_admitted(from, to) && is_healthy(from, to));
        found.extend(over.map(|(count, to)| {
            format!(
                "`{}` admitted {count} within {:?}, from {:?}",
                rule.name,
                to - from,
                from - history.start
            )
        }));
    }

    let seconds = (history.start.as_secs() + 1..history.end.as_secs()).map(Duration::from_secs);
    let allowance = seconds.filter(|&second| is_healthy(second, second + Duration::from_secs(1))).count()
        as u64
        * PER_SECOND;
    if (admitted.len() as f64) < LEAST_SHARE_USED * allowance as f64 {
        found.push(format!("`{}` admitted only {} of {allowance}", rule.name, admitted.len()));
    }
    if admitted.len() == requests.len() {
        found.push(format!("`{}` refused nothing, so its limit was not put to the test", rule.name));
    }
    found
}
