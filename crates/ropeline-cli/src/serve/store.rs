//! Where the counters live: the flags, and the limiter that they describe.

use std::path::{Path, PathBuf};
use std::{fs, time::Duration};

use bytesize::MIB;
use clap::value_parser;
use ropeline::{Limiter, LimiterBuilder, MemoryStore, Policy, RedisStore};

use super::flag_values::{size, timeout};
use super::state::{SavedExceptions, Saver, State, StateArgs};
use crate::UsageError;

#[derive(clap::Args)]
pub struct StoreArgs {
    /// Where the counters live: `memory`, or a URL such as redis://HOST:6379, rediss://HOST,
    /// redis+unix:///PATH, redis+sentinel://HOST,HOST/MASTER or redis+cluster://HOST,HOST; valkey may
    /// stand in place of redis
    #[arg(long, env = "ROPELINE_STORE", default_value = "memory", hide_env_values = true)]
    store: String,

    /// How long a request may wait for Redis
    #[arg(long, env = "ROPELINE_STORE_TIMEOUT", value_name = "TIME")]
    #[arg(default_value = "100ms", value_parser = timeout)]
    store_timeout: Duration,

    /// A PEM file of certificates to trust, besides the system's, for a rediss URL
    #[arg(long, env = "ROPELINE_STORE_CA", value_name = "FILE")]
    store_ca: Option<PathBuf>,

    /// A PEM file with the client certificate to show Redis, and any intermediates
    #[arg(long, env = "ROPELINE_STORE_CERT", value_name = "FILE", requires = "store_key")]
    store_cert: Option<PathBuf>,

    /// A PEM file with the private key of --store-cert
    #[arg(long, env = "ROPELINE_STORE_KEY", value_name = "FILE", requires = "store_cert")]
    store_key: Option<PathBuf>,

    /// What every key in Redis starts with
    #[arg(long, env = "ROPELINE_NAMESPACE", value_name = "NAME", default_value = "ropeline")]
    namespace: String,

    /// The size of the fleet; while Redis is down, this node admits 1/N of each limit
    #[arg(long, env = "ROPELINE_NODES", value_name = "N")]
    #[arg(default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    nodes: u32,

    /// The most memory that counters may take in this process
    #[arg(long, env = "ROPELINE_MAX_MEMORY", value_name = "SIZE")]
    #[arg(default_value = "256MiB", value_parser = |text: &str| size(text, MIB, 1 << 40))]
    max_memory: usize,

    #[command(flatten)]
    state: StateArgs,
}

#[derive(Clone)]
pub struct Stores {
    /// With Redis, this holds the local state of rules with `sync`, and the fallback counters used during an
    /// outage.
    pub memory: MemoryStore,
    pub redis: Option<RedisStore>,
    /// With `--state-dir`, this keeps the memory store on disk.
    pub saver: Option<Saver>,
}

impl StoreArgs {
    /// Builds the limiter without waiting for Redis, so that the server can start while Redis is down.
    pub fn open(&self, policy: Policy) -> anyhow::Result<(LimiterBuilder, Stores, SavedExceptions)> {
        let State { memory, saver, exceptions } = self.state.open(self.is_memory(), self.max_memory)?;
        let redis = if self.is_memory() { None } else { Some(self.redis()?) };
        let builder = match &redis {
            None => Limiter::builder(policy).store(memory.clone()),
            Some(redis) => Limiter::builder(policy).store(redis.clone()).fallback(memory.clone(), self.nodes),
        };
        Ok((builder, Stores { memory, redis, saver }, exceptions))
    }

    /// How long a decision may wait for the store.
    pub fn longest_wait(&self) -> Duration {
        if self.is_memory() { Duration::ZERO } else { self.store_timeout }
    }

    fn is_memory(&self) -> bool {
        self.store.trim().eq_ignore_ascii_case("memory")
    }

    fn redis(&self) -> Result<RedisStore, UsageError> {
        if !self.store.contains("://") {
            return Err(UsageError(
                "--store must be `memory` or a URL such as redis://127.0.0.1:6379".into(),
            ));
        }
        let mut builder =
            RedisStore::builder(&self.store).namespace(&self.namespace).timeout(self.store_timeout);
        if let Some(file) = &self.store_ca {
            builder = builder.ca_pem(read("--store-ca", file)?);
        }
        if let (Some(chain), Some(key)) = (&self.store_cert, &self.store_key) {
            builder = builder.client_cert_pem(read("--store-cert", chain)?, read("--store-key", key)?);
        }
        builder.build().map_err(|error| UsageError(format!("cannot use --store: {error}")))
    }
}

fn read(flag: &str, file: &Path) -> Result<Vec<u8>, UsageError> {
    fs::read(file).map_err(|error| UsageError(format!("cannot read {flag} {}: {error}", file.display())))
}
