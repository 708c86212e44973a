//! The formats, and telling them apart.

mod access;
mod caddy;
mod json;
mod table;

use std::borrow::Cow;
use std::{fmt, io};

use anyhow::bail;

use super::InputArgs;
use super::lines::{CHUNK, LONGEST_LINE, Line, Lines, clean};
use super::plan::Plan;
use super::record::Record;
use super::time::Times;
use access::AccessLine;
use caddy::CaddyLine;
use json::Object;
use table::{Header, Table};

/// Where the time is looked for in JSON and CSV, best first.
const TIME_FIELDS: [&str; 9] =
    ["time", "timestamp", "@timestamp", "ts", "datetime", "time_iso8601", "time_local", "msec", "date"];
/// How many lines are looked at to recognise a format, or to find a header.
const SAMPLED_LINES: usize = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Common or combined access logs, from nginx or Apache
    #[value(aliases = ["common", "nginx", "apache"])]
    Combined,
    /// Caddy's JSON
    Caddy,
    /// One JSON object to a line
    #[value(aliases = ["json", "ndjson"])]
    Jsonl,
    /// A header, then rows divided by commas, tabs, semicolons or bars
    #[value(alias = "tsv")]
    Csv,
}

impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Combined => "an access log",
            Self::Caddy => "Caddy's JSON",
            Self::Jsonl => "JSON Lines",
            Self::Csv => "CSV",
        })
    }
}

type Value<'a> = Option<Cow<'a, [u8]>>;

/// A line that has been taken apart.
pub(super) trait Fields {
    fn time(&self) -> Value<'_>;

    /// What `--map` means by a name.
    fn field(&self, name: &str) -> Value<'_>;

    fn attribute(&self, name: &str) -> Value<'_> {
        self.field(name)
    }

    /// `cost` or `cost.UNIT`, where the format has them.
    fn cost(&self, _name: &str) -> Value<'_> {
        None
    }
}

pub(super) enum Outcome {
    Request,
    Blank,
    /// With a reason, which never quotes the line.
    Broken(String),
    End,
}

pub(super) struct Reader<'a> {
    lines: Lines,
    parser: Parser,
    times: Times,
    plan: &'a Plan<'a>,
}

enum Parser {
    Access,
    Caddy,
    Json,
    Table(Box<Table>),
}

impl<'a> Reader<'a> {
    /// `None` if there is nothing but white space to read.
    pub fn new(
        mut lines: Lines,
        args: &InputArgs,
        plan: &'a Plan<'a>,
    ) -> anyhow::Result<Option<(Format, Self)>> {
        let newline = lines.newline;
        let mut found = recognise(lines.ahead(CHUNK)?, newline, args.format, plan);
        if found.is_none() {
            let head = lines.ahead(2 * LONGEST_LINE)?;
            if head.len() < LONGEST_LINE && clean(head).trim_ascii().is_empty() {
                return Ok(None);
            }
            found = recognise(head, newline, args.format, plan);
        }
        let (format, parser) = match found {
            Some((format, Some(header))) => {
                (format, Parser::Table(Box::new(Table::new(header, &mut lines, plan)?)))
            }
            Some((format @ Format::Combined, _)) => (format, Parser::Access),
            Some((format @ Format::Caddy, _)) => (format, Parser::Caddy),
            Some((format, _)) => (format, Parser::Json),
            None => bail!(why_unknown(lines.ahead(0)?, plan)),
        };
        Ok(Some((format, Self { lines, parser, times: Times::new(args.time_format.as_deref()), plan })))
    }

    pub fn line(&self) -> u64 {
        self.lines.number
    }

    /// What the user should know about a header.
    pub fn advice(&self) -> Vec<String> {
        let Parser::Table(table) = &self.parser else { return Vec::new() };
        table.advice(self.plan)
    }

    #[inline]
    pub fn next(&mut self, record: &mut Record) -> io::Result<Outcome> {
        let Self { lines, parser, times, plan } = self;
        record.line = lines.number + 1;
        let text = match lines.next()? {
            None => return Ok(Outcome::End),
            Some(Line::TooLong) => return Ok(Outcome::Broken("longer than 1 MiB".into())),
            Some(Line::Text(text)) if text.trim_ascii().is_empty() => return Ok(Outcome::Blank),
            Some(Line::Text(text)) => text,
        };
        let filled = match parser {
            Parser::Access => (AccessLine::parse(text, plan.policy).map_err(String::from))
                .and_then(|line| plan.fill(record, &line, times)),
            Parser::Caddy => CaddyLine::parse(&String::from_utf8_lossy(text), plan.policy)
                .and_then(|line| plan.fill(record, &line, times)),
            Parser::Json => {
                Object::parse(&String::from_utf8_lossy(text)).and_then(|line| plan.fill(record, &line, times))
            }
            Parser::Table(table) => {
                table.start_row(text);
                match table.finish_row(lines)? {
                    Outcome::Request => plan.fill(record, &**table, times),
                    other => return Ok(other),
                }
            }
        };
        Ok(filled.map_or_else(Outcome::Broken, |()| Outcome::Request))
    }
}

/// The format of a file that starts with `head`, and its header if it is a table.
fn recognise(
    head: &[u8],
    newline: u8,
    given: Option<Format>,
    plan: &Plan<'_>,
) -> Option<(Format, Option<Header>)> {
    let numbered = (1..).zip(head.split(|&byte| byte == newline).map(clean));
    let sample: Vec<_> =
        numbered.filter(|(_, line)| !line.trim_ascii().is_empty()).take(SAMPLED_LINES).collect();
    let format_of = |line: &[u8]| match Object::parse(&String::from_utf8_lossy(line)) {
        Ok(object) => Some(if caddy::logs_a_request(&object) { Format::Caddy } else { Format::Jsonl }),
        Err(_) if line.trim_ascii_start().starts_with(b"{") => None,
        Err(_) => AccessLine::parse(line, plan.policy).is_ok().then_some(Format::Combined),
    };
    if let Some(format) = given.filter(|&format| format != Format::Csv && !sample.is_empty()) {
        return Some((format, None));
    }
    let mut candidates = sample.iter().filter(|_| given.is_none()).enumerate();
    let first_known = candidates.find_map(|(index, (_, line))| Some((index, format_of(line)?)));
    // A header above that line makes it a row that quotes a log.
    let above = &sample[..first_known.map_or(sample.len(), |(index, _)| index)];
    match Header::find(above, plan) {
        Some(header) => Some((Format::Csv, Some(header))),
        // Caddy's notices about itself, which can come first, look like any JSON.
        None if given.is_none() && sample.iter().any(|(_, line)| format_of(line) == Some(Format::Caddy)) => {
            Some((Format::Caddy, None))
        }
        None => first_known.map(|(_, format)| (format, None)),
    }
}

fn why_unknown(head: &[u8], plan: &Plan<'_>) -> String {
    let cause = match clean(head).trim_ascii_start() {
        _ if head.contains(&0) => {
            "it is not UTF-8 text; save it as that, or pipe in an archive other than gzip, with - as LOG"
        }
        [b'[', rest @ ..] if rest.trim_ascii_start().starts_with(b"{") => {
            "it is a JSON array; turn it into one object to a line with `jq -c '.[]'`"
        }
        [b'{', ..] => "no line is a whole JSON object of at most 1 MiB; `jq -c` puts each object on one line",
        _ => {
            let column = plan.time.map_or("time".into(), |fields| fields.join("+"));
            return format!(
                "not an access log, JSON Lines, or CSV whose header has a column `{column}`; \
                 if the time is in another column, name it with --map time=COLUMN"
            );
        }
    };
    cause.to_owned()
}
