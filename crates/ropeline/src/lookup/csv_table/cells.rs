//! From the fields of a record to values: tidying, the spelling of keys, and what spreadsheets do to ids.

use std::borrow::Cow;

use csv::StringRecord;
use smallvec::SmallVec;

use crate::attributes::source::Source;
use crate::attributes::{function, normalise};

const SPREADSHEET_ERRORS: [&str; 7] = ["#N/A", "#REF!", "#NAME?", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!"];

pub(super) type Cells<'a> = SmallVec<[Cow<'a, str>; 16]>;

/// How `by` spells its values. The first column is spelt in the same way, or no request could find its row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum KeyForm {
    Exact,
    Lower,
    Sha256,
    /// The normal form of `ip`, `path`, `host` or `method`.
    Normal(Source),
}

impl KeyForm {
    /// Appends a key as `by` would give it. The error says what is wrong with the key.
    pub(super) fn write(self, key: &str, out: &mut Vec<u8>) -> Result<(), &'static str> {
        if key.contains(char::is_control) {
            return Err("holds a control character or a line break; remove it");
        }
        match self {
            Self::Exact => out.extend(key.as_bytes()),
            Self::Lower => out.extend(function::lower(key.as_bytes())),
            Self::Sha256 => {
                // PostgreSQL and SQL Server export binary columns with these prefixes.
                let hex = key.strip_prefix("\\x").or_else(|| key.strip_prefix("0x")).unwrap_or(key);
                if hex.len() != 64 || !hex.bytes().all(|byte| byte.is_ascii_hexdigit()) {
                    return Err("is not a SHA-256, which `by` gives; write each key's hash as 64 hex digits");
                }
                let start = out.len();
                out.extend_from_slice(hex.as_bytes());
                out[start..].make_ascii_lowercase();
            }
            Self::Normal(Source::Ip) if normalise::parse_address(key.as_bytes()).is_none() => {
                return Err("is not one address, which `by` gives; a range belongs in a rule's `match`");
            }
            Self::Normal(source) => {
                let normal = normalise::value(source, key.as_bytes().into());
                out.extend(
                    str::from_utf8(&normal).map_err(|_| "is not UTF-8 once it is decoded")?.as_bytes(),
                );
            }
        }
        Ok(())
    }
}

/// A record's cells, without the white space around them.
pub(super) fn cells(record: &StringRecord, separator: u8) -> Cells<'_> {
    let (mut cells, mut position) = (Cells::new(), 0);
    while let Some(field) = record.get(position) {
        let (cell, fields) = match field.trim() {
            // The parser takes a quote for text if a space stands before it, and so splits what it encloses.
            text if text.starts_with('"')
                && field.starts_with(' ')
                && let Some((cell, fields)) = unquote(record.iter().skip(position), separator) =>
            {
                (cell.into(), fields)
            }
            // Exports write an id as this formula, so that a spreadsheet leaves it alone.
            text => (text.strip_prefix("=\"").and_then(|id| id.strip_suffix('"')).unwrap_or(text).into(), 1),
        };
        cells.push(cell);
        position += fields;
    }
    cells
}

/// The text between the quote that opens the first field and the one that closes it, and how many fields it took.
fn unquote<'a>(fields: impl Iterator<Item = &'a str>, separator: u8) -> Option<(String, usize)> {
    let (mut joined, mut quotes) = (String::new(), 0);
    for (field, count) in fields.zip(1..) {
        joined += field;
        quotes += field.matches('"').count();
        if quotes % 2 == 0 {
            let inner = joined.trim().strip_prefix('"')?.strip_suffix('"')?;
            return Some((inner.trim().replace("\"\"", "\""), count));
        }
        joined.push(separator.into());
    }
    None
}

/// Says what has happened to a cell, if a spreadsheet has plainly lost its value. Different customers could
/// otherwise share a counter, or lose their rows.
pub(super) fn damage(cell: &str) -> Option<&'static str> {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let is_scientific = || match cell.as_bytes() {
        [b'0'..=b'9', fraction @ .., b'E' | b'e', b'+', b'0'..=b'9', b'0'..=b'9'] => match fraction {
            [b'.' | b',', digits @ ..] => digits.iter().all(u8::is_ascii_digit),
            other => other.is_empty(),
        },
        _ => false,
    };
    // A short one, such as `2.0`, may well be a version.
    let is_float = || cell.strip_suffix(".0").is_some_and(|whole| whole.len() > 3 && is_digits(whole));
    if is_scientific() {
        Some("has been rounded to the form 1.23E+11; format the column as text, and export it again")
    } else if is_float() {
        Some("has been given a decimal point; format the column as text, and export it again")
    } else if cell.starts_with('#') && SPREADSHEET_ERRORS.contains(&cell) {
        Some("is the error of a formula, such as #N/A; mend it, and export the file again")
    } else {
        None
    }
}

/// Whether a quoted cell has swallowed the next row, because its closing quote is missing.
pub(super) fn holds_a_row(cell: &str, separator: u8, width: usize) -> bool {
    let Some(line_break) = memchr::memchr2(b'\n', b'\r', cell.as_bytes()) else { return false };
    let next_line = cell[line_break..].split(['\n', '\r']).find(|line| !line.is_empty());
    next_line.is_some_and(|line| line.split(char::from(separator)).count() >= width)
}
