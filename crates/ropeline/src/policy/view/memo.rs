//! What a view remembers of derived attributes: their values, so that several rules verify a token only once,
//! and what it took to read them.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;

use crate::attributes::function::Output;
use crate::lookup::{Pending, Row};

/// Room for a token, two tables and their keys.
const ENTRIES_PER_PAGE: usize = 6;

/// What reading some attributes has met with.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Reads {
    pub(crate) body: bool,
    /// Whether a lookup has no answer, for now or at all.
    pub(crate) unanswered: bool,
    /// Whether such a lookup's table has `on_error: deny`.
    pub(crate) fails_closed: bool,
    /// Whether such an answer is on its way.
    pub(crate) pending: bool,
}

pub(super) enum Value {
    Missing,
    Text(Output),
    Row(Arc<Row>),
}

#[derive(Default)]
pub(super) struct Memo {
    values: Page,
    pub(super) reads: Cell<Reads>,
    /// What to wait for, if [`Reads::pending`] is set.
    pub(super) pending: Cell<Option<Pending>>,
}

/// A list that grows behind a shared reference, so that values can be lent while others are added.
#[derive(Default)]
struct Page {
    entries: [OnceCell<(u32, Reads, Value)>; ENTRIES_PER_PAGE],
    next: OnceCell<Box<Page>>,
}

impl Memo {
    pub(super) fn note(&self, more: Reads) {
        let reads = self.reads.get();
        self.reads.set(Reads {
            body: reads.body | more.body,
            unanswered: reads.unanswered | more.unanswered,
            fails_closed: reads.fails_closed | more.fails_closed,
            pending: reads.pending | more.pending,
        });
    }

    /// Runs `read`, and says what it alone has met with.
    pub(super) fn watch<T>(&self, read: impl FnOnce() -> T) -> (T, Reads) {
        let before = self.reads.take();
        let watched = (read(), self.reads.get());
        self.note(before);
        watched
    }

    /// The value with this id, which is worked out at most once unless it is pending.
    pub(super) fn value(&self, id: u32, work_out: impl FnOnce() -> Value) -> &Value {
        let pages = std::iter::successors(Some(&self.values), |page| page.next.get().map(Box::as_ref));
        let mut known = pages.flat_map(|page| &page.entries).map_while(OnceCell::get);
        if let Some((_, reads, value)) = known.find(|(known, ..)| *known == id) {
            self.note(*reads);
            return value;
        }
        match self.watch(work_out) {
            (_, Reads { pending: true, .. }) => &Value::Missing,
            (value, reads) => &self.values.free_entry().get_or_init(|| (id, reads, value)).2,
        }
    }
}

impl Page {
    fn free_entry(&self) -> &OnceCell<(u32, Reads, Value)> {
        let free = self.entries.iter().find(|entry| entry.get().is_none());
        free.unwrap_or_else(|| self.next.get_or_init(Box::default).free_entry())
    }
}
