//! Deciding a request on this node's views, or finding that Redis must.

use smallvec::smallvec;

use super::node::{Node, Place, Receipt};
use super::view::Stamp;
use crate::algorithm::{Meter, State};
use crate::error::StoreError;
use crate::quota::SyncTerms;
use crate::store::locks::Held;
use crate::store::settle::{is_allowed, settle};
use crate::store::{Action, Answer, Claim, Few, Reading};

/// A request that goes to Redis whole, so that it stays all or nothing. Its answer goes to [`Node::conclude`].
#[derive(Debug)]
pub(super) struct Question {
    pub(super) action: Action,
    /// An acknowledgement after which this node may be able to decide after all.
    pub(super) worth_waiting_for: Option<Receipt>,
    /// For each claim that has a view.
    stamps: Vec<Option<Stamp>>,
    /// The claims that a view refused, by index. Redis may not know yet why.
    refusals: Vec<(usize, Reading)>,
}

/// The terms on which a claim is decided locally. A limit too small for any drift stays exact.
#[inline]
pub(super) fn terms(claim: &Claim) -> Option<SyncTerms> {
    let limit = claim.limit();
    claim.quota.rule.sync.filter(|terms| limit.capacity > 0 && terms.drift.units(limit) > 0)
}

impl Node {
    /// Decides a `Check` or a `DryRun`. `read` gets the claims, the time and the readings. A question charges
    /// nothing.
    pub(super) fn decide<T>(
        &self,
        action: Action,
        claims: &[Claim],
        now: u64,
        read: impl FnOnce(&[Claim], u64, &[Reading]) -> T,
    ) -> Result<T, Box<Question>> {
        let shard_of = |claim: &Claim| Place::of(claim).shard;
        let mut held = Held::lock(&self.shards, claims.iter().map(shard_of));

        let (mut states, mut time, mut all_known) = (Few::new(), 0, true);
        for claim in claims {
            let view = terms(claim).and_then(|terms| {
                let view = held.shard(shard_of(claim)).view(claim, || self.offset(), &self.memory, now)?;
                // A dry run is asked for its figures, and those of an idle view may be old.
                (view.is_trusted() && (action == Action::Check || view.is_current(terms, now)))
                    .then_some(view)
            });
            all_known &= view.is_some();
            time = time.max(view.as_ref().map_or(0, |view| view.time(now)));
            states
                .push(view.map_or_else(|| State::unused(claim.limit().algorithm), |view| view.state.clone()));
        }
        let mut readings: Few<Reading> = smallvec![Reading::default(); claims.len()];
        settle(action, claims, time, &mut states, &mut readings);

        let (mut charges, mut within_drift, mut worth_waiting_for) = (Few::new(), all_known, None);
        for (claim, state) in claims.iter().zip(&states).filter(|_| all_known) {
            let Some(view) = held.shard(shard_of(claim)).views.get_mut(&claim.counter_id()) else { continue };
            let charge = charged(claim, &view.state, state, time);
            let drift = terms(claim).map_or(0, |terms| terms.drift.units(claim.limit()));
            let excess = (view.ledger.held(time) + charge).saturating_sub(drift);
            charges.push(charge);
            if charge > 0 && excess > 0 {
                within_drift = false;
                let Some((batch, unsent)) = view.ledger.freeing(excess) else {
                    worth_waiting_for = None;
                    break;
                };
                worth_waiting_for = Some(Receipt { place: Place::of(claim), batch });
                if unsent {
                    self.schedule(view, 0);
                }
            }
        }

        if within_drift && charges.len() == claims.len() {
            for (((claim, state), charge), reading) in claims.iter().zip(states).zip(charges).zip(&readings) {
                let view = held.shard(shard_of(claim)).views.get_mut(&claim.counter_id());
                if let Some((view, terms)) = view.zip(claim.quota.rule.sync) {
                    view.state = state;
                    let due = view.record(terms, time, charge, reading.fitted);
                    self.schedule(view, due);
                }
            }
            drop(held);
            return Ok(read(claims, time, &readings));
        }

        let stamp = |claim| Some(held.shard(shard_of(claim)).views.get(&claim.counter_id())?.stamp(now));
        let stamps = claims.iter().map(stamp).collect();
        let (action, refusals) = match (is_allowed(claims, &readings), action) {
            (true, _) => (action, Vec::new()),
            (false, Action::DryRun) => (Action::Peek, refusals(&readings)),
            (false, _) => (Action::Refused, refusals(&readings)),
        };
        Err(Box::new(Question { action, worth_waiting_for, stamps, refusals }))
    }

    /// The question for an action that only Redis can take.
    pub(super) fn question(&self, action: Action, claims: &[Claim], now: u64) -> Question {
        let stamps = claims.iter().map(|claim| self.with_view(Place::of(claim), |view| view.stamp(now)));
        Question { action, worth_waiting_for: None, stamps: stamps.collect(), refusals: Vec::new() }
    }

    /// Lets the views learn from Redis's answer to a question, and adds what only they knew.
    pub(super) fn conclude(
        &self,
        question: &Question,
        claims: &[Claim],
        result: Result<Answer, StoreError>,
        now: u64,
    ) -> Result<Answer, StoreError> {
        // The answer to a dry run shows a charge that was never made.
        if !matches!(question.action, Action::DryRun | Action::Peek) {
            for (index, (claim, stamp)) in claims.iter().zip(&question.stamps).enumerate() {
                if let Some(stamp) = *stamp {
                    self.with_view(Place::of(claim), |view| self.hear(view, stamp, &result, index, now));
                }
            }
        }
        let mut answer = result?;
        for &(index, refusal) in &question.refusals {
            if let Some(reading) = answer.readings.get_mut(index).filter(|reading| reading.fitted) {
                *reading = refusal;
            }
        }
        Ok(answer)
    }
}

/// The units by which [`settle`] raised a counter.
#[inline]
fn charged(claim: &Claim, before: &State, after: &State, time: u64) -> u64 {
    let used = |state: &State| state.used(claim.limit(), time).rounded_up();
    match before == after {
        true => 0,
        false if claim.quota.rule.count_denied => used(after) - used(before),
        false => claim.cost(),
    }
}

fn refusals(readings: &[Reading]) -> Vec<(usize, Reading)> {
    readings.iter().copied().enumerate().filter(|(_, reading)| !reading.fitted).collect()
}
