//! What can go wrong. A refused request is not an error: it is a [`Decision`](crate::Decision).

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

/// An operation on a [`Limiter`](crate::Limiter) that could not be done.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An amount is beyond ±10^12. Nothing was changed.
    #[error("an amount must be from -1000000000000 to 1000000000000")]
    OutOfRange,
    /// The store did not answer. The operation ran once or not at all.
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Why a store could not answer.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{cause}")]
pub struct StoreError {
    cause: Arc<str>,
    may_have_run: bool,
}

impl StoreError {
    /// An error that shows `cause`, which must hold no secret.
    pub fn new(cause: impl fmt::Display) -> Self {
        Self { cause: cause.to_string().into(), may_have_run: true }
    }

    /// An error after which it is certain that nothing was charged.
    pub(crate) fn not_run(cause: impl fmt::Display) -> Self {
        Self { may_have_run: false, ..Self::new(cause) }
    }

    /// Whether the store may have done the work all the same, so that doing it again could charge twice.
    pub fn may_have_run(&self) -> bool {
        self.may_have_run
    }
}

/// A rate, algorithm or limit that is not valid, with what to write instead.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct LimitError(Cow<'static, str>);

impl LimitError {
    pub(crate) fn new(message: impl Into<Cow<'static, str>>) -> Self {
        Self(message.into())
    }
}

/// A policy that is not valid: where, the offending text, and what to write instead.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct PolicyError {
    pub(crate) file: Option<String>,
    pub(crate) line: Option<usize>,
    message: String,
}

impl PolicyError {
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self { file: None, line: None, message: message.to_string() }
    }

    /// The line of the fault, from 1, if it has one.
    pub fn line(&self) -> Option<usize> {
        self.line
    }
}

impl From<LimitError> for PolicyError {
    fn from(error: LimitError) -> Self {
        Self::new(error)
    }
}

impl fmt::Display for PolicyError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(out, "{file}:{line}: ")?,
            (Some(file), None) => write!(out, "{file}: ")?,
            (None, Some(line)) => write!(out, "line {line}: ")?,
            (None, None) => {}
        }
        out.write_str(&self.message)
    }
}
