//! Warnings that traffic can set off, kept to a rate at which they cannot fill a disk.

use std::{
    fmt::Arguments,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

const INTERVAL: Duration = Duration::from_secs(1);

/// Writes at most one line a second, and says in it how many it left out since the last.
pub struct QuietLog(Mutex<State>);

struct State {
    last_line: Option<Instant>,
    left_out: u64,
}

impl QuietLog {
    pub const fn new() -> Self {
        Self(Mutex::new(State { last_line: None, left_out: 0 }))
    }

    pub fn warn(&self, message: Arguments<'_>) {
        match self.take_turn(Instant::now()) {
            Some(0) => tracing::warn!("{message}"),
            Some(left_out) => tracing::warn!("{message} (and {left_out} more since the last such line)"),
            None => {}
        }
    }

    fn take_turn(&self, now: Instant) -> Option<u64> {
        let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if state.last_line.is_some_and(|last| now < last + INTERVAL) {
            state.left_out += 1;
            return None;
        }
        state.last_line = Some(now);
        Some(std::mem::take(&mut state.left_out))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_gives_one_line_a_second_that_counts_the_rest() {
        let (log, start) = (QuietLog::new(), Instant::now());
        let lines: Vec<_> =
            (0..2500).filter_map(|ms| log.take_turn(start + Duration::from_millis(ms))).collect();
        assert_eq!(lines, [0, 999, 999]);
    }
}
