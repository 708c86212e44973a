//! Who the client is, when proxies stand between it and Ropeline.

use std::net::IpAddr;

use super::Headers;
use crate::Policy;
use crate::attributes::normalise::parse_address;

const X_FORWARDED_FOR: &str = "x-forwarded-for";

#[derive(Clone, Copy, Debug)]
pub(super) enum Client<'a> {
    Address(IpAddr),
    /// What a proxy wrote in place of an address, such as `unknown` or a host name.
    Name(&'a [u8]),
}

pub(super) fn forwarded_client<'a>(headers: Headers<'a>, policy: &Policy) -> Option<Client<'a>> {
    let (entry, address) = client_entry(headers.all(X_FORWARDED_FOR).rev(), policy)?;
    Some(address.map_or(Client::Name(entry), Client::Address))
}

/// The rightmost `X-Forwarded-For` entry that is not a trusted proxy, or the leftmost if all are.
///
/// Each proxy appends the peer it saw, so everything left of the first untrusted entry is the client's own
/// invention. That is why an entry that is no address ends the search instead of being stepped over.
pub(super) fn client_entry<'a>(
    lines_last_first: impl Iterator<Item = &'a [u8]>,
    policy: &Policy,
) -> Option<(&'a [u8], Option<IpAddr>)> {
    let right_to_left = lines_last_first
        .flat_map(|line| line.rsplit(|&byte| byte == b','))
        .map(<[u8]>::trim_ascii)
        .filter(|entry| !entry.is_empty());
    let mut leftmost = None;
    for entry in right_to_left {
        let address = parse_address(entry);
        leftmost = Some((entry, address));
        if !address.is_some_and(|address| policy.trusts(address)) {
            break;
        }
    }
    leftmost
}
