//! Signals and graceful shutdown: fail the readiness check, stop accepting, finish the requests in flight,
//! and flush usage to Redis.

use std::{io, sync::mpsc::Sender, time::Duration};

use humantime::format_duration;
use tokio::{
    select,
    sync::{
        mpsc::{UnboundedReceiver, unbounded_channel},
        watch,
    },
    time::{sleep, timeout},
};

use crate::serve::{flag_values, store::Stores};

#[derive(Clone, Copy, clap::Args)]
pub struct ShutdownArgs {
    /// How long to go on serving after SIGTERM, unready, so that load balancers can turn away first
    #[arg(long = "shutdown-delay", env = "ROPELINE_SHUTDOWN_DELAY", value_name = "TIME")]
    #[arg(default_value = "0s", value_parser = time_or_zero)]
    delay: Duration,

    /// How long requests, streams and WebSockets then get to finish
    #[arg(long = "shutdown-grace", env = "ROPELINE_SHUTDOWN_GRACE", value_name = "TIME")]
    #[arg(default_value = "20s", value_parser = time_or_zero)]
    grace: Duration,
}

fn time_or_zero(text: &str) -> Result<Duration, &'static str> {
    if humantime::parse_duration(text) == Ok(Duration::ZERO) {
        Ok(Duration::ZERO)
    } else {
        flag_values::timeout(text)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    #[default]
    Serving,
    /// The server still serves, but its readiness check fails so that load balancers stop sending traffic.
    Unready,
    /// The ports are closed, and each connection closes once it is idle.
    Draining,
}

/// The current [`Phase`], which can be read or awaited. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Lifecycle(watch::Sender<Phase>);

impl Lifecycle {
    pub fn is_ready(&self) -> bool {
        *self.0.borrow() == Phase::Serving
    }

    pub async fn reached(&self, phase: Phase) {
        let _ = self.0.subscribe().wait_for(|now| *now >= phase).await;
    }

    /// Copies each change of phase from `leader`, until the last phase.
    pub async fn follow(self, leader: Self) {
        for phase in [Phase::Unready, Phase::Draining] {
            leader.reached(phase).await;
            self.0.send_replace(phase);
        }
    }

    /// Waits for a stop signal, and then steps through the phases. A second signal skips the remaining waits.
    pub async fn run_shutdown(
        &self,
        times: ShutdownArgs,
        mut signals: UnboundedReceiver<&str>,
        all_closed: impl Future,
    ) {
        let Some(signal) = signals.recv().await else { return std::future::pending().await };
        let (delay, grace) = (format_duration(times.delay), format_duration(times.grace));
        self.0.send_replace(Phase::Unready);
        tracing::info!(
            "{signal}: unready; the ports close in {delay}, and requests then get {grace} to finish"
        );
        let drain = async {
            sleep(times.delay).await;
            self.0.send_replace(Phase::Draining);
            if timeout(times.grace, all_closed).await.is_err() {
                tracing::warn!("--shutdown-grace is over, so the connections that remain are cut");
            }
        };
        select! {
            () = drain => {}
            Some(signal) = signals.recv() => {
                tracing::warn!("{signal}, a second signal: the connections that remain are cut");
            }
        }
    }
}

/// Forwards SIGHUP to `reload`. The returned channel receives the name of each signal that asks the server to
/// stop.
#[cfg(unix)]
pub fn listen_for_signals(reload: Sender<()>) -> io::Result<UnboundedReceiver<&'static str>> {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

    let mut signals = signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGTERM])?;
    let (stop, stops) = unbounded_channel();
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        for signal in signals.forever() {
            // A send fails only when the server is about to exit, so the failure is ignored.
            let _is_received = match signal {
                SIGHUP => reload.send(()).is_ok(),
                SIGINT => stop.send("SIGINT").is_ok(),
                _ => stop.send("SIGTERM").is_ok(),
            };
        }
    })?;
    Ok(stops)
}

/// Other systems get no signal handling, so a stop request ends the process at once.
#[cfg(not(unix))]
pub fn listen_for_signals(_: Sender<()>) -> io::Result<UnboundedReceiver<&'static str>> {
    Ok(unbounded_channel().1)
}

/// Sends Redis the usage that rules with `sync` have admitted and not yet reported.
pub fn flush_usage(stores: &Stores) {
    if let Some(redis) = &stores.redis
        && let Err(error) = redis.flush()
    {
        tracing::warn!("{error}: {} units may go uncounted", redis.unacknowledged_units());
    }
}
