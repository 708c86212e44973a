//! The open requests of one connection, and the bytes that are buffered for them.

use std::{
    cell::{Cell, RefCell},
    rc::{Rc, Weak},
    sync::Arc,
};

use slab::Slab;
use tokio::sync::SetOnce;

use super::{
    buffers::{Buffered, Buffers},
    client::Client,
    exchange::Exchange,
    http2::CLIENT_WINDOW,
};

/// h2 never gives back the room that it made for the most streams, and the most unread frames, that a connection
/// has had at once. These say roughly what each takes, and how many are an ordinary part of a connection.
const KEPT_STREAM_BYTES: usize = 2 << 10;
const USUAL_STREAMS: usize = 32;
const KEPT_FRAME_BYTES: usize = 256;
const USUAL_FRAMES: usize = 256;
/// h2 closes a connection that leaves more short frames unread than this.
const MAX_UNREAD_FRAMES: usize = CLIENT_WINDOW as usize / 2 / KEPT_FRAME_BYTES;

pub struct Account {
    client: Arc<Client>,
    is_http2: bool,
    buffers: Rc<Buffers>,
    key: usize,
    exchanges: RefCell<Slab<Weak<Exchange>>>,
    newest_exchange: Cell<usize>,
    most_exchanges: Cell<usize>,
    /// The frames of HTTP/2 uploads that have arrived since the last audit, less those that were read.
    unread_frames: Cell<usize>,
    most_unread_frames: Cell<usize>,
    retirement: SetOnce<()>,
    /// Whether a request's body was dropped before its end, so that the next bytes may belong to it.
    has_abandoned_upload: Cell<bool>,
}

impl Account {
    pub fn open(client: Arc<Client>, is_http2: bool, buffers: &Rc<Buffers>) -> Rc<Self> {
        Rc::new_cyclic(|account| Self {
            client,
            is_http2,
            buffers: Rc::clone(buffers),
            key: buffers.register(account.clone()),
            exchanges: RefCell::default(),
            newest_exchange: Cell::new(0),
            most_exchanges: Cell::new(0),
            unread_frames: Cell::new(0),
            most_unread_frames: Cell::new(0),
            retirement: SetOnce::new(),
            has_abandoned_upload: Cell::new(false),
        })
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn is_http2(&self) -> bool {
        self.is_http2
    }

    pub fn register(&self, exchange: Weak<Exchange>) -> usize {
        let mut exchanges = self.exchanges.borrow_mut();
        self.newest_exchange.set(exchanges.insert(exchange));
        self.most_exchanges.update(|most| most.max(exchanges.len()));
        self.newest_exchange.get()
    }

    pub fn deregister(&self, key: usize) {
        self.exchanges.borrow_mut().try_remove(key);
    }

    pub fn abandon_upload(&self) {
        self.has_abandoned_upload.set(true);
    }

    /// Whether every request has been read to its end, and nothing is left of it or its answer.
    pub fn is_between_requests(&self) -> bool {
        self.exchanges.borrow().is_empty() && !self.has_abandoned_upload.get()
    }

    /// The request that was opened last.
    pub fn newest_exchange(&self) -> Option<Rc<Exchange>> {
        self.exchanges.borrow().get(self.newest_exchange.get())?.upgrade()
    }

    pub fn frames_arrived(&self, frames: usize) {
        self.unread_frames.update(|total| (total + frames).min(MAX_UNREAD_FRAMES));
        self.most_unread_frames.update(|most| most.max(self.unread_frames.get()));
    }

    pub fn frame_was_read(&self) {
        self.unread_frames.update(|total| total.saturating_sub(1));
    }

    /// Whether this connection holds bytes that a graceful end would free, and has not been asked for one yet.
    pub fn may_retire(&self) -> bool {
        self.kept_bytes() > 0 && !self.retirement.initialized()
    }

    /// Has the client told to finish its requests and to open a new connection.
    pub fn retire(&self) {
        let _ = self.retirement.set(());
    }

    pub async fn retired(&self) {
        self.retirement.wait().await;
    }

    fn kept_bytes(&self) -> usize {
        // The open streams are charged to their requests.
        let streams =
            self.most_exchanges.get().saturating_sub(self.exchanges.borrow().len().max(USUAL_STREAMS));
        let frames = self.most_unread_frames.get().saturating_sub(USUAL_FRAMES);
        streams * KEPT_STREAM_BYTES + frames * KEPT_FRAME_BYTES
    }

    /// Reports the connection, and each of its requests, with the bytes that it holds.
    pub fn audit(self: &Rc<Self>, visit: &mut impl FnMut(Buffered, usize)) {
        if let bytes @ 1.. = self.client.unfinished_headers() + self.kept_bytes() {
            visit(Buffered::Connection(Rc::clone(self)), bytes);
        }
        for exchange in self.exchanges.borrow().iter().filter_map(|(_, exchange)| exchange.upgrade()) {
            let bytes = exchange.audit();
            visit(Buffered::Request(exchange), bytes);
        }
        // Auditing the requests has taken all their frames out of h2.
        self.unread_frames.set(0);
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.buffers.deregister(self.key);
    }
}
