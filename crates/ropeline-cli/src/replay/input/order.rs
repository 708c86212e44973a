//! Puts one file's lines in time order, within a window.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::time::Duration;

use super::record::Record;

const DEFAULT_WINDOW: Duration = Duration::from_secs(300);
/// Keeps memory flat however busy the log. A window that the user states has no such cap.
const DEFAULT_MOST_HELD: usize = 250_000;

pub(super) struct Window {
    /// Most lines come in order, and a queue is far cheaper for them than a heap.
    in_order: VecDeque<Record>,
    stragglers: BinaryHeap<Reverse<Record>>,
    /// The time of the line read last. The greatest time would let one wrong date close the window for good.
    reached: u64,
    span: u64,
    most_held: usize,
}

impl Window {
    pub fn new(span: Option<Duration>) -> Self {
        Self {
            in_order: VecDeque::new(),
            stragglers: BinaryHeap::new(),
            reached: 0,
            span: span.unwrap_or(DEFAULT_WINDOW).as_micros().try_into().unwrap_or(u64::MAX),
            most_held: if span.is_some() { usize::MAX } else { DEFAULT_MOST_HELD },
        }
    }

    #[inline]
    pub fn push(&mut self, record: Record) {
        self.reached = record.time;
        if self.in_order.back().is_none_or(|last| last.time <= record.time) {
            self.in_order.push_back(record);
        } else {
            self.stragglers.push(Reverse(record));
        }
    }

    /// Whether the earliest record has waited long enough for any that belong before it.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.earliest().is_some_and(|earliest| earliest.time.saturating_add(self.span) < self.reached)
            || self.in_order.len() + self.stragglers.len() > self.most_held
    }

    #[inline]
    pub fn earliest(&self) -> Option<&Record> {
        if self.straggler_is_next() {
            self.stragglers.peek().map(|first| &first.0)
        } else {
            self.in_order.front()
        }
    }

    #[inline]
    pub fn pop(&mut self) -> Option<Record> {
        if self.straggler_is_next() {
            self.stragglers.pop().map(|first| first.0)
        } else {
            self.in_order.pop_front()
        }
    }

    #[inline]
    fn straggler_is_next(&self) -> bool {
        self.stragglers.peek().is_some_and(|first| self.in_order.front().is_none_or(|front| first.0 < *front))
    }
}
