//! The host that a request is for, and whether every server would agree on it.

use std::net::Ipv6Addr;

use http::Uri;

/// What a `Host` header would say: the host and port, without any `user@`.
pub(super) fn authority(uri: &Uri) -> Option<&[u8]> {
    uri.authority()?.as_str().rsplit('@').next().map(str::as_bytes)
}

/// The last entry of `X-Forwarded-Host`, since only that is the calling proxy's own word.
///
/// Entries are set off by a comma and a space. A bare comma can come from the client's one `Host` header,
/// which a proxy copies whole, so it stays in the entry and makes that [ambiguous](is_ambiguous).
pub(super) fn last_forwarded(hosts: &[u8]) -> Option<&[u8]> {
    let end = hosts.iter().rposition(|byte| !matches!(byte, b',' | b' ' | b'\t'))?;
    let hosts = &hosts[..=end];
    let separator = hosts.windows(2).rposition(|pair| matches!(pair, [b',', b' ' | b'\t']));
    Some(hosts[separator.map_or(0, |comma| comma + 1)..].trim_ascii())
}

/// Whether servers could find different names in it. One that pastes it into a URL stops at a delimiter, skips
/// `user@` and decodes `%2e`; one that gets it as `X-Forwarded-Host` splits it at a comma; one that
/// expects an IPv6 address takes the brackets off any name.
pub(super) fn is_ambiguous(host: &[u8]) -> bool {
    host.iter().any(|byte| match byte {
        b'@' | b'/' | b'\\' | b'?' | b'#' | b',' | b' ' | b'\t' => true,
        // In brackets, `%` sets off the zone of an IPv6 address.
        b'%' | b'[' | b']' => !starts_with_ipv6_address(host),
        _ => false,
    })
}

fn starts_with_ipv6_address(host: &[u8]) -> bool {
    let address =
        host.strip_prefix(b"[").and_then(|rest| rest.split(|byte| matches!(byte, b'%' | b']')).next());
    address.is_some_and(|address| str::from_utf8(address).is_ok_and(|text| text.parse::<Ipv6Addr>().is_ok()))
}
