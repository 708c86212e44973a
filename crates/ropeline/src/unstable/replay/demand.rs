//! How much clients ask of each limit, measured by counters that are always charged.

use foldhash::HashMap;

use super::least_rate::LeastRate;
use super::{Ask, limits};
use crate::algorithm::{Meter, State};
use crate::limit::{Algorithm, Limit};
use crate::policy::Policy;
use crate::rate::{MAX_AMOUNT, MAX_PERIOD, Period, Rate};

/// For each limit and client, the least capacity that would have refused that client nothing.
///
/// A client that is never refused is charged for all that it asks, so that capacity is the highest
/// reading of a counter that refuses nothing.
#[derive(Debug)]
pub struct Demand {
    gauges: Gauges<u128>,
    rates: HashMap<(usize, u128), LeastRate>,
    /// By limit, then by client.
    peaks: Vec<HashMap<u128, u64>>,
}

impl Demand {
    /// Starts with no clients.
    pub fn new(policy: &Policy) -> Self {
        let peaks = vec![HashMap::default(); limits(policy).len()];
        Self { gauges: Gauges::default(), rates: HashMap::default(), peaks }
    }

    /// Takes in one request. A rate of 0 is a ban, with no number to choose, and is left out.
    pub fn add(&mut self, now: u64, asks: &[Ask]) {
        for &Ask { limit: index, claim } in asks.iter().filter(|ask| ask.claim.limit().capacity > 0) {
            let limit = claim.limit();
            let mut needed = self.gauges.charge(claim.counter_id().0, limit, now, claim.cost());
            if limit.algorithm.is_bucket() && !has_own_capacity(limit) {
                let rate = self.rates.entry((index, claim.key)).or_default();
                needed = rate.add(limit.rate.period.micros(), now, claim.cost());
            }
            let peak = self.peaks[index].entry(claim.key).or_insert(1);
            *peak = needed.max(*peak);
        }
    }

    /// Every client's peak under one of [`limits`], in rising order.
    pub fn peaks(&self, limit: usize) -> Vec<u64> {
        let mut peaks: Vec<_> = self.peaks[limit].values().copied().collect();
        peaks.sort_unstable();
        peaks
    }
}

/// The limit with another capacity, or the most that is valid, and the field of a policy that states it.
pub fn resized(limit: &Limit, capacity: u64) -> (Limit, &'static str) {
    let capacity = capacity.min(MAX_AMOUNT);
    if !has_own_capacity(limit) {
        return (Limit { rate: Rate { count: capacity, ..limit.rate }, capacity, ..*limit }, "rate");
    }
    let drains =
        u128::from(MAX_PERIOD) * u128::from(limit.rate.count) / u128::from(limit.rate.period.micros());
    let field = if limit.algorithm == Algorithm::LeakyBucket { "queue" } else { "burst" };
    (Limit { capacity: drains.min(capacity.into()) as u64, ..*limit }, field)
}

/// Whether `burst` or `queue` sets the capacity, and not the rate.
fn has_own_capacity(limit: &Limit) -> bool {
    limit.algorithm == Algorithm::LeakyBucket || limit.capacity != limit.rate.count
}

/// For each limit, the most units that one client had within any span of one period.
#[derive(Debug)]
pub struct Bursts {
    gauges: Gauges<(usize, u128)>,
    worst: Vec<u64>,
}

impl Bursts {
    /// Starts with no clients.
    pub fn new(policy: &Policy) -> Self {
        Self { gauges: Gauges::default(), worst: vec![0; limits(policy).len()] }
    }

    /// Takes in one admitted request.
    pub fn add(&mut self, now: u64, asks: &[Ask]) {
        for &Ask { limit: index, claim } in asks {
            let monthly = claim.limit().rate.period == Period::MONTH;
            let algorithm = if monthly { Algorithm::FixedWindow } else { Algorithm::SlidingLog };
            let exact = Limit { algorithm, ..*claim.limit() };
            let used = self.gauges.charge((index, claim.key), &exact, now, claim.cost());
            self.worst[index] = self.worst[index].max(used);
        }
    }

    /// In the order of [`limits`].
    pub fn worst(&self) -> &[u64] {
        &self.worst
    }
}

/// Counters that refuse nothing.
#[derive(Debug, Default)]
struct Gauges<Id> {
    counters: HashMap<Id, (Limit, State)>,
    charges_since_sweep: usize,
}

impl<Id: std::hash::Hash + Eq> Gauges<Id> {
    /// Returns the whole units in use afterwards.
    fn charge(&mut self, id: Id, limit: &Limit, now: u64, cost: u64) -> u64 {
        self.charges_since_sweep += 1;
        // Otherwise the log of every client that has left would stay to the end.
        if self.charges_since_sweep > self.counters.capacity().max(4_096) {
            self.counters.retain(|_, (limit, state)| !state.used(limit, now).is_at_most(0));
            self.charges_since_sweep = 0;
        }
        let (_, state) = self.counters.entry(id).or_insert_with(|| (*limit, State::unused(limit.algorithm)));
        state.charge(limit, now, cost);
        state.used(limit, now).rounded_up()
    }
}
