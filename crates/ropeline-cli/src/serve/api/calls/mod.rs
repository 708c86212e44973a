//! The bodies of `/v1/check` and `/v1/adjust`. Their doc comments are the OpenAPI document's descriptions.

mod amounts;

use ropeline::unstable::MAX_AMOUNT;
use ropeline::{Adjustment, Attributes, Cost};
use schemars::JsonSchema;
use serde::Deserialize;

use self::amounts::Amounts;
use crate::serve::endpoint::attributes::AttributeList;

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
}

impl CheckCall<'_> {
    pub fn attributes(&self) -> &impl Attributes {
        &self.attributes.0
    }

    pub fn cost(&self) -> Cost {
        match &self.cost {
            None => Cost::default(),
            Some(Amounts::Requests(amount)) => Cost::from(amount.unsigned_abs()),
            Some(Amounts::ByUnit(amounts)) => (amounts.iter())
                .fold(Cost::default(), |cost, (unit, amount)| cost.and(unit.as_ref(), amount.unsigned_abs())),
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
