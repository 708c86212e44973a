//! The worker threads. Each runs its own event loop, and a connection never moves from one thread to another.

use std::{io, rc::Rc, sync::Arc, thread};

use tokio::{
    runtime::{Builder, LocalOptions, LocalRuntime},
    select,
    sync::mpsc::{self, UnboundedReceiver},
    task::spawn_local,
};

use super::{
    listener::{Accepted, Inbox, serving},
    worker::{ServerState, Worker},
};

/// The number of task polls between two checks for I/O events. A forwarded request takes about seven polls,
/// so tokio's default of 61 would make a system call every nine requests. 255 polls take about a quarter of a
/// millisecond.
const EVENT_INTERVAL: u32 = 255;

pub fn runtime() -> io::Result<LocalRuntime> {
    Builder::new_current_thread()
        .event_interval(EVENT_INTERVAL)
        .enable_all()
        .build_local(LocalOptions::default())
}

/// Starts a worker on a new thread, and returns once its runtime has been built.
pub fn spawn(number: usize, shared: Arc<ServerState>) -> io::Result<Inbox> {
    let (inbox, connections) = mpsc::unbounded_channel();
    let (report_failure, failure) = std::sync::mpsc::channel();
    thread::Builder::new().name(format!("worker-{number}")).spawn(move || match runtime() {
        Ok(runtime) => {
            drop(report_failure);
            runtime.block_on(work(shared, connections));
        }
        Err(error) => drop(report_failure.send(error)),
    })?;
    failure.recv().map_or(Ok(inbox), Err)
}

/// Serves the connections that the listeners pass to this thread, and applies each reloaded policy.
pub async fn work(shared: Arc<ServerState>, mut connections: UnboundedReceiver<Accepted>) {
    let mut reloads = shared.current.subscribe();
    let worker = Rc::new(Worker::new(shared, reloads.borrow_and_update().clone()));
    loop {
        select! {
            biased;
            Ok(()) = reloads.changed() => worker.set_limiter(reloads.borrow_and_update().clone()),
            accepted = connections.recv() => match accepted {
                Some(accepted) => drop(spawn_local(serving::serve(Rc::clone(&worker), accepted))),
                None => return,
            },
        }
    }
}
