//! The path and query of a request.

use std::borrow::Cow;

use percent_encoding::percent_decode;

/// Bytes rather than a [`Uri`](http::Uri), because a proxy may describe a request that `Uri` would not accept.
#[derive(Clone, Copy, Debug)]
pub(super) struct Target<'a> {
    path: &'a [u8],
    query: &'a [u8],
}

impl<'a> Target<'a> {
    pub(super) fn new(path: &'a str, query: &'a str) -> Self {
        Self { path: path.as_bytes(), query: query.as_bytes() }
    }

    /// Reads a target as it stood in a request line: `/path?query`, perhaps after `scheme://host`.
    pub(super) fn parse(text: &'a [u8]) -> Self {
        let (text, _fragment) = split_at_first(b'#', text);
        let (path, query) = split_at_first(b'?', text);
        Self { path: without_origin(path), query }
    }

    /// Takes apart a URL that nginx pasted together from a scheme, a `Host` header and a target. That header can
    /// hold `?` or `#`, but no slash, so only a slash ends it.
    pub(super) fn after_host(url: &'a [u8]) -> Option<(&'a [u8], Self)> {
        let rest = split_at_first(b':', url).1.strip_prefix(b"//")?;
        let (host, target) = rest.split_at(memchr::memchr(b'/', rest).unwrap_or(rest.len()));
        Some((host, Self::parse(target)))
    }

    /// Never empty: a missing path would exempt the request from every rule keyed on it.
    pub(super) fn path(self) -> &'a [u8] {
        if self.path.is_empty() { b"/" } else { self.path }
    }

    /// Whether any common server would find a `..` segment in the path. Some decode `%2F` before they split,
    /// some split at a backslash too, and some drop `;parameters` first.
    pub(super) fn has_parent_segment(self) -> bool {
        if !self.path.iter().any(|byte| matches!(byte, b'.' | b'%')) {
            return false;
        }
        Cow::from(percent_decode(self.path))
            .split(|byte| matches!(byte, b'/' | b'\\'))
            .any(|segment| split_at_first(b';', segment).0 == b"..")
    }

    /// Every value of the query parameter `name`, decoded.
    pub(super) fn query_values(self, name: &str) -> impl Iterator<Item = Cow<'a, [u8]>> {
        (self.query.split(|&byte| byte == b'&'))
            .map(|pair| split_at_first(b'=', pair))
            .filter(move |(found, _)| form_decode(found) == name.as_bytes())
            .map(|(_, value)| form_decode(value))
    }
}

/// The path of a target as a server reads it that takes `..` for a name like any other, or `None` if it has no
/// such segment. Another name stands in for the dots, which the normal form would resolve.
pub fn unresolved_path(target: &[u8]) -> Option<Vec<u8>> {
    let path = Target::parse(target);
    path.has_parent_segment().then(|| {
        let path = String::from_utf8_lossy(path.path()).to_ascii_lowercase();
        path.replace("%2e", ".").replace("..", "__").into_bytes()
    })
}

/// What stands before and after the first `separator`; without one, everything stands before.
pub(super) fn split_at_first(separator: u8, text: &[u8]) -> (&[u8], &[u8]) {
    let mut parts = text.splitn(2, |&byte| byte == separator);
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}

fn without_origin(path: &[u8]) -> &[u8] {
    match split_at_first(b'/', path) {
        ([.., b':'], [b'/', host_and_path @ ..]) => {
            let host = split_at_first(b'/', host_and_path).0;
            &host_and_path[host.len()..]
        }
        _ => path,
    }
}

/// Decodes to bytes. Decoding to text would turn `%FE` and `%FF` into one key.
fn form_decode(text: &[u8]) -> Cow<'_, [u8]> {
    if !text.contains(&b'+') {
        return percent_decode(text).into();
    }
    let spaced: Vec<u8> = text.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
    percent_decode(&spaced).collect()
}
