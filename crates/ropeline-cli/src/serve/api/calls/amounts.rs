//! A `cost` or an `amount`: a number of requests, or an object of numbers by unit.

use std::borrow::Cow;
use std::fmt;

use ropeline::unstable::MAX_AMOUNT;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{DeserializeSeed, Error, MapAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};

use crate::serve::endpoint::Text;

const MAX_UNITS: usize = 32;
const MAX: i64 = MAX_AMOUNT as i64;

/// Whole numbers from `MIN` to [`MAX_AMOUNT`].
pub enum Amounts<'a, const MIN: i64> {
    Requests(i64),
    ByUnit(Vec<(Cow<'a, str>, i64)>),
}

impl<'de: 'a, 'a, const MIN: i64> Deserialize<'de> for Amounts<'a, MIN> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AmountsVisitor)
    }
}

struct AmountsVisitor<const MIN: i64>;

impl<'de, const MIN: i64> Visitor<'de> for AmountsVisitor<MIN> {
    type Value = Amounts<'de, MIN>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        WholeNumber::<MIN>.expecting(formatter)?;
        formatter.write_str(r#", or an object such as {"tokens": 1500}"#)
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Self::Value, E> {
        WholeNumber::<MIN>.visit_i64(number).map(Amounts::Requests)
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Self::Value, E> {
        WholeNumber::<MIN>.visit_u64(number).map(Amounts::Requests)
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<Self::Value, E> {
        WholeNumber::<MIN>.visit_f64(number).map(Amounts::Requests)
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        let mut amounts = Vec::new();
        while let Some(Text(unit)) = map.next_key()? {
            if amounts.len() == MAX_UNITS {
                return Err(Error::custom(format_args!("a call takes at most {MAX_UNITS} units")));
            }
            if amounts.iter().any(|(earlier, _)| *earlier == unit) {
                return Err(Error::custom(format_args!("`{unit}` is given twice")));
            }
            amounts.push((unit, map.next_value_seed(WholeNumber::<MIN>)?));
        }
        Ok(Amounts::ByUnit(amounts))
    }
}

struct WholeNumber<const MIN: i64>;

impl<'de, const MIN: i64> DeserializeSeed<'de> for WholeNumber<MIN> {
    type Value = i64;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<i64, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<const MIN: i64> Visitor<'_> for WholeNumber<MIN> {
    type Value = i64;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "a whole number from {MIN} to {MAX}")
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<i64, E> {
        if (MIN..=MAX).contains(&number) {
            Ok(number)
        } else {
            Err(E::invalid_value(Unexpected::Signed(number), &self))
        }
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<i64, E> {
        match number.try_into() {
            Ok(number) => self.visit_i64(number),
            Err(_) => Err(E::invalid_value(Unexpected::Unsigned(number), &self)),
        }
    }

    /// Many JSON writers spell a whole number `1500.0` or `1e+06`.
    fn visit_f64<E: Error>(self, number: f64) -> Result<i64, E> {
        if number.fract() == 0.0 && (MIN as f64..=MAX as f64).contains(&number) {
            Ok(number as i64)
        } else {
            Err(E::invalid_value(Unexpected::Float(number), &self))
        }
    }
}

impl<const MIN: i64> JsonSchema for Amounts<'_, MIN> {
    fn schema_name() -> Cow<'static, str> {
        if MIN < 0 { "Amount" } else { "Cost" }.into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let number = json_schema!({ "type": "integer", "format": "int64", "minimum": MIN, "maximum": MAX });
        json_schema!({
            "description": "Numbers by unit. A bare number is short for the unit `requests`, which the rules \
                            with no `unit` count.",
            "anyOf": [number, { "type": "object", "additionalProperties": number, "maxProperties": MAX_UNITS }],
            "examples": [1, { "requests": 1, "tokens": 1500 }],
        })
    }
}
