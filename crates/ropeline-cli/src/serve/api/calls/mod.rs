//! The bodies of `/v1/check`, `/v1/adjust` and `/v1/usage`. Their doc comments are the OpenAPI document's descriptions.

mod amounts;
pub mod ending;

use std::time::Duration;

use ropeline::unstable::{MAX_AMOUNT, parse_address, vocabulary};
use ropeline::{Adjustment, Attributes, Cost, Policy};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::amounts::Amounts;
use crate::serve::endpoint::attributes::AttributeList;
use crate::serve::endpoint::problem::Problem;
use crate::serve::holder::Holder;

const MAX_WAIT_MS: u64 = 3_600_000;

/// Asks whether a request may pass, and charges it if so.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckCall<'a> {
    #[serde(borrow)]
    attributes: AttributeList<'a>,
    /// What the request costs. A rule whose unit is not named uses its own `cost`.
    #[serde(borrow)]
    cost: Option<Amounts<'a, 0>>,
    /// Gives the same answer and stores nothing.
    dry_run: Option<bool>,
    /// Holds the answer for up to this long, until every rule has room. A dry run does not wait.
    #[schemars(range(max = MAX_WAIT_MS))]
    wait_ms: Option<u64>,
}

impl CheckCall<'_> {
    pub fn attributes(&self) -> &impl Attributes {
        &self.attributes.0
    }

    pub fn check_names(&self, policy: &Policy) -> Result<(), Problem> {
        check_names(policy, &self.attributes, "cost", self.cost.as_ref())
    }

    pub fn cost(&self) -> Cost {
        cost_of(self.cost.as_ref())
    }

    pub fn wait(&self) -> Result<Option<Duration>, Problem> {
        match self.wait_ms {
            None | Some(0) => Ok(None),
            Some(wait @ ..=MAX_WAIT_MS) => Ok(Some(Duration::from_millis(wait))),
            Some(_) => Err(Problem::Invalid(format!(
                "The call is invalid at `wait_ms`: it is at most {MAX_WAIT_MS}"
            ))),
        }
    }

    /// Whose share of the queue the call waits in. One caller speaks for many clients, so it is not the peer.
    pub fn holder(&self, policy: &Policy) -> Holder {
        match self.attributes().attribute("ip").and_then(|ip| parse_address(&ip)) {
            Some(address) => Holder::at(Some(address), policy),
            None => Holder::known_by(&self.attributes.0),
        }
    }

    pub fn is_dry_run(&self) -> bool {
        self.dry_run == Some(true)
    }
}

/// Settles a cost that is known only afterwards.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AdjustCall<'a> {
    #[serde(borrow)]
    attributes: AttributeList<'a>,
    /// A positive amount is always charged, and may overdraw. A negative one is a refund.
    #[serde(borrow)]
    amount: Amounts<'a, { -(MAX_AMOUNT as i64) }>,
    /// The `time_ms` of the decision to correct, so that a refund cannot free room in a later window.
    at_ms: Option<u64>,
}

impl AdjustCall<'_> {
    pub fn attributes(&self) -> &impl Attributes {
        &self.attributes.0
    }

    pub fn check_names(&self, policy: &Policy) -> Result<(), Problem> {
        check_names(policy, &self.attributes, "amount", Some(&self.amount))
    }

    pub fn adjustment(&self) -> Adjustment {
        let adjustment = match &self.amount {
            Amounts::Requests(amount) => Adjustment::from(*amount),
            Amounts::ByUnit(amounts) => (amounts.iter())
                .fold(Adjustment::default(), |adjustment, (unit, amount)| {
                    adjustment.and(unit.as_ref(), *amount)
                }),
        };
        match self.at_ms {
            Some(time) => adjustment.at_ms(time),
            None => adjustment,
        }
    }
}

/// An adjustment that has been made.
#[derive(Serialize, JsonSchema)]
pub struct Adjusted<'a> {
    /// Always `ok`.
    pub status: &'static str,
    /// The rules that it applied to. It is empty if no rule that the attributes meet counts one of the units.
    pub rules: Vec<&'a str>,
    /// Present, and true, if the store failed and `on_store_error` decided, or a table had no answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub degraded: Option<bool>,
}

/// Asks what a client has used, and changes nothing.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UsageCall<'a> {
    #[serde(borrow)]
    attributes: AttributeList<'a>,
}

impl UsageCall<'_> {
    pub fn attributes(&self) -> &impl Attributes {
        &self.attributes.0
    }

    pub fn check_names(&self, policy: &Policy) -> Result<(), Problem> {
        check_names::<0>(policy, &self.attributes, "", None)
    }
}

fn cost_of(stated: Option<&Amounts<'_, 0>>) -> Cost {
    match stated {
        None => Cost::default(),
        Some(Amounts::Requests(amount)) => Cost::from(amount.unsigned_abs()),
        Some(Amounts::ByUnit(amounts)) => (amounts.iter())
            .fold(Cost::default(), |cost, (unit, amount)| cost.and(unit.as_ref(), amount.unsigned_abs())),
    }
}

/// If the policy has `caller_attributes`, refuses an attribute or a unit that it does not know. `field` is the
/// one that holds `amounts`.
fn check_names<const MIN: i64>(
    policy: &Policy,
    attributes: &AttributeList<'_>,
    field: &str,
    amounts: Option<&Amounts<'_, MIN>>,
) -> Result<(), Problem> {
    let Some(known) = vocabulary(policy) else { return Ok(()) };
    let invalid = |field, why| Problem::Invalid(format!("The call is invalid at `{field}`: {why}"));
    let mut names = attributes.0.iter().map(|(name, _)| name);
    names.try_for_each(|name| known.check_attribute(name)).map_err(|why| invalid("attributes", why))?;
    let Some(Amounts::ByUnit(amounts)) = amounts else { return Ok(()) };
    amounts.iter().try_for_each(|(unit, _)| known.check_unit(unit)).map_err(|why| invalid(field, why))
}
