//! A thread with its own event loop and upstream connections. Nothing it serves moves to another thread.

use std::{cell::RefCell, io, rc::Rc, sync::Arc, thread};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use ropeline::Limiter;
use tokio::{
    runtime::{Builder, LocalOptions, LocalRuntime},
    select,
    sync::mpsc::{self, UnboundedReceiver, UnboundedSender},
    task::spawn_local,
};

use super::{
    admin,
    api::Api,
    args::Limits,
    body::try_again_soon,
    client::Client,
    connection, envoy,
    gateway::{Download, Gateway, Upstream},
    listener::{Accepted, Role},
    observe::Observer,
    queue::Queue,
    reload::Current,
    shutdown::Lifecycle,
    store::Stores,
    unread::announce_close,
};

/// A forwarded request takes about seven turns of a task, so tokio's 61 would ask the kernel for news every
/// nine requests. This many take about a quarter of a millisecond.
const TURNS_BETWEEN_POLLS: u32 = 255;

/// Every connection in it holds one of a listener's places, which is what bounds it.
pub type Inbox = UnboundedSender<Accepted>;

/// What all workers have in common.
pub struct Shared {
    pub current: Current,
    pub stores: Stores,
    pub lifecycle: Lifecycle,
    pub observer: Arc<Observer>,
    pub api: Api,
    pub admin: admin::Guard,
    pub queue: Queue,
    pub upstream: Option<Arc<Upstream>>,
    pub limits: Limits,
}

pub struct Worker {
    shared: Arc<Shared>,
    /// This thread's copy, so that no request touches a shared count. A request keeps the one it began with.
    limiter: RefCell<Rc<Limiter>>,
    /// This thread's copy, for the same reason.
    pub lifecycle: Lifecycle,
    gateway: Option<Gateway>,
}

impl Worker {
    pub fn limits(&self) -> Limits {
        self.shared.limits
    }

    pub async fn answer(
        &self,
        role: Role,
        request: Request<Incoming>,
        client: &Client,
    ) -> Response<Either<Full<Bytes>, Either<Download, envoy::Reply>>> {
        let limiter = Rc::clone(&self.limiter.borrow());
        let (limiter, queue) = (&*limiter, &self.shared.queue);
        let own_answer = match (role, &self.gateway) {
            (Role::Gateway, Some(gateway)) => match gateway.handle(limiter, queue, request, client).await {
                Ok(forwarded) => return forwarded.map(|body| Either::Right(Either::Left(body))),
                Err(own_answer) => own_answer,
            },
            (Role::Api, _) => self.shared.api.handle(limiter, queue, request, client.address()).await,
            (Role::Admin, _) => Box::pin(admin::handle(&self.shared, limiter, request)).await,
            (Role::Grpc, _) => {
                match Box::pin(envoy::handle(
                    limiter,
                    queue,
                    &self.shared.api,
                    &self.shared.lifecycle,
                    request,
                ))
                .await
                {
                    Ok(reply) => return reply.map(|body| Either::Right(Either::Right(body))),
                    Err(not_grpc) => not_grpc,
                }
            }
            (Role::Overflow, _) | (Role::Gateway, None) => too_many_connections(),
        };
        own_answer.map(|body| Either::Left(Full::new(body)))
    }
}

fn too_many_connections() -> Response<Bytes> {
    let mut response = try_again_soon("too_many_connections", "The server has too many open connections.");
    announce_close(&mut response);
    response
}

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
    let gateway = shared.upstream.clone().map(|upstream| Gateway::new(upstream, shared.limits.idle_timeout));
    let mut reloads = shared.current.follow();
    let limiter = RefCell::new(Rc::new(reloads.borrow_and_update().clone()));
    let lifecycle = Lifecycle::default();
    spawn_local(lifecycle.clone().follow(shared.lifecycle.clone()));
    let worker = Rc::new(Worker { limiter, lifecycle, gateway, shared });
    loop {
        select! {
            biased;
            Ok(()) = reloads.changed() => {
                worker.limiter.replace(Rc::new(reloads.borrow_and_update().clone()));
            }
            accepted = connections.recv() => match accepted {
                Some(accepted) => drop(spawn_local(connection::serve(Rc::clone(&worker), accepted))),
                None => return,
            },
        }
    }
}

/// Runs hyper's HTTP/2 tasks on the thread that asks.
#[derive(Clone, Copy)]
pub struct ThisThread;

impl<F: Future<Output: 'static> + 'static> hyper::rt::Executor<F> for ThisThread {
    fn execute(&self, task: F) {
        spawn_local(task);
    }
}
