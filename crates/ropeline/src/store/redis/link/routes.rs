//! Which server has which slot. Off Cluster there is one slot.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use tokio::sync::{Notify, watch};

use super::Settings;
use super::node::Node;
use super::url::{Address, Layout};
use crate::error::StoreError;

const CLUSTER_SLOTS: u16 = 16_384;

/// Runs of slots, each with its primary.
pub(super) type Map = Vec<(RangeInclusive<u16>, Address)>;

pub(super) struct Routes {
    pub settings: Arc<Settings>,
    table: watch::Sender<Table>,
    /// Rung when the table is known to be out of date.
    pub stale: Notify,
}

#[derive(Default)]
struct Table {
    /// By slot. Empty until the first map comes.
    owners: Vec<Option<Arc<Node>>>,
    nodes: HashMap<Address, Arc<Node>>,
    /// The nodes that owned a slot in the last map. Any other is known from a redirection.
    primaries: HashSet<Address>,
    /// Why there is no map yet.
    failure: Option<StoreError>,
}

impl Routes {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { settings, table: watch::Sender::default(), stale: Notify::new() }
    }

    pub fn is_up(&self) -> bool {
        let table = self.table.borrow();
        let is_up = |address| table.nodes.get(address).is_some_and(|node| node.is_up());
        !table.primaries.is_empty() && table.primaries.iter().all(is_up)
    }

    pub fn check_up(&self, slot: u16) -> Result<(), StoreError> {
        self.table.borrow().owner(slot)?.map_or(Ok(()), |node| node.check_up())
    }

    pub fn primaries(&self) -> Vec<Address> {
        self.table.borrow().primaries.iter().cloned().collect()
    }

    /// Waits only for the first map.
    pub async fn owner(&self, slot: u16) -> Result<Arc<Node>, StoreError> {
        let mut table = self.table.subscribe();
        loop {
            if let Some(node) = table.borrow_and_update().owner(slot)? {
                return Ok(Arc::clone(node));
            }
            let _ = table.changed().await;
        }
    }

    /// The node at `address`, which from now on owns `slot` if one is given.
    pub fn redirect(&self, address: &Address, slot: Option<u16>) -> Arc<Node> {
        let known = self.table.borrow().nodes.get(address).cloned();
        let mut node = known.unwrap_or_else(|| Node::start(address.clone(), &self.settings));
        self.table.send_modify(|table| {
            node = Arc::clone(table.nodes.entry(address.clone()).or_insert_with(|| Arc::clone(&node)));
            if let Some(owner) = slot.and_then(|slot| table.owners.get_mut(usize::from(slot))) {
                *owner = Some(Arc::clone(&node));
            }
        });
        node
    }

    /// Asks for a new map, and waits for the next change.
    pub async fn refresh(&self) {
        let mut table = self.table.subscribe();
        self.stale.notify_one();
        let _ = table.changed().await;
    }

    pub fn set(&self, map: Map) {
        let slots = if matches!(self.settings.url.layout, Layout::Cluster) { CLUSTER_SLOTS } else { 1 };
        let primaries: HashSet<_> = map.iter().map(|(_, address)| address.clone()).collect();
        self.table.send_modify(|table| {
            // A node that is importing its first slot is on no map yet.
            let is_importing =
                |node: &Node| !table.primaries.contains(node.address()) && node.check_up().is_ok();
            table.nodes.retain(|address, node| primaries.contains(address) || is_importing(node));
            table.primaries = primaries;
            table.owners = vec![None; slots.into()];
            for (run, address) in map {
                let start = |address: &Address| Node::start(address.clone(), &self.settings);
                let node = table.nodes.entry(address).or_insert_with_key(start);
                let run = usize::from(*run.start())..=usize::from(*run.end());
                table.owners.get_mut(run).unwrap_or_default().fill(Some(Arc::clone(node)));
            }
        });
    }

    /// An earlier map stays in use: its servers may well be up.
    pub fn set_failure(&self, failure: StoreError) {
        self.table.send_modify(|table| table.failure = Some(failure));
    }
}

impl Table {
    /// `None` while the first map is still being asked for.
    fn owner(&self, slot: u16) -> Result<Option<&Arc<Node>>, StoreError> {
        match self.owners.get(usize::from(slot)) {
            Some(Some(node)) => Ok(Some(node)),
            Some(None) => Err(StoreError::not_run(format_args!("no node of the Cluster serves slot {slot}"))),
            None => self.failure.clone().map_or(Ok(None), Err),
        }
    }
}

/// The slot of a key: that of the text between its first braces if there is any, else of all of it.
pub(super) fn cluster_slot(key: &[u8]) -> u16 {
    let tag = memchr::memchr(b'{', key).and_then(|open| {
        let rest = &key[open + 1..];
        Some(&rest[..memchr::memchr(b'}', rest).filter(|length| *length > 0)?])
    });
    crc16::State::<crc16::XMODEM>::calculate(tag.unwrap_or(key)) % CLUSTER_SLOTS
}
