//! A rule's `wait`: holding a request that the rule has no room for, where it would otherwise be refused.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use super::Limiter;
use super::run::Backend;
use crate::algorithm::SLOT_WAIT;
use crate::clock::micros;
use crate::decision::report::Report;
use crate::decision::{Outcome, Reason};
use crate::rate::MILLISECOND;
use crate::store::call::Detail;
use crate::store::{Action, Claim};

/// A slot that another node frees sends no word here, so the first in a queue asks again this often.
pub(super) const ASK_FOR_A_SLOT_EVERY: u64 = 50 * MILLISECOND;

/// The queue in which requests are held has no room for this one.
#[derive(Debug)]
pub struct QueueFull;

/// Why a request is waiting.
struct Lack {
    /// The key of the rule whose queue it stands in.
    key: u128,
    /// The shortest `wait` of the rules that refuse it.
    longest_wait: u64,
    /// When to ask again, from now.
    ask_in: u64,
    /// Whether that is when it will fit, which nobody knows of a slot.
    is_certain: bool,
}

impl Limiter {
    /// Checks a request's claims, and holds it while every rule that refuses it has `wait`. Returns the report of
    /// its last check, and whether it had to leave for lack of room in `queue`.
    ///
    /// `queue` is called at most once, with the longest that the request may wait. Its future keeps the request's
    /// place there.
    pub(crate) async fn run_waiting<'a, F>(
        &'a self,
        claims: &[Claim],
        queue: impl FnOnce(Duration) -> F,
    ) -> (Report<'a>, bool)
    where
        F: Future<Output = Result<(), QueueFull>>,
    {
        self.run_waiting_for(None, claims, queue).await
    }

    /// The same. A wait that the caller has `stated`, in microseconds, takes the place of every rule's own.
    pub(super) async fn run_waiting_for<'a, F>(
        &'a self,
        stated: Option<u64>,
        claims: &[Claim],
        queue: impl FnOnce(Duration) -> F,
    ) -> (Report<'a>, bool)
    where
        F: Future<Output = Result<(), QueueFull>>,
    {
        let waits: Vec<(u128, u64)> =
            claims.iter().filter_map(|claim| Some((claim.key, self.wait_of(claim, stated)?))).collect();
        let Some(longest) = waits.iter().map(|(_, wait)| *wait).max() else {
            return (self.run_admission(claims).await.keep(&self.policy), false);
        };
        // Waiting is no refusal, so it is not counted as one and starts no lockout.
        let quiet: Vec<Claim> = claims.iter().map(without_punishment).collect();
        let (started, keys) = (self.clock.now(), waits.iter().map(|(key, _)| *key));
        // A new arrival only looks, if others are waiting: it must not take the room that they are waiting for.
        let has_queue = self.wait_queue.has_any(keys.clone());
        let mut report = match has_queue {
            true => self.run(Action::Peek, &quiet).await,
            false => self.run_admission(&quiet).await,
        };
        let has_room = report.decision().is_allowed();
        let lack =
            self.lack(&report, stated).filter(|lack| !lack.is_certain || lack.ask_in <= lack.longest_wait);
        let mut had_to_leave = false;
        if lack.is_some() || has_queue && has_room {
            let position = self.wait_queue.join(keys.collect());
            let mut place = pin!(queue(Duration::from_micros(longest) + Duration::from_secs(1)));
            let mut deadline = started + lack.map_or(longest, |lack| lack.longest_wait);
            had_to_leave = loop {
                let turn =
                    self.hold_until(deadline, place.as_mut(), |context| position.poll_turn(context.waker()));
                let Ok(has_turn) = turn.await else { break true };
                // At its deadline a request asks once more even out of turn, so that its refusal has true figures.
                report = self.run_admission(&quiet).await;
                let Some(lack) = self.lack(&report, stated).filter(|_| has_turn) else { break false };
                let now = self.clock.now();
                deadline = started + lack.longest_wait;
                if now >= deadline || lack.is_certain && now + lack.ask_in > deadline {
                    break false;
                }
                let refund = |context: &Context<'_>| position.poll_refund(lack.key, context.waker());
                if self.hold_until(deadline.min(now + lack.ask_in), place.as_mut(), refund).await.is_err() {
                    break true;
                }
            };
        }
        let punishes = claims
            .iter()
            .any(|claim| claim.quota.rule.count_denied || matches!(claim.detail, Detail::Lockout(_)));
        if punishes && !had_to_leave && !report.decision().is_allowed() {
            let refused = self.run(Action::Refused, claims).await;
            // There may be room by now, and the request is refused all the same.
            if !refused.decision().is_allowed() {
                return (refused.keep(&self.policy), false);
            }
        }
        (report.keep(&self.policy), had_to_leave)
    }

    /// The `wait` of a claim's rule. A shadow rule holds nobody.
    fn wait_of(&self, claim: &Claim, stated: Option<u64>) -> Option<u64> {
        stated.or(self.policy.rules.get(claim.rule_position())?.wait).filter(|_| !claim.quota.rule.shadow)
    }

    /// What a request lacks, if it is limited and every rule that refuses it has `wait`.
    fn lack(&self, report: &Report<'_>, stated: Option<u64>) -> Option<Lack> {
        let decision = Some(report.decision()).filter(|decision| decision.outcome() == Outcome::Limited)?;
        let refusing =
            report.verdicts(&decision).filter(|it| !it.is_shadow() && it.outcome() != Outcome::Allowed);
        let (mut key, mut longest_wait) = (None, u64::MAX);
        for verdict in refusing {
            longest_wait = longest_wait.min(stated.or(self.policy.rules.get(verdict.position)?.wait)?);
            key = key.or((decision.rule() == Some(verdict.rule())).then(|| verdict.key_digest()));
        }
        let ask_in = match (decision.reason(), &self.backend) {
            (Some(Reason::Concurrency), Backend::Remote(_)) => ASK_FOR_A_SLOT_EVERY,
            (Some(Reason::Concurrency), Backend::Memory(_)) => SLOT_WAIT,
            _ => micros(decision.retry_after()?),
        };
        Some(Lack {
            key: key?,
            longest_wait,
            ask_in,
            is_certain: decision.reason() != Some(Reason::Concurrency),
        })
    }

    /// Waits for an event or a time, and tells whether it was the event. It fails if the request loses its `place`.
    async fn hold_until(
        &self,
        time: u64,
        mut place: Pin<&mut impl Future<Output = Result<(), QueueFull>>>,
        event: impl Fn(&Context<'_>) -> Poll<()>,
    ) -> Result<bool, QueueFull> {
        let mut alarm = pin!(self.clock.sleep_until(time));
        let first = poll_fn(|context| match event(context) {
            Poll::Ready(()) => Poll::Ready(Ok(true)),
            Poll::Pending if alarm.as_mut().poll(context).is_ready() => Poll::Ready(Ok(false)),
            Poll::Pending => place.as_mut().poll(context).map(|_| Err(QueueFull)),
        });
        first.await
    }
}

pub(super) fn without_punishment(claim: &Claim) -> Claim {
    let mut claim = *claim;
    claim.quota.rule.count_denied = false;
    if let Detail::Lockout(_) = claim.detail {
        claim.detail = Detail::None;
    }
    claim
}
