//! A record of who holds what, which can name the largest holder at any time.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
};

use crate::serve::holder::Holder;

/// The most items that one search for an idle item looks at, so that a very high bound cannot make it slow.
const MAX_SEARCHED: usize = 16_384;

/// Names one item. Tickets sort by holder, and then by age.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    pub holder: Holder,
    serial: u64,
}

/// Holders sort by how much they hold, the largest first. Among equals, the one that came first is first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    held: Reverse<usize>,
    first_serial: u64,
}

#[derive(Debug)]
pub struct Shares<T> {
    items: BTreeMap<Ticket, T>,
    ranks: BTreeMap<Holder, Rank>,
    ranking: BTreeSet<(Rank, Holder)>,
    next_serial: u64,
}

impl<T> Default for Shares<T> {
    fn default() -> Self {
        Self { items: BTreeMap::new(), ranks: BTreeMap::new(), ranking: BTreeSet::new(), next_serial: 0 }
    }
}

impl<T> Shares<T> {
    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn insert(&mut self, holder: Holder, item: T) -> Ticket {
        let ticket = Ticket { holder, serial: self.next_serial };
        self.next_serial += 1;
        self.items.insert(ticket, item);
        let rank = self.ranks.entry(holder).or_insert(Rank { held: Reverse(0), first_serial: ticket.serial });
        self.ranking.remove(&(*rank, holder));
        rank.held.0 += 1;
        self.ranking.insert((*rank, holder));
        ticket
    }

    /// Returns `None` if the item has been removed already.
    pub fn remove(&mut self, ticket: Ticket) -> Option<T> {
        let item = self.items.remove(&ticket)?;
        if let Entry::Occupied(mut entry) = self.ranks.entry(ticket.holder) {
            let rank = entry.get_mut();
            self.ranking.remove(&(*rank, ticket.holder));
            rank.held.0 -= 1;
            if rank.held.0 == 0 {
                entry.remove();
            } else {
                self.ranking.insert((*rank, ticket.holder));
            }
        }
        Some(item)
    }

    /// The item that should give way to `newcomer`, or `None` if the newcomer should be refused.
    ///
    /// That is the oldest idle item of a largest holder, or else its newest item, which has the least work to
    /// lose. An item in use is taken only if its holder then still has as many as the newcomer. Otherwise two
    /// equal clients would take turns to destroy each other's work.
    pub fn giving_way_to(&self, newcomer: Holder, is_idle: impl Fn(&T) -> bool) -> Option<Ticket> {
        if self.lead_over(newcomer) == 0 {
            return None;
        }
        let items = self.largest_holders().flat_map(|holder| self.items_of(holder));
        let idle = items.take(MAX_SEARCHED).find(|(_, item)| is_idle(item));
        idle.map(|(ticket, _)| *ticket).or_else(|| self.busy_giving_way_to(newcomer))
    }

    /// The same, where no item is ever idle.
    pub fn busy_giving_way_to(&self, newcomer: Holder) -> Option<Ticket> {
        let largest = self.largest_holders().next().filter(|_| self.lead_over(newcomer) > 1)?;
        self.items_of(largest).next_back().map(|(ticket, _)| *ticket)
    }

    pub fn oldest_of_largest_holder(&self) -> Option<Ticket> {
        self.items_of(self.largest_holders().next()?).next().map(|(ticket, _)| *ticket)
    }

    fn most_held(&self) -> usize {
        self.ranking.first().map_or(0, |(rank, _)| rank.held.0)
    }

    fn lead_over(&self, holder: Holder) -> usize {
        self.most_held() - self.ranks.get(&holder).map_or(0, |rank| rank.held.0)
    }

    fn largest_holders(&self) -> impl Iterator<Item = Holder> {
        let most = self.most_held();
        self.ranking.iter().take_while(move |(rank, _)| rank.held.0 == most).map(|(_, holder)| *holder)
    }

    fn items_of(&self, holder: Holder) -> impl DoubleEndedIterator<Item = (&Ticket, &T)> {
        self.items.range(Ticket { holder, serial: 0 }..=Ticket { holder, serial: u64::MAX })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Each word is an item: its holder's letter, a number, and `!` if it is idle.
    fn giving_way(items: &str, newcomer: u8) -> Option<&str> {
        let mut shares = Shares::default();
        for item in items.split(' ') {
            shares.insert(Holder::known_by(item.as_bytes()[0]), item);
        }
        let ticket = shares.giving_way_to(Holder::known_by(newcomer), |item| item.ends_with('!'))?;
        shares.remove(ticket)
    }

    #[test]
    fn the_largest_holder_loses_its_oldest_idle_item_or_else_its_newest() {
        assert_eq!(giving_way("b1! a1 a2! a3! a4", b'c'), Some("a2!"));
        assert_eq!(giving_way("b1! a1 a2 a3", b'c'), Some("a3"));
        assert_eq!(giving_way("a1 b1! c1!", b'd'), Some("b1!"));
    }

    #[test]
    fn nobody_gives_way_to_a_largest_holder_and_equals_spare_each_others_work() {
        assert_eq!(giving_way("b1! a1! a2!", b'a'), None);
        assert_eq!(giving_way("a1! b1!", b'b'), None);
        assert_eq!(giving_way("a1 a2 b1", b'b'), None);
        assert_eq!(giving_way("a1", b'b'), None);
    }

    proptest! {
        #[test]
        fn the_ranking_follows_any_comings_and_goings(steps: Vec<(bool, u8)>) {
            let (mut shares, mut tickets) = (Shares::default(), Vec::<Ticket>::new());
            for (leaves, number) in steps {
                if leaves && !tickets.is_empty() {
                    let ticket = tickets.swap_remove(usize::from(number) % tickets.len());
                    prop_assert_eq!([shares.remove(ticket), shares.remove(ticket)], [Some(()), None]);
                } else {
                    tickets.push(shares.insert(Holder::known_by(number % 4), ()));
                }
                let held = |by: &Ticket| tickets.iter().filter(|ticket| ticket.holder == by.holder).count();
                let largest = shares.oldest_of_largest_holder();
                prop_assert_eq!(largest.as_ref().map(held), tickets.iter().map(held).max());
            }
            tickets.into_iter().for_each(|ticket| shares.remove(ticket).unwrap());
            prop_assert!(shares.ranks.is_empty() && shares.ranking.is_empty());
        }
    }
}
