//! The way to Redis, whether it is one server, a primary found through Sentinel, or a Cluster.
//!
//! [`eval`] takes a call along [`routes`], which [`discovery`] keeps current, to a [`node`], which keeps a
//! [`connection`] and knows whether its server is up. The `redis` crate only speaks the protocol: its own
//! clients for Sentinel and Cluster resend calls that may have run, which would charge twice.

mod connection;
mod discovery;
mod eval;
mod failure;
mod node;
mod routes;
#[cfg(test)]
mod tests;
mod url;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::task::JoinSet;

use self::connection::Dialer;
use self::eval::Script;
use self::routes::Routes;
use self::url::{Layout, Url};
use crate::error::StoreError;
use crate::tls::tls_client;

/// The least time that a step of background work is given, however short the calls' timeout.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Options {
    pub timeout: Duration,
    pub ca_pem: Option<Vec<u8>>,
    /// Must do all its writes last, and return a string, also for no keys and an empty argument.
    pub script: &'static str,
}

/// Shown as its URL, without the password. Its tasks end when the last clone is dropped.
#[derive(Clone)]
pub(super) struct Link {
    routes: Arc<Routes>,
    _discovery: Arc<JoinSet<()>>,
}

struct Settings {
    url: Url,
    dialer: Dialer,
    script: Script,
    timeout: Duration,
    runtime: Handle,
}

impl Link {
    /// Connects in the background, so it fails only for a bad URL or CA.
    pub fn start(url: &str, options: Options, runtime: &Handle) -> Result<Self, StoreError> {
        let Options { timeout, ca_pem, script } = options;
        let url = Url::parse(url).map_err(|why| StoreError::not_run(format_args!("bad Redis URL: {why}")))?;
        if ca_pem.is_some() && !url.uses_tls() {
            return Err(StoreError::not_run(
                "a CA is given, but the URL asks for no TLS: start it with rediss",
            ));
        }
        let tls = url.uses_tls().then(|| tls_client(ca_pem.as_deref()).map(Into::into)).transpose();
        let tls =
            tls.map_err(|why| StoreError::not_run(format_args!("cannot set up TLS for Redis: {why}")))?;
        let dialer = Dialer { tls, patience: timeout.max(PATIENCE) };
        let settings =
            Settings { url, dialer, script: Script::new(script), timeout, runtime: runtime.clone() };

        let routes = Arc::new(Routes::new(Arc::new(settings)));
        let mut discovery = JoinSet::new();
        match &routes.settings.url {
            Url { layout: Layout::Single, addresses, .. } => {
                routes.set(addresses.iter().map(|address| (0..=0, address.clone())).collect());
            }
            _ => drop(discovery.spawn_on(discovery::follow(Arc::clone(&routes)), runtime)),
        }
        Ok(Self { routes, _discovery: Arc::new(discovery) })
    }

    pub fn is_cluster(&self) -> bool {
        matches!(self.routes.settings.url.layout, Layout::Cluster)
    }

    /// Always 0 off Cluster.
    pub fn slot_of(&self, key: &[u8]) -> u16 {
        if self.is_cluster() { routes::cluster_slot(key) } else { 0 }
    }

    /// Fails at once while the slot's server is known to be down.
    pub fn check_up(&self, slot: u16) -> Result<(), StoreError> {
        self.routes.check_up(slot)
    }

    /// Whether every primary is connected and in use.
    pub fn is_up(&self) -> bool {
        self.routes.is_up()
    }

    /// Runs the script at most once, within the timeout. The keys must all be in `slot`.
    ///
    /// An error that has not run, while [`check_up`](Self::check_up) passes, means that the slot is moving
    /// between nodes. A call with a single key is served even then.
    pub async fn eval(&self, slot: u16, keys: &[Vec<u8>], argument: &[u8]) -> Result<Vec<u8>, StoreError> {
        eval::eval(&self.routes, slot, keys, argument).await
    }
}

impl fmt::Display for Link {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.routes.settings.url.fmt(out)
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}
