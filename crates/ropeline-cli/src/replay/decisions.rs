//! `--decisions`: one line of JSON for each request.

use std::io::{self, Write};
use std::time::Duration;

use ropeline::Decision;
use serde::Serialize;

/// A decision as the HTTP API shows it, less `degraded`, since no store can fail here.
#[derive(Serialize)]
struct Line<'a> {
    /// Only among several logs.
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<usize>,
    line: u64,
    allowed: bool,
    outcome: &'a str,
    rule: Option<&'a str>,
    limit: Option<u64>,
    remaining: Option<u64>,
    reset_ms: Option<u64>,
    retry_after_ms: Option<u64>,
    delay_ms: u64,
    time_ms: u64,
    shadow_denied: Vec<&'a str>,
}

pub fn write(file: Option<usize>, line: u64, decision: &Decision, out: &mut impl Write) -> io::Result<()> {
    let line = Line {
        file,
        line,
        allowed: decision.is_allowed(),
        outcome: decision.outcome().as_str(),
        rule: decision.rule(),
        limit: decision.limit(),
        remaining: decision.remaining(),
        reset_ms: decision.reset().map(milliseconds),
        retry_after_ms: decision.retry_after().map(milliseconds),
        delay_ms: milliseconds(decision.delay()),
        time_ms: decision.time_ms(),
        shadow_denied: decision.shadow_denied().collect(),
    };
    serde_json::to_writer(&mut *out, &line)?;
    out.write_all(b"\n")
}

/// A wait is rounded up.
pub fn milliseconds(wait: Duration) -> u64 {
    wait.as_micros().div_ceil(1_000) as u64
}
