//! Whom an inspection or a reset is about: one key under one rule, found from attributes or from a handle.

use std::sync::Arc;

use super::Limiter;
use super::counters::{LimitList, RuleCounter, counters_of};
use super::handle::{Handle, LastRefusal, NamedKey, Sighting};
use crate::attributes::Attributes;
use crate::error::Error;
use crate::exception::{Effect, Exception};
use crate::policy::amend::Quotas;
use crate::policy::view::View;
use crate::policy::{CompiledRule, OWN_LIMIT_RULE};
use crate::quota::{Quota, RuleId, Terms};
use crate::rate::MILLISECOND;

/// All that the policy says of one key, before its counters are read.
#[derive(Default)]
pub(super) struct Subject {
    pub(super) rule: String,
    pub(super) terms: Terms,
    pub(super) unit: Option<String>,
    pub(super) digest: u128,
    pub(super) shown: String,
    pub(super) matches: bool,
    /// The name of a known attribute that fails the rule's `match`.
    pub(super) contradiction: Option<String>,
    pub(super) counters: Vec<RuleCounter>,
    /// The quotas and the cost of a request with just what is known.
    pub(super) in_force: LimitList,
    pub(super) cost: u64,
    /// The other lists and costs that the client's requests may meet. A cost has its override's position.
    pub(super) other_lists: Vec<LimitList>,
    pub(super) other_costs: Vec<(Option<usize>, u64)>,
    pub(super) cost_varies: bool,
    pub(super) last_refusal: Option<Sighting>,
    /// The quotas that the last refused request met, unless they are known to be the client's no more.
    pub(super) refused_under: Option<LimitList>,
    pub(super) exception: Option<Arc<Exception>>,
    pub(super) block: Option<Arc<Exception>>,
}

impl Limiter {
    /// The key that some attributes make under a rule.
    pub(super) fn subject(
        &self,
        (rule, digest): (&CompiledRule, u128),
        view: &View<'_, impl Attributes + ?Sized>,
        last_refusal: LastRefusal<'_>,
    ) -> Subject {
        let shown = rule.key.show(view, self.policy.ipv6_prefix);
        Subject { shown, ..self.subject_seen((rule, digest), view, None, last_refusal(digest)) }
    }

    /// The key that a handle names. The limits in force are those that its latest known request met.
    pub(super) fn named_subject(
        &self,
        key: &NamedKey,
        view: &View<'_, impl Attributes + ?Sized>,
        last_refusal: LastRefusal<'_>,
    ) -> Result<Subject, Error> {
        let remembered = last_refusal(key.digest);
        let sightings = || key.sighting.iter().chain(&remembered);
        let latest = sightings().filter(|seen| !seen.limits.is_empty()).max_by_key(|seen| seen.at_ms);
        let refusal = sightings().filter(|seen| seen.was_refused).max_by_key(|seen| seen.at_ms).cloned();
        let subject = match (self.policy.find_rule(&key.rule), latest) {
            (Ok(rule), _) => self.subject_seen((rule, key.digest), view, latest, refusal),
            (Err(_), Some(latest)) if key.rule == OWN_LIMIT_RULE => {
                Subject { digest: key.digest, last_refusal: refusal, ..Subject::without_rule(latest) }
            }
            (Err(unknown), _) => return Err(unknown),
        };
        Ok(Subject { shown: key.shown.clone(), ..subject })
    }

    /// The key that a handle names, once the tables that its limits come from have answered or failed.
    pub(super) async fn own_subject(
        &self,
        handle: &Handle,
        last_refusal: LastRefusal<'_>,
    ) -> Result<Subject, Error> {
        let (attributes, _) = self.attributes_in(handle);
        self.await_keys_and_limits(Some(handle.rule()), &attributes).await;
        self.named_subject(&handle.own, &self.view(&attributes), last_refusal)
    }

    /// The same client's keys under other rules, as far as a handle leads to them: those that refused the same
    /// request, and those of every rule that counts by the same attribute.
    pub(super) fn related_keys(&self, handle: &Handle) -> Vec<NamedKey> {
        let mut related = handle.others.clone();
        let Ok(own_rule) = self.policy.find_rule(handle.rule()) else { return related };
        for rule in self.policy.rules.iter().filter(|rule| rule.name != own_rule.name) {
            let digest = own_rule.key.digest_under(&rule.key, handle.digest(), handle.key());
            if let Some(digest) =
                digest.filter(|digest| handle.others.iter().all(|key| key.digest != *digest))
            {
                let (rule, shown) = (rule.name.to_string(), handle.key().into());
                related.push(NamedKey { rule, digest, shown, sighting: None });
            }
        }
        related
    }

    /// The handle by which a subject is found again.
    pub(super) fn handle_of(&self, subject: &Subject) -> Handle {
        let quotas = &subject.refused_under.as_ref().unwrap_or(&subject.in_force).quotas;
        let sighting = Sighting {
            at_ms: self.clock.now() / MILLISECOND,
            was_refused: false,
            cost: subject.cost,
            limits: quotas.iter().map(|quota| quota.limit).collect(),
        };
        let (rule, shown) = (subject.rule.clone(), subject.shown.clone());
        let own = NamedKey { rule, digest: subject.digest, shown, sighting: Some(sighting) };
        Handle { own, others: Vec::new(), digester: self.digester }
    }

    /// With `latest`, what that request met stands in for the attributes that `view` lacks.
    fn subject_seen(
        &self,
        (rule, digest): (&CompiledRule, u128),
        view: &View<'_, impl Attributes + ?Sized>,
        latest: Option<&Sighting>,
        last_refusal: Option<Sighting>,
    ) -> Subject {
        let (possible, [exception, block]) = (rule.possible(view), view.exceptions_of_key(rule, digest));
        let list = |r#override, base: Quotas| {
            let quotas = amended(rule, &base, exception.as_deref());
            LimitList { r#override, base, quotas }
        };
        let planned = |(position, stated): (Option<usize>, &[Quota])| {
            let mut base = Quotas::new();
            rule.plan_quotas_under(None, stated, view, &mut base, |_, _, _| {});
            list(position, base)
        };
        // Thousands of overrides can share a few lists.
        let mut seen = foldhash::HashSet::default();
        let distinct = possible.lists.iter().filter(|(_, stated)| seen.insert(std::ptr::from_ref(*stated)));
        let mut lists: Vec<_> = distinct.copied().map(planned).collect();

        // Limits that no list gives can come from a plan or an exception that depends on unknown attributes. If there
        // is none, or the policy has been replaced since, they are the client's no more.
        let [may_have_exception, _] = view.has_exceptions_by_match(&rule.name);
        let may_be_unlisted = possible.plan_is_unknown || may_have_exception && exception.is_none();
        let still_possible = |seen: &Sighting| {
            let met =
                Some(quotas_of(seen, rule.terms)).filter(|met| !met.is_empty()).map(|met| list(None, met))?;
            let is_trusted = may_be_unlisted && seen.at_ms >= self.reloaded_at / MILLISECOND;
            let listed = lists.iter().find(|list| list.quotas == met.quotas);
            listed.cloned().or(is_trusted.then_some(met))
        };
        let (resolved, refused_under) = (rule.resolve(view), last_refusal.as_ref().and_then(still_possible));
        let in_force = latest.and_then(still_possible);
        let in_force = in_force.unwrap_or_else(|| planned((resolved.limits_override, resolved.quotas)));
        let counters = counters_of((rule, exception.as_deref()), view, &in_force, refused_under.as_ref());
        lists.retain(|list| list.quotas != in_force.quotas);

        let cost = rule.cost_for(view).min(latest.map_or(u64::MAX, |seen| seen.cost));
        let mut other_costs = possible.costs;
        other_costs.retain(|&(_, other)| other > cost);
        other_costs.sort_by_key(|&(_, cost)| cost);
        other_costs.dedup_by_key(|(_, cost)| *cost);
        Subject {
            rule: rule.name.to_string(),
            terms: rule.terms,
            unit: rule.unit().map(Into::into),
            digest,
            shown: String::new(),
            matches: latest.is_some() || rule.when.holds(view),
            contradiction: rule.when.contradiction(view).map(|attribute| attribute.name.clone()),
            counters,
            in_force,
            cost,
            other_lists: lists,
            other_costs,
            cost_varies: possible.cost_varies,
            last_refusal,
            refused_under,
            exception,
            block,
        }
    }
}

impl Subject {
    /// A key under a limit that its caller brought, as Envoy can.
    fn without_rule(latest: &Sighting) -> Self {
        let terms = Terms { id: RuleId::new(usize::MAX, OWN_LIMIT_RULE), ..Terms::default() };
        let quotas: Quotas = quotas_of(latest, terms).into_iter().take(1).collect();
        Self {
            rule: OWN_LIMIT_RULE.into(),
            terms,
            matches: true,
            counters: quotas.iter().map(|&quota| RuleCounter::in_force(quota)).collect(),
            in_force: LimitList { quotas, ..LimitList::default() },
            cost: latest.cost,
            ..Self::default()
        }
    }
}

/// Some of a rule's quotas under an exception. As for a request, rates that no longer suit them change nothing.
pub(super) fn amended(rule: &CompiledRule, base: &Quotas, exception: Option<&Exception>) -> Quotas {
    let mut quotas = base.clone();
    if let Some(Exception { effect: Effect::Amend { rates, .. }, .. }) = exception {
        let _ = rule.amend(&mut quotas, rates);
    }
    quotas
}

fn quotas_of(sighting: &Sighting, terms: Terms) -> Quotas {
    sighting.limits.iter().map(|&limit| Quota::new(terms, limit)).collect()
}
