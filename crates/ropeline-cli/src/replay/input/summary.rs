//! What there is to say about the input, once it has been read.

use serde::Serialize;

use super::format::Format;

const MOST_SKIPPED_SHOWN: usize = 10;

/// All its text is safe to print, and holds no secret.
#[derive(Debug, Default, Serialize)]
pub struct Summary {
    /// In the order of the arguments, without the empty ones.
    pub files: Vec<File>,
    pub requests: u64,
    pub skipped: u64,
    pub first_skipped: Vec<Skipped>,
    /// Requests too far out of order, which were decided at the time that the replay had reached.
    pub late: u64,
    /// Attributes that the policy reads and no line supplied.
    pub never_seen: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct File {
    pub name: String,
    pub format: Format,
}

#[derive(Debug, Serialize)]
pub struct Skipped {
    /// The file's name.
    pub file: String,
    pub line: u64,
    pub reason: String,
}

impl Summary {
    pub(super) fn skip(&mut self, file: &str, line: u64, reason: String) {
        self.skipped += 1;
        if self.first_skipped.len() < MOST_SKIPPED_SHOWN {
            self.first_skipped.push(Skipped { file: file.to_owned(), line, reason });
        }
    }
}
