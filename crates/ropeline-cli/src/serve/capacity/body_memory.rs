//! `--max-body-memory`: the memory of the bodies that are held whole, so that rules can read them.
//!
//! Unlike the other bounds, this one caps a client, at half. A body that has arrived cannot give way, since its
//! request may be with the upstream already, so one client could otherwise keep it all.

use std::{
    collections::BTreeMap,
    future::pending,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use foldhash::HashMap;
use tokio::sync::oneshot;

use crate::serve::holder::Holder;
use crate::serve::observe::Resource;

/// Bodies that only shadow rules read get this fraction on top, so that they never take room from the others.
const SHADOW_ONE_IN: usize = 4;

#[derive(Clone)]
pub struct BodyMemory {
    pub enforced: Arc<Budget>,
    pub shadow: Arc<Budget>,
}

impl BodyMemory {
    pub fn new(bytes: usize) -> Self {
        let budget = |bytes, is_shadow| Arc::new(Budget { bytes, is_shadow, ledger: Mutex::default() });
        Self { enforced: budget(bytes, false), shadow: budget(bytes / SHADOW_ONE_IN, true) }
    }
}

pub struct Budget {
    bytes: usize,
    /// A shadow's body is forwarded whatever happens, so giving way would free nothing.
    is_shadow: bool,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    used: usize,
    holders: HashMap<Holder, Holding>,
    next_serial: u64,
}

#[derive(Default)]
struct Holding {
    bytes: usize,
    entries: BTreeMap<u64, Entry>,
}

struct Entry {
    bytes: usize,
    /// It is there while the body is arriving, and tells its reader to give way.
    displace: Option<oneshot::Sender<()>>,
}

impl Budget {
    /// The most that one client may hold.
    pub fn share(&self) -> usize {
        self.bytes / 2
    }

    /// Opens an empty reservation.
    pub fn reserve(self: &Arc<Self>, holder: Holder) -> Reservation {
        let (displace, displaced) = oneshot::channel();
        let mut ledger = self.ledger();
        ledger.next_serial += 1;
        let (serial, displace) = (ledger.next_serial, Some(displace).filter(|_| !self.is_shadow));
        ledger.holders.entry(holder).or_default().entries.insert(serial, Entry { bytes: 0, displace });
        Reservation { budget: Arc::clone(self), holder, serial, displaced: Some(displaced) }
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn publish(&self, ledger: &Ledger) {
        if !self.is_shadow {
            Resource::Bodies.set_used(ledger.used);
        }
    }
}

impl Ledger {
    fn remove(&mut self, holder: Holder, serial: u64) -> Option<Entry> {
        let holding = self.holders.get_mut(&holder)?;
        let entry = holding.entries.remove(&serial)?;
        holding.bytes -= entry.bytes;
        self.used -= entry.bytes;
        if holding.entries.is_empty() {
            self.holders.remove(&holder);
        }
        Some(entry)
    }

    /// The largest unfinished body of the largest holder that has one, and holds more than `rival_bytes`.
    ///
    /// It looks at every entry. Only a body beyond the small ones has one, so the budget bounds their number.
    fn giving_way_to(&self, rival_bytes: usize) -> Option<(Holder, u64)> {
        let larger = self.holders.iter().filter(|(_, holding)| holding.bytes > rival_bytes);
        let candidates = larger.flat_map(|(holder, holding)| {
            let unfinished = holding.entries.iter().filter(|(_, entry)| entry.displace.is_some());
            unfinished.map(|(serial, entry)| ((holding.bytes, entry.bytes), (*holder, *serial)))
        });
        candidates.max().map(|(_, victim)| victim)
    }
}

/// The bytes that one body may take. Dropping it frees them.
pub struct Reservation {
    budget: Arc<Budget>,
    holder: Holder,
    serial: u64,
    displaced: Option<oneshot::Receiver<()>>,
}

impl Reservation {
    /// Adds `more` bytes, if need be at the cost of a client that would still hold more. Returns whether it could.
    pub fn grow(&mut self, more: usize) -> bool {
        let (budget, mut ledger) = (&self.budget, self.budget.ledger());
        let holding = ledger.holders.get(&self.holder).filter(|own| own.entries.contains_key(&self.serial));
        let Some(wanted) = holding.map(|holding| holding.bytes + more) else { return false };
        while wanted > budget.share() || ledger.used + more > budget.bytes {
            let victim = if wanted > budget.share() { None } else { ledger.giving_way_to(wanted) };
            let Some((holder, serial)) = victim else {
                if !budget.is_shadow {
                    Resource::Bodies.refused(self.holder);
                }
                return false;
            };
            if let Some(displace) = ledger.remove(holder, serial).and_then(|entry| entry.displace) {
                let _ = displace.send(());
            }
            Resource::Bodies.displaced(holder);
        }
        ledger.used += more;
        if let Some(holding) = ledger.holders.get_mut(&self.holder) {
            holding.bytes = wanted;
            holding.entries.entry(self.serial).and_modify(|entry| entry.bytes += more);
        }
        budget.publish(&ledger);
        true
    }

    /// Completes if the body must give way. Its bytes are another's by then, so it must be dropped at once.
    pub async fn displaced(&mut self) {
        if let Some(displaced) = &mut self.displaced {
            let must_give_way = displaced.await.is_ok();
            self.displaced = None;
            if must_give_way {
                return;
            }
        }
        pending().await
    }

    /// Says that the body has arrived, and keeps its bytes from now on. Returns `false` if it has lost them.
    pub fn settle(&mut self) -> bool {
        let mut ledger = self.budget.ledger();
        let entry = ledger.holders.get_mut(&self.holder).and_then(|own| own.entries.get_mut(&self.serial));
        entry.map(|entry| entry.displace = None).is_some()
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut ledger = self.budget.ledger();
        ledger.remove(self.holder, self.serial);
        self.budget.publish(&ledger);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn take(budget: &Arc<Budget>, client: char, bytes: usize) -> Option<Reservation> {
        let mut reservation = budget.reserve(Holder::known_by(client));
        reservation.grow(bytes).then_some(reservation)
    }

    #[test]
    fn one_client_gets_half_and_everything_is_given_back() {
        let budget = BodyMemory::new(100).enforced;
        let held = [take(&budget, 'a', 30), take(&budget, 'a', 21), take(&budget, 'a', 20)];
        assert_eq!(held.each_ref().map(Option::is_some), [true, false, true]);
        drop(held);
        assert!(budget.ledger().used == 0 && budget.ledger().holders.is_empty());
    }

    #[test]
    fn the_largest_unfinished_body_of_a_larger_holder_gives_way() {
        let budget = BodyMemory::new(100).enforced;
        let mut held = [('a', 25), ('a', 15), ('a', 10), ('b', 40), ('c', 10)]
            .map(|(by, bytes)| take(&budget, by, bytes).unwrap());
        assert!(held[0].settle());
        assert!(take(&budget, 'b', 10).is_none(), "nobody would hold more than `b`");
        let _newcomer = take(&budget, 'd', 5).unwrap();
        let displaced = held.each_mut().map(|one| one.displaced().now_or_never().is_some());
        assert_eq!(displaced, [false, true, false, false, false]);
        assert!(!held[1].grow(1) && !held[1].settle());
        assert_eq!(budget.ledger().used, 90);
    }

    #[test]
    fn shadows_take_nothing_from_the_others_or_from_each_other() {
        let memory = BodyMemory::new(400);
        let _shadows = ['a', 'b'].map(|client| take(&memory.shadow, client, 50).unwrap());
        assert!(take(&memory.shadow, 'c', 1).is_none());
        assert!(take(&memory.enforced, 'a', 200).is_some());
    }
}
