//! One spelling for each address, path, host and method, so that respelling a request is no escape.

use std::borrow::Cow;
use std::io::Write;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net};
use percent_encoding::percent_decode;
use smallvec::SmallVec;

use super::source::Source;

/// Text that is borrowed when it needs no change, and otherwise kept on the stack if it is short.
#[derive(Debug)]
pub(crate) enum Text<'a> {
    Given(Cow<'a, [u8]>),
    Rewritten(SmallVec<[u8; 128]>),
}

impl Text<'_> {
    /// A copy that borrows nothing.
    pub(crate) fn detached(&self) -> Text<'static> {
        Text::Rewritten(SmallVec::from_slice(self))
    }
}

impl std::ops::Deref for Text<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Given(text) => text,
            Self::Rewritten(text) => text,
        }
    }
}

/// A value from `source` in its normal form.
pub(crate) fn value(source: Source, given: Cow<'_, [u8]>) -> Text<'_> {
    match source {
        Source::Ip => parse_address(&given).map_or(Text::Given(given), address),
        Source::Path => path(given),
        Source::Host => host(&given),
        Source::Method => method(given),
        _ => Text::Given(given),
    }
}

/// Reads an address with or without a port, brackets or a zone, and unmaps `::ffff:a.b.c.d`.
pub fn parse_address(text: &[u8]) -> Option<IpAddr> {
    let (whole, portless) = (str::from_utf8(text).ok()?, str::from_utf8(without_port(text)).ok()?);
    if let Ok(address) = portless.parse::<Ipv4Addr>() {
        return Some(address.into());
    }
    let bare = portless.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(whole);
    let without_zone = bare.split_once('%').and_then(|(address, _)| address.parse::<Ipv6Addr>().ok());
    without_zone.map(IpAddr::from).or_else(|| bare.parse().ok()).map(|address| address.to_canonical())
}

fn without_port(text: &[u8]) -> &[u8] {
    let digits = text.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    text[..text.len() - digits].strip_suffix(b":").filter(|_| digits > 0).unwrap_or(text)
}

/// Reads a CIDR range, or an address as the range of itself.
pub fn parse_range(text: &str) -> Result<IpNet, &'static str> {
    let range = text.parse::<IpNet>().ok().or_else(|| parse_address(text.as_bytes()).map(IpNet::from));
    let range =
        range.ok_or("not an address or a CIDR range; write it like `10.0.0.0/8` or `2001:db8::/32`")?.trunc();
    let unmapped = match range.addr().to_canonical() {
        IpAddr::V4(address) if range.addr().is_ipv6() => Ipv4Net::new(address, range.prefix_len() - 96).ok(),
        _ => None,
    };
    Ok(unmapped.map_or(range, IpNet::V4))
}

pub(crate) fn address<'a>(address: IpAddr) -> Text<'a> {
    let mut text = SmallVec::new();
    // Writing to memory cannot fail.
    let _ = write!(text, "{address}");
    Text::Rewritten(text)
}

pub(crate) fn path(given: Cow<'_, [u8]>) -> Text<'_> {
    if is_normal_path(&given) {
        return Text::Given(given);
    }
    let mut normal = SmallVec::new();
    for segment in before(b'?', &given).split(|&byte| byte == b'/') {
        // Decoding can reveal more slashes, so segments are ended byte by byte.
        normal.push(b'/');
        for byte in percent_decode(before(b';', segment)) {
            if byte == b'/' {
                end_segment(&mut normal);
            }
            normal.push(byte.to_ascii_lowercase());
        }
        end_segment(&mut normal);
    }
    if normal.is_empty() {
        normal.push(b'/');
    }
    Text::Rewritten(normal)
}

fn is_normal_path(path: &[u8]) -> bool {
    let plain = |pair: &[u8]| !matches!(pair, [_, b'?' | b';' | b'%' | b'A'..=b'Z'] | [b'/', b'/' | b'.']);
    path.starts_with(b"/") && !path.ends_with(b"/") && path.windows(2).all(plain)
}

/// Drops the last segment if it is empty or `.`, and the last two if it is `..`.
fn end_segment(path: &mut SmallVec<[u8; 128]>) {
    let last_slash = |path: &[u8]| memchr::memrchr(b'/', path).unwrap_or(0);
    let start = last_slash(path);
    match &path[start..] {
        b"/" | b"/." => path.truncate(start),
        b"/.." => path.truncate(last_slash(&path[..start])),
        _ => {}
    }
}

fn before(separator: u8, text: &[u8]) -> &[u8] {
    &text[..memchr::memchr(separator, text).unwrap_or(text.len())]
}

pub(crate) fn host(given: &[u8]) -> Text<'static> {
    // Servers choose a site by the name alone, whether or not what follows it is a valid port.
    let name = match given {
        [b'[', ..] => given.split_inclusive(|&byte| byte == b']').next().unwrap_or(given),
        _ => before(b':', given),
    };
    let name = &name[..name.len() - name.iter().rev().take_while(|&&byte| byte == b'.').count()];
    match str::from_utf8(name) {
        Ok(name) if !name.is_ascii() => Text::Given(name.to_lowercase().into_bytes().into()),
        _ => Text::Rewritten(name.iter().map(u8::to_ascii_lowercase).collect()),
    }
}

pub(crate) fn method(given: Cow<'_, [u8]>) -> Text<'_> {
    if given.iter().any(u8::is_ascii_lowercase) {
        return Text::Rewritten(given.iter().map(u8::to_ascii_uppercase).collect());
    }
    Text::Given(given)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_have_one_spelling() {
        for (given, normal) in [
            ("/login", &b"/login"[..]),
            ("/", b"/"),
            ("login", b"/login"),
            ("/LOGIN", b"/login"),
            ("//LOGIN/?next=/a", b"/login"),
            ("/a;v=1/b;x", b"/a/b"),
            ("/%6Cogin", b"/login"),
            ("/%256cogin", b"/%6cogin"),
            ("/a/./b/../c", b"/a/c"),
            ("/a%2f..%2F%2e%2e/b", b"/b"),
            ("/a%3Bb%3Fc", b"/a;b?c"),
            ("/.well-known/...", b"/.well-known/..."),
            ("/%FF%zz", b"/\xff%zz"),
        ] {
            assert_eq!(&*path(given.as_bytes().into()), normal, "{given}");
        }
    }

    #[test]
    fn addresses_have_one_spelling() {
        for (given, normal) in [
            ("192.0.2.1:443", Some("192.0.2.1")),
            ("::ffff:192.0.2.1", Some("192.0.2.1")),
            ("[::FFFF:c000:201]:80", Some("192.0.2.1")),
            ("[2001:DB8:0::1]", Some("2001:db8::1")),
            ("2001:db8::1:80", Some("2001:db8::1:80")),
            ("fe80::1%eth0", Some("fe80::1")),
            ("192.0.2.1%x", None),
            ("192.0.2.01", None),
            ("192.0.2.1:", None),
            ("example.com:80", None),
        ] {
            assert_eq!(parse_address(given.as_bytes()).map(|address| address.to_string()).as_deref(), normal);
        }
        assert_eq!(parse_range("::ffff:10.1.2.3/104").unwrap().to_string(), "10.0.0.0/8");
    }

    #[test]
    fn hosts_have_one_spelling() {
        assert_eq!(&*host(b"API.Example.com.:8443"), b"api.example.com");
        assert_eq!(&*host(b"example.com.:"), b"example.com");
        for port in ["x", "80x", "80:80", ":", "-1", "80.", "[", "x]"] {
            assert_eq!(&*host(format!("example.com.:{port}").as_bytes()), b"example.com", "{port}");
        }
        for given in ["[::1]", "[::1]:80", "[::1]:x", "[::1]x", "[::1]:]"] {
            assert_eq!(&*host(given.as_bytes()), b"[::1]", "{given}");
        }
    }
}
