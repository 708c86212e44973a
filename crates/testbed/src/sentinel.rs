use std::collections::HashMap;

use crate::{Redis, wait_until};

/// A primary and its replica, watched by one Sentinel.
#[derive(Debug)]
pub struct Sentinel {
    pub sentinel: Redis,
    /// The server that starts as the primary.
    pub primary: Redis,
    /// The server that starts as the replica.
    pub replica: Redis,
}

impl Sentinel {
    /// The name under which Sentinel knows the primary.
    pub const MASTER: &str = "limits";

    /// Returns once a failover is possible.
    pub fn start() -> Self {
        let primary = Redis::start();
        let port = primary.address().port();
        let replica = Redis::with(&["--replicaof", "127.0.0.1", &port.to_string()]);
        wait_until("the replica is in step", || replica.info("master_link_status").as_deref() == Some("up"));

        let name = Self::MASTER;
        let config = format!(
            "sentinel monitor {name} 127.0.0.1 {port} 1\n\
             sentinel down-after-milliseconds {name} 2000\n\
             sentinel failover-timeout {name} 5000\n"
        );
        let sentinel = Redis::configured(&config, &["--sentinel"]);
        wait_until("Sentinel knows the replica", || {
            let replicas: Vec<HashMap<String, String>> = sentinel.query(&["SENTINEL", "REPLICAS", name]);
            replicas
                .iter()
                .any(|replica| replica["flags"] == "slave" && replica["master-link-status"] == "ok")
        });
        Self { sentinel, primary, replica }
    }

    pub fn url(&self) -> String {
        format!("redis+sentinel://{}/{}", self.sentinel.address(), Self::MASTER)
    }
}
