//! The shapes of the answers that the library writes. An end-to-end test holds real answers against them.
#![expect(dead_code, reason = "these types exist for their schemas")]

use schemars::JsonSchema;

/// What Ropeline decided. The limit reported is the one with the longest wait on refusal, and otherwise the one
/// with the least remaining.
#[derive(JsonSchema)]
pub struct Decision {
    allowed: bool,
    outcome: Outcome,
    /// The rule of the limit reported. Null when no limit applied, as are the next three.
    rule: Option<String>,
    /// The limit's capacity.
    limit: Option<u64>,
    /// Whole units left after this decision.
    remaining: Option<u64>,
    /// The wait until nothing is used.
    reset_ms: Option<u64>,
    /// The wait after which the same request would pass. Null when it is allowed or too costly.
    retry_after_ms: Option<u64>,
    /// How long the caller must hold an allowed request, for a leaky bucket.
    delay_ms: u64,
    /// The Unix time of the decision.
    time_ms: u64,
    /// The shadow rules that had no room.
    shadow_denied: Vec<String>,
    /// The store failed, and `on_store_error` decided.
    degraded: bool,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "snake_case")]
enum Outcome {
    Allowed,
    Limited,
    TooCostly,
    Unavailable,
}

/// A decision that did not allow.
#[derive(JsonSchema)]
pub struct Refusal {
    #[schemars(flatten)]
    error: Error,
    #[schemars(flatten)]
    decision: Decision,
}

/// Why a call failed.
#[derive(JsonSchema)]
pub struct Error {
    /// A fixed code, for programs.
    error: String,
    /// What went wrong and what to do, for people.
    message: String,
}
