//! `ropeline serve`: one thread per core, each serving its share of the connections from start to end.
//!
//! A [`listener`] accepts a connection and deals it to a [`worker`], which speaks HTTP on it
//! ([`connection`]) and hands each request to the [`gateway`], the [`api`] or the service for [`envoy`].

mod api;
mod args;
mod body;
mod client;
mod connection;
mod envoy;
mod gateway;
mod listener;
mod queue;
mod quiet_log;
mod store;
mod unread;
mod worker;

use std::{sync::Arc, thread, time::Duration};

use anyhow::Context;
use tokio::{sync::mpsc, task::spawn_local};

pub use self::args::Args;
use self::{api::Api, gateway::Upstream, listener::Listener, queue::Queue, worker::Shared};
use crate::UsageError;

const TIDY_EVERY: Duration = Duration::from_secs(1);

/// Serves until the process is ended.
pub fn run(args: &Args) -> anyhow::Result<()> {
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false)
        .init();

    args.check()?;
    let policy = args.policy.load()?;
    let upstream = Upstream::from_args(&args.upstream)?;
    if upstream.as_ref().is_some_and(|upstream| upstream.is_at(args.listen)) {
        let mistake = "--upstream is the gateway's own --listen address, so it would forward to itself: \
                       name your server's address, or move the gateway with --listen";
        return Err(UsageError(mistake.into()).into());
    }
    let mut warnings = ropeline::unstable::warnings(&policy, upstream.is_some());
    if args.grpc.0.is_some() {
        warnings.extend(envoy::warnings(&policy, args.store.longest_wait()));
    }
    for warning in warnings {
        tracing::warn!("{warning}");
    }
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }

    let shared = Arc::new(Shared {
        limiter: args.store.limiter(policy)?,
        api: Api::new(args.api_token.clone()),
        queue: Queue::new(args.limits.max_queued),
        upstream: upstream.map(Arc::new),
        limits: args.limits,
    });
    keep_tidy(Arc::clone(&shared))?;

    // This thread is the first worker, and also the one that accepts.
    let (own_inbox, connections) = mpsc::unbounded_channel();
    let mut inboxes = vec![own_inbox];
    for number in 1..args.threads() {
        inboxes.push(worker::spawn(number, Arc::clone(&shared)).context("cannot start a worker thread")?);
    }
    worker::runtime()?.block_on(async {
        let listeners = args
            .listeners()
            .map(|(role, address)| Listener::bind(role, address, args.limits.max_connections))
            .collect::<anyhow::Result<Vec<_>>>()?;
        for listener in listeners {
            tracing::info!("{listener}");
            spawn_local(listener.deal(inboxes.clone()));
        }
        match &shared.upstream {
            Some(upstream) => tracing::info!("ready, forwarding to {upstream}"),
            None => tracing::info!("ready; add --upstream URL to run the gateway too"),
        }
        worker::work(shared, connections).await;
        Ok(())
    })
}

/// Reclaims drained counters on a thread of its own, so that no request waits for it.
fn keep_tidy(shared: Arc<Shared>) -> anyhow::Result<()> {
    let tidy = move || {
        loop {
            thread::sleep(TIDY_EVERY);
            shared.limiter.tidy();
        }
    };
    thread::Builder::new().name("tidy".into()).spawn(tidy).context("cannot start a thread")?;
    Ok(())
}
