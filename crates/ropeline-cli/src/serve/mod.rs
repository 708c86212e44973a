//! `ropeline serve`: one thread per core, each serving its share of the connections from start to end.
//!
//! A [`listener`] accepts a connection and deals it to one of the [`threads`], which speaks HTTP on it
//! ([`connection`]). Its [`worker`] hands each request to the [`gateway`], the [`api`], the [`admin`] listener or
//! the service for [`envoy`].

mod admin;
mod api;
mod args;
mod body;
mod client;
mod connection;
mod deadline;
mod endpoint;
mod envoy;
mod gateway;
mod http2;
mod limits;
mod listener;
mod observe;
mod queue;
mod quiet_log;
mod reload;
mod seldom;
mod short_writes;
mod shutdown;
mod signals;
mod store;
mod threads;
mod tls;
mod transport;
mod unread;
mod values;
mod worker;

use std::{sync::Arc, thread, time::Duration};

use anyhow::Context;
use ropeline::{Limiter, Policy, unstable::observe::Observed};
use tokio::{
    sync::mpsc,
    task::{JoinSet, spawn_local},
};

pub use self::args::Args;
use self::{
    admin::Admin,
    api::Api,
    gateway::Upstream,
    listener::Listener,
    observe::{Log, Observer},
    queue::Queue,
    reload::{Current, Reaction, Watched},
    shutdown::Lifecycle,
    tls::Tls,
    worker::Shared,
};
use crate::UsageError;

const TIDY_EVERY: Duration = Duration::from_secs(1);

/// Serves until a signal asks it to stop.
pub fn run(args: &Args) -> anyhow::Result<()> {
    let log = Log::start(&args.log);
    args.check()?;
    let policy_file = args.policy.policy.clone().map(|file| Watched::new(vec![file]));
    let policy = args.policy.load()?;
    let upstream = Upstream::from_args(&args.upstream)?;
    if upstream.as_ref().is_some_and(|upstream| upstream.is_at(args.listen)) {
        let mistake = "--upstream is the gateway's own --listen address, so it would forward to itself: \
                       name your server's address, or move the gateway with --listen";
        return Err(UsageError(mistake.into()).into());
    }
    let (tls, tls_files) = Tls::from_args(&args.tls)?.unzip();
    let warn_about = policy_warnings(args);
    warn_about(&policy);
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }

    let (limiter, stores) = args.store.open(policy)?;
    let lifecycle = Lifecycle::default();
    let observer = Observer::start(&args.log, &log).context("cannot start a thread")?;
    let current = Arc::new(Current::new(
        Observed { limiter, observer: observer.clone() },
        args.policy.policy.as_deref(),
    ));
    let shared = Arc::new(Shared {
        lifecycle: lifecycle.clone(),
        current: Arc::clone(&current),
        api: Api::new(args.api_token.clone(), lifecycle.clone()),
        admin: Admin {
            guard: admin::Guard::new(&args.admin),
            lifecycle: lifecycle.clone(),
            observer: Arc::clone(&observer),
            current: Arc::clone(&current),
            stores: stores.clone(),
        },
        queue: Queue::new(args.limits.max_queued),
        upstream: upstream.map(Arc::new),
        limits: args.limits,
    });
    keep_tidy(current.limiter())?;

    let mut watches = Vec::<(_, Reaction)>::new();
    if let Some(file) = policy_file {
        watches.push((file, Box::new(move |reading| current.reload(reading, &warn_about))));
    }
    if let Some((files, tls)) = tls_files.zip(tls.clone()) {
        watches.push((files, Box::new(move |reading| tls.reload(reading))));
    }
    let reload = reload::keep_watch(watches).context("cannot start a thread")?;
    let stop_signals = signals::listen(reload).context("cannot listen for signals")?;

    serve(args, shared, tls, stop_signals)?;
    observer.log_left_out();
    shutdown::report_usage(&stores);
    tracing::info!("stopped");
    Ok(())
}

/// Opens the listeners, and returns once they have drained.
fn serve(
    args: &Args,
    shared: Arc<Shared>,
    tls: Option<Arc<Tls>>,
    stop_signals: mpsc::UnboundedReceiver<&str>,
) -> anyhow::Result<()> {
    // This thread is the first worker, and also the one that accepts.
    let (own_inbox, connections) = mpsc::unbounded_channel();
    let mut inboxes = vec![own_inbox];
    for number in 1..args.threads() {
        inboxes.push(threads::spawn(number, Arc::clone(&shared)).context("cannot start a worker thread")?);
    }
    let runtime = threads::runtime()?;
    runtime.block_on(async {
        let listeners = args
            .listeners()
            .map(|(role, address)| Listener::bind(role, address, args.limits.max_connections))
            .collect::<anyhow::Result<Vec<_>>>()?;
        let mut open_listeners = JoinSet::new();
        for listener in listeners {
            let listener = listener.secured_by(tls.as_ref());
            tracing::info!("{listener}");
            open_listeners.spawn_local(listener.deal(inboxes.clone(), shared.lifecycle.clone()));
        }
        match &shared.upstream {
            Some(upstream) => tracing::info!("ready, forwarding to {upstream}"),
            None => tracing::info!("ready; add --upstream URL to run the gateway too"),
        }
        spawn_local(threads::work(Arc::clone(&shared), connections));
        shared.lifecycle.lead(args.shutdown, stop_signals, open_listeners.join_all()).await;
        anyhow::Ok(())
    })?;
    // Dropping it would wait for any look-up of the upstream's name.
    runtime.shutdown_background();
    Ok(())
}

/// Logs the traps in a policy, as this server would run it.
fn policy_warnings(args: &Args) -> impl Fn(&Policy) + use<> {
    let is_gateway = args.upstream.url.is_some();
    let envoy_waits = args.grpc.0.map(|_| args.store.longest_wait());
    move |policy| {
        let for_envoy = envoy_waits.into_iter().flat_map(|wait| envoy::warnings(policy, wait));
        for warning in ropeline::unstable::warnings(policy, is_gateway).into_iter().chain(for_envoy) {
            tracing::warn!("{warning}");
        }
    }
}

/// Reclaims drained counters on a thread of its own, so that no request waits for it.
fn keep_tidy(limiter: Limiter) -> anyhow::Result<()> {
    let tidy = move || {
        loop {
            thread::sleep(TIDY_EVERY);
            limiter.tidy();
        }
    };
    thread::Builder::new().name("tidy".into()).spawn(tidy).context("cannot start a thread")?;
    Ok(())
}
