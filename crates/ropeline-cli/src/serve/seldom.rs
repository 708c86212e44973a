//! Watching for something rare beside something busy.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, Wake, Waker},
};

/// Polls `future` only when it has asked to be, and not whenever its task wakes. It must stay in one task.
///
/// Polling a timer and a channel in vain took a lock, and 340 instructions for each request.
pub async fn seldom<F: Future>(future: F) -> F::Output {
    let task = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
    let bell = Arc::new(Bell { has_rung: AtomicBool::new(true), task });
    let (mut future, waker) = (pin!(future), Waker::from(Arc::clone(&bell)));
    poll_fn(|_| {
        if bell.has_rung.load(Ordering::Relaxed) && bell.has_rung.swap(false, Ordering::Acquire) {
            future.as_mut().poll(&mut Context::from_waker(&waker))
        } else {
            Poll::Pending
        }
    })
    .await
}

struct Bell {
    has_rung: AtomicBool,
    task: Waker,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.has_rung.store(true, Ordering::Release);
        self.task.wake_by_ref();
    }
}
