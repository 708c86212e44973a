//! From a request to its claims: one for each limit of each rule that it meets.

use std::sync::Arc;

use super::amend::Quotas;
use super::condition::Untested;
use super::ending::{Booking, Ending, OpenRule};
use super::model::LockoutAfter;
use super::rule::Resolved;
use super::view::View;
use super::{CompiledRule, Policy};
use crate::attributes::Attributes;
use crate::attributes::source::{AttributeName, Source};
use crate::digest::Digester;
use crate::lookup::Pending;
use crate::store::call::Detail;
use crate::store::{Claim, Claims};

/// Why an attribute is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// It chooses the counter, or holds a token or a table's key.
    Key,
    /// It is a field of the body that a rule reads for any reason.
    BodyField,
}

impl Policy {
    /// Adds a claim for each limit that a request meets, in the order of the file. A rule that lacks an answer
    /// from a table gets an [unanswered](Claim::is_unanswered) claim instead.
    ///
    /// `amount` is given a rule and the rule's own cost, and leaves the rule out by returning `None`. `vet` is
    /// given what an enforced rule that applies reads for its key or from the body. Its first error is returned,
    /// and `claims` is then incomplete. If an answer is on its way, this returns what to wait for before asking
    /// again.
    #[inline]
    pub(crate) fn claim<E>(
        &self,
        view: &View<'_, impl Attributes + ?Sized>,
        digester: Digester,
        amount: impl Fn(&CompiledRule, u64) -> Option<i64>,
        vet: impl Fn(AttributeName<'_>, Purpose) -> Result<(), E>,
        claims: &mut Claims,
        mut booking: Option<&mut Booking>,
    ) -> Result<Option<Pending>, E> {
        let mut awaited = None;
        let mut try_rule = |rule: &CompiledRule, untested| {
            let first = claims.len();
            // A shadow rule never changes the answer, so nothing is refused or held on its account.
            let vet = |name: AttributeName<'_>, purpose| {
                if rule.terms.shadow { Ok(()) } else { vet(name, purpose) }
            };
            if rule.when.holds_given(untested, view) {
                let resolved = rule.resolve(view);
                let may_be_amended = rule.plan.is_some() || view.has_exceptions_to(rule);
                if (!resolved.quotas.is_empty() || may_be_amended)
                    && let Some(plain_amount) = amount(rule, resolved.cost)
                    && let Ok(key) = rule
                        .key
                        .vetted_digest(view, digester, self.ipv6_prefix, |name| vet(name, Purpose::Key))?
                {
                    if may_be_amended
                        || rule.ending.is_some()
                        || resolved.formula.is_some()
                        || booking.is_some()
                    {
                        self.claim_in_full(
                            (rule, &resolved, key),
                            view,
                            &amount,
                            claims,
                            booking.as_deref_mut(),
                        );
                    } else {
                        for &quota in resolved.quotas {
                            claims.push(Claim::new(quota, key, plain_amount));
                        }
                    }
                }
            }
            let Some((reads, pending)) = view.take_reads().filter(|_| !rule.terms.shadow) else {
                return Ok(());
            };
            if reads.body {
                let mut fields = rule.attributes().filter(|attribute| attribute.source == Source::Body);
                fields.try_for_each(|field| vet(field.parsed_name(), Purpose::BodyField))?;
            }
            if reads.unanswered && amount(rule, rule.cost).is_some() {
                claims.truncate(first);
                claims.push(Claim::unanswered(rule.terms, reads.fails_closed));
                awaited = awaited.take().or(pending);
            }
            Ok(())
        };
        match &self.index {
            Some(index) => {
                index.try_in_order(view, |found| {
                    try_rule(&self.rules[found.position as usize], found.untested)
                })?;
            }
            None => self.rules.iter().try_for_each(|rule| try_rule(rule, Untested::All))?,
        }
        Ok(awaited)
    }

    /// Adds the claims of a rule that takes limits or a cost from the request, or follows it to its end. Its list
    /// stays off the stack of other rules.
    #[inline(never)]
    fn claim_in_full(
        &self,
        (rule, resolved, key): (&CompiledRule, &Resolved<'_>, u128),
        view: &View<'_, impl Attributes + ?Sized>,
        amount: impl Fn(&CompiledRule, u64) -> Option<i64>,
        claims: &mut Claims,
        booking: Option<&mut Booking>,
    ) {
        let mut quotas = Quotas::new();
        rule.plan_quotas(resolved.quotas, view, &mut quotas, |field, text, error| {
            let key_and_fault = || (rule.key.show(view, self.ipv6_prefix), field.describe_fault(text, error));
            field.warn(&rule.name, view.now(), key_and_fault);
        });
        let reservation = rule.reservation(resolved, &quotas, view);
        let Some(amount) = amount(rule, reservation.cost).filter(|_| !quotas.is_empty()) else { return };
        let slot = booking.as_ref().map_or(Detail::None, |booking| Detail::Slot(booking.slot));
        for &quota in &quotas {
            claims.push(match quota.limit.algorithm.is_rate() {
                true => Claim::new(quota, key, amount),
                false => Claim { quota, key, amount: 1, detail: slot },
            });
        }
        let ending = rule.ending.as_deref();
        if let Some(Ending { penalty: Some(quota), lockout, .. }) = ending {
            let detail = match lockout {
                Some((LockoutAfter::Refusal, escalation)) => Detail::Lockout(*escalation),
                _ => Detail::None,
            };
            // One client could otherwise lock out all who share the counter.
            if lockout.is_none() || !rule.key.is_shared(view) {
                claims.push(Claim { quota: *quota, key, amount: 0, detail });
            }
        }
        if let Some(booking) = booking
            && (booking.keeps_every_rule || ending.is_some_and(|ending| ending.needs_finishing))
        {
            let formula = resolved.formula.filter(|formula| !formula.late().is_empty());
            let formula = formula.map(|formula| (Arc::clone(formula), reservation.known));
            booking.rules.push(OpenRule {
                key,
                unit: rule.unit.clone(),
                ending: rule.ending.clone(),
                formula,
            });
        }
    }
}
