//! `ropeline serve`: one thread per core, each of which serves its share of the connections from start to
//! end.
//!
//! A [`Listener`] accepts each connection and passes it to one of the [`threads`], which speaks HTTP on it
//! ([`listener::serving`]). That thread's [`worker`] routes each request to the [`gateway`], the [`api`], the
//! [`admin`] listener or the service for [`envoy`]. The flags are in [`args`], and reload and shutdown are in
//! [`process`]. [`capacity`] says who gives way when the server is full.

mod admin;
mod api;
mod args;
mod capacity;
mod connection;
mod endpoint;
mod envoy;
mod flag_values;
mod fleet;
mod gateway;
mod holder;
mod limits;
mod listener;
mod observe;
mod openapi;
mod process;
mod queue;
mod role;
mod state;
mod store;
mod threads;
mod worker;

use std::{sync::Arc, thread, time::Duration};

use anyhow::Context;
use ropeline::{Event, Policy};
use tokio::{
    sync::mpsc,
    task::{JoinSet, spawn_local},
};

pub use self::admin::exceptions::{AddedException, ExceptionList, ListedException};
pub use self::args::Args;
pub use self::fleet::FleetView;
use self::{
    admin::Admin,
    api::Api,
    capacity::{BodyMemory, Bounds},
    gateway::Upstream,
    listener::{Listener, tls::Tls},
    observe::{Log, Observer, Resource},
    process::{
        reload::{self, CurrentPolicy, PolicyFiles, Watch},
        shutdown::{self, Lifecycle},
    },
    queue::Queue,
    role::Role,
    worker::ServerState,
};
use crate::UsageError;

const CLEANUP_INTERVAL: Duration = Duration::from_secs(1);

/// Serves until a signal asks it to stop.
pub fn run(args: &Args) -> anyhow::Result<()> {
    let log = Log::start(&args.log);
    args.check()?;
    let policy_files = args.policy.policy.clone().map(PolicyFiles::new);
    let policy = args.policy.load()?;
    let policy_files = policy_files.map(|files| files.with_tables_of(&policy));
    let upstream = Upstream::from_args(&args.upstream)?;
    if upstream.as_ref().is_some_and(|upstream| upstream.is_at(args.listen)) {
        let mistake = "--upstream is the gateway's own --listen address, so it would forward to itself: \
                       name your server's address, or move the gateway with --listen";
        return Err(UsageError(mistake.into()).into());
    }
    let (tls, tls_files) = Tls::from_args(&args.tls)?.unzip();
    let warn_about = policy_warnings(args);
    warn_about(&policy);
    let bounds = Bounds::of_this_process(args.limits);
    Resource::Buffers.set_bound(args.limits.max_buffered);
    if upstream.is_some() {
        Resource::Forwarded.set_bound(bounds.forwarded());
        Resource::Bodies.set_bound(args.limits.max_body_memory);
    }

    let lifecycle = Lifecycle::default();
    let observer = Observer::start(&args.log, &log).context("cannot start a thread")?;
    let (builder, stores, saved_exceptions) = args.store.open(policy)?;
    let observing = Arc::clone(&observer);
    let limiter =
        builder.obey_exceptions().observer(move |event: &Event<'_>| observing.observe(event)).build();
    saved_exceptions.give_to(&limiter)?;
    let current = Arc::new(CurrentPolicy::new(limiter, args.policy.policy.as_deref()));
    let fleet = fleet::Fleet::join(Arc::clone(&observer), Arc::clone(&current), &stores)
        .context("cannot start a thread")?;
    let shared = Arc::new(ServerState {
        lifecycle: lifecycle.clone(),
        current: Arc::clone(&current),
        api: Api::new(args.api_token.clone(), lifecycle.clone(), openapi::document),
        admin: Admin {
            openapi: openapi::document,
            guard: admin::Guard::new(&args.admin),
            lifecycle: lifecycle.clone(),
            observer: Arc::clone(&observer),
            current: Arc::clone(&current),
            stores: stores.clone(),
            catalogue: Arc::default(),
            fleet: Arc::clone(&fleet),
        },
        queue: Queue::new(args.limits.max_queued),
        body_memory: BodyMemory::new(args.limits.max_body_memory),
        upstream: upstream.map(Arc::new),
        limits: args.limits,
        bounds,
        workers: args.threads(),
    });
    spawn_cleanup(Arc::clone(&current))?;

    let mut watches = Vec::<Watch>::new();
    if let Some(mut files) = policy_files {
        let observer = Arc::clone(&observer);
        let current = Arc::clone(&current);
        watches.push(Box::new(move |forced| {
            if let Some(loaded) = files.poll(forced) {
                current.reload(loaded, &warn_about);
                observer.keep_only(current.limiter().policy());
            }
        }));
    }
    if let Some((mut files, tls)) = tls_files.zip(tls.clone()) {
        watches.push(Box::new(move |forced| {
            if let Some(contents) = files.poll(forced) {
                tls.reload(contents);
            }
        }));
    }
    let reload = reload::spawn_watcher(watches).context("cannot start a thread")?;
    let stop_signals = shutdown::listen_for_signals(reload).context("cannot listen for signals")?;

    serve(args, shared, tls, stop_signals)?;
    observer.log_suppressed();
    // The slots of the last requests would otherwise have to lapse.
    current.limiter().await_finishes(2 * args.store.longest_wait());
    shutdown::flush_usage(&stores);
    fleet.leave();
    stores.saver.as_ref().map_or(Ok(()), state::Saver::finish)?;
    tracing::info!("stopped");
    Ok(())
}

/// Opens the listeners, and returns once they have drained.
fn serve(
    args: &Args,
    shared: Arc<ServerState>,
    tls: Option<Arc<Tls>>,
    stop_signals: mpsc::UnboundedReceiver<&str>,
) -> anyhow::Result<()> {
    // This thread is the first worker, and also the one that accepts.
    let (own_inbox, connections) = mpsc::unbounded_channel();
    let mut inboxes = vec![own_inbox];
    for number in 1..shared.workers {
        inboxes.push(threads::spawn(number, Arc::clone(&shared)).context("cannot start a worker thread")?);
    }
    let runtime = threads::runtime()?;
    runtime.block_on(async {
        let listeners = args
            .listeners()
            .map(|(role, address)| Listener::bind(role, &address, shared.bounds, Arc::clone(&shared.current)))
            .collect::<anyhow::Result<Vec<_>>>()?;
        let mut open_listeners = JoinSet::new();
        for listener in listeners {
            let listener = listener.with_tls(tls.as_ref());
            tracing::info!("{listener}");
            open_listeners.spawn_local(listener.run(inboxes.clone(), shared.lifecycle.clone()));
        }
        args.listeners().for_each(|(role, _)| shared.bounds.log_lowered(role));
        match &shared.upstream {
            Some(upstream) => tracing::info!("ready, forwarding to {upstream}"),
            None => tracing::info!("ready; add --upstream URL to run the gateway too"),
        }
        spawn_local(threads::work(Arc::clone(&shared), connections));
        shared.lifecycle.run_shutdown(args.shutdown, stop_signals, open_listeners.join_all()).await;
        anyhow::Ok(())
    })?;
    // Dropping the runtime would block until any DNS look-up of the upstream had finished.
    runtime.shutdown_background();
    Ok(())
}

/// Returns a function that logs the likely mistakes in a policy, given how this server is configured.
fn policy_warnings(args: &Args) -> impl Fn(&Policy) + use<> {
    let is_gateway = args.upstream.url.is_some();
    let envoy_waits = args.grpc.0.map(|_| args.store.longest_wait());
    let has_api = args.listeners().any(|(role, _)| role == Role::Api);
    let body_memory = args.limits.max_body_memory;
    move |policy| {
        api::blind_spots::note_policy(policy);
        if !is_gateway && has_api {
            api::blind_spots::warn();
        }
        let for_gateway = gateway::max_body_warning(policy, body_memory).filter(|_| is_gateway);
        let for_envoy = envoy_waits.into_iter().flat_map(|wait| envoy::warnings(policy, wait));
        let all = crate::policy::warnings(policy, is_gateway).into_iter().chain(for_gateway).chain(for_envoy);
        for warning in all.filter(|warning| warning.is_wanted_by(policy)) {
            tracing::warn!("{warning}");
        }
    }
}

/// Frees expired counters on a background thread, so that no request waits for that work.
fn spawn_cleanup(current: Arc<CurrentPolicy>) -> anyhow::Result<()> {
    let tidy = move || {
        loop {
            thread::sleep(CLEANUP_INTERVAL);
            // A limiter that was kept here would keep the tables of its policy too.
            current.limiter().tidy();
        }
    };
    thread::Builder::new().name("tidy".into()).spawn(tidy).context("cannot start a thread")?;
    Ok(())
}
