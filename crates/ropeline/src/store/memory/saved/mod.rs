//! A memory store in a file: the secret of its digests, and then one [`section`] for each shard.
//!
//! A save locks one shard at a time, and only to copy it. So the sections are of slightly different moments, and each
//! states its own. `docs/reference/state.md` describes the format.

mod limit;
mod resume;
mod section;

use std::io::{self, BufRead, Write};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use self::section::{Saved, Section};
use super::{Inner, MIN_MAX_MEMORY, MemoryStore};
use crate::algorithm::State;
use crate::digest::SECRET_BYTES;
use crate::state_dir::{StateDir, StateError, StateFile};

const FORMAT: u32 = 1;

/// The file that keeps a memory store's counters.
#[derive(Debug)]
pub struct CounterFile(StateFile);

/// A store as it was last saved.
#[derive(Debug)]
pub struct Restored {
    /// Its evictions are the counters that no longer fitted its memory limit.
    pub store: MemoryStore,
    /// The time of the save, in microseconds since the epoch.
    saved_at: u64,
}

impl Restored {
    /// The time from the save until `now`. The error is how much earlier `now` is, if the clock has been set back.
    pub fn age(&self, now: u64) -> Result<Duration, Duration> {
        let gap = Duration::from_micros(now.abs_diff(self.saved_at));
        if now >= self.saved_at { Ok(gap) } else { Err(gap) }
    }
}

impl CounterFile {
    /// The file `counters` of a directory.
    pub fn new(directory: &StateDir) -> Self {
        Self(directory.file("counters", FORMAT))
    }

    /// Where the file is, or will be.
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// `None` if nothing has been saved here. The memory limit need not be that of the store that was saved.
    pub fn load(&self, max_memory: usize, now: u64) -> Result<Option<Restored>, StateError> {
        self.0.load(|contents| read(contents, max_memory, now))
    }

    /// Returns the file's size, or `None` if no call has reached the store since it was last saved.
    pub fn save(&mut self, store: &MemoryStore, now: u64) -> Result<Option<u64>, StateError> {
        // A call that this save misses takes its shard's lock later, and so finds the flag cleared and sets it.
        if !store.0.is_unsaved.swap(false, Relaxed) {
            return Ok(None);
        }
        let saved = self.0.save(|out| write(&store.0, now, out));
        saved.map(Some).inspect_err(|_| store.0.is_unsaved.store(true, Relaxed))
    }
}

fn write(store: &Inner, now: u64, out: &mut dyn Write) -> io::Result<()> {
    out.write_all(store.secret)?;
    let mut section = Section::default();
    for shard in &store.shards {
        section.copy(&shard.0.lock(), now);
        section.write(out)?;
    }
    Ok(())
}

fn read(contents: &mut dyn BufRead, max_memory: usize, now: u64) -> io::Result<Restored> {
    let mut secret = [0; SECRET_BYTES];
    contents.read_exact(&mut secret)?;
    let store = MemoryStore::with_secret(max_memory, secret);
    let (mut reader, mut latest) = (section::Reader::default(), 0);
    while !contents.fill_buf()?.is_empty() {
        let (saved_at, mut counters) = reader.read(contents)?;
        for Saved { state, quota, .. } in &mut counters {
            resume::resume(state, &quota.limit, saved_at, now);
        }
        store.0.restore(counters, now);
        latest = saved_at.max(latest);
    }
    store.0.settle_in(now);
    Ok(Restored { store, saved_at: latest })
}

impl MemoryStore {
    /// An empty store that digests keys as an earlier process did.
    pub(crate) fn with_secret(max_memory: usize, secret: [u8; SECRET_BYTES]) -> Self {
        // A server does this once, and a secret that lives for ever keeps every digester a plain copy.
        Self::with_budget(max_memory.max(MIN_MAX_MEMORY), Box::leak(Box::new(secret)))
    }
}

impl Inner {
    fn restore(&self, mut counters: Vec<Saved>, now: u64) {
        // A section goes to several shards if the memory limit has been raised.
        let shard_of = |counter: &Saved| self.shard_of(counter.fingerprint);
        counters.sort_by_key(shard_of);
        for group in counters.chunk_by_mut(|one, next| shard_of(one) == shard_of(next)) {
            let on_heap = group.iter().filter(|counter| counter.state.is_on_the_heap()).count();
            self.with_shard(shard_of(&group[0]), now, |shard| {
                // They come in the order of their fingerprints, and would pile up at one end of a table that grew.
                shard.reserve_exact(group.len() - on_heap, on_heap);
                for Saved { fingerprint, quota, state, was_refused } in group {
                    let unused = State::unused(quota.limit.algorithm);
                    shard.put(*fingerprint, quota, std::mem::replace(state, unused), Some(*was_refused));
                }
            });
        }
    }

    /// Evictions wait until all counters are here, so that they can choose among them all.
    fn settle_in(&self, now: u64) {
        if self.is_over_budget() {
            self.make_room(now);
        } else if self.bytes.load(Relaxed) <= self.budget / 2 {
            (0..self.shards.len()).for_each(|index| self.with_shard(index, now, |shard| shard.loosen()));
        }
    }
}
