//! Fits the bounds on connections within the process's limit on open files.
//!
//! If the descriptors ran out first, the server could accept nobody, and so could not let anybody in at the
//! cost of the client that holds them all.

use crate::serve::{limits::Limits, role::Role};

/// The descriptors that are left for Redis, files, the workers' event loops and the overflow slots.
const RESERVE: u64 = 1024;
/// How many connections beyond `--max-connections` can be receiving a 503 or a health check's answer at once.
const OVERFLOW_SLOTS: u64 = 256;
/// The least default of `--max-forwarded`. One HTTP/2 connection carries many requests, so a low
/// `--max-connections` must not lower it.
const USUAL_MAX_FORWARDED: u32 = 10_000;

/// The flags' bounds, lowered where the descriptors would not suffice.
#[derive(Clone, Copy)]
pub struct Bounds {
    limits: Limits,
    open_files: u64,
}

impl Bounds {
    /// Raises the limit on open files as far as the system allows.
    pub fn of_this_process(limits: Limits) -> Self {
        let open_files = rlimit::increase_nofile_limit(u64::MAX).unwrap_or_else(|error| {
            tracing::warn!("cannot raise the limit on open files: {error}");
            u64::MAX
        });
        Self { limits, open_files }
    }

    pub fn connections(self, role: Role) -> usize {
        // Each of the gateway's clients may need a second descriptor, for the upstream.
        let room = if role == Role::Gateway { self.usable() / 2 } else { self.usable() };
        at_most(self.limits.max_connections, room)
    }

    pub fn overflow_slots(self) -> usize {
        (self.open_files / 16).clamp(1, OVERFLOW_SLOTS) as usize
    }

    pub fn forwarded(self) -> usize {
        at_most(self.asked_forwarded(), self.usable() / 2)
    }

    /// Logs each bound that is lower than its flag.
    pub fn log_lowered(self, role: Role) {
        let log = |flag, asked: u32, bound: usize| {
            if bound < asked as usize {
                let files = self.open_files;
                tracing::info!("the limit of {files} open files lowers {flag} to {bound} for the {role}");
            }
        };
        log("--max-connections", self.limits.max_connections, self.connections(role));
        if role == Role::Gateway {
            log("--max-forwarded", self.asked_forwarded(), self.forwarded());
        }
    }

    fn asked_forwarded(self) -> u32 {
        self.limits.max_forwarded.unwrap_or(self.limits.max_connections.max(USUAL_MAX_FORWARDED))
    }

    fn usable(self) -> u64 {
        self.open_files - RESERVE.min(self.open_files / 4)
    }
}

fn at_most(asked: u32, room: u64) -> usize {
    room.clamp(1, asked.into()) as usize
}
