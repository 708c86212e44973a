//! One worker's open connections to the upstream.

use std::{cell::RefCell, pin::Pin, rc::Rc, time::Duration};

use tokio::{
    task::spawn_local,
    time::{Instant, Sleep, sleep},
};

use super::sender::{Multiplexed, Sender, Versions};
use crate::serve::body::Guard;

/// How long an unused connection stays open.
pub const KEEP_IDLE: Duration = Duration::from_secs(30);

const SWEEP_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Pool {
    /// Those that no request is using, the most recently used last.
    http1: RefCell<Vec<(Link, Instant)>>,
    /// All of them, with the time of last use.
    http2: RefCell<Vec<(Multiplexed, Instant)>>,
}

/// What it takes to send a request and wait for its answer.
pub struct Link {
    pub sender: Sender,
    /// Kept from one request to the next: putting a timer off is far cheaper than setting one.
    pub timer: Pin<Box<Sleep>>,
}

impl Link {
    fn new(sender: Sender) -> Self {
        Self { sender, timer: Box::pin(sleep(Duration::MAX)) }
    }
}

impl Pool {
    pub fn new() -> Rc<Self> {
        let pool = Rc::<Self>::default();
        let swept = Rc::downgrade(&pool);
        spawn_local(async move {
            while swept.upgrade().map(|pool| pool.sweep()).is_some() {
                sleep(SWEEP_EVERY).await;
            }
        });
        pool
    }

    /// Finds an open connection with room for a request. An HTTP/1.1 server may close an idle connection
    /// without notice, so the caller says how long a rest it will risk.
    pub fn take(&self, versions: Versions, longest_rest: Duration, now: Instant) -> Option<Link> {
        let stream = if versions == Versions::Any { self.take_http2(now) } else { None };
        stream.or_else(|| self.take_http1(longest_rest, now))
    }

    fn take_http1(&self, longest_rest: Duration, now: Instant) -> Option<Link> {
        let mut idle = self.http1.borrow_mut();
        for index in (0..idle.len()).rev() {
            match &idle[index] {
                (_, since) if *since + longest_rest < now => break,
                (link, _) if link.sender.is_closed() => drop(idle.remove(index)),
                (link, _) if link.sender.is_ready() => return Some(idle.remove(index).0),
                // The upstream answered before it had read the whole request.
                _ => {}
            }
        }
        None
    }

    fn take_http2(&self, now: Instant) -> Option<Link> {
        let mut open = self.http2.borrow_mut();
        let (connection, last_used) = open.iter_mut().find(|(connection, _)| connection.has_room())?;
        *last_used = now;
        Some(Link::new(Sender::Http2(connection.clone())))
    }

    /// Takes in a new connection for its first request.
    pub fn adopt(&self, sender: Sender) -> Link {
        if let Sender::Http2(connection) = &sender {
            self.http2.borrow_mut().push((connection.clone(), Instant::now()));
        }
        Link::new(sender)
    }

    /// Sends nothing more over a connection that failed a request. Its other streams run to their end.
    pub fn retire(&self, link: Link) {
        if let Sender::Http2(failed) = link.sender {
            self.http2.borrow_mut().retain(|(connection, _)| !connection.is_same(&failed));
        }
    }

    pub fn lease(self: &Rc<Self>, link: Link) -> Lease {
        Lease { pool: Rc::clone(self), link: Some(link) }
    }

    fn sweep(&self) {
        let is_recent = |used: &Instant| used.elapsed() < KEEP_IDLE;
        self.http1.borrow_mut().retain(|(link, used)| is_recent(used) && !link.sender.is_closed());
        self.http2.borrow_mut().retain(|(connection, used)| is_recent(used) && !connection.is_closed());
    }
}

/// Keeps a connection, or a stream's room in one, from other requests until it is dropped.
pub struct Lease {
    pool: Rc<Pool>,
    link: Option<Link>,
}

impl Guard for Lease {}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(link) = self.link.take().filter(|link| matches!(link.sender, Sender::Http1(_))) {
            self.pool.http1.borrow_mut().push((link, Instant::now()));
        }
    }
}
