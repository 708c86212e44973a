//! What there is to say about the input, once it has been read.

use crate::replay::report::SkippedLine;

const MOST_SKIPPED_SHOWN: usize = 10;

/// All its text is safe to print, and holds no secret.
#[derive(Debug, Default)]
pub struct Summary {
    /// In the order of the arguments, without the empty ones.
    pub files: Vec<String>,
    pub skipped: u64,
    pub first_skipped: Vec<SkippedLine>,
    /// Requests too far out of order, which were decided at the time that the replay had reached.
    pub late: u64,
    pub warnings: Vec<String>,
}

impl Summary {
    pub(super) fn skip(&mut self, file: &str, line: u64, reason: String) {
        self.skipped += 1;
        if self.first_skipped.len() < MOST_SKIPPED_SHOWN {
            self.first_skipped.push(SkippedLine { file: file.to_owned(), line, reason });
        }
    }
}
