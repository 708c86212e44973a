//! Access control for the admin listener. With a token, callers must send it. Without one, only requests from
//! other sites' pages are refused.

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
    allowed_hosts: Vec<String>,
}

impl Guard {
    pub fn new(args: &AdminArgs) -> Self {
        Self { token: args.token.clone().map(Token::new), allowed_hosts: args.allowed_hosts.clone() }
    }

    /// Blocks DNS rebinding, by which a page points its own host name at this address and so counts as the
    /// same origin.
    pub(super) fn check_host(&self, head: &Parts) -> Result<(), Problem> {
        if self.token.is_some() || origin::is_allowed_host(head, &self.allowed_hosts) {
            return Ok(());
        }
        Err(Problem::Forbidden(
            "With no token, `Host` must be an IP address or `localhost`. \
             To use another name, start the server with --admin-token or --admin-host.",
        ))
    }

    pub(super) fn check_caller(&self, head: &Parts) -> Result<(), Problem> {
        match &self.token {
            Some(token) => token.check(Access::TokenHeaderOrBearer, (&head.headers).into()),
            None if origin::is_cross_origin((&head.headers).into()) || origin::names_another_origin(head) => {
                Err(Problem::Forbidden("A page from another origin may not call the admin listener."))
            }
            None => Ok(()),
        }
    }
}

/// Adds the headers that stop other pages from framing a response or loading it as a script, and caches from
/// storing it.
pub(super) fn protect(headers: &mut HeaderMap) {
    // This is appended, because the dashboard's page has a policy of its own and a browser enforces both.
    headers.append(CONTENT_SECURITY_POLICY, HeaderValue::from_static("frame-ancestors 'none'"));
    headers.insert(X_FRAME_OPTIONS, HeaderValue::from_static("DENY"));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
}
