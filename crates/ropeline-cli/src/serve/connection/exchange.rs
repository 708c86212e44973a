//! One request and its answer: whose it is, what the server holds for it, and how to cut it short.
//!
//! The bytes that pass through the [bodies](super::bodies) are counted. So are the unread bytes of an HTTP/2
//! upload. Those that hyper has read ahead over HTTP/1.1 cannot be, so such a body is charged the most that may
//! have been read of it, and so is any download.

use std::{
    cell::{Cell, OnceCell},
    future::poll_fn,
    rc::Rc,
    task::{Poll, Waker},
};

use http::{Response, Version};
use tokio::{
    select,
    task::{AbortHandle, spawn_local},
};

use super::{
    account::Account,
    forwarded::Place,
    http2::UPSTREAM_STREAM_WINDOW,
    incoming::{Incoming, Unread},
    lazy_poll::poll_on_wake,
    short_reads::READ_BUFFER_BYTES,
};
use crate::serve::{capacity::allowance, holder::Holder};

/// What a stream's task and state take. `--max-connections` does not bound these, as it does over HTTP/1.1.
const STREAM_BYTES: usize = 4 << 10;
/// What a header takes besides its name and value.
const HEADER_BYTES: usize = 64;
/// The most of an upload that hyper holds for an upstream that is slow to read it.
pub const UPSTREAM_WRITE_BYTES: usize = 128 << 10;

pub struct Exchange {
    account: Rc<Account>,
    key: usize,
    holder: Cell<Holder>,
    /// The task of an HTTP/2 stream.
    task: OnceCell<AbortHandle>,
    place: OnceCell<Place>,
    /// The size of the request's line and headers, until the answer starts.
    head: Cell<usize>,
    upload: Cell<Upload>,
    unread_upload: Unread,
    unread_download: OnceCell<Unread>,
    /// The bytes that have been read from the request's body.
    taken: Cell<usize>,
    /// Whether the answer, or part of its body, has yet to be handed over for writing.
    is_answering: Cell<bool>,
    /// The bytes of the answer that have been handed over and not yet written.
    unsent: Cell<usize>,
    /// The task that waits for the request to be [finished](Self::finished).
    on_progress: Cell<Option<Waker>>,
    /// The most that may have been read from the upstream beyond the unsent bytes.
    read_ahead: Cell<usize>,
}

/// The state of a request's body.
#[derive(Clone, Copy)]
pub enum Upload {
    /// Nobody is waiting for it, so it may pile up.
    Unattended {
        remaining: Option<u64>,
    },
    /// Its reader is waiting, so nothing is buffered.
    Awaited,
    Ended,
}

/// The memory of a request's head, which has so many bytes of text in so many headers.
pub fn head_size(text: usize, headers: usize) -> usize {
    text + HEADER_BYTES * headers
}

impl Exchange {
    /// `head` is the [size](head_size) of the request's line and headers.
    pub fn open(account: &Rc<Account>, head: usize, unread_upload: Unread) -> Rc<Self> {
        account.client().open_request();
        allowance::spend(head + if account.is_http2() { STREAM_BYTES } else { 0 });
        Rc::new_cyclic(|exchange| Self {
            account: Rc::clone(account),
            key: account.register(exchange.clone()),
            holder: Cell::new(account.client().slot().holder()),
            task: OnceCell::new(),
            place: OnceCell::new(),
            head: Cell::new(head),
            upload: Cell::new(Upload::Ended),
            unread_upload,
            unread_download: OnceCell::new(),
            taken: Cell::new(0),
            is_answering: Cell::new(true),
            unsent: Cell::new(0),
            on_progress: Cell::new(None),
            read_ahead: Cell::new(0),
        })
    }

    pub fn account(&self) -> &Account {
        &self.account
    }

    pub fn holder(&self) -> Holder {
        self.holder.get()
    }

    /// Names the client that a trusted proxy sent this request for.
    pub fn set_holder(&self, holder: Holder) {
        self.holder.set(holder);
    }

    pub fn set_task(&self, task: AbortHandle) {
        let _ = self.task.set(task);
    }

    /// Keeps `place` until the upload, the answer and any tunnel have all ended.
    pub fn set_forwarded(&self, place: Place) {
        let _ = self.place.set(place);
    }

    pub fn is_forwarded(&self) -> bool {
        self.place.get().is_some()
    }

    /// Says that the answer's body is that of the upstream's `response`.
    pub fn expect_download(&self, response: &Response<Incoming>) {
        let _ = self.unread_download.set(response.body().unread());
        let is_http2 = response.version() == Version::HTTP_2;
        self.read_ahead.set(if is_http2 { UPSTREAM_STREAM_WINDOW as usize } else { READ_BUFFER_BYTES });
    }

    /// Ends the request at once. Over HTTP/2 its stream is reset if it still can be, so that the others go on.
    pub fn cut(&self) {
        match self.task.get() {
            Some(task) if !task.is_finished() => task.abort(),
            _ => self.account.client().slot().status().close(),
        }
    }

    /// Completes once the upload has ended, and no piece of the answer is waiting to be written.
    pub async fn finished(&self) {
        poll_fn(|cx| {
            if self.unsent.get() == 0 && matches!(self.upload.get(), Upload::Ended) {
                return Poll::Ready(());
            }
            self.on_progress.set(Some(cx.waker().clone()));
            Poll::Pending
        })
        .await;
    }

    /// Runs a tunnel as part of this request. Its connection counts as busy, and it ends if that must close.
    pub fn spawn_tunnel(self: Rc<Self>, tunnel: impl Future + 'static) {
        self.account.client().open_request();
        spawn_local(async move {
            select! {
                _ = tunnel => {}
                () = poll_on_wake(self.account.client().slot().status().must_close()) => {}
            }
            self.account.client().close_request();
        });
    }

    /// Gathers what is unread of both bodies, and returns the bytes that are held for this request.
    pub fn audit(&self) -> usize {
        self.unread_download.get().map(Unread::gather);
        let stream = if self.account.is_http2() { STREAM_BYTES } else { 0 };
        let taken = match (self.is_forwarded(), self.upload.get()) {
            (true, Upload::Unattended { .. }) => self.taken.get().min(UPSTREAM_WRITE_BYTES),
            (false, _) if self.head.get() > 0 => self.taken.get(),
            _ => 0,
        };
        let download = if self.unsent.get() > 0 { self.unsent.get() + self.read_ahead.get() } else { 0 };
        stream + self.head.get() + self.unread_upload() + taken + download
    }

    /// The bytes of the request's body that wait to be read. Over HTTP/1.1, this is the most that there can be.
    fn unread_upload(&self) -> usize {
        match self.upload.get() {
            _ if self.account.is_http2() => self.unread_upload.gather(),
            Upload::Unattended { remaining } => {
                remaining.unwrap_or(u64::MAX).min(READ_BUFFER_BYTES as u64) as usize
            }
            Upload::Awaited | Upload::Ended => 0,
        }
    }

    pub fn set_upload(&self, upload: Upload) {
        self.upload.set(upload);
        if matches!(upload, Upload::Ended) {
            self.note_progress();
        }
    }

    fn note_progress(&self) {
        if let Some(task) = self.on_progress.take() {
            task.wake();
        }
    }

    pub fn upload_was_read(&self, bytes: usize) {
        self.taken.update(|taken| taken.saturating_add(bytes));
        if self.account.is_http2() && bytes > 0 {
            self.account.frame_was_read();
        }
    }

    /// Says that what has been read from the request's body counts against another bound.
    pub fn forget_taken(&self) {
        self.taken.set(0);
    }

    pub fn start_answer(&self) {
        self.head.set(0);
    }

    /// Notes a piece of the answer that has been handed over, after which `remaining` bytes will follow.
    pub fn add_unsent(&self, bytes: usize, remaining: Option<u64>) {
        let remaining = remaining.and_then(|remaining| remaining.try_into().ok()).unwrap_or(usize::MAX);
        self.read_ahead.update(|most| most.min(remaining));
        let was_clear = self.unsent.replace(self.unsent.get() + bytes) == 0;
        // What comes from the upstream was spent when it was read.
        if !self.is_forwarded() {
            allowance::spend(bytes);
        }
        if was_clear && self.account.is_http2() {
            self.account.client().set_stalled(true);
        }
    }

    pub fn remove_unsent(&self, bytes: usize) {
        self.unsent.update(|unsent| unsent - bytes);
        if self.unsent.get() == 0 {
            if self.account.is_http2() {
                self.account.client().set_stalled(false);
            }
            self.note_progress();
            if !self.is_answering.get() {
                self.account.client().close_request();
            }
        } else if self.account.is_http2() {
            self.account.client().note_reading();
        }
    }

    /// The request stays open until the last of its answer has been written too.
    pub fn end_answer(&self) {
        self.is_answering.set(false);
        self.read_ahead.set(0);
        if self.unsent.get() == 0 {
            self.account.client().close_request();
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.account.deregister(self.key);
    }
}
