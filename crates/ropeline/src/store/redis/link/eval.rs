//! Runs the script at most once: a call is sent again only after a reply which proves that it did not run.

use std::sync::Arc;
use std::time::Duration;

use redis::{Cmd, Value};
use tokio::time::{Instant, sleep, timeout_at};

use super::failure::{Failure, Meaning, Refusal};
use super::node::Node;
use super::routes::Routes;
use super::url::Layout;
use crate::error::StoreError;

/// The wait before asking again about a slot that is between nodes.
const PAUSE: Duration = Duration::from_millis(2);
const LONGEST_TRYING: Duration = Duration::from_millis(10);
/// `MOVED`, `ASK` and `NOSCRIPT` can follow one another. More means that the nodes disagree.
const PROMPT_SENDS: usize = 4;

pub(super) struct Script {
    source: &'static str,
    hash: String,
}

impl Script {
    pub fn new(source: &'static str) -> Self {
        Self { source, hash: redis::Script::new(source).get_hash().to_owned() }
    }

    /// Also leaves the script in the server's cache.
    pub fn in_full(&self, keys: &[Vec<u8>], argument: &[u8]) -> Cmd {
        command("EVAL", self.source, keys, argument)
    }

    fn by_hash(&self, keys: &[Vec<u8>], argument: &[u8]) -> Cmd {
        command("EVALSHA", &self.hash, keys, argument)
    }
}

fn command(name: &str, script: &str, keys: &[Vec<u8>], argument: &[u8]) -> Cmd {
    let size = name.len() + script.len() + 8 + keys.iter().map(Vec::len).sum::<usize>() + argument.len();
    let mut command = Cmd::with_capacity(keys.len() + 4, size);
    command.arg(name).arg(script).arg(keys.len()).arg(keys).arg(argument);
    command
}

pub(super) async fn eval(
    routes: &Routes,
    slot: u16,
    keys: &[Vec<u8>],
    argument: &[u8],
) -> Result<Vec<u8>, StoreError> {
    let (start, timeout) = (Instant::now(), routes.settings.timeout);
    let mut call = Call {
        routes,
        slot,
        keys,
        argument,
        start,
        sends: 0,
        lacks_script: false,
        importer: None,
        awaited: None,
    };
    timeout_at(start + timeout, call.run()).await.unwrap_or_else(|_| {
        let cause = format!("Redis gave {}", Failure::Late(timeout));
        let Some(Awaited { node, was_sent }) = call.awaited else { return Err(StoreError::not_run(cause)) };
        node.report_late();
        Err(if was_sent { StoreError::new(cause) } else { StoreError::not_run(cause) })
    })
}

struct Call<'a> {
    routes: &'a Routes,
    slot: u16,
    keys: &'a [Vec<u8>],
    argument: &'a [u8],
    start: Instant,
    sends: usize,
    lacks_script: bool,
    /// The node that the slot's owner said to ask.
    importer: Option<Arc<Node>>,
    awaited: Option<Awaited>,
}

/// Who is to blame if time runs out now.
struct Awaited {
    node: Arc<Node>,
    was_sent: bool,
}

impl Call<'_> {
    async fn run(&mut self) -> Result<Vec<u8>, StoreError> {
        loop {
            let node = match &self.importer {
                Some(node) => Arc::clone(node),
                None => self.routes.owner(self.slot).await?,
            };
            let cause = match self.send(&node).await? {
                Ok(Value::BulkString(reply)) => return Ok(reply),
                Ok(_) => "the script's reply is not a string".to_owned(),
                Err(Failure::Refused(refusal)) => {
                    self.heed(&node, refusal).await?;
                    continue;
                }
                Err(failure) => failure.to_string(),
            };
            return Err(StoreError::new(format_args!("Redis at {}: {cause}", node.address())));
        }
    }

    /// The outer error means that nothing was sent.
    async fn send(&mut self, node: &Arc<Node>) -> Result<Result<Value, Failure>, StoreError> {
        let awaited = self.awaited.insert(Awaited { node: Arc::clone(node), was_sent: false });
        let mut connection = node.connection().await?;
        awaited.was_sent = true;
        let form = if self.lacks_script { Script::in_full } else { Script::by_hash };
        let command = form(&self.routes.settings.script, self.keys, self.argument);
        let reply = match self.importer {
            Some(_) => connection.send_asking(command).await,
            None => connection.send(&command).await,
        };
        self.awaited = None;
        self.sends += 1;
        Ok(reply)
    }

    /// Prepares to send again, or gives up.
    async fn heed(&mut self, node: &Node, refusal: Refusal) -> Result<(), StoreError> {
        let settings = &self.routes.settings;
        let cause = || format!("Redis at {}: {refusal}", node.address());
        match (refusal.meaning(), &settings.url.layout) {
            (Meaning::NoScript, _) if !self.lacks_script => self.lacks_script = true,
            (Meaning::Moved(host, port), Layout::Cluster) => {
                self.routes.redirect(&node.address().neighbour(host, port), Some(self.slot));
                self.importer = None;
            }
            (Meaning::Ask(host, port), Layout::Cluster) => {
                self.importer = Some(self.routes.redirect(&node.address().neighbour(host, port), None));
            }
            (Meaning::Moved(..) | Meaning::Ask(..), _) => {
                node.report_error(&"it is a node of a Cluster, so the URL must start with redis+cluster://");
                return Err(StoreError::not_run(cause()));
            }
            // While a slot moves, Redis serves several keys only if all exist on one node. For a new key
            // that lasts until the move ends, so most of the time is left for the caller to try smaller calls.
            (Meaning::TryAgain, _) if self.start.elapsed() < LONGEST_TRYING.min(settings.timeout / 4) => {
                self.importer = None;
                sleep(PAUSE).await;
            }
            (Meaning::TryAgain, _) => return Err(StoreError::not_run(cause())),
            (Meaning::Demoted, Layout::Sentinel { .. } | Layout::Cluster) => {
                node.report_unfit(refusal.clone(), self.keys.first());
                self.importer = None;
                self.routes.refresh().await;
            }
            (Meaning::Demoted | Meaning::Unfit, _) => {
                node.report_unfit(refusal.clone(), self.keys.first());
                return Err(StoreError::not_run(cause()));
            }
            (Meaning::NoScript | Meaning::Other, _) => {
                node.report_error(&refusal);
                return Err(StoreError::new(cause()));
            }
        }
        if self.sends >= PROMPT_SENDS {
            sleep(PAUSE).await;
        }
        Ok(())
    }
}
