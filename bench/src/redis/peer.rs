//! A Redis that runs `gcra.lua`.

use redis::Cmd;
use testbed::Redis;

use super::{cpu_per_decision, redis_on};
use crate::server::{LOAD_CORE, SERVER_CORE, output_of, pinned};

pub const NAME: &str = "one `EVALSHA` each";
const DAY_MICROS: u64 = 86_400_000_000;

pub struct Peer {
    pub redis: Redis,
    hash: String,
    arguments: [String; 2],
}

impl Peer {
    pub fn allowing(daily: u64) -> Self {
        let redis = redis_on(SERVER_CORE);
        let hash = redis.query(&["SCRIPT", "LOAD", include_str!("gcra.lua")]);
        Self { redis, hash, arguments: [DAY_MICROS / daily, DAY_MICROS].map(|micros| micros.to_string()) }
    }

    /// Its reply is whether the request is admitted.
    pub fn check(&self, key: &str) -> Cmd {
        let mut command = redis::cmd("EVALSHA");
        command.arg(&self.hash).arg(1).arg(key).arg(&self.arguments);
        command
    }

    /// Redis's CPU seconds for each decision, with `redis-benchmark` drawing from so many keys.
    pub fn cpu_under_load(&self, keys: u32, connections: u32, requests: u32) -> f64 {
        self.redis.command(&["CONFIG", "RESETSTAT"]);
        let mut load = pinned(LOAD_CORE, "redis-benchmark");
        load.args(["-q", "-h", "127.0.0.1", "-p", &self.redis.address().port().to_string()]);
        load.args(["-c", &connections.to_string(), "-n", &requests.to_string(), "-r", &keys.to_string()]);
        load.args(["EVALSHA", &self.hash, "1", "user-__rand_int__"]).args(&self.arguments);
        let cpu = cpu_per_decision(&self.redis, || {
            output_of(&mut load);
            requests.into()
        });
        let writes = self.redis.info("cmdstat_set").unwrap_or_default();
        assert!(writes.starts_with(&format!("calls={requests},")), "the peer did not admit all: {writes}");
        cpu
    }
}
