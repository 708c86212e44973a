//! What a rule does at the end of a request, and what it must remember until then.

use std::sync::Arc;

use smol_str::SmolStr;

use super::condition::Conditions;
use super::formula::{Formula, final_cost};
use super::model::LockoutAfter;
use super::view::View;
use crate::algorithm::{Escalation, SlotId};
use crate::attributes::Attributes;
use crate::attributes::source::AttributeName;
use crate::cost::Cost;
use crate::quota::Quota;
use crate::rate::{MAX_AMOUNT, MILLISECOND, SECOND};

#[derive(Debug)]
pub(crate) struct Ending {
    /// It is false if the rule only locks out after a refusal.
    pub(crate) needs_finishing: bool,
    /// Whether `refund` or a cost reads a header of the response.
    pub(crate) reads_headers: bool,
    pub(super) refund: Option<Conditions>,
    pub(super) reserve: Option<Formula>,
    pub(crate) lockout: Option<(LockoutAfter, Escalation)>,
    pub(crate) pause: Option<Pause>,
    /// The counter that holds a key's lockout or pause.
    pub(crate) penalty: Option<Quota>,
}

/// The lengths are in microseconds.
#[derive(Debug)]
pub(crate) struct Pause {
    pub(super) when: Conditions,
    pub(super) default: u64,
    pub(crate) max: u64,
}

/// What making a request's claims leaves for its finish. A request that is claimed without one is never finished:
/// its slots must be free, but it takes none.
#[derive(Debug, Clone)]
pub(crate) struct Booking {
    /// The id of each slot that the request takes.
    pub(crate) slot: SlotId,
    /// Whether rules that have no [`Ending`] are kept too, because the caller may state a cost at the finish.
    pub(crate) keeps_every_rule: bool,
    pub(crate) rules: Vec<OpenRule>,
}

/// One rule's part in a request that is yet to finish. It borrows nothing from the policy, which may be replaced
/// meanwhile.
#[derive(Debug, Clone)]
pub(crate) struct OpenRule {
    /// The key of the rule's claims.
    pub(crate) key: u128,
    pub(crate) unit: Option<SmolStr>,
    pub(crate) ending: Option<Arc<Ending>>,
    /// A formula that has late names, with its [known part](super::formula::Estimate::known).
    pub(crate) formula: Option<(Arc<Formula>, i128)>,
}

impl OpenRule {
    /// Whether this request's cost or reservation has an `llm.` name.
    pub(crate) fn names_llm(&self) -> bool {
        let reserve = self.ending.as_ref().and_then(|ending| ending.reserve.as_ref());
        self.formula
            .as_ref()
            .is_some_and(|(cost, _)| cost.names_llm() || reserve.is_some_and(Formula::names_llm))
    }

    pub(crate) fn is_refunded(&self, response: &View<'_, impl Attributes + ?Sized>) -> bool {
        let refund = self.ending.as_ref().and_then(|ending| ending.refund.as_ref());
        refund.is_some_and(|refund| has_status(response) && refund.holds(response))
    }

    /// The cost of a request that is not refunded. With `None`, its reservation stands.
    pub(crate) fn final_cost(&self, response: &(impl Attributes + ?Sized), stated: &Cost) -> Option<u64> {
        let by_formula = || {
            self.formula.as_ref().and_then(|(formula, known)| final_cost(*known, formula.late(), response))
        };
        stated.0.get(self.unit.as_deref()).or_else(by_formula).map(|cost| cost.min(2 * MAX_AMOUNT))
    }

    /// How long this response pauses the key, if it does.
    pub(crate) fn pause(&self, response: &View<'_, impl Attributes + ?Sized>) -> Option<u64> {
        let pause = self.ending.as_ref()?.pause.as_ref()?;
        (has_status(response) && pause.when.holds(response))
            .then(|| retry_after(response).unwrap_or(pause.default).min(pause.max))
    }
}

fn has_status(response: &View<'_, impl Attributes + ?Sized>) -> bool {
    response.request.parsed_attribute(AttributeName::parse("status")).is_some_and(|status| !status.is_empty())
}

/// The wait that an upstream asks for, in microseconds.
fn retry_after(response: &View<'_, impl Attributes + ?Sized>) -> Option<u64> {
    let header = |name| String::from_utf8(response.request.attribute(name)?.into_owned()).ok();
    // Some vendors send fractions.
    let length = |text: &str, unit: u64| {
        text.trim()
            .parse::<f64>()
            .ok()
            .filter(|number| *number >= 0.0)
            .map(|number| (number * unit as f64).ceil() as u64)
    };
    let until = |date: &str| {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date.trim()).ok()?;
        Some(u64::try_from(date.as_microsecond()).unwrap_or(0).saturating_sub(response.now()))
    };
    let in_milliseconds = header("header.retry-after-ms").and_then(|text| length(&text, MILLISECOND));
    in_milliseconds.or_else(|| {
        header("header.retry-after").and_then(|text| length(&text, SECOND).or_else(|| until(&text)))
    })
}
