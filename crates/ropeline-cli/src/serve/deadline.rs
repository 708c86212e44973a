//! A time limit for what has nearly always arrived already.

use std::{future::poll_fn, pin::Pin, task::Poll, time::Duration};

use tokio::time::{error::Elapsed, timeout};

/// Like [`timeout`], but it reads the clock and makes a timer only if there is a wait.
pub async fn within<F: Future>(limit: Duration, mut future: Pin<&mut F>) -> Result<F::Output, Elapsed> {
    match poll_fn(|cx| Poll::Ready(future.as_mut().poll(cx))).await {
        Poll::Ready(output) => Ok(output),
        Poll::Pending => Box::pin(timeout(limit, future)).await,
    }
}
