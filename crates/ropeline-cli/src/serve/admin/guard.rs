//! Who may use the admin listener: those with the token or, if there is none, anyone but another site's page.

use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, X_CONTENT_TYPE_OPTIONS, X_FRAME_OPTIONS};
use http::request::Parts;
use http::{HeaderMap, HeaderValue};

use super::AdminArgs;
use crate::serve::endpoint::{
    origin,
    problem::Problem,
    token::{Access, Token},
};

pub struct Guard {
    token: Option<Token>,
    own_names: Vec<String>,
}

impl Guard {
    pub fn new(args: &AdminArgs) -> Self {
        Self { token: args.token.clone().map(Token::new), own_names: args.own_names.clone() }
    }

    /// A page that points its own name at this address would count as the same origin.
    pub(super) fn check_host(&self, head: &Parts) -> Result<(), Problem> {
        if self.token.is_some() || origin::is_own_host(head, &self.own_names) {
            return Ok(());
        }
        Err(Problem::Forbidden(
            "With no token, `Host` must be an IP address or `localhost`. \
             To use another name, start the server with --admin-token or --admin-host.",
        ))
    }

    pub(super) fn check_caller(&self, head: &Parts) -> Result<(), Problem> {
        match &self.token {
            Some(token) => token.check(Access::TokenHeaderOrBearer, &head.headers),
            None if origin::is_cross_origin(&head.headers) || origin::names_another_origin(head) => {
                Err(Problem::Forbidden("A page from another origin may not call the admin listener."))
            }
            None => Ok(()),
        }
    }
}

/// No other page may frame an answer or load it as a script, and no cache may keep one.
pub(super) fn protect(headers: &mut HeaderMap) {
    // A second policy adds to the one that a page may have.
    headers.append(CONTENT_SECURITY_POLICY, HeaderValue::from_static("frame-ancestors 'none'"));
    headers.insert(X_FRAME_OPTIONS, HeaderValue::from_static("DENY"));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
}
