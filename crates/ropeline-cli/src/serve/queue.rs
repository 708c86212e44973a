//! Where admitted requests wait for their turn in a leaky bucket.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use ropeline::unstable::http::QueueFull;
use tokio::{sync::oneshot, time::timeout};

use super::{
    capacity::{Shares, Ticket},
    holder::Holder,
    observe::Resource,
};

/// Bounds the waiting requests of the whole process, as a policy's `queue` bounds those of one key. Only a
/// request that has a delay comes here, so no other takes the lock.
#[derive(Debug)]
pub struct Queue {
    slots: usize,
    /// Dropping a sender ends that request's wait.
    waiting: Mutex<Shares<oneshot::Sender<()>>>,
}

impl Queue {
    pub fn new(slots: u32) -> Self {
        Resource::Queue.set_bound(slots as usize);
        Self { slots: slots as usize, waiting: Mutex::default() }
    }

    /// Waits for `delay`. It fails at once if there is no room, or later if the request must give way to
    /// another client's. Dropping the future frees its slot.
    pub async fn hold(&self, holder: Holder, delay: Duration) -> Result<(), QueueFull> {
        let (sender, displaced) = oneshot::channel();
        let _slot = self.enter(holder, sender)?;
        match timeout(delay, displaced).await {
            Ok(_) => Err(QueueFull),
            Err(_turn_has_come) => Ok(()),
        }
    }

    fn enter(&self, holder: Holder, sender: oneshot::Sender<()>) -> Result<Slot<'_>, QueueFull> {
        let mut waiting = self.waiting();
        if waiting.len() >= self.slots {
            let Some(ticket) = waiting.busy_giving_way_to(holder) else {
                Resource::Queue.refused(holder);
                return Err(QueueFull);
            };
            waiting.remove(ticket);
            Resource::Queue.displaced(ticket.holder);
        }
        let ticket = waiting.insert(holder, sender);
        Resource::Queue.set_used(waiting.len());
        Ok(Slot { queue: self, ticket })
    }

    fn waiting(&self) -> MutexGuard<'_, Shares<oneshot::Sender<()>>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Slot<'a> {
    queue: &'a Queue,
    ticket: Ticket,
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let mut waiting = self.queue.waiting();
        waiting.remove(self.ticket);
        Resource::Queue.set_used(waiting.len());
    }
}
