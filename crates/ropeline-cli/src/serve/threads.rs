//! Threads that each have their own event loop. Nothing that one serves moves to another.

use std::{io, rc::Rc, sync::Arc, thread};

use tokio::{
    runtime::{Builder, LocalOptions, LocalRuntime},
    select,
    sync::mpsc::{self, UnboundedReceiver},
    task::spawn_local,
};

use super::{
    connection,
    listener::{Accepted, Inbox},
    worker::{Shared, Worker},
};

/// A forwarded request takes about seven turns of a task, so tokio's 61 would ask the kernel for news every
/// nine requests. This many take about a quarter of a millisecond.
const TURNS_BETWEEN_POLLS: u32 = 255;

pub fn runtime() -> io::Result<LocalRuntime> {
    Builder::new_current_thread()
        .event_interval(TURNS_BETWEEN_POLLS)
        .enable_all()
        .build_local(LocalOptions::default())
}

/// Starts a worker on a new thread, and returns once it is able to work.
pub fn spawn(number: usize, shared: Arc<Shared>) -> io::Result<Inbox> {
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

/// Serves the connections that are dealt to this thread.
pub async fn work(shared: Arc<Shared>, mut connections: UnboundedReceiver<Accepted>) {
    let mut reloads = shared.current.follow();
    let worker = Rc::new(Worker::new(shared, reloads.borrow_and_update().clone()));
    loop {
        select! {
            biased;
            Ok(()) = reloads.changed() => worker.put_in_force(reloads.borrow_and_update().clone()),
            accepted = connections.recv() => match accepted {
                Some(accepted) => drop(spawn_local(connection::serve(Rc::clone(&worker), accepted))),
                None => return,
            },
        }
    }
}
