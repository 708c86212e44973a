//! Notices changed files by reading them, which works alike for a write, a rename and a swapped symlink.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    sync::mpsc::{self, Sender},
    thread,
    time::Duration,
};

const LOOK_EVERY: Duration = Duration::from_millis(250);

/// A content that this many looks in a row have found is taken to be complete.
const LOOKS_TO_SETTLE: u32 = 4;

/// Above the largest policy, so that a file cut off here is still refused for its size.
const MOST_BYTES: u64 = 9 << 20;

/// The text of each file, or why one cannot be read.
pub type Reading = Result<Vec<String>, String>;

/// Files that belong together, such as a certificate and its key.
pub struct Watched {
    files: Vec<PathBuf>,
    /// What was last acted on, for good or ill.
    reported: Reading,
    seen: Reading,
    times_seen: u32,
}

pub type Reaction = Box<dyn Fn(&Reading) + Send>;

impl Watched {
    /// Call this before the files are first loaded, or a change in between would be missed.
    pub fn new(files: Vec<PathBuf>) -> Self {
        let reading = read_all(&files);
        Self { files, reported: reading.clone(), seen: reading, times_seen: 0 }
    }

    pub fn reading(&self) -> &Reading {
        &self.reported
    }

    /// Returns the reading if it is new and has settled, or in any case if `at_once`.
    fn note(&mut self, reading: Reading, at_once: bool) -> Option<&Reading> {
        self.times_seen = if reading == self.seen { self.times_seen.saturating_add(1) } else { 1 };
        self.seen = reading;
        let is_news = self.times_seen == LOOKS_TO_SETTLE && self.seen != self.reported;
        (at_once || is_news).then(|| {
            self.reported = self.seen.clone();
            &self.reported
        })
    }
}

/// Watches on a thread of its own. A message to the returned sender reloads everything at once.
pub fn keep_watch(mut watches: Vec<(Watched, Reaction)>) -> io::Result<Sender<()>> {
    let (ask, asked) = mpsc::channel();
    let never_disconnected = ask.clone();
    thread::Builder::new().name("reload".into()).spawn(move || {
        let _sender = never_disconnected;
        loop {
            let at_once = asked.recv_timeout(LOOK_EVERY).is_ok();
            if at_once && watches.is_empty() {
                tracing::info!("nothing to reload: flags state the policy");
            }
            for (watched, react) in &mut watches {
                if let Some(reading) = watched.note(read_all(&watched.files), at_once) {
                    react(reading);
                }
            }
        }
    })?;
    Ok(ask)
}

fn read_all(files: &[PathBuf]) -> Reading {
    files.iter().map(|file| read(file).map_err(|error| format!("{}: {error}", file.display()))).collect()
}

fn read(file: &Path) -> io::Result<String> {
    // Reading a pipe would empty it, or wait for ever.
    if !fs::metadata(file)?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    io::read_to_string(File::open(file)?.take(MOST_BYTES))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each letter is the content at one look. The result has a dot where nothing was reported.
    fn reports(looks: &str) -> String {
        let reading = |letter: char| Ok(vec![letter.to_string()]);
        let mut watched =
            Watched { files: vec![], reported: reading('a'), seen: reading('a'), times_seen: 0 };
        looks.chars().map(|letter| watched.note(reading(letter), false).map_or('.', |_| letter)).collect()
    }

    #[test]
    fn only_a_new_content_that_has_settled_is_reported_and_only_once() {
        assert_eq!(reports("aaaaabbbbbb"), "........b..");
        assert_eq!(reports("hhhbbbb"), "......b");
        assert_eq!(reports("hhhaaaaa"), "........");
        assert_eq!(reports("bbbbaaaa"), "...b...a");
    }
}
