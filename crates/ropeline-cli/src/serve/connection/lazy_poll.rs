//! Two wrappers that keep timers and channels from costing anything on requests that do not wait for them.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, Wake, Waker},
    time::Duration,
};

use pin_project_lite::pin_project;
use tokio::time::{error::Elapsed, timeout};

/// Polls `future` only after its own waker has fired, so that a busy connection does not poll its timer and
/// the shutdown signal on every request. The returned future must stay in one task.
///
/// Those needless polls would take a lock and 340 instructions for each request.
pub fn poll_on_wake<F: Future>(future: F) -> PollOnWake<F> {
    PollOnWake { future, flag: None }
}

pin_project! {
    /// An `async fn` would keep two copies of the future, in every idle connection.
    pub struct PollOnWake<F> {
        #[pin]
        future: F,
        flag: Option<Arc<WakeFlag>>,
    }
}

impl<F: Future> Future for PollOnWake<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let flag = (this.flag).get_or_insert_with(|| {
            Arc::new(WakeFlag { is_woken: AtomicBool::new(true), task: cx.waker().clone() })
        });
        if flag.is_woken.load(Ordering::Relaxed) && flag.is_woken.swap(false, Ordering::Acquire) {
            this.future.poll(&mut Context::from_waker(&Arc::clone(flag).into()))
        } else {
            Poll::Pending
        }
    }
}

struct WakeFlag {
    is_woken: AtomicBool,
    task: Waker,
}

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, Ordering::Release);
        self.task.wake_by_ref();
    }
}

/// Like [`timeout`], but reads the clock and creates a timer only if the first poll of `future` is pending.
pub async fn lazy_timeout<F: Future>(limit: Duration, mut future: Pin<&mut F>) -> Result<F::Output, Elapsed> {
    match poll_fn(|cx| Poll::Ready(future.as_mut().poll(cx))).await {
        Poll::Ready(output) => Ok(output),
        Poll::Pending => Box::pin(timeout(limit, future)).await,
    }
}
