//! How much clients ask of each limit, measured by counters that are always charged.

use std::time::Duration;

use foldhash::HashMap;
use ropeline::store::CounterId;
use ropeline::unstable::{ClaimExt, Gauge, MAX_AMOUNT, MAX_CONCURRENT, with_count};
use ropeline::{Algorithm, Limit, Policy};

use super::engine::Ask;
use super::in_flight::InFlight;
use super::least_rate::LeastRate;
use super::outline::limits;

/// A full bucket must drain within this time.
const LONGEST_DRAIN: Duration = Duration::from_hours(366 * 24);

/// For each limit and client, the least capacity that would have refused that client nothing.
///
/// A client that is never refused is charged for all that it asks, so that capacity is the highest
/// reading of a counter that refuses nothing.
#[derive(Debug)]
pub struct Demand {
    gauges: Gauges<CounterId>,
    rates: HashMap<(usize, u128), LeastRate>,
    in_flight: InFlight,
    /// By limit, then by client.
    peaks: Vec<HashMap<u128, u64>>,
}

impl Demand {
    /// Starts with no clients.
    pub fn new(policy: &Policy) -> Self {
        let peaks = vec![HashMap::default(); limits(policy).len()];
        Self { gauges: Gauges::new(), rates: HashMap::default(), in_flight: InFlight::default(), peaks }
    }

    /// Takes in one request, which lasts until `end`. A rate of 0 is a ban, with no number to choose, and is left out.
    pub fn add(&mut self, now: u64, end: u64, asks: &[Ask]) {
        for Ask { limit: index, claim } in asks.iter().filter(|ask| ask.claim.limit().capacity() > 0) {
            let (limit, client) = (claim.limit(), claim.key_digest());
            let mut needed = match claim.is_on_a_rate() {
                true => self.gauges.charge(claim.counter_id(), limit, now, claim.cost()),
                false => self.in_flight.start(client, now, end),
            };
            if let (Algorithm::TokenBucket, Some(period)) = (limit.algorithm(), limit.rate().period())
                && !has_own_capacity(limit)
            {
                let rate = self.rates.entry((*index, client)).or_default();
                needed = rate.add(period.as_micros() as u64, now, claim.cost());
            }
            let peak = self.peaks[*index].entry(client).or_insert(1);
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
    let (rate, capacity) = (limit.rate(), capacity.min(MAX_AMOUNT));
    let drains = |period: Duration| LONGEST_DRAIN.as_micros() * u128::from(rate.count()) / period.as_micros();
    let bucket = rate.period().map_or(0, drains).min(capacity.into()) as u64;
    let (resized, field) = match limit.algorithm() {
        Algorithm::Concurrent => {
            (Limit::concurrent(capacity.min(MAX_CONCURRENT), rate.period().unwrap_or_default()), "concurrent")
        }
        Algorithm::LeakyBucket => (Limit::leaky_bucket(rate, bucket), "queue"),
        _ if has_own_capacity(limit) => (Limit::token_bucket(rate, bucket), "burst"),
        algorithm => (with_count(rate, capacity).and_then(|rate| Limit::new(rate, algorithm)), "rate"),
    };
    (resized.unwrap_or(*limit), field)
}

/// Whether `burst` or `queue` sets the capacity, and not the rate.
fn has_own_capacity(limit: &Limit) -> bool {
    limit.algorithm() == Algorithm::LeakyBucket || limit.capacity() != limit.rate().count()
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
        Self { gauges: Gauges::new(), worst: vec![0; limits(policy).len()] }
    }

    /// Takes in one admitted request.
    pub fn add(&mut self, now: u64, asks: &[Ask]) {
        for Ask { limit: index, claim } in asks.iter().filter(|ask| ask.claim.is_on_a_rate()) {
            // A calendar period cannot be a log, and is measured as the fixed window that it is.
            let exact = Limit::new(claim.limit().rate(), Algorithm::SlidingLog).unwrap_or(*claim.limit());
            let used = self.gauges.charge((*index, claim.key_digest()), &exact, now, claim.cost());
            self.worst[*index] = self.worst[*index].max(used);
        }
    }

    /// In the order of [`limits`].
    pub fn worst(&self) -> &[u64] {
        &self.worst
    }
}

/// Counters that refuse nothing.
#[derive(Debug)]
struct Gauges<Id> {
    counters: HashMap<Id, Gauge>,
    charges_since_sweep: usize,
}

impl<Id: std::hash::Hash + Eq> Gauges<Id> {
    fn new() -> Self {
        Self { counters: HashMap::default(), charges_since_sweep: 0 }
    }

    /// Returns the whole units in use afterwards.
    fn charge(&mut self, id: Id, limit: &Limit, now: u64, cost: u64) -> u64 {
        self.charges_since_sweep += 1;
        // Otherwise the log of every client that has left would stay to the end.
        if self.charges_since_sweep > self.counters.capacity().max(4_096) {
            self.counters.retain(|_, gauge| gauge.used(now) > 0);
            self.charges_since_sweep = 0;
        }
        let gauge = self.counters.entry(id).or_insert_with(|| Gauge::new(*limit));
        gauge.charge(now, cost);
        gauge.used(now)
    }
}
