//! One worker's part in keeping `--max-buffered`.
//!
//! A request only spends its thread's [allowance]. Whenever that runs out, and a few times a second in any
//! case, the worker audits its connections and publishes their total. A worker may use what the others leave
//! free. Once the process is over the bound, each worker that holds more than an even share retires the HTTP/2
//! connections that have grown large, which harms nobody. If that is not enough, it cuts the largest buffers of
//! its largest holder.

use std::{
    cell::RefCell,
    collections::BinaryHeap,
    rc::{Rc, Weak},
    time::Duration,
};

use foldhash::HashMap;
use slab::Slab;
use tokio::{task::spawn_local, time::timeout};

use crate::serve::{
    capacity::allowance,
    connection::{account::Account, exchange::Exchange},
    holder::Holder,
    observe::{Level, Resource},
};

const AUDIT_INTERVAL: Duration = Duration::from_millis(250);

/// However full the buffers are, a worker lets in this fraction of its share between two audits.
const LEAST_STEP_ONE_IN: usize = 32;
/// However empty they are, it lets in no more than this fraction. Bytes from the upstream reach their request a
/// few turns after they were read, so an audit can miss the latest steps.
const LARGEST_STEP_ONE_IN: usize = 8;

/// Something that holds bytes, and can be cut to free them.
pub enum Buffered {
    Request(Rc<Exchange>),
    /// What a connection holds apart from its open requests.
    Connection(Rc<Account>),
}

pub struct Buffers {
    max_bytes: usize,
    workers: usize,
    accounts: RefCell<Slab<Weak<Account>>>,
}

impl Buffers {
    pub fn start(max_bytes: usize, workers: usize) -> Rc<Self> {
        let buffers = Rc::new(Self { max_bytes, workers, accounts: RefCell::default() });
        spawn_local(Rc::clone(&buffers).keep_auditing());
        buffers
    }

    pub fn register(&self, account: Weak<Account>) -> usize {
        self.accounts.borrow_mut().insert(account)
    }

    pub fn deregister(&self, key: usize) {
        self.accounts.borrow_mut().try_remove(key);
    }

    async fn keep_auditing(self: Rc<Self>) {
        let (mut bytes, mut forwarded) = (Level::buffered_bytes(), Level::forwarded_requests());
        let share = self.max_bytes / self.workers;
        loop {
            let (mut held, mut places) = (0, 0);
            self.visit(|buffered, size| {
                held += size;
                places +=
                    usize::from(matches!(buffered, Buffered::Request(request) if request.is_forwarded()));
            });
            forwarded.publish(places);
            let mut total = bytes.publish(held);
            let excess = total.saturating_sub(self.max_bytes).min(held.saturating_sub(share));
            if excess > 0 {
                total = bytes.publish(held.saturating_sub(self.free(excess)));
            }
            let room = self.max_bytes.saturating_sub(total) / self.workers;
            let step = room.clamp(share / LEAST_STEP_ONE_IN, share / LARGEST_STEP_ONE_IN);
            let _ = timeout(AUDIT_INTERVAL, allowance::grant(step.max(1))).await;
        }
    }

    fn visit(&self, mut visit: impl FnMut(Buffered, usize)) {
        for account in self.accounts.borrow().iter().filter_map(|(_, account)| account.upgrade()) {
            account.audit(&mut visit);
        }
    }

    /// Frees at least `excess` bytes, and returns how many.
    fn free(&self, excess: usize) -> usize {
        let (mut retirable, mut others) = (Vec::new(), Vec::new());
        self.visit(|buffered, size| match buffered {
            Buffered::Connection(account) if account.may_retire() => {
                retirable.push((account.client().slot().holder(), size, account));
            }
            _ => others.push((buffered.holder(), size, buffered)),
        });
        let mut freed = 0;
        for (size, account) in largest_first(retirable, excess) {
            account.retire();
            freed += size;
        }
        for (size, buffered) in largest_first(others, excess.saturating_sub(freed)) {
            buffered.cut();
            Resource::Buffers.displaced(buffered.holder());
            freed += size;
        }
        freed
    }
}

impl Buffered {
    fn holder(&self) -> Holder {
        match self {
            Self::Request(exchange) => exchange.holder(),
            Self::Connection(account) => account.client().slot().holder(),
        }
    }

    fn cut(&self) {
        match self {
            Self::Request(exchange) => exchange.cut(),
            Self::Connection(account) => account.client().slot().status().close(),
        }
    }
}

/// Takes the largest item of whoever then holds the most, again and again, until the sizes reach `excess`.
fn largest_first<T>(mut items: Vec<(Holder, usize, T)>, mut excess: usize) -> Vec<(usize, T)> {
    items.sort_by_key(|(_, size, _)| *size);
    let mut by_holder = HashMap::<_, Vec<_>>::default();
    for (holder, size, item) in items {
        by_holder.entry(holder).or_default().push((size, item));
    }
    let total = |items: &[(usize, T)]| items.iter().map(|(size, _)| size).sum::<usize>();
    let mut ranking: BinaryHeap<_> =
        by_holder.iter().map(|(holder, items)| (total(items), *holder)).collect();
    let mut taken = Vec::new();
    while excess > 0
        && let Some((held @ 1.., holder)) = ranking.pop()
        && let Some((size, item)) = by_holder.get_mut(&holder).and_then(Vec::pop)
    {
        ranking.push((held - size, holder));
        excess = excess.saturating_sub(size);
        taken.push((size, item));
    }
    taken
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_holder_pays_until_it_is_no_longer_the_largest() {
        let taken = |excess| -> Vec<_> {
            let items = [('a', 30), ('b', 50), ('a', 0), ('a', 40), ('c', 5), ('a', 20), ('a', 25)];
            let items = items.map(|(name, size)| (Holder::known_by(name), size, name));
            largest_first(items.into(), excess)
        };
        assert_eq!(taken(0), []);
        assert_eq!(taken(41), [(40, 'a'), (30, 'a')]);
        assert_eq!(taken(71), [(40, 'a'), (30, 'a'), (50, 'b')]);
        assert_eq!(taken(usize::MAX).len(), 6, "what holds nothing is never cut");
    }
}
