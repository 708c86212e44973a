//! A time limit that runs on the store's own runtime, so that the caller needs none.

use std::time::Duration;

use tokio::runtime::Handle;
use tokio::time::{Instant, timeout_at};

use crate::error::StoreError;

/// The result of `work`, or `None` once the deadline has passed.
pub(super) async fn by<T>(runtime: &Handle, deadline: Instant, work: impl Future<Output = T>) -> Option<T> {
    let limited = {
        let _context = runtime.enter();
        timeout_at(deadline, work)
    };
    limited.await.ok()
}

pub(super) fn late(timeout: Duration) -> StoreError {
    StoreError::new(format!("Redis did not answer within {timeout:?}"))
}
