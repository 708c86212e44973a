//! The keys that were refused most in the last minutes, in a table of fixed size.
//!
//! A key can sit only in one of the four seats of its row. A newcomer to a full row wears down the weakest
//! key there by one, and takes its seat once nothing is left of it. So keys that come once displace each
//! other, and those that keep coming stay. A count starts when its key is seated, so it is never too high.

use std::sync::Arc;

const ROWS: usize = 128;
const SEATS_IN_ROW: usize = 4;

/// The whole minutes that are remembered, besides the current one.
pub const MINUTES: usize = 5;

/// Putting a key in words allocates. So many get that at first sight, each minute; the rest must earn it.
const NAMED_AT_ONCE: u32 = 1_000;
const REFUSALS_TO_EARN_A_NAME: u64 = 16;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Key {
    /// The digest of the rule's name and the client's key.
    pub client: u128,
    pub rule: &'static str,
    pub shadow: bool,
}

#[derive(Default)]
struct Seat {
    key: Key,
    name: Option<Arc<str>>,
    /// Refusals less the challenges of newcomers. The seat is free at 0.
    strength: u64,
    /// The current minute first.
    refusals: [u32; MINUTES + 1],
}

impl Seat {
    fn total(&self) -> u64 {
        self.refusals.iter().copied().map(u64::from).sum()
    }
}

pub struct Sketch {
    rows: Box<[[Seat; SEATS_IN_ROW]]>,
    minute: u64,
    names_left: u32,
}

impl Default for Sketch {
    fn default() -> Self {
        Self { rows: (0..ROWS).map(|_| Default::default()).collect(), minute: 0, names_left: NAMED_AT_ONCE }
    }
}

impl Sketch {
    pub fn count(&mut self, key: Key, minute: u64, name: impl FnOnce() -> String) {
        self.advance_to(minute);
        let row = &mut self.rows[key.client as usize % ROWS];
        let own = row.iter().position(|seat| seat.key.client == key.client && seat.key.shadow == key.shadow);
        let seat = match own {
            Some(own) => &mut row[own],
            None => {
                let Some(weakest) = row.iter_mut().min_by_key(|seat| seat.strength) else { return };
                if weakest.strength > 0 {
                    weakest.strength -= 1;
                    return;
                }
                *weakest = Seat { key, ..Seat::default() };
                weakest
            }
        };
        seat.strength += 1;
        seat.refusals[0] = seat.refusals[0].saturating_add(1);
        if seat.name.is_none() && (self.names_left > 0 || seat.total() >= REFUSALS_TO_EARN_A_NAME) {
            self.names_left = self.names_left.saturating_sub(1);
            seat.name = Some(name().into());
        }
    }

    /// Each seated key, with its name if it has one yet, and its refusals.
    pub fn keys(&mut self, minute: u64) -> impl Iterator<Item = (Key, Option<Arc<str>>, u64)> {
        self.advance_to(minute);
        let seated = self.rows.iter().flatten().filter(|seat| seat.total() > 0);
        seated.map(|seat| (seat.key, seat.name.clone(), seat.total()))
    }

    fn advance_to(&mut self, minute: u64) {
        if minute <= self.minute {
            return;
        }
        let passed = (minute - self.minute).min(MINUTES as u64 + 1) as usize;
        for seat in self.rows.iter_mut().flatten() {
            seat.refusals.rotate_right(passed);
            seat.refusals[..passed].fill(0);
            seat.strength = seat.strength.min(seat.total());
        }
        (self.minute, self.names_left) = (minute, NAMED_AT_ONCE);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(client: u128) -> Key {
        Key { client, rule: "api", shadow: false }
    }

    fn named(sketch: &mut Sketch, minute: u64) -> Vec<(String, u64)> {
        sketch.keys(minute).filter_map(|(_, name, count)| Some((name?.to_string(), count))).collect()
    }

    #[test]
    fn a_refusal_is_remembered_for_five_whole_minutes() {
        let mut sketch = Sketch::default();
        [0, 0, 3].into_iter().for_each(|minute| sketch.count(key(1), minute, || "ada".into()));
        assert_eq!(named(&mut sketch, 5), [("ada".into(), 3)]);
        assert_eq!(named(&mut sketch, 6), [("ada".into(), 1)]);
        assert_eq!(named(&mut sketch, 1_000), []);
    }

    #[test]
    fn keys_that_were_heavy_long_ago_make_way() {
        let mut sketch = Sketch::default();
        (0..100_000).for_each(|turn| sketch.count(key(turn % 512), 0, || "old".into()));
        sketch.count(key(9_999), 6, || "new".into());
        assert_eq!(named(&mut sketch, 6), [("new".into(), 1)]);
    }

    #[test]
    fn a_flood_of_distinct_keys_is_not_put_in_words_and_hides_no_heavy_key() {
        let (mut sketch, mut rendered) = (Sketch::default(), 0);
        for turn in 1..=200_000 {
            sketch.count(key(turn + 7), 0, || {
                rendered += 1;
                "passer-by".into()
            });
            // It comes late, when no name is free, and is one refusal in 50.
            if turn > 100_000 && turn % 50 == 0 {
                sketch.count(key(7), 0, || "heavy".into());
            }
        }
        assert_eq!(rendered, NAMED_AT_ONCE);
        let repeated: Vec<_> = named(&mut sketch, 0).into_iter().filter(|&(_, count)| count > 1).collect();
        let [(name, count)] = &repeated[..] else { panic!("only one key came twice: {repeated:?}") };
        assert!(name == "heavy" && (1_990..=2_000).contains(count), "{name}: {count}");
    }
}
