//! What a policy says of its tokens and of its tables behind URLs.

#![allow(missing_docs, reason = "each field is the policy's field of that name")]

use std::time::Duration;

use crate::stated::StatedText;

#[derive(Debug, Clone)]
pub struct UrlTableModel {
    pub url: StatedText,
    pub token_env: Option<StatedText>,
    pub ttl: Duration,
    pub timeout: Duration,
    /// Whether `on_error` is `deny`.
    pub fails_closed: bool,
}

#[derive(Debug, Clone)]
pub struct VerifierModel {
    pub keys: JwtKeys,
    pub issuers: Vec<StatedText>,
    pub audiences: Vec<StatedText>,
    pub leeway: Duration,
}

#[derive(Debug, Clone)]
pub enum JwtKeys {
    /// A URL, or a JWKS or PEM file.
    Jwks(StatedText),
    SecretEnv(StatedText),
}
