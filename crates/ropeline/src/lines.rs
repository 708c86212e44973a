//! First come, first served: who, of those that wait in this process, may ask next.
//!
//! There is a line for each rule and key. A caller that is asking stands in all its lines. One that must
//! wait stands only in the line that holds it up, so that a busy key does not stop the others through a
//! rule that they share.

use std::collections::BTreeMap;
use std::task::{Poll, Waker};

use parking_lot::Mutex;

/// The digest of a rule's name and a key.
type Line = u128;
type Ticket = u64;

#[derive(Default)]
pub(crate) struct Lines(Mutex<Places>);

#[derive(Default)]
struct Places {
    tickets: Ticket,
    taken: BTreeMap<(Line, Ticket), Sleeper>,
}

#[derive(Default)]
struct Sleeper {
    waker: Option<Waker>,
    was_refunded: bool,
}

impl Lines {
    pub(crate) fn join(&self, lines: Vec<Line>) -> Place<'_> {
        let mut places = self.0.lock();
        places.tickets += 1;
        // Standing at once keeps out a later caller that is quicker to poll.
        let ticket = places.tickets;
        places.taken.extend(lines.iter().map(|&line| ((line, ticket), Sleeper::default())));
        Place { all: self, ticket, lines }
    }

    /// Has the first in a line ask again, because a refund may have made room.
    pub(crate) fn refunded(&self, line: Line) {
        let waker = self.0.lock().first_in(line).and_then(|(_, first)| {
            first.was_refunded = true;
            first.waker.take()
        });
        waker.into_iter().for_each(Waker::wake);
    }
}

impl Places {
    fn first_in(&mut self, line: Line) -> Option<(Ticket, &mut Sleeper)> {
        self.taken
            .range_mut((line, 0)..=(line, Ticket::MAX))
            .next()
            .map(|((_, ticket), first)| (*ticket, first))
    }
}

/// One caller's claim to a turn. Dropping it lets the next one ask.
pub(crate) struct Place<'a> {
    all: &'a Lines,
    ticket: Ticket,
    lines: Vec<Line>,
}

impl Place<'_> {
    /// Ready once nobody earlier stands in any of this caller's lines.
    pub(crate) fn poll_turn(&self, waker: &Waker) -> Poll<()> {
        self.rearrange(|places| {
            let is_behind =
                |line: &Line| places.first_in(*line).is_some_and(|(first, _)| first < self.ticket);
            let Some(line) = self.lines.iter().copied().find(is_behind) else {
                places.taken.extend(self.lines.iter().map(|&line| ((line, self.ticket), Sleeper::default())));
                return (Keep::All, Poll::Ready(()));
            };
            places.taken.entry((line, self.ticket)).or_default().waker = Some(waker.clone());
            (Keep::Only(line), Poll::Pending)
        })
    }

    /// Stands in the line that has no room. Ready once it has had a refund since this caller's turn came.
    pub(crate) fn poll_refund(&self, line: Line, waker: &Waker) -> Poll<()> {
        self.rearrange(|places| {
            let sleeper = places.taken.entry((line, self.ticket)).or_default();
            sleeper.waker = Some(waker.clone());
            (Keep::Only(line), if sleeper.was_refunded { Poll::Ready(()) } else { Poll::Pending })
        })
    }

    /// Leaves the lines that `choose` does not keep, and wakes those who thereby come first.
    fn rearrange<T>(&self, choose: impl FnOnce(&mut Places) -> (Keep, T)) -> T {
        let mut places = self.all.0.lock();
        let (keep, result) = choose(&mut places);
        let mut promoted = Vec::new();
        for &line in self.lines.iter().filter(|&&line| keep != Keep::All && keep != Keep::Only(line)) {
            if places.taken.remove(&(line, self.ticket)).is_some() {
                let next = places.first_in(line).filter(|(first, _)| *first > self.ticket);
                promoted.extend(next.and_then(|(_, next)| next.waker.take()));
            }
        }
        drop(places);
        promoted.into_iter().for_each(Waker::wake);
        result
    }
}

#[derive(PartialEq, Eq)]
enum Keep {
    All,
    Only(Line),
    None,
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.rearrange(|_| (Keep::None, ()));
    }
}
