//! Writes the head of a short answer, byte for byte as hyper would.

use std::cell::RefCell;
use std::time::{SystemTime, UNIX_EPOCH};

use http::header::{CONNECTION, CONTENT_LENGTH, DATE, TRAILER, TRANSFER_ENCODING};
use http::{StatusCode, response::Parts};
use hyper::ext::ReasonPhrase;
use ropeline::unstable::http::PlainAnswer;

use crate::serve::connection::ordinary::whole_number;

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
        write_length(&mut out, length);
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
    answer.visit_headers(
        #[inline(always)]
        |name, value| write(&mut out, [name.as_bytes(), b": ", value.as_bytes(), b"\r\n"]),
    );
    write_length(&mut out, answer.json.len());
    write_date(&mut out);
    write(&mut out, [b"\r\n", &answer.json]);
    out
}

#[inline]
fn write_status(out: &mut Vec<u8>, status: StatusCode, reason: &[u8]) {
    write(out, [b"HTTP/1.1 ", status.as_str().as_bytes(), b" ", reason, b"\r\n"]);
}

#[inline]
fn write_length(out: &mut Vec<u8>, length: usize) {
    write(out, [b"content-length: ", itoa::Buffer::new().format(length).as_bytes(), b"\r\n"]);
}

#[inline(always)]
fn write<const PARTS: usize>(out: &mut Vec<u8>, parts: [&[u8]; PARTS]) {
    for part in parts {
        out.extend_from_slice(part);
    }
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
