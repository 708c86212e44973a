//! Follows the frames that an HTTP/2 client sends, for two things that h2 does not tell: how many frames of
//! request bodies have arrived, and whether a request's headers are half sent.
//!
//! It reads only each frame's length, type and flags (RFC 9113, section 4.1). Judging them is left to h2.

use std::{
    io,
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, ready},
};

use tokio::io::{AsyncRead, ReadBuf};

use crate::serve::capacity::allowance;
use crate::serve::connection::account::Account;

const PREFACE_BYTES: usize = 24;
const FRAME_HEADER_BYTES: usize = 9;
const DATA: u8 = 0;
const HEADERS: u8 = 1;
const CONTINUATION: u8 = 9;
const END_HEADERS: u8 = 4;

/// The reading half of an HTTP/2 connection, from its first byte.
pub struct FrameReader<R> {
    reader: R,
    account: Rc<Account>,
    scanner: Scanner,
}

impl<R> FrameReader<R> {
    pub fn new(reader: R, account: Rc<Account>) -> Self {
        Self { reader, account, scanner: Scanner::new() }
    }
}

impl<R: AsyncRead + Unpin> AsyncRead for FrameReader<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (start, headers_before) = (buf.filled().len(), self.scanner.unfinished_headers);
        ready!(allowance::poll_read(cx, buf, |cx, buf| Pin::new(&mut self.reader).poll_read(cx, buf)))?;
        let frames = self.scanner.scan(&buf.filled()[start..]);
        self.account.frames_arrived(frames);
        if self.scanner.unfinished_headers != headers_before {
            self.account.client().set_unfinished_headers(self.scanner.unfinished_headers);
        }
        Poll::Ready(Ok(()))
    }
}

struct Scanner {
    header: [u8; FRAME_HEADER_BYTES],
    header_filled: usize,
    payload: Payload,
    payload_left: usize,
    /// How many bytes have arrived of a block of headers that has not ended.
    unfinished_headers: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Payload {
    Data,
    Headers { is_last: bool },
    Other,
}

impl Scanner {
    fn new() -> Self {
        Self {
            header: [0; FRAME_HEADER_BYTES],
            header_filled: 0,
            payload: Payload::Other,
            payload_left: PREFACE_BYTES,
            unfinished_headers: 0,
        }
    }

    /// Takes the connection's next bytes, and returns how many frames of request bodies they complete.
    fn scan(&mut self, mut bytes: &[u8]) -> usize {
        let mut frames = 0;
        while !bytes.is_empty() {
            let taken;
            if self.payload_left == 0 {
                taken = bytes.len().min(FRAME_HEADER_BYTES - self.header_filled);
                self.header[self.header_filled..][..taken].copy_from_slice(&bytes[..taken]);
                self.header_filled += taken;
                if self.header_filled < FRAME_HEADER_BYTES {
                    break;
                }
                self.start_frame();
            } else {
                taken = bytes.len().min(self.payload_left);
                self.payload_left -= taken;
                frames += usize::from(self.payload == Payload::Data && self.payload_left == 0);
            }
            if let Payload::Headers { is_last } = self.payload {
                let has_ended = is_last && self.payload_left == 0;
                self.unfinished_headers = if has_ended { 0 } else { self.unfinished_headers + taken };
            }
            bytes = &bytes[taken..];
        }
        frames
    }

    fn start_frame(&mut self) {
        let [high, middle, low, kind, flags, ..] = self.header;
        self.header_filled = 0;
        self.payload_left = u32::from_be_bytes([0, high, middle, low]) as usize;
        self.payload = match kind {
            DATA => Payload::Data,
            HEADERS | CONTINUATION => Payload::Headers { is_last: flags & END_HEADERS != 0 },
            _ => Payload::Other,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(kind: u8, flags: u8, length: u16) -> Vec<u8> {
        [&[0][..], &length.to_be_bytes(), &[kind, flags, 0, 0, 0, 1], &vec![HEADERS; length.into()]].concat()
    }

    #[test]
    fn bodies_and_unfinished_headers_are_found_however_the_bytes_are_split() {
        // Each step has the frames of data that it brings, and whether headers are unfinished after it.
        let steps = [
            (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec(), 0, false),
            (frame(6, 0, 8), 0, false),
            (frame(HEADERS, 0, 20), 0, true),
            (frame(CONTINUATION, END_HEADERS, 0), 0, false),
            ([frame(DATA, 0, 300), frame(8, 0, 4), frame(DATA, 0, 0), frame(DATA, 1, 7)].concat(), 2, false),
            (frame(HEADERS, END_HEADERS, 5)[..13].to_vec(), 0, true),
            (vec![0], 0, false),
        ];
        for size in 1..400 {
            let mut scanner = Scanner::new();
            for (bytes, frames, is_unfinished) in &steps {
                let found: usize = bytes.chunks(size).map(|piece| scanner.scan(piece)).sum();
                assert_eq!(
                    (found, scanner.unfinished_headers > 0),
                    (*frames, *is_unfinished),
                    "{size} at a time"
                );
            }
        }
    }
}
