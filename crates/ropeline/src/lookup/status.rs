//! What a table behind a URL and the verifier of tokens report about themselves.

#![allow(missing_docs, reason = "the figures are the metrics that docs/reference/monitoring.md describes")]

use std::time::Duration;

#[derive(Debug, Clone)]
pub enum LookupStatus {
    Table(TableStatus),
    Tokens(TokenStatus),
}

#[derive(Debug, Clone, Default)]
pub struct TableStatus {
    /// Lookups that found an answer within its `ttl`, an older one, and none.
    pub fresh: u64,
    pub stale: u64,
    pub missed: u64,
    /// The age of the oldest row that was used in about the last minute.
    pub age: Duration,
    pub rows: u64,
    pub bytes: u64,
    pub evictions: u64,
    pub calls: Calls,
}

#[derive(Debug, Clone, Default)]
pub struct TokenStatus {
    /// In the order of [`TokenResult::ALL`].
    pub results: [u64; TokenResult::ALL.len()],
    pub bytes: u64,
    pub keys: u64,
    /// The time since the keys were last read, or since the first attempt.
    pub keys_age: Duration,
    pub fetches: Calls,
}

/// How the calls to a service have ended.
#[derive(Debug, Clone, Copy, Default)]
pub struct Calls {
    pub succeeded: u64,
    pub failed: u64,
    /// Those that were not made, for lack of room.
    pub dropped: u64,
    /// Whether the last one failed.
    pub is_failing: bool,
}

/// What became of a token.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TokenResult {
    Cached,
    Verified,
    Malformed,
    Expired,
    NotYetValid,
    WrongIssuer,
    WrongAudience,
    UnknownKey,
    BadSignature,
}

impl TokenResult {
    pub const ALL: [Self; 9] = [
        Self::Cached,
        Self::Verified,
        Self::Malformed,
        Self::Expired,
        Self::NotYetValid,
        Self::WrongIssuer,
        Self::WrongAudience,
        Self::UnknownKey,
        Self::BadSignature,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Cached => "cached",
            Self::Verified => "verified",
            Self::Malformed => "malformed",
            Self::Expired => "expired",
            Self::NotYetValid => "not_yet_valid",
            Self::WrongIssuer => "wrong_issuer",
            Self::WrongAudience => "wrong_audience",
            Self::UnknownKey => "unknown_key",
            Self::BadSignature => "bad_signature",
        }
    }
}
