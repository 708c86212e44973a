//! `--decisions`: one line of JSON for each request.

use std::io::{self, Write};

use ropeline::Decision;
use serde::Serialize;

#[derive(Serialize)]
struct Line<'a> {
    /// Only among several logs.
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<usize>,
    line: u64,
    #[serde(flatten)]
    decision: &'a Decision,
}

pub fn write(file: Option<usize>, line: u64, decision: &Decision, out: &mut impl Write) -> io::Result<()> {
    serde_json::to_writer(&mut *out, &Line { file, line, decision })?;
    out.write_all(b"\n")
}
