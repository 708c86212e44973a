//! Where a value of the model was stated, so that an error can point to it.

#![allow(missing_docs, reason = "only the binary sees these, as parts of a policy's model")]

use std::fmt::Display;
use std::ops::{Deref, DerefMut, RangeInclusive};
use std::sync::Arc;

use crate::error::PolicyError;
use crate::text::quoted;

pub type StatedText = Stated<Arc<str>>;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Origin {
    /// A line of a YAML file, from 1.
    Line(usize),
    /// A command-line flag, such as `--key`.
    Flag(&'static str),
    /// The builder, or a default.
    #[default]
    Code,
}

/// A value together with its origin.
#[derive(Debug, Clone, Default)]
pub struct Stated<T> {
    pub value: T,
    pub origin: Origin,
    /// The value as it was typed, for an error to quote. A list or a map has none.
    pub typed: Option<Arc<str>>,
}

impl Origin {
    /// A value from here that errors do not quote.
    pub fn holds<T>(self, value: T) -> Stated<T> {
        Stated { value, origin: self, typed: None }
    }

    /// A value from here that errors quote as `typed`.
    pub fn typed_as<T>(self, typed: impl Display, value: T) -> Stated<T> {
        Stated { value, origin: self, typed: Some(typed.to_string().into()) }
    }

    pub fn text(self, text: &str) -> StatedText {
        let text = Arc::<str>::from(text);
        Stated { typed: Some(Arc::clone(&text)), origin: self, value: text }
    }

    /// An error that points here, quotes `typed`, and says what to write instead.
    pub fn error(self, typed: Option<&str>, advice: impl Display) -> PolicyError {
        let message =
            typed.map_or_else(|| advice.to_string(), |typed| format!("{}: {advice}", quoted(typed)));
        match self {
            Self::Line(line) => {
                let mut error = PolicyError::new(message);
                error.line = Some(line);
                error
            }
            Self::Flag(flag) => PolicyError::new(format!("{flag} {message}")),
            Self::Code => PolicyError::new(message),
        }
    }
}

impl<T> Stated<T> {
    pub(crate) fn error(&self, advice: impl Display) -> PolicyError {
        self.origin.error(self.typed.as_deref(), advice)
    }
}

impl StatedText {
    pub fn as_str(&self) -> &str {
        &self.value
    }
}

impl Stated<u64> {
    /// The number, or an error if it is outside `range`.
    pub(crate) fn within(&self, range: &RangeInclusive<u64>) -> Result<u64, PolicyError> {
        if range.contains(&self.value) { Ok(self.value) } else { Err(self.error(write_a_number(range))) }
    }
}

/// The advice for text that is no whole number, and for a number outside `range`.
pub(crate) fn write_a_number(range: &RangeInclusive<u64>) -> String {
    format!("write a whole number from {} to {}", range.start(), range.end())
}

impl<T> Deref for Stated<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Stated<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}
