//! Writes the head of a short answer, byte for byte as hyper would.

use std::cell::RefCell;
use std::time::{SystemTime, UNIX_EPOCH};

use http::header::{CONNECTION, CONTENT_LENGTH, DATE, TRAILER, TRANSFER_ENCODING};
use http::{HeaderName, StatusCode, response::Parts};
use hyper::ext::ReasonPhrase;
use ropeline::unstable::http::PlainAnswer;

use super::ordinary::whole_number;

/// Room for the head of a plain answer. Twice as much holds that of most upstreams.
const HEAD_BYTES: usize = 256;

/// The head of an answer with a body of this length, and room for that body. It is `None` if the answer says
/// anything about its framing or its connection other than that length.
pub(super) fn encode(head: &Parts, length: usize) -> Option<Vec<u8>> {
    if matches!(head.status.as_u16(), ..200 | 204 | 304) {
        return None;
    }
    let mut out = Vec::with_capacity(2 * HEAD_BYTES + length);
    match head.extensions.get::<ReasonPhrase>() {
        Some(phrase) => write_status(&mut out, head.status, phrase.as_bytes()),
        None => write_status(&mut out, head.status, head.status.canonical_reason()?.as_bytes()),
    }
    let (mut has_length, mut has_date) = (false, false);
    for (name, value) in &head.headers {
        match *name {
            CONNECTION | TRANSFER_ENCODING | TRAILER => return None,
            CONTENT_LENGTH if has_length || whole_number(value.as_bytes()) != Some(length) => return None,
            // hyper moves a length of 0 to the end.
            CONTENT_LENGTH if length == 0 => continue,
            CONTENT_LENGTH => has_length = true,
            DATE => has_date = true,
            _ => {}
        }
        write(&mut out, [name.as_ref(), b": ", value.as_bytes(), b"\r\n"]);
    }
    if !has_length {
        write_number(&mut out, &CONTENT_LENGTH, length as u64);
    }
    if !has_date {
        write_date(&mut out);
    }
    out.extend_from_slice(b"\r\n");
    Some(out)
}

/// The head and the body of a plain answer.
pub(super) fn encode_plain(answer: &PlainAnswer) -> Vec<u8> {
    let mut out = Vec::with_capacity(HEAD_BYTES + answer.json.len());
    write_status(&mut out, answer.status, answer.status.canonical_reason().unwrap_or_default().as_bytes());
    for (name, value) in answer.text_headers() {
        write(&mut out, [name.as_ref(), b": ", value.as_bytes(), b"\r\n"]);
    }
    answer.visit_number_headers(|name, number| write_number(&mut out, name, number));
    write_number(&mut out, &CONTENT_LENGTH, answer.json.len() as u64);
    write_date(&mut out);
    write(&mut out, [b"\r\n", &answer.json]);
    out
}

#[inline]
fn write_status(out: &mut Vec<u8>, status: StatusCode, reason: &[u8]) {
    write(out, [b"HTTP/1.1 ", status.as_str().as_bytes(), b" ", reason, b"\r\n"]);
}

#[inline(always)]
fn write_number(out: &mut Vec<u8>, name: &HeaderName, number: u64) {
    write(out, [name.as_ref(), b": ", itoa::Buffer::new().format(number).as_bytes(), b"\r\n"]);
}

#[inline(always)]
fn write<const PARTS: usize>(out: &mut Vec<u8>, parts: [&[u8]; PARTS]) {
    parts.iter().for_each(|part| out.extend_from_slice(part));
}

#[expect(clippy::disallowed_methods, reason = "`Date` is the wall clock's, as it is under hyper")]
fn write_date(out: &mut Vec<u8>) {
    thread_local! {
        /// The second, and the header's line for it.
        static LINE: RefCell<(u64, String)> = const { RefCell::new((u64::MAX, String::new())) };
    }
    let now = SystemTime::now().max(UNIX_EPOCH);
    let second = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    LINE.with_borrow_mut(|line| {
        if line.0 != second {
            *line = (second, format!("date: {}\r\n", httpdate::fmt_http_date(now)));
        }
        out.extend_from_slice(line.1.as_bytes());
    });
}
