//! Keeps the routes current, by asking a Sentinel or a Cluster node again and again.
//!
//! Waiting for an error would not do: after a failover, the old primary can accept writes for seconds.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use redis::Value;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::Settings;
use super::connection::Connection;
use super::failure::{Failure, within};
use super::routes::{Map, Routes};
use super::url::{Address, Layout};
use crate::error::StoreError;

const ASK_EVERY: Duration = Duration::from_millis(250);
/// A healthy Cluster redirects calls by itself, and its map is long.
const ASK_HEALTHY_CLUSTER_EVERY: Duration = Duration::from_secs(1);
/// How long a server may keep silent before the next is asked as well.
const HEAD_START: Duration = Duration::from_millis(30);

/// A server that has answered, and so is asked next time.
struct Guide {
    address: Address,
    connection: Connection,
}

pub(super) async fn follow(routes: Arc<Routes>) {
    let (settings, url) = (&routes.settings, &routes.settings.url);
    let is_cluster = matches!(url.layout, Layout::Cluster);
    let (mut guide, mut is_lost) = (None::<Guide>, false);
    for round in 0_usize.. {
        // While a server is down each round asks another guide, in case one is cut off from the news.
        let mut answer = None;
        if let Some(guide) = guide.take().filter(|_| routes.is_up()) {
            answer = guide.ask(settings).await.ok();
        }
        let answer = match answer {
            Some(answer) => Ok(answer),
            None => {
                let mut addresses = VecDeque::from(url.addresses.clone());
                if is_cluster {
                    addresses.extend(routes.primaries().into_iter().filter(|it| !url.addresses.contains(it)));
                }
                addresses.rotate_left(round % addresses.len());
                first_answer(addresses, settings).await
            }
        };
        let was_lost = std::mem::replace(&mut is_lost, answer.is_err());
        match answer {
            Ok((answered, map)) => {
                if was_lost {
                    tracing::info!("{url} says where its primaries are");
                }
                guide = Some(answered);
                routes.set(map);
            }
            Err(cause) => {
                let message = format!("{url} does not say where its primaries are: {cause}");
                if !was_lost {
                    tracing::warn!("{message}");
                }
                routes.set_failure(StoreError::not_run(message));
            }
        }
        let pause = if is_cluster && routes.is_up() { ASK_HEALTHY_CLUSTER_EVERY } else { ASK_EVERY };
        sleep(HEAD_START).await;
        let _ = timeout(pause - HEAD_START, routes.stale.notified()).await;
    }
}

async fn first_answer(
    mut addresses: VecDeque<Address>,
    settings: &Arc<Settings>,
) -> Result<(Guide, Map), String> {
    let (mut attempts, mut cause) = (JoinSet::new(), String::new());
    loop {
        if let Some(address) = addresses.pop_front() {
            let settings = Arc::clone(settings);
            attempts.spawn(async move {
                Guide::ask_anew(&address, &settings).await.map_err(|failure| format!("{address}: {failure}"))
            });
        }
        match timeout(HEAD_START, attempts.join_next()).await {
            Ok(Some(Ok(Ok(answer)))) => return Ok(answer),
            Ok(Some(Ok(Err(failure)))) => cause = failure,
            Ok(None) => return Err(cause),
            Ok(Some(Err(_))) | Err(_) => {}
        }
    }
}

impl Guide {
    async fn ask_anew(address: &Address, settings: &Settings) -> Result<(Self, Map), Failure> {
        let login = match &settings.url.layout {
            Layout::Sentinel { login, .. } => login,
            _ => &settings.url.login,
        };
        let connection = settings.dialer.dial(address, login).await?;
        Self { address: address.clone(), connection }.ask(settings).await
    }

    async fn ask(mut self, settings: &Settings) -> Result<(Self, Map), Failure> {
        let map = match &settings.url.layout {
            Layout::Sentinel { master, .. } => within(settings.dialer.patience, self.primary(master)).await?,
            _ => within(settings.dialer.patience, self.slots()).await?,
        };
        Ok((self, map))
    }

    async fn primary(&mut self, master: &str) -> Result<Map, Failure> {
        let reply =
            self.connection.send(redis::cmd("SENTINEL").arg("get-master-addr-by-name").arg(master)).await?;
        let (host, port): (String, u16) = redis::from_redis_value(reply)
            .map_err(|_| Failure::Broken("this Sentinel watches no primary of that name".into()))?;
        Ok(vec![(0..=0, self.address.neighbour(&host, port))])
    }

    async fn slots(&mut self) -> Result<Map, Failure> {
        let reply = self.connection.send(redis::cmd("CLUSTER").arg("SLOTS")).await?;
        let number = |value: &Value| redis::from_redis_value_ref::<u16>(value).ok();
        let run = |run: &Value| {
            let [first, last, primary, ..] = run.as_sequence()? else { return None };
            let [host, port, ..] = primary.as_sequence()? else { return None };
            let host: Option<String> = redis::from_redis_value_ref(host).ok()?;
            Some((
                number(first)?..=number(last)?,
                self.address.neighbour(&host.unwrap_or_default(), number(port)?),
            ))
        };
        let map: Map = reply.as_sequence().unwrap_or_default().iter().filter_map(run).collect();
        if map.is_empty() { Err(Failure::Broken("this node knows of no slots".into())) } else { Ok(map) }
    }
}
