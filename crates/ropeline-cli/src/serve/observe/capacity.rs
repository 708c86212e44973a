//! How full the server's connections, queue and buffers are, and who was turned away for lack of room.

use std::{
    fmt,
    sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
};

use super::{ThrottledLog, prometheus::Page};
use crate::serve::{holder::Holder, role::Role};

const RESOURCES: usize = Role::ALL.len() + 4;

static GAUGES: [Gauge; RESOURCES] = [const { Gauge::new() }; RESOURCES];

/// Something that clients share, and that has a bound.
#[derive(Clone, Copy)]
pub enum Resource {
    Connections(Role),
    Queue,
    Forwarded,
    Buffers,
    Bodies,
}

struct Gauge {
    used: AtomicUsize,
    /// This is zero if the server lacks the resource, as when a listener is off.
    bound: AtomicUsize,
    refused: AtomicU64,
    displaced: AtomicU64,
    log: ThrottledLog,
}

impl Gauge {
    const fn new() -> Self {
        Self {
            used: AtomicUsize::new(0),
            bound: AtomicUsize::new(0),
            refused: AtomicU64::new(0),
            displaced: AtomicU64::new(0),
            log: ThrottledLog::new(),
        }
    }
}

impl Resource {
    pub fn set_bound(self, bound: usize) {
        self.gauge().bound.store(bound, Relaxed);
    }

    pub fn set_used(self, used: usize) {
        self.gauge().used.store(used, Relaxed);
    }

    /// Counts and logs a newcomer that found no room.
    pub fn refused(self, newcomer: Holder) {
        self.gauge().refused.fetch_add(1, Relaxed);
        self.gauge().log.warn(format_args!("{self}, and refused one from {newcomer}"));
    }

    /// Counts and logs something that was taken from its holder to make room.
    pub fn displaced(self, holder: Holder) {
        self.gauge().displaced.fetch_add(1, Relaxed);
        self.gauge().log.warn(format_args!("{self}, so {holder}, which holds the most, gave way"));
    }

    fn gauge(self) -> &'static Gauge {
        &GAUGES[match self {
            Self::Queue => 0,
            Self::Forwarded => 1,
            Self::Buffers => 2,
            Self::Bodies => 3,
            Self::Connections(role) => 4 + role as usize,
        }]
    }

    fn used(self) -> u64 {
        self.gauge().used.load(Relaxed) as u64
    }

    fn bound(self) -> u64 {
        self.gauge().bound.load(Relaxed) as u64
    }

    fn shed(self) -> [(&'static str, u64); 2] {
        [("refused", self.gauge().refused.load(Relaxed)), ("displaced", self.gauge().displaced.load(Relaxed))]
    }
}

/// Says that the resource is full.
impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Connections(role) => write!(f, "the {role} is at --max-connections"),
            Self::Queue => f.write_str("the queue is at --max-queued"),
            Self::Forwarded => f.write_str("the gateway is at --max-forwarded"),
            Self::Buffers => f.write_str("the server is at --max-buffered"),
            Self::Bodies => f.write_str("the gateway is at --max-body-memory, or at one client's half of it"),
        }
    }
}

/// One worker's part of a total that all workers add up to.
pub struct Level {
    resource: Resource,
    published: usize,
}

impl Level {
    pub fn buffered_bytes() -> Self {
        Self { resource: Resource::Buffers, published: 0 }
    }

    pub fn forwarded_requests() -> Self {
        Self { resource: Resource::Forwarded, published: 0 }
    }

    /// Replaces this worker's part, and returns the total.
    pub fn publish(&mut self, part: usize) -> usize {
        let change = part.wrapping_sub(std::mem::replace(&mut self.published, part));
        self.resource.gauge().used.fetch_add(change, Relaxed).wrapping_add(change)
    }
}

pub(super) fn encode(page: &mut Page<'_>) -> fmt::Result {
    let listeners = Role::ALL.into_iter().map(|role| (role.label(), Resource::Connections(role)));
    let listeners = listeners.filter(|(_, connections)| connections.bound() > 0);
    let each = |read: fn(Resource) -> u64| {
        listeners.clone().map(move |(listener, connections)| ([("listener", listener)], read(connections)))
    };
    page.gauges("ropeline_connections", "Open connections from clients.", each(Resource::used))?;
    page.gauges("ropeline_connections_limit", "The bound on open connections.", each(Resource::bound))?;
    let shed = listeners.clone().flat_map(|(listener, connections)| {
        connections.shed().map(|(how, count)| ([("listener", listener), ("how", how)], count))
    });
    page.counters("ropeline_connections_shed", "Connections turned away by a full listener.", shed)?;

    for (resource, name, shed_name, what) in [
        (Resource::Queue, "queued_requests", "queue", "Requests that wait for their turn"),
        (Resource::Forwarded, "forwarded_requests", "forwarded", "Requests open to the upstream"),
        (Resource::Buffers, "buffered_bytes", "buffers", "Bytes held for requests and answers"),
        (Resource::Bodies, "body_bytes", "bodies", "Bytes of request bodies that are held for rules"),
    ] {
        page.gauge(&format!("ropeline_{name}"), &format!("{what}."), resource.used())?;
        page.gauge(&format!("ropeline_{name}_limit"), &format!("{what}, at most."), resource.bound())?;
        let shed = resource.shed().map(|(how, count)| ([("how", how)], count));
        page.counters(&format!("ropeline_{shed_name}_shed"), "Requests turned away at that bound.", shed)?;
    }
    Ok(())
}
