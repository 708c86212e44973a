//! 256 tasks that call the library, with keys drawn at random. With no HTTP to pay for, one core of callers can
//! keep Redis busy, as a fleet would.

use std::hash::{BuildHasher, RandomState};
use std::thread;
use std::time::{Duration, Instant};

use ropeline::{Cost, Limit, Limiter, RedisStore};
use testbed::PATIENCE;
use tokio::runtime::Builder;
use tokio::task::JoinSet;

use super::peer::Peer;
use super::{
    CONNECTIONS, DAILY, HOT_DAILY, MANY_KEYS, PEER_REQUESTS, WARMING_TURNS, cpu_per_decision,
    pin_this_thread, rate_row, redis_on,
};
use crate::Settings;
use crate::row::{Row, interleave};
use crate::server::{LOAD_CORE, SERVER_CORE, TURN};

pub fn rows(settings: &Settings) -> [Row; 2] {
    let row = |name, least, daily, keys| {
        let costs = thread::scope(|scope| scope.spawn(|| redis_cpu(settings, daily, keys)).join().unwrap());
        rate_row(name, least, &costs)
    };
    [
        row("through the library, 100,000 keys", 2.5, DAILY, MANY_KEYS),
        row("through the library, one hot key", 10.0, HOT_DAILY, 1),
    ]
}

fn redis_cpu(settings: &Settings, daily: u64, keys: u32) -> Vec<(f64, f64)> {
    pin_this_thread(LOAD_CORE);
    let runtime = Builder::new_current_thread().build().unwrap();
    let (redis, peer) = (redis_on(SERVER_CORE), Peer::allowing(daily));
    let store = RedisStore::builder(&redis.url()).timeout(PATIENCE).build().unwrap();
    let limiter = Limiter::builder(format!("{daily}/d").parse::<Limit>().unwrap()).store(store).build();
    if keys > 1 {
        runtime.block_on(load(&limiter, keys, WARMING_TURNS * TURN));
        peer.cpu_under_load(keys, CONNECTIONS, WARMING_TURNS * PEER_REQUESTS);
    }
    interleave(
        settings.rounds,
        || cpu_per_decision(&redis, || runtime.block_on(load(&limiter, keys, TURN))),
        || peer.cpu_under_load(keys, CONNECTIONS, PEER_REQUESTS),
    )
}

/// Tells how many requests were admitted, which must be all.
async fn load(limiter: &Limiter, keys: u32, time: Duration) -> u64 {
    let end = Instant::now() + time;
    let caller = |limiter: Limiter| async move {
        let (random, mut admitted) = (RandomState::new(), 0);
        while Instant::now() < end {
            let key = format!("user-{}", random.hash_one(admitted) % u64::from(keys));
            let decision = limiter.check_async(&key, &Cost::default()).await;
            assert!(decision.is_allowed() && !decision.is_degraded(), "Redis did not admit a request");
            admitted += 1;
        }
        admitted
    };
    let callers: JoinSet<u64> = (0..CONNECTIONS).map(|_| caller(limiter.clone())).collect();
    callers.join_all().await.into_iter().sum()
}
