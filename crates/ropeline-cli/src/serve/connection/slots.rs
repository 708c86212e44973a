//! One listener's `--max-connections`, and who gives way when it is reached.
//!
//! The record is locked when a connection opens or closes, and never by a request.

use std::sync::{
    Arc, Mutex, MutexGuard, PoisonError,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use tokio::sync::{AcquireError, OwnedSemaphorePermit, Semaphore, SetOnce};

use crate::serve::{
    capacity::{Bounds, Shares, Ticket},
    holder::Holder,
    observe::Resource,
    role::Role,
};

pub struct Slots {
    resource: Resource,
    max_served: usize,
    max_overflow: usize,
    open: Mutex<OpenConnections>,
    /// One permit for each socket. A displaced connection has left the record before its worker closes it, so
    /// without these a flood could open sockets faster than the workers close them.
    sockets: Arc<Semaphore>,
    max_sockets: u32,
}

#[derive(Default)]
struct OpenConnections {
    served: Shares<Arc<Status>>,
    /// The connections that found no room. They get a 503, or the answer to a health check.
    overflow: Shares<Arc<Status>>,
}

/// What a connection's worker and its listener know about it.
pub struct Status {
    /// Only the worker writes this, and the listener reads it only when it is full.
    is_idle: AtomicBool,
    must_close: SetOnce<()>,
}

impl Status {
    pub fn set_idle(&self, is_idle: bool) {
        self.is_idle.store(is_idle, Relaxed);
    }

    /// Has the connection closed at once, whatever it is doing.
    pub fn close(&self) {
        let _ = self.must_close.set(());
    }

    pub async fn must_close(&self) {
        self.must_close.wait().await;
    }
}

impl Slots {
    pub fn new(role: Role, bounds: Bounds) -> Arc<Self> {
        let (max_served, max_overflow) = (bounds.connections(role), bounds.overflow_slots());
        let (resource, max_sockets) = (Resource::Connections(role), max_served + 2 * max_overflow);
        resource.set_bound(max_served);
        Arc::new(Self {
            resource,
            max_served,
            max_overflow,
            open: Mutex::default(),
            sockets: Arc::new(Semaphore::new(max_sockets)),
            max_sockets: max_sockets as u32,
        })
    }

    /// Waits until one more socket may be opened.
    pub async fn reserve_socket(&self) -> Result<OwnedSemaphorePermit, AcquireError> {
        Arc::clone(&self.sockets).acquire_owned().await
    }

    pub async fn all_closed(&self) {
        drop(self.sockets.acquire_many(self.max_sockets).await);
    }

    /// Finds a new connection a slot, which is an overflow slot if nobody has to give way to it.
    pub fn admit(self: &Arc<Self>, holder: Holder, socket: OwnedSemaphorePermit) -> Slot {
        let status = Arc::new(Status { is_idle: AtomicBool::new(true), must_close: SetOnce::new() });
        let OpenConnections { served, overflow } = &mut *self.open();
        if served.len() >= self.max_served {
            match served.giving_way_to(holder, |status| status.is_idle.load(Relaxed)) {
                Some(ticket) => {
                    close(served, ticket);
                    self.resource.displaced(ticket.holder);
                }
                None => self.resource.refused(holder),
            }
        }
        let is_overflow = served.len() >= self.max_served;
        // A newcomer always gets an overflow slot, because it may be a health check from the flood's address.
        if is_overflow
            && overflow.len() >= self.max_overflow
            && let Some(ticket) = overflow.oldest_of_largest_holder()
        {
            close(overflow, ticket);
        }
        let ticket = if is_overflow { overflow } else { &mut *served }.insert(holder, Arc::clone(&status));
        self.resource.set_used(served.len());
        Slot { slots: Arc::clone(self), ticket, is_overflow, status, _socket: socket }
    }

    fn open(&self) -> MutexGuard<'_, OpenConnections> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn close(connections: &mut Shares<Arc<Status>>, ticket: Ticket) {
    if let Some(status) = connections.remove(ticket) {
        status.close();
    }
}

/// Counts a connection as open until it is dropped.
pub struct Slot {
    slots: Arc<Slots>,
    ticket: Ticket,
    is_overflow: bool,
    status: Arc<Status>,
    _socket: OwnedSemaphorePermit,
}

impl Slot {
    pub fn holder(&self) -> Holder {
        self.ticket.holder
    }

    pub fn is_overflow(&self) -> bool {
        self.is_overflow
    }

    pub fn status(&self) -> &Arc<Status> {
        &self.status
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let OpenConnections { served, overflow } = &mut *self.slots.open();
        if self.is_overflow { overflow } else { &mut *served }.remove(self.ticket);
        self.slots.resource.set_used(served.len());
    }
}
