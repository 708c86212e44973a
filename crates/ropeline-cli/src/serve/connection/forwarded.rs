//! One worker's part of `--max-forwarded`, which bounds the requests open to the upstream and so the
//! connections to it.
//!
//! The bound is split evenly among the workers, so that forwarding a request touches nothing that threads share.

use std::{
    cell::{Cell, RefCell},
    rc::{Rc, Weak},
};

use crate::serve::{
    capacity::{Shares, Ticket},
    connection::exchange::Exchange,
    observe::Resource,
};

/// One place in this many is given out with no record of its holder, and is never taken away. A server that is
/// far from its bound therefore only counts.
const UNRECORDED_ONE_IN: usize = 8;

pub struct Forwarded {
    places: usize,
    unrecorded: Cell<usize>,
    recorded: RefCell<Shares<Weak<Exchange>>>,
}

impl Forwarded {
    pub fn new(places: usize) -> Rc<Self> {
        Rc::new(Self { places, unrecorded: Cell::new(0), recorded: RefCell::default() })
    }

    pub fn free_places(&self) -> usize {
        self.places.saturating_sub(self.unrecorded.get() + self.recorded.borrow().len())
    }

    /// Finds a request a place, if need be by cutting one of the client that has the most.
    pub fn enter(self: &Rc<Self>, exchange: &Rc<Exchange>) -> Option<Place> {
        if self.free_places() == 0 {
            let Some(ticket) = self.recorded.borrow().busy_giving_way_to(exchange.holder()) else {
                Resource::Forwarded.refused(exchange.holder());
                return None;
            };
            let displaced = self.recorded.borrow_mut().remove(ticket);
            displaced.and_then(|displaced| displaced.upgrade()).inspect(|displaced| displaced.cut());
            Resource::Forwarded.displaced(ticket.holder);
        }
        let ticket = if self.unrecorded.get() < self.places / UNRECORDED_ONE_IN {
            self.unrecorded.update(|count| count + 1);
            None
        } else {
            Some(self.recorded.borrow_mut().insert(exchange.holder(), Rc::downgrade(exchange)))
        };
        Some(Place { forwarded: Rc::clone(self), ticket })
    }
}

/// Counts a request as forwarded until it is dropped.
pub struct Place {
    forwarded: Rc<Forwarded>,
    ticket: Option<Ticket>,
}

impl Drop for Place {
    fn drop(&mut self) {
        match self.ticket {
            Some(ticket) => drop(self.forwarded.recorded.borrow_mut().remove(ticket)),
            None => self.forwarded.unrecorded.update(|count| count - 1),
        }
    }
}
