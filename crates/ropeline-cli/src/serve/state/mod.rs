//! `--state-dir`: the flags, and the counters and exceptions that a server starts with.

mod saver;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Context;
use humantime::format_duration;
use ropeline::unstable::exceptions::{ExceptionFile, Exceptions};
use ropeline::unstable::{CounterFile, Restored, StateDir, now_micros};
use ropeline::{Limiter, MemoryStore};

pub use self::saver::{SaveStatus, Saver};
use super::flag_values::timeout;
use crate::UsageError;

const DEFAULT_SAVE_EVERY: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct StateArgs {
    /// A directory in which the memory store keeps its counters and exceptions across restarts, or `off`
    #[arg(long, env = "ROPELINE_STATE_DIR", value_name = "DIR")]
    state_dir: Option<PathBuf>,

    /// Stands in for --state-dir if that is not given and the store is `memory`; for images and service files
    #[arg(long, env = "ROPELINE_DEFAULT_STATE_DIR", value_name = "DIR")]
    default_state_dir: Option<PathBuf>,

    /// The most usage that a crash may lose, with --state-dir [default: 5s]
    #[arg(long, env = "ROPELINE_SAVE_EVERY", value_name = "TIME", value_parser = timeout)]
    save_every: Option<Duration>,
}

/// What a server starts with. Without a state directory, that is only an empty store.
pub struct State {
    pub memory: MemoryStore,
    pub saver: Option<Saver>,
    pub exceptions: SavedExceptions,
}

/// The exceptions of the state directory, until there is a limiter to obey them.
#[must_use]
pub struct SavedExceptions(Option<ExceptionFile>);

impl SavedExceptions {
    pub fn give_to(self, limiter: &Limiter) -> anyhow::Result<()> {
        let Some(file) = self.0 else { return Ok(()) };
        let exceptions = Exceptions::of(limiter).context("the limiter obeys no exceptions")?;
        Ok(exceptions.keep_in(file)?)
    }
}

impl StateArgs {
    pub fn open(&self, is_memory: bool, max_memory: usize) -> anyhow::Result<State> {
        let Some(path) = self.directory(is_memory)? else {
            let memory = MemoryStore::with_max_memory(max_memory);
            return Ok(State { memory, saver: None, exceptions: SavedExceptions(None) });
        };
        let directory = StateDir::lock(path)?;
        let (mut file, exceptions) = (CounterFile::new(&directory), ExceptionFile::load(&directory)?);
        let (started, now) = (Instant::now(), now_micros());
        let store = match file.load(max_memory, now)? {
            Some(restored) => {
                log_restored(&restored, file.path(), now, started.elapsed());
                restored.store
            }
            None => {
                // A directory that can never be written to should stop the server now, and not lose its usage later.
                let store = exceptions.empty_store(max_memory);
                file.save(&store, now)?;
                tracing::info!("there was no {}, so every counter starts from 0", file.path().display());
                store
            }
        };
        let saver = Saver::start(file, store.clone(), self.save_every.unwrap_or(DEFAULT_SAVE_EVERY))?;
        Ok(State { memory: store, saver: Some(saver), exceptions: SavedExceptions(Some(exceptions)) })
    }

    fn directory(&self, is_memory: bool) -> Result<Option<&Path>, UsageError> {
        let default = self.default_state_dir.as_deref().filter(|_| is_memory);
        let path = self.state_dir.as_deref().or(default);
        let mistake = match path.filter(|path| !path.as_os_str().eq_ignore_ascii_case("off")) {
            Some(_) if !is_memory => {
                "--state-dir is for the memory store, and with this --store the counters live in Redis: \
                 remove --state-dir, and let Redis save them"
            }
            None if self.save_every.is_some() => "--save-every needs --state-dir DIR and the memory store",
            path => return Ok(path),
        };
        Err(UsageError(mistake.into()))
    }
}

fn log_restored(restored: &Restored, path: &Path, now: u64, took: Duration) {
    let in_seconds = |time: Duration| format_duration(Duration::from_secs(time.as_secs()));
    let (counters, evicted) = (restored.store.counters(), restored.store.evictions());
    let (age, took_ms) = (in_seconds(restored.age(now).unwrap_or_default()), took.as_millis() as u64);
    tracing::info!(counters, took_ms, "restored {}, saved {age} ago", path.display());
    if let Err(step) = restored.age(now) {
        let step = in_seconds(step + Duration::from_secs(1));
        tracing::warn!(
            "the clock is {step} behind the last save, so the counters go on as if no time had passed"
        );
    }
    if evicted > 0 {
        tracing::warn!(
            evicted,
            "the saved counters do not all fit in --max-memory, so the least used were dropped"
        );
    }
}
