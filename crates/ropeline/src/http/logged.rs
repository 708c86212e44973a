//! The attributes that the gateway would have given a request, from what a web server logged of it.

use std::borrow::Cow;
use std::iter::once;

use super::client_address::client_entry;
use super::target::Target;
use crate::Policy;
use crate::attributes::source::{AttributeName, Source};

/// The `ip` of a request from `peer`. Its `X-Forwarded-For` is asked for only if the peer is trusted.
pub fn client<'a>(
    peer: &'a [u8],
    forwarded_for: impl FnOnce() -> Option<&'a [u8]>,
    policy: &Policy,
) -> &'a [u8] {
    // Some servers are set up to log the whole list in place of the peer.
    if policy.trusted_proxies.is_empty() && !peer.contains(&b',') {
        return peer;
    }
    let last_first = once(peer).chain(std::iter::once_with(forwarded_for).flatten());
    client_entry(last_first, policy).map_or(peer, |(entry, _)| entry)
}

/// `path` or `query.NAME`, from the target of a request line.
pub fn from_target<'a>(target: &'a [u8], attribute: &str) -> Option<Cow<'a, [u8]>> {
    let name = AttributeName::parse(attribute);
    match name.source() {
        Source::Query => Target::parse(target).query_values(name.field()).find(|value| !value.is_empty()),
        Source::Path => Some(Target::parse(target).path().into()),
        _ => None,
    }
}

/// One cookie of a `Cookie` header.
pub fn cookie<'a>(header: &'a [u8], name: &str) -> Option<&'a [u8]> {
    super::request::cookie(once(header), name)
}
