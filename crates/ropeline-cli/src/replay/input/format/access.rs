//! Common and combined access logs:
//! `[HOST] PEER IDENT USER [TIME] "REQUEST" STATUS BYTES ["REFERER" "AGENT"] ["FORWARDED-FOR"]`.

use std::borrow::Cow;

use memchr::{memchr, memchr_iter};
use ropeline::Policy;
use ropeline::unstable::http::logged;
use ropeline::unstable::parse_address;

use super::{Fields, Value};

const NOT_A_LINE: &str = "not an access log line, which has a client, [a time] and \"a request\"";
const CUT_OFF: &str = "cut off inside a quoted field";

pub struct AccessLine<'a> {
    host: &'a [u8],
    peer: &'a [u8],
    user: &'a [u8],
    time: &'a [u8],
    request: &'a [u8],
    status_and_bytes: &'a [u8],
    /// The quoted fields after the request, as many as `quoted_count`.
    quoted: [&'a [u8]; 3],
    quoted_count: usize,
    /// What follows the last of them.
    rest: &'a [u8],
    policy: &'a Policy,
}

impl<'a> AccessLine<'a> {
    #[inline]
    pub fn parse(line: &'a [u8], policy: &'a Policy) -> Result<Self, &'static str> {
        let mut quotes = memchr_iter(b'"', line).filter(|&at| !is_escaped(&line[..at]));
        // Apache writes an empty user name as "", so the request's quote need not be the first.
        let open = quotes.find(|&at| line[..at].trim_ascii_end().ends_with(b"]")).ok_or(NOT_A_LINE)?;
        let before = line[..open].trim_ascii();
        let bracket = memchr::memrchr(b'[', before).ok_or(NOT_A_LINE)?;
        let (host, peer, user) = who(before[..bracket].trim_ascii_end()).ok_or(NOT_A_LINE)?;
        let peer = past_a_file_name(peer).unwrap_or(peer);
        let mut close = quotes.next().ok_or(CUT_OFF)?;
        let mut parsed = Self {
            host,
            peer,
            user,
            time: &before[bracket + 1..before.len() - 1],
            request: &line[open + 1..close],
            status_and_bytes: &line[close + 1..],
            quoted: [b""; 3],
            quoted_count: 0,
            rest: b"",
            policy,
        };
        while parsed.quoted_count < parsed.quoted.len()
            && let Some(open) = quotes.next()
        {
            close = quotes.next().ok_or(CUT_OFF)?;
            parsed.quoted[parsed.quoted_count] = &line[open + 1..close];
            parsed.quoted_count += 1;
        }
        parsed.rest = &line[close + 1..];
        Ok(parsed)
    }

    /// The method and the target. What a port scanner sends has neither.
    fn request_line(&self) -> Option<(&'a [u8], &'a [u8])> {
        let (method, rest) = word(self.request);
        let target = match memchr::memrchr(b' ', rest) {
            Some(space) if rest[space..].starts_with(b" HTTP/") => &rest[..space],
            _ => rest,
        };
        (!target.is_empty() && method.iter().all(|&byte| byte.is_ascii_alphabetic() || byte == b'-'))
            .then_some((method, target))
    }

    /// The first field past the standard ones, quoted or not, if it has an address in it.
    fn forwarded_for(&self) -> Option<&'a [u8]> {
        let field = match self.quoted_count {
            0 => word(word(self.rest.trim_ascii()).1).1,
            1 => self.quoted[0],
            2 => self.rest,
            _ => self.quoted[2],
        };
        let mut entries = field.split(|&byte| byte == b',');
        entries.any(|entry| parse_address(entry.trim_ascii()).is_some()).then_some(field.trim_ascii())
    }
}

impl Fields for AccessLine<'_> {
    fn time(&self) -> Value<'_> {
        Some(self.time.into())
    }

    #[inline]
    fn field(&self, name: &str) -> Value<'_> {
        let logged = match name {
            "ip" => {
                return present(logged::client(self.peer, || self.forwarded_for(), self.policy))
                    .map(Cow::from);
            }
            "host" | "header.host" => self.host,
            "user" => self.user,
            "method" => self.request_line()?.0,
            "status" => word(self.status_and_bytes.trim_ascii()).0,
            "bytes" => word(word(self.status_and_bytes.trim_ascii()).1).0,
            "header.referer" if self.quoted_count >= 2 => self.quoted[0],
            "header.user-agent" => self.quoted[1],
            "header.x-forwarded-for" => self.forwarded_for()?,
            _ if name == "path" || name.starts_with("query.") => {
                return match unescape(self.request_line()?.1) {
                    Cow::Borrowed(target) => logged::from_target(target, name),
                    Cow::Owned(target) => Some(logged::from_target(&target, name)?.into_owned().into()),
                };
            }
            _ => return None,
        };
        present(logged).map(unescape)
    }
}

fn present(value: &[u8]) -> Option<&[u8]> {
    (!matches!(value, b"-" | b"\"\"")).then_some(value)
}

/// The virtual host, the peer and the user. A user's name can have spaces, so the dash that nearly every
/// server writes for IDENT is what tells the two layouts apart.
#[inline]
fn who(text: &[u8]) -> Option<(&[u8], &[u8], &[u8])> {
    let (first, after_first) = list(text);
    let (second, after_second) = list(after_first);
    let (third, after_third) = word(after_second);
    if third.is_empty() {
        None
    } else if second == b"-" || after_third.is_empty() {
        Some((b"", first, after_second))
    } else if third == b"-" || word(after_third).1.is_empty() {
        Some((first, second, after_third))
    } else {
        past_a_prefix(after_second)
    }
}

/// Syslog and container runtimes put words of their own first. The peer is then the address before a dash.
fn past_a_prefix(mut text: &[u8]) -> Option<(&[u8], &[u8], &[u8])> {
    while !text.is_empty() {
        let (peer, rest) = list(text);
        if let (b"-", user) = word(rest)
            && parse_address(peer.rsplit(|&byte| byte == b',').next()?.trim_ascii()).is_some()
        {
            return Some((b"", peer, user));
        }
        text = rest;
    }
    None
}

/// `grep` puts the file's name and a colon first when it searches several.
#[inline]
fn past_a_file_name(peer: &[u8]) -> Option<&[u8]> {
    let (name, rest) = peer.split_at(memchr(b':', peer)?);
    let is_file = name.iter().any(|byte| b"./_".contains(byte)) && !name.contains(&b',');
    (is_file && parse_address(&rest[1..]).is_some()).then(|| &rest[1..])
}

/// The first word, and what follows the spaces after it.
#[inline]
fn word(text: &[u8]) -> (&[u8], &[u8]) {
    let (word, rest) = text.split_at(text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len()));
    (word, rest.trim_ascii_start())
}

/// Like [`word`], but goes on after a comma.
#[inline]
fn list(text: &[u8]) -> (&[u8], &[u8]) {
    let (mut last, mut rest) = word(text);
    while last.ends_with(b",") {
        (last, rest) = word(rest);
    }
    (text[..text.len() - rest.len()].trim_ascii_end(), rest)
}

#[inline]
fn is_escaped(before: &[u8]) -> bool {
    before.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1
}

/// Undoes nginx's `\x22` and Apache's `\"`.
fn unescape(mut text: &[u8]) -> Cow<'_, [u8]> {
    let mut plain = Vec::new();
    while let Some(at) = memchr(b'\\', text) {
        let hex = |digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
        let (byte, length) = match text[at + 1..] {
            [b'x', _, _, ..] => hex(&text[at + 2..at + 4]).map_or((b'\\', 1), |byte| (byte, 4)),
            [byte @ (b'"' | b'\\'), ..] => (byte, 2),
            [b't', ..] => (b'\t', 2),
            _ => (b'\\', 1),
        };
        plain.extend(&text[..at]);
        plain.push(byte);
        text = &text[at + length..];
    }
    if plain.is_empty() { text.into() } else { [&plain, text].concat().into() }
}
