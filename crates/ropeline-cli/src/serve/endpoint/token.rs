//! The token that callers authenticate with.

use std::fmt;

use http::header::AUTHORIZATION;
use ropeline::unstable::http::Headers;
use subtle::ConstantTimeEq;

use super::problem::Problem;

const ROPELINE_TOKEN: &str = "ropeline-token";

/// Where a route looks for the token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Open,
    /// In forward-auth, `Authorization` belongs to the client's request.
    TokenHeader,
    TokenHeaderOrBearer,
}

pub struct Token(String);

impl Token {
    pub fn new(secret: String) -> Self {
        Self(secret)
    }

    pub fn check(&self, access: Access, headers: Headers<'_>) -> Result<(), Problem> {
        // Every line of the header is tried, so that a client's own `Ropeline-Token` cannot hide the one that
        // a proxy adds.
        let in_header = || headers.all(ROPELINE_TOKEN).any(|line| self.is(line));
        let as_bearer =
            || headers.first(AUTHORIZATION).and_then(bearer).is_some_and(|presented| self.is(presented));
        let is_granted = match access {
            Access::Open => true,
            Access::TokenHeader => in_header(),
            Access::TokenHeaderOrBearer => in_header() || as_bearer(),
        };
        if is_granted { Ok(()) } else { Err(Problem::Unauthorized(access)) }
    }

    fn is(&self, presented: &[u8]) -> bool {
        !presented.is_empty() && self.0.as_bytes().ct_eq(presented).into()
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Token(..)")
    }
}

pub fn is_valid_token(token: &str) -> bool {
    !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic())
}

fn bearer(authorization: &[u8]) -> Option<&[u8]> {
    let (scheme, token) = authorization.split_at_checked("Bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"Bearer ").then(|| token.trim_ascii())
}
