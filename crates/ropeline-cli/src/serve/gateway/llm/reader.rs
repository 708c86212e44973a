//! Reads an answer that may be split at any byte: one JSON document, lines of JSON, or server-sent events.

use std::{io, mem};

use memchr::memchr2;

use super::{
    estimate::{BYTES_PER_TOKEN, Estimate},
    json::{Scanner, starts_as_json},
    usage::Usage,
};

const DATA: &[u8] = b"data:";

/// The first bytes tell the format, since not every server declares it rightly.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Unknown,
    Json,
    Events,
}

/// Where the reader stands in a line of an event stream.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Line {
    /// So many bytes have matched [`DATA`].
    Start(usize),
    Data,
    Comment,
    OtherField,
}

/// What an event has turned out to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ended {
    /// Usage with no choice, as `include_usage` adds it.
    UsageOnly,
    Other,
}

pub(super) struct Reader {
    scanner: Scanner,
    usage: Usage,
    format: Format,
    line: Line,
    /// Whether the last line ended in a carriage return, so that a line feed still belongs to it.
    is_after_return: bool,
    /// The event that the last line ended, if it ended one.
    ended: Option<Ended>,
    event_has_data: bool,
    has_json: bool,
    bytes: u64,
}

impl Reader {
    pub(super) fn new() -> Self {
        Self {
            scanner: Scanner::new(),
            usage: Usage::default(),
            format: Format::Unknown,
            line: Line::Start(0),
            is_after_return: false,
            ended: None,
            event_has_data: false,
            has_json: false,
            bytes: 0,
        }
    }

    pub(super) fn read(&mut self, mut data: &[u8]) {
        while !data.is_empty() {
            data = &data[self.read_event(data).0..];
        }
    }

    /// Reads up to the end of an event, or else all of `data`. Returns how many bytes that was.
    pub(super) fn read_event(&mut self, data: &[u8]) -> (usize, Option<Ended>) {
        let (length, ended) = match (self.format, data) {
            (_, []) => (0, None),
            (Format::Unknown, [first, ..]) => {
                let Some(is_json) = starts_as_json(&[*first]) else { return (1, Some(Ended::Other)) };
                self.format = if is_json { Format::Json } else { Format::Events };
                (self.has_json, self.usage.is_event_stream) = (is_json, !is_json);
                return self.read_event(data);
            }
            (Format::Json, _) => {
                self.scanner.scan(data, &mut self.usage);
                (data.len(), Some(Ended::Other))
            }
            (Format::Events, _) => self.read_lines(data),
        };
        self.bytes += length as u64;
        (length, ended)
    }

    /// Whether the event that is under way could still turn out to be [`Ended::UsageOnly`].
    pub(super) fn may_be_usage_only(&self) -> bool {
        !self.usage.event.has_news && matches!(self.line, Line::Start(_) | Line::Data)
    }

    /// See [`Usage::tokens`]. It is called once, when nothing more will be read.
    pub(super) fn tokens(&mut self, request: Estimate, is_success: bool, is_whole: bool) -> [u64; 3] {
        self.scanner.cut(&mut self.usage);
        if is_success && !self.has_json {
            // It may be speech or an image, whose size says little of its tokens.
            return [request.input, 0, self.bytes.div_ceil(BYTES_PER_TOKEN).min(request.max_output)];
        }
        self.usage.tokens(request, is_success, is_whole)
    }

    fn read_lines(&mut self, data: &[u8]) -> (usize, Option<Ended>) {
        let mut at = 0;
        while let Some(&byte) = data.get(at) {
            let is_after_return = mem::take(&mut self.is_after_return);
            if byte != b'\n' && byte != b'\r' {
                at += self.read_in_line(&data[at..]);
                continue;
            }
            at += 1;
            if byte == b'\r' || !is_after_return {
                self.is_after_return = byte == b'\r';
                self.ended = self.end_line();
            }
            if self.ended.is_some() {
                return (at, self.ended);
            }
        }
        (at, None)
    }

    /// `rest` starts with a byte that does not end the line.
    fn read_in_line(&mut self, rest: &[u8]) -> usize {
        if let Line::Start(matched) = self.line {
            self.line = match rest.first() {
                Some(b':') if matched == 0 => Line::Comment,
                byte if byte != DATA.get(matched) => Line::OtherField,
                _ if matched + 1 == DATA.len() => Line::Data,
                _ => Line::Start(matched + 1),
            };
            return 1;
        }
        let length = memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
        if self.line == Line::Data {
            (self.event_has_data, self.has_json) = (true, true);
            self.scanner.scan(&rest[..length], &mut self.usage);
        }
        length
    }

    fn end_line(&mut self) -> Option<Ended> {
        match mem::replace(&mut self.line, Line::Start(0)) {
            Line::Start(0) => {
                self.scanner.cut(&mut self.usage);
                self.event_has_data = false;
                let event = mem::take(&mut self.usage.event);
                let is_usage_only = event.has_usage && !event.has_news;
                self.usage.has_stopped |= is_usage_only;
                Some(if is_usage_only { Ended::UsageOnly } else { Ended::Other })
            }
            // A comment that keeps the connection alive need not be followed by an empty line.
            Line::Comment if !self.event_has_data => Some(Ended::Other),
            _ => None,
        }
    }
}

/// A decompressor writes to it.
impl io::Write for Reader {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        self.read(data);
        Ok(data.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
