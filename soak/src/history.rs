//! All that was seen in a campaign. Times are since the Unix epoch, as Redis's are.

use std::collections::HashMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::faults::Fault;
use crate::rules::{Followed, Rule};

#[expect(clippy::disallowed_methods, reason = "windows are aligned to the wall clock")]
pub fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap()
}

#[derive(Default)]
pub struct History {
    pub start: Duration,
    pub end: Duration,
    pub requests: Vec<Request>,
    /// When the upstream saw each request, by its id.
    pub arrivals: HashMap<u64, Vec<Duration>>,
    pub visits: Vec<Visit>,
    /// Those of each payer, in their order.
    pub payments: Vec<Vec<Payment>>,
    pub episodes: Vec<Episode>,
    /// One before the first fault, and one after each.
    pub footprints: Vec<Footprint>,
}

#[derive(Debug, Clone)]
pub struct Request {
    pub id: u64,
    pub node: usize,
    pub rule: &'static Rule,
    /// Through the gateway, or else to `/v1/check`.
    pub is_forwarded: bool,
    pub sent: Duration,
    pub ended: Duration,
    /// `None` if no answer came.
    pub answer: Option<Answer>,
}

#[derive(Debug, Clone, Copy)]
pub struct Answer {
    pub status: u16,
    pub has_retry_after: bool,
    /// `None` for an answer of the upstream, which does not say.
    pub is_degraded: Option<bool>,
}

/// A request under a rule with slots or a lockout, from its start to its end.
#[derive(Debug, Clone, Copy)]
pub struct Visit {
    pub rule: Followed,
    pub sent: Duration,
    pub answered: Duration,
    pub ended: Duration,
    pub outcome: Outcome,
}

#[derive(Debug, Clone, Copy)]
pub enum Outcome {
    Admitted {
        /// When the two finishes were sent.
        left: Duration,
        /// What each of them answered, if it did.
        finished: [Option<bool>; 2],
    },
    /// The gateway forwarded it, and the client closed its connection at this time.
    Vanished(Duration),
    NoSlot,
    /// With the time left.
    LockedOut(Duration),
    OverRate,
    /// No decision came, so the request may or may not have been admitted.
    Unknown,
}

/// A request under the rule with `refund`, and the reading of its payer's counter that followed it.
#[derive(Debug, Clone, Copy)]
pub struct Payment {
    /// Through the gateway, or else with a ticket.
    pub is_forwarded: bool,
    pub sent: Duration,
    pub ended: Duration,
    /// `None` if the client cannot know how the request ended.
    pub is_refunded: Option<bool>,
    /// `None` if the counter could not be read.
    pub used: Option<u64>,
}

#[derive(Debug, Clone, Copy)]
pub struct Episode {
    pub fault: Fault,
    pub from: Duration,
    pub to: Duration,
}

/// The most that any node which is never killed holds.
#[derive(Debug, Clone, Copy)]
pub struct Footprint {
    pub resident_kib: u64,
    pub descriptors: u64,
}

impl History {
    /// Whether a fault of some kind, or the recovery from it, touches a span of time.
    pub fn was_disturbed(&self, from: Duration, to: Duration, by: impl Fn(Fault) -> bool) -> bool {
        let touches = |episode: &Episode| episode.from <= to && from <= episode.to + episode.fault.recovery();
        self.episodes.iter().any(|episode| touches(episode) && by(episode.fault))
    }

    /// The latest moment at which a request can have been admitted, if it was.
    pub fn admitted_by(&self, request: &Request) -> Option<Duration> {
        match request.is_forwarded {
            true => self.arrivals.get(&request.id)?.first().copied(),
            false => request.answer.filter(|answer| answer.status == 200).map(|_| request.ended),
        }
    }
}
