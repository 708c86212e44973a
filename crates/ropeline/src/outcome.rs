//! The four ways in which a request can end.

/// What became of a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// Go ahead, after [`Decision::delay`](crate::Decision::delay).
    Allowed,
    /// Refused for now; see [`Decision::retry_after`](crate::Decision::retry_after).
    Limited,
    /// The cost is above a limit's capacity, so no wait will help.
    TooCostly,
    /// The store failed, and a rule is set to refuse then.
    Unavailable,
}

impl Outcome {
    /// The name used in JSON and metrics, such as `too_costly`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Limited => "limited",
            Self::TooCostly => "too_costly",
            Self::Unavailable => "unavailable",
        }
    }
}
