//! The binary under test, a client to call it with, and an upstream to put behind it.

mod client;
mod proxy;
mod server;
mod upstream;

use std::{future::Future, time::Duration};

pub use self::{client::*, proxy::*, server::*, upstream::*};

/// Far more than anything takes, even on a loaded machine: it only turns a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub async fn patiently<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("this should have happened long ago")
}

/// Asks until the answer is yes.
pub async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    patiently(async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}
