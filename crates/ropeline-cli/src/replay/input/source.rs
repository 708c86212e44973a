//! One log, read just far enough ahead to know its next request.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, bail};
use indicatif::ProgressBar;
use ropeline::unstable::printable;

use super::format::{Outcome, Reader};
use super::lines::Lines;
use super::order::Window;
use super::plan::Plan;
use super::record::{Record, Request};
use super::{InputArgs, Summary};

/// Durations, a spreadsheet's day numbers and dates like `20260131` all fall before this as Unix times.
const YEAR_1980: u64 = 315_532_800_000_000;

pub(super) struct Source<'a> {
    name: String,
    /// Its place among the arguments.
    file: usize,
    plan: &'a Plan<'a>,
    /// `None` once the last line has been read.
    reader: Option<Reader<'a>>,
    window: Window,
    spare: Vec<Record>,
    first_fault: Option<String>,
}

impl<'a> Source<'a> {
    /// `None` if the log is empty, as the newest of a rotated set often is.
    pub fn open(
        file: usize,
        args: &InputArgs,
        plan: &'a Plan<'a>,
        progress: &ProgressBar,
        summary: &mut Summary,
    ) -> anyhow::Result<Option<Self>> {
        let path = args.logs[file].as_path();
        let (name, lines) = if path == "-" {
            ("standard input".to_owned(), Lines::new(progress.wrap_read(io::stdin())))
        } else {
            (shown_path(path), fs::File::open(path).and_then(|file| Lines::new(progress.wrap_read(file))))
        };
        let lines = lines.with_context(|| format!("cannot read {name}"))?;
        let Some((format, reader)) = Reader::new(lines, args, plan).with_context(|| name.clone())? else {
            summary.warnings.push(format!("{name} is empty"));
            return Ok(None);
        };
        summary.warnings.extend(reader.advice().iter().map(|advice| format!("{name} {advice}")));
        let mut source = Self {
            name: name.clone(),
            file,
            plan,
            reader: Some(reader),
            window: Window::new(args.reorder),
            spare: Vec::new(),
            first_fault: None,
        };
        source.read_ahead(summary)?;
        if source.next_time().is_none() {
            let cause = source.first_fault.as_deref().unwrap_or("it has only a header");
            bail!("{name}: no request could be read as {format}; {cause}");
        }
        if source.next_time().is_some_and(|time| time < YEAR_1980) {
            summary.warnings.push(format!(
                "the times in {name} start in the 1970s; if they are durations, a spreadsheet's days or dates \
                 in bare digits, give --map time=FIELD or --time-format, or save them as dates"
            ));
        }
        summary.files.push(name);
        Ok(Some(source))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    #[inline]
    pub fn next_time(&self) -> Option<u64> {
        self.window.earliest().map(|record| record.time)
    }

    /// Gives `each` the next request, as made at `time`.
    #[inline]
    pub fn hand_over(
        &mut self,
        time: u64,
        each: impl FnOnce(&Request<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        let Some(record) = self.window.pop() else { return Ok(()) };
        let cost = &self.plan.cost(&record);
        each(&Request { time, line: record.line, file: self.file, cost, record: &record, plan: self.plan })?;
        if self.reader.is_some() {
            self.spare.push(record);
        }
        Ok(())
    }

    pub fn read_ahead(&mut self, summary: &mut Summary) -> anyhow::Result<()> {
        while let Some(reader) = &mut self.reader
            && !self.window.is_full()
        {
            let mut record = self.spare.pop().unwrap_or_default();
            let outcome = reader.next(&mut record);
            match outcome.with_context(|| format!("cannot read {} past line {}", self.name, reader.line()))? {
                Outcome::Request => self.window.push(record),
                Outcome::Blank => self.spare.push(record),
                Outcome::Broken(reason) => {
                    self.first_fault.get_or_insert_with(|| format!("line {}: {reason}", record.line));
                    summary.skip(&self.name, record.line, reason);
                }
                Outcome::End => (self.reader, self.spare) = (None, Vec::new()),
            }
        }
        Ok(())
    }
}

/// Safe to print.
pub fn shown_path(path: &Path) -> String {
    path.iter().map(|part| printable(&part.to_string_lossy())).collect::<PathBuf>().display().to_string()
}
