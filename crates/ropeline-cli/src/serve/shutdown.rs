//! The way out: turn unready, stop accepting, finish what has begun, and report usage.

use std::time::Duration;

use humantime::format_duration;
use tokio::{
    select,
    sync::{mpsc::UnboundedReceiver, watch},
    time::{sleep, timeout},
};

use super::{store::Stores, values};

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
        values::timeout(text)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    #[default]
    Serving,
    /// Still serving, but health checks say to go elsewhere.
    Unready,
    /// The ports are closed, and each connection closes once it is idle.
    Draining,
}

/// A [`Phase`] to read or wait for. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Lifecycle(watch::Sender<Phase>);

impl Lifecycle {
    pub fn is_ready(&self) -> bool {
        *self.0.borrow() == Phase::Serving
    }

    pub async fn reached(&self, phase: Phase) {
        let _ = self.0.subscribe().wait_for(|now| *now >= phase).await;
    }

    /// Follows `leader` to its last phase.
    pub async fn follow(self, leader: Self) {
        for phase in [Phase::Unready, Phase::Draining] {
            leader.reached(phase).await;
            self.0.send_replace(phase);
        }
    }

    /// Waits for a signal, and then leads through the phases. A second signal ends the waiting.
    pub async fn lead(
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

/// Gives Redis the usage that rules with `sync` still hold.
pub fn report_usage(stores: &Stores) {
    if let Some(redis) = &stores.redis
        && let Err(error) = redis.flush()
    {
        tracing::warn!("{error}: {} units may go uncounted", redis.unacknowledged_units());
    }
}
