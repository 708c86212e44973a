//! Who counts as one client when the server's capacity is shared out.

use std::{
    fmt,
    hash::{BuildHasher, Hash},
    net::{IpAddr, Ipv4Addr},
};

use foldhash::fast::FixedState;
use ipnet::Ipv6Net;
use ropeline::{Policy, unstable::ipv6_prefix};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Holder {
    V4(Ipv4Addr),
    /// One IPv6 client has a whole network, whose size is the policy's `ipv6_prefix`.
    V6(Ipv6Net),
    /// A client that a proxy described without an address.
    Unaddressed(u64),
}

impl Holder {
    /// All the clients whose address is unknown count as one.
    pub fn at(address: Option<IpAddr>, policy: &Policy) -> Self {
        match address.map(|address| address.to_canonical()) {
            Some(IpAddr::V4(address)) => Self::V4(address),
            Some(IpAddr::V6(address)) => {
                Self::V6(Ipv6Net::new(address, ipv6_prefix(policy)).map_or(address.into(), |net| net.trunc()))
            }
            None => Self::Unaddressed(0),
        }
    }

    /// A client that is known only by something other than an address.
    pub fn known_by(identity: impl Hash) -> Self {
        Self::Unaddressed(FixedState::default().hash_one(identity))
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::V4(address) => address.fmt(f),
            Self::V6(network) => network.fmt(f),
            Self::Unaddressed(_) => f.write_str("a client with no address"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ipv6_client_is_its_network_and_a_mapped_one_its_ipv4_address() {
        let shown = |settings: &str, address: &str| {
            let policy =
                Policy::from_yaml(&format!("{settings}\nrules: [{{ name: a, key: ip, limits: [1/s] }}]"));
            Holder::at(address.parse().ok(), &policy.unwrap()).to_string()
        };
        assert_eq!(shown("", "2001:db8:1:2:3::4"), "2001:db8:1:2::/64");
        assert_eq!(shown("ipv6_prefix: 48", "2001:db8:1:2:3::4"), "2001:db8:1::/48");
        assert_eq!(shown("", "::ffff:192.0.2.7"), "192.0.2.7");
    }
}
