//! The upstream's failures, by kind.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

static COUNTS: [AtomicU64; 4] = [const { AtomicU64::new(0) }; 4];

#[derive(Clone, Copy)]
pub enum UpstreamError {
    Unreachable,
    ConnectTimeout,
    BadAnswer,
    AnswerTimeout,
}

impl UpstreamError {
    pub fn count(self) {
        COUNTS[self as usize].fetch_add(1, Relaxed);
    }

    pub(super) fn counts() -> [(&'static str, u64); 4] {
        [
            ("unreachable", Self::Unreachable),
            ("connect_timeout", Self::ConnectTimeout),
            ("bad_answer", Self::BadAnswer),
            ("answer_timeout", Self::AnswerTimeout),
        ]
        .map(|(name, kind)| (name, COUNTS[kind as usize].load(Relaxed)))
    }
}
