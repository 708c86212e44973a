//! A cost as a formula, such as `3 * llm.input + 15 * llm.output`. The arithmetic is exact, in millionths.

use super::attribute::Attribute;
use super::model::{Origin, Stated};
use super::view::View;
use crate::algorithm::MAX_USED;
use crate::attributes::Attributes;
use crate::attributes::source::canonical_name;
use crate::rate::MAX_AMOUNT;

const MILLION: i128 = 1_000_000;
const MAX_TERMS: usize = 32;
const WRITE_A_FORMULA: &str = "write a whole number from 0 to 1000000000000, or a formula of numbers, names and \
                               numbers times names, like `2 * llm.input + 0.5 * llm.output - 10`";

/// A sum of numbers, and of numbers times names.
#[derive(Debug, Clone, Default)]
pub struct Formula {
    /// In millionths, as the factors are.
    constant: i128,
    /// The attributes that are read at admission. Those of `llm.` are estimates.
    pub(super) attributes: Vec<Term>,
    /// The values that are read at the finish.
    late: Vec<(i128, Late)>,
}

#[derive(Debug, Clone)]
pub(super) struct Term {
    factor: i128,
    pub(super) attribute: Stated<Attribute>,
    is_estimate: bool,
}

/// A value that is known only when a request finishes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Late {
    /// `response.header.NAME` or `response.bytes`. It holds the name without `response.`.
    Response(String),
    /// One of [`LLM_COUNTS`].
    Llm(&'static str),
}

/// What a request's finish may report of an LLM's usage.
pub const LLM_COUNTS: [&str; 3] = ["llm.input", "llm.cached", "llm.output"];
/// The most output that a request asks for. It is only ever an estimate.
pub const LLM_MAX_OUTPUT: &str = "llm.max_output";

/// What a formula has come to at admission.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Estimate {
    /// The part that the finish cannot change, in millionths.
    pub(crate) known: i128,
    /// The cost, with estimates in place of the late values.
    pub(crate) cost: u64,
}

impl Formula {
    /// The error says what to write instead.
    pub(super) fn parse(text: &str, origin: Origin) -> Result<Self, &'static str> {
        let mut formula = Self::default();
        let terms =
            text.split(" + ").flat_map(|sum| sum.split(" - ").zip([1].into_iter().chain([-1; MAX_TERMS])));
        for (position, (term, sign)) in terms.enumerate() {
            if position >= MAX_TERMS {
                return Err("a formula has at most 32 terms");
            }
            let (factor, name) = match term.split_once('*').map(|(one, other)| (one.trim(), other.trim())) {
                Some((one, other)) => match (millionths(one), millionths(other)) {
                    (Some(factor), None) => (factor, other),
                    (None, Some(factor)) => (factor, one),
                    _ => return Err(WRITE_A_FORMULA),
                },
                None if let Some(number) = millionths(term.trim()) => {
                    formula.constant += sign * number;
                    continue;
                }
                None => (MILLION, term.trim()),
            };
            formula.add(sign * factor, name, origin)?;
        }
        Ok(formula)
    }

    /// The part of a formula that a finish reads.
    pub(super) fn of_late(late: Vec<(i128, Late)>) -> Self {
        Self { late, ..Self::default() }
    }

    fn add(&mut self, factor: i128, name: &str, origin: Origin) -> Result<(), &'static str> {
        if !name.starts_with(char::is_alphabetic) || name.contains(['*', '+', '/', ' ']) {
            return Err(WRITE_A_FORMULA);
        }
        if let Some(field) = name.strip_prefix("response.").map(canonical_name) {
            if field != "bytes" && field.strip_prefix("header.").is_none_or(str::is_empty) {
                return Err("of the response, a formula can use `response.header.NAME` and `response.bytes`");
            }
            self.late.push((factor, Late::Response(field.into())));
            return Ok(());
        }
        let count = LLM_COUNTS.into_iter().find(|count| *count == name);
        let is_estimate = count.is_some() || name == LLM_MAX_OUTPUT;
        if name.starts_with("llm.") && !is_estimate {
            return Err(
                "the counts are `llm.input`, `llm.cached`, `llm.output` and, in `reserve`, `llm.max_output`",
            );
        }
        self.late.extend(count.map(|count| (factor, Late::Llm(count))));
        // What a cache will hold cannot be estimated.
        if name != "llm.cached" {
            self.attributes.push(Term {
                factor,
                attribute: origin.typed_as(name, Attribute::new(name)),
                is_estimate,
            });
        }
        Ok(())
    }

    /// The attributes that it reads at admission, with the estimates of `llm.`.
    pub fn attributes(&self) -> impl Iterator<Item = &Stated<Attribute>> {
        self.attributes.iter().map(|term| &term.attribute)
    }

    /// The values that it reads at the finish, each with its factor in millionths.
    pub fn late(&self) -> &[(i128, Late)] {
        &self.late
    }

    /// Whether it uses an LLM's usage.
    pub fn counts_tokens(&self) -> bool {
        self.late.iter().any(|(_, late)| matches!(late, Late::Llm(_)))
    }

    /// Whether it has any `llm.` name.
    pub(crate) fn names_llm(&self) -> bool {
        self.counts_tokens() || self.attributes.iter().any(|term| term.is_estimate)
    }

    /// Whether it comes to more than 0 when every name is missing.
    pub fn has_positive_constant(&self) -> bool {
        self.constant > 0
    }

    pub(crate) fn estimate(&self, view: &View<'_, impl Attributes + ?Sized>) -> Estimate {
        let (mut known, mut estimated) = (self.constant, 0);
        for Term { factor, attribute, is_estimate } in &self.attributes {
            let value = view.text(attribute).and_then(|text| whole_number(&text)).unwrap_or(0);
            *(if *is_estimate { &mut estimated } else { &mut known }) += factor * i128::from(value);
        }
        Estimate { known, cost: rounded_up(known + estimated) }
    }
}

/// The cost at the finish, given the [known part](Estimate::known). There is none if a late value is unknown.
pub(crate) fn final_cost(
    known: i128,
    late: &[(i128, Late)],
    response: &(impl Attributes + ?Sized),
) -> Option<u64> {
    let read = |name: &str| whole_number(&response.attribute(name)?);
    let has_usage = || LLM_COUNTS.into_iter().any(|count| read(count).is_some());
    let mut sum = known;
    for (factor, value) in late {
        let value = match value {
            Late::Response(name) => read(name)?,
            Late::Llm(count) => read(count).or_else(|| has_usage().then_some(0))?,
        };
        sum += factor * i128::from(value);
    }
    Some(rounded_up(sum))
}

/// Too many digits saturate, since a client must not get a cost of 0 by sending a huge one.
pub(crate) fn whole_number(text: &[u8]) -> Option<u64> {
    let add = |number: u64, digit: &u8| {
        digit.is_ascii_digit().then(|| (number * 10 + u64::from(digit - b'0')).min(MAX_USED))
    };
    text.iter().try_fold(0, add).filter(|_| !text.is_empty())
}

/// Any cost above the largest capacity is too costly alike.
fn rounded_up(millionths: i128) -> u64 {
    millionths.max(0).unsigned_abs().div_ceil(MILLION as u128).min(2 * u128::from(MAX_AMOUNT)) as u64
}

/// Reads a number with up to six decimals.
fn millionths(text: &str) -> Option<i128> {
    let (whole, decimals) = text.split_once('.').unwrap_or((text, "0"));
    let whole = whole_number(whole.replace('_', "").as_bytes()).filter(|whole| *whole <= MAX_AMOUNT)?;
    let decimals =
        whole_number(format!("{decimals:0<6}").as_bytes()).filter(|_| (1..=6).contains(&decimals.len()))?;
    Some(i128::from(whole) * MILLION + i128::from(decimals))
}
