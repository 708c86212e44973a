//! A file, gzipped or not, as numbered lines that are never copied.

use std::io::{self, Read};

use flate2::read::MultiGzDecoder;

pub const LONGEST_LINE: usize = 1 << 20;
/// How much is read at a time. It fits a processor's cache.
pub const CHUNK: usize = 64 << 10;
const GZIP: &[u8] = b"\x1f\x8b";
const BOM: &[u8] = b"\xef\xbb\xbf";

pub enum Line<'a> {
    /// Without its line ending.
    Text(&'a [u8]),
    TooLong,
}

pub struct Lines {
    input: Box<dyn Read>,
    buffer: Vec<u8>,
    /// The part of `buffer` that has been read and not yet handed out.
    start: usize,
    end: usize,
    at_end: bool,
    pub newline: u8,
    /// Of the line last handed out.
    pub number: u64,
}

impl Lines {
    pub fn new(mut input: impl Read + 'static) -> io::Result<Self> {
        let mut magic = Vec::new();
        input.by_ref().take(GZIP.len() as u64).read_to_end(&mut magic)?;
        let is_gzip = magic == GZIP;
        let input = io::Cursor::new(magic).chain(input);
        let input: Box<dyn Read> =
            if is_gzip { Box::new(MultiGzDecoder::new(input)) } else { Box::new(input) };
        let mut lines =
            Self { input, buffer: Vec::new(), start: 0, end: 0, at_end: false, newline: b'\n', number: 0 };
        let head = lines.ahead(CHUNK)?;
        // Spreadsheets on a Mac can end lines with a carriage return alone.
        if !head.trim_ascii_end().contains(&b'\n') && head.trim_ascii_end().contains(&b'\r') {
            lines.newline = b'\r';
        }
        Ok(lines)
    }

    /// What follows the line last handed out: at least `wanted` bytes, unless the file ends first.
    pub fn ahead(&mut self, wanted: usize) -> io::Result<&[u8]> {
        while self.end - self.start < wanted && !self.at_end {
            self.read_more()?;
        }
        Ok(&self.buffer[self.start..self.end])
    }

    #[inline]
    pub fn next(&mut self) -> io::Result<Option<Line<'_>>> {
        let (mut searched, mut dropped) = (0, false);
        let length = loop {
            let unread = &self.buffer[self.start..self.end];
            match memchr::memchr(self.newline, &unread[searched..]) {
                Some(found) => break searched + found,
                None if self.at_end && unread.is_empty() && !dropped => return Ok(None),
                None if self.at_end => break unread.len(),
                None if unread.len() > LONGEST_LINE => (self.start, searched, dropped) = (self.end, 0, true),
                None => searched = unread.len(),
            }
            self.read_more()?;
        };
        let text = &self.buffer[self.start..self.start + length];
        self.start = self.end.min(self.start + length + 1);
        self.number += 1;
        Ok(Some(if dropped || length > LONGEST_LINE { Line::TooLong } else { Line::Text(clean(text)) }))
    }

    fn read_more(&mut self) -> io::Result<()> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        self.buffer.resize(self.buffer.len().max(self.end + CHUNK), 0);
        let count = self.input.read(&mut self.buffer[self.end..])?;
        self.end += count;
        self.at_end = count == 0;
        Ok(())
    }
}

/// Any line can start with a byte order mark, because files are joined with `cat`.
#[inline]
pub fn clean(line: &[u8]) -> &[u8] {
    let line = line.strip_prefix(BOM).unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}
