//! How many more bytes this thread may take in before its [buffers](crate::serve::connection::buffers) are audited.
//!
//! It is kept with the thread because sockets must be `Send`, and so cannot refer to their worker.

use std::{
    cell::Cell,
    future::poll_fn,
    io,
    task::{Context, Poll, Waker, ready},
};

use tokio::io::ReadBuf;

thread_local! {
    static BYTES_LEFT: Cell<usize> = const { Cell::new(usize::MAX) };
    static AUDITOR: Cell<Option<Waker>> = const { Cell::new(None) };
}

/// Notes bytes that may stay in a buffer.
pub fn spend(bytes: usize) {
    BYTES_LEFT.set(BYTES_LEFT.get().saturating_sub(bytes));
    if BYTES_LEFT.get() == 0
        && let Some(auditor) = AUDITOR.take()
    {
        auditor.wake();
    }
}

/// Spends what `read` brings in. If nothing is left to spend, it yields to the audit instead. One turn of each
/// connection could otherwise take in megabytes before the audit had its own turn.
pub fn poll_read(
    cx: &mut Context<'_>,
    buf: &mut ReadBuf<'_>,
    read: impl FnOnce(&mut Context<'_>, &mut ReadBuf<'_>) -> Poll<io::Result<()>>,
) -> Poll<io::Result<()>> {
    if BYTES_LEFT.get() == 0 {
        cx.waker().wake_by_ref();
        return Poll::Pending;
    }
    let before = buf.filled().len();
    ready!(read(cx, buf))?;
    spend(buf.filled().len() - before);
    Poll::Ready(Ok(()))
}

/// Allows `bytes` more, and completes once they have been spent.
pub async fn grant(bytes: usize) {
    BYTES_LEFT.set(bytes);
    poll_fn(|cx| {
        AUDITOR.set(Some(cx.waker().clone()));
        if BYTES_LEFT.get() == 0 { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}
