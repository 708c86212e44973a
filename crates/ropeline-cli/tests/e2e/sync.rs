//! Three real nodes that share a synced rule. `--nocapture` shows the figures.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use testbed::Redis;
use tokio::task::JoinSet;

use crate::support::{Client, Server, full, request};

const NODES: u64 = 3;
const CONNECTIONS_PER_NODE: u64 = 4;
const DRIFT: u64 = 10;

struct Flood {
    took: Duration,
    /// The `time_ms` of each request that was allowed, in order.
    admissions: Vec<u64>,
    script_calls: u64,
}

impl Flood {
    /// Sends so many requests, over `duration` if the machine can keep up.
    async fn against(limit: &str, requests: u64, duration: Duration) -> Self {
        let redis = Redis::start();
        let policy =
            format!("rules: [{{ name: site, key: [], limits: [{limit}], sync: {{ drift: {DRIFT} }} }}]");
        let args = ["--store", &redis.url(), "--store-timeout", "30s", "--threads", "1"];
        let nodes: Vec<_> = (0..NODES).map(|_| Server::with_policy(&policy, &args)).collect();
        let (mut clients, connections) = (JoinSet::new(), NODES * CONNECTIONS_PER_NODE);
        let (each, start) = (requests.div_ceil(connections), Instant::now());
        for node in nodes.iter().cycle().take(connections as usize) {
            clients.spawn(send_paced(Client::http1(node.api()).await, each, duration / each as u32));
        }
        let mut admissions = clients.join_all().await.concat();
        admissions.sort_unstable();
        let calls =
            |command| redis.info(command)?.strip_prefix("calls=")?.split(',').next()?.parse::<u64>().ok();
        let script_calls = calls("cmdstat_evalsha").unwrap() + calls("cmdstat_eval").unwrap_or(0);
        Self { took: start.elapsed(), admissions, script_calls }
    }
}

async fn send_paced(mut client: Client, requests: u64, gap: Duration) -> Vec<u64> {
    let (mut turns, mut admissions) = (tokio::time::interval(gap), Vec::new());
    for _ in 0..requests {
        turns.tick().await;
        let json = [("content-type", "application/json")];
        let decision =
            client.send(request("POST", "/v1/check", &json, full(r#"{"attributes": {}}"#))).await.json();
        assert_eq!(decision["degraded"], false, "{decision}");
        admissions.extend(decision["time_ms"].as_u64().filter(|_| decision["allowed"] == true));
    }
    admissions
}

/// The period is so long that the figures do not depend on the machine's speed.
#[tokio::test]
async fn a_tenfold_flood_uses_the_limit_stays_within_the_bound_and_spares_redis() {
    let flood = Flood::against("1000/366d", 10_000, Duration::from_secs(1)).await;
    let (admitted, calls) = (flood.admissions.len() as u64, flood.script_calls);
    println!("{admitted} admitted and {calls} calls in {:?}", flood.took);
    assert!((990..=1000 + NODES * DRIFT).contains(&admitted), "{admitted}");
    // On a machine that falls behind, each node goes on refreshing its view ten times a second.
    let overtime = flood.took.saturating_sub(Duration::from_secs(1));
    assert!(calls <= 300 + NODES * overtime.as_millis() as u64 / 100, "{calls} in {:?}", flood.took);
}

#[tokio::test]
async fn the_bound_holds_in_every_window() {
    // A second to spare, in case the machine stalls for a whole window.
    let flood =
        Flood::against("{ rate: 100/s, algorithm: fixed_window }", 4_000, Duration::from_secs(4)).await;
    let mut windows = BTreeMap::<u64, u64>::new();
    flood.admissions.iter().for_each(|time_ms| *windows.entry(time_ms / 1000).or_default() += 1);
    let fullest = windows.values().copied().max().unwrap();
    println!("{:?} admitted", windows.values());
    assert!(windows.len() >= 3 && (99..=100 + NODES * DRIFT).contains(&fullest), "{windows:?}");
}
