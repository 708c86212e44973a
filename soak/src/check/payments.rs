//! A request with a refunded status costs nothing, and any other costs exactly one unit.

use std::cmp::Ordering;
use std::time::Duration;

use crate::faults::Fault;
use crate::history::{History, Payment};
use crate::rules::REFUNDS_WINDOW;

/// A payer that has no sound reading to compare with cannot wait for the gateway's refund, so its next readings may
/// come too early. This is how long it is given to get back in step.
const SETTLING: Duration = Duration::from_secs(1);

/// A request whose cost is known exactly.
pub(super) struct Audited<'a> {
    payment: &'a Payment,
    is_refunded: bool,
    used_before: u64,
    used_after: u64,
}

pub(super) fn breaches(history: &History) -> Vec<String> {
    let faults = audited(history).filter_map(|Audited { payment, is_refunded, used_before, used_after }| {
        let fault = match used_after.cmp(&(used_before + u64::from(!is_refunded))) {
            Ordering::Less => "a refund was made twice or a charge was lost",
            Ordering::Greater => "a charge was made twice or a refund was lost",
            Ordering::Equal => return None,
        };
        Some(format!("{fault}, at {:?}: from {used_before} to {payment:?}", payment.sent - history.start))
    });
    let untested =
        [(true, "the gateway"), (false, "tickets")].into_iter().filter_map(|(is_forwarded, way)| {
            let was_tested =
                audited(history).any(|it| it.is_refunded && it.payment.is_forwarded == is_forwarded);
            (!was_tested).then(|| format!("refunds through {way} were not put to the test"))
        });
    faults.chain(untested).collect()
}

/// Redis loses usage when it restarts or fails over, and a killed node takes its unsent refunds with it. A request
/// with an unknown end may still change the counter during the next one. None of those can be judged.
pub(super) fn audited(history: &History) -> impl Iterator<Item = Audited<'_>> {
    let window = |time: Duration| time.as_secs() / REFUNDS_WINDOW.as_secs();
    history.payments.iter().flat_map(|of_one_payer| of_one_payer.windows(2)).filter_map(move |pair| {
        let (previous, payment) = (&pair[0], &pair[1]);
        let from = previous.sent.saturating_sub(SETTLING);
        let is_sound = previous.is_refunded.is_some()
            && from >= history.start
            && window(from) == window(payment.ended)
            && !history.was_disturbed(from, payment.ended, Fault::can_lose_a_finish);
        let (used_before, used_after) = (previous.used?, payment.used?);
        is_sound.then_some(Audited { payment, is_refunded: payment.is_refunded?, used_before, used_after })
    })
}
