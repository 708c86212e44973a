//! Who the client is, when proxies stand between it and Ropeline.

use std::net::IpAddr;

use http::{HeaderMap, HeaderName};

use crate::Policy;
use crate::unstable::parse_address;

static X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

#[derive(Clone, Copy, Debug)]
pub(super) enum Client<'a> {
    Address(IpAddr),
    /// What a proxy wrote in place of an address, such as `unknown` or a host name.
    Name(&'a [u8]),
}

/// The rightmost `X-Forwarded-For` entry that is not a trusted proxy, or the leftmost if all are.
///
/// Each proxy appends the peer it saw, so everything left of the first untrusted entry is the client's own
/// invention. That is why an entry that is no address ends the search instead of being stepped over.
pub(super) fn forwarded_client<'a>(headers: &'a HeaderMap, policy: &Policy) -> Option<Client<'a>> {
    let right_to_left = (headers.get_all(&X_FORWARDED_FOR).into_iter().rev())
        .flat_map(|line| line.as_bytes().rsplit(|&byte| byte == b','))
        .map(<[u8]>::trim_ascii)
        .filter(|entry| !entry.is_empty());
    let mut leftmost = None;
    for entry in right_to_left {
        match parse_address(entry) {
            Some(proxy) if policy.trusts(proxy) => leftmost = Some(Client::Address(proxy)),
            Some(address) => return Some(Client::Address(address)),
            None => return Some(Client::Name(entry)),
        }
    }
    leftmost
}
