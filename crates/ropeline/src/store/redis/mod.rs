//! The shared store: counters in Redis, decided by one script on Redis's clock.
//!
//! A call goes from [`exact`] into one of the [`lanes`], leaves in a [`batch`] with the calls that were
//! waiting beside it, and reaches Redis over the [`link`].

mod batch;
mod exact;
mod keys;
mod lanes;
mod link;
mod spanning;
mod stored;

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io, thread};

use tokio::runtime::Handle;
use tokio::sync::oneshot;

use self::exact::Exact;
use self::keys::Keys;
use self::lanes::Lanes;
use self::link::Link;
use super::memory::MemoryStore;
use super::synced::{Drivers, Synced};
use super::{Call, Reply, Store, StoreError};
use crate::clock::Clock;

/// Keeps counters in Redis or Valkey, so that a fleet shares one limit. Clones share the connections.
///
/// It connects in the background, on a thread of its own, and so works with any async runtime or none.
/// While Redis is away, each rule's `on_store_error` decides.
///
/// ```no_run
/// use ropeline::{Limit, Limiter, RedisStore};
///
/// let store = RedisStore::open("redis://127.0.0.1:6379")?;
/// let limiter = Limiter::builder("100/min".parse::<Limit>()?).store(store).build();
/// if limiter.check("user-7").is_allowed() {
///     // ...
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct RedisStore {
    exact: Exact,
    drivers: Arc<Drivers>,
    /// The thread ends when the last of these is dropped.
    _thread: Arc<oneshot::Sender<()>>,
}

impl RedisStore {
    /// A store with the default settings. It does not wait for Redis, and so does not fail if Redis is down.
    pub fn open(url: &str) -> Result<Self, StoreError> {
        Self::builder(url).build()
    }

    /// Starts from a `redis://`, `rediss://`, `redis+unix://`, `redis+sentinel://` or `redis+cluster://` URL.
    pub fn builder(url: &str) -> RedisStoreBuilder {
        RedisStoreBuilder {
            url: url.into(),
            namespace: "ropeline".into(),
            timeout: Duration::from_millis(100),
            ca_pem: None,
        }
    }

    /// Whether Redis is in reach, as far as is known.
    pub fn is_up(&self) -> bool {
        self.exact.lanes.link.is_up()
    }

    /// How many calls have failed.
    pub fn errors(&self) -> u64 {
        self.exact.errors()
    }

    /// Reports the usage that rules with `sync` still hold, and blocks until Redis has it: call it before
    /// the process exits. Dropping a limiter's last clone does the same, but cannot tell you if it failed.
    pub fn flush(&self) -> Result<(), StoreError> {
        self.drivers.flush()
    }

    /// The units that rules with `sync` have admitted, and that are yet to be reported or acknowledged.
    pub fn unacknowledged_units(&self) -> u64 {
        self.drivers.unacknowledged()
    }

    /// The store as one limiter uses it: with views of its own, which count against `memory`.
    pub(crate) fn synced(&self, clock: Clock, memory: MemoryStore) -> Synced {
        self.drivers.start(self.exact.clone(), Arc::new(self.clone()), clock, memory)
    }
}

impl Store for RedisStore {
    fn run<'a>(&'a self, call: &'a Call) -> Reply<'a> {
        self.exact.run(call)
    }
}

/// Shows the URL, without its password.
impl fmt::Display for RedisStore {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.exact.lanes.link)
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "RedisStore({self})")
    }
}

/// Chooses a [`RedisStore`]'s settings.
#[must_use]
pub struct RedisStoreBuilder {
    url: String,
    namespace: String,
    timeout: Duration,
    ca_pem: Option<Vec<u8>>,
}

impl RedisStoreBuilder {
    /// What every key starts with; `ropeline` by default. Nodes share counters only within a namespace.
    pub fn namespace(self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self }
    }

    /// The longest that a request waits for Redis; 100 ms by default, and a day at the most.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.min(Duration::from_hours(24)), ..self }
    }

    /// The certificates, in PEM form, of a private authority to trust for TLS.
    pub fn ca_pem(self, pem: impl Into<Vec<u8>>) -> Self {
        Self { ca_pem: Some(pem.into()), ..self }
    }

    /// Makes the store, without waiting for Redis. It fails if a setting is not valid.
    pub fn build(self) -> Result<RedisStore, StoreError> {
        let keys = Keys::under(&self.namespace)?;
        let (runtime, thread) =
            start_thread().map_err(|error| StoreError::not_run(format!("cannot start a thread: {error}")))?;
        let options = link::Options { timeout: self.timeout, ca_pem: self.ca_pem, script: batch::SCRIPT };
        let link = Link::start(&self.url, options, &runtime)?;
        Ok(RedisStore {
            exact: Exact::new(Lanes::new(link, keys, runtime), self.timeout),
            drivers: Arc::default(),
            _thread: Arc::new(thread),
        })
    }
}

impl fmt::Debug for RedisStoreBuilder {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("RedisStoreBuilder").field("namespace", &self.namespace).finish_non_exhaustive()
    }
}

/// A runtime on a new thread, which runs until the sender is dropped.
fn start_thread() -> io::Result<(Handle, oneshot::Sender<()>)> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (handle, (keep_running, stop)) = (runtime.handle().clone(), oneshot::channel());
    thread::Builder::new().name("ropeline-redis".into()).spawn(move || drop(runtime.block_on(stop)))?;
    Ok((handle, keep_running))
}
