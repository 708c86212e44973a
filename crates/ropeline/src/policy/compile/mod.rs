//! From a model to a [`Policy`]: the model is validated, and then turned into what decides requests quickly.

mod ending;
mod link;
mod plan;
mod refusal;
mod regexes;
mod validate;

use std::sync::Arc;

use foldhash::HashMap;

#[cfg(feature = "unstable")]
pub(super) use self::ending::response_conditions;
pub(super) use self::link::WorkIds;
#[cfg(feature = "yaml")]
pub(super) use self::refusal::REFUSAL_STATUSES;
pub(super) use self::regexes::{Regex, Regexes};
#[cfg(feature = "yaml")]
pub(super) use self::validate::{AMOUNTS, IPV6_PREFIXES, WRITE_A_PERCENTAGE, validate};
pub(crate) use self::validate::{MAX_ALTERNATIVES, MAX_LIMITS_IN_A_LIST};
use super::attribute::{Attribute, Effort};
use super::condition::{Conditions, Matcher};
use super::index::{Index, Selector};
use super::key::Key;
use super::lookups::Lookups;
use super::model::{ConditionModel, PolicyModel, RuleModel, Stated};
use super::normal_form::NormalForm;
use super::overrides::{Effect, Overrides};
use super::plan::Plan;
use super::vocabulary::Vocabulary;
use super::{CompiledRule, HeaderStyle, HeaderStyles, Policy, missing_ip};
use crate::attributes::normalise::parse_range;
use crate::attributes::source::Source;
use crate::error::PolicyError;
use crate::limit::Limit;
use crate::quota::{Quota, RuleId, SyncTerms, Terms};
use crate::rate::Zone;

const DEFAULT_IPV6_PREFIX: u8 = 64;
const DEFAULT_MAX_BODY: usize = 8 << 20;

/// Makes the policy that a model states, or says what is wrong with it and where.
pub fn compile(mut model: PolicyModel) -> Result<Policy, PolicyError> {
    let regexes = validate::validate(&model)?;
    let lookups = Lookups::open(&model)?;
    let mut work_ids = WorkIds::default();
    link::link(&mut model, &lookups, &mut work_ids)?;
    let compiled = model.rules.iter().enumerate().map(|(position, rule)| {
        let zone = plan::check(rule).map_err(|error| validate::within_rule(rule, error))?;
        Ok(compile_rule(position, rule, zone, &regexes))
    });
    let (rules, selectors): (Vec<_>, Vec<_>) = compiled.collect::<Result<_, PolicyError>>()?;
    let proxies = model.trusted_proxies.iter().filter_map(|range| parse_range(range.as_str()).ok());
    let attributes = distinct(rules.iter().flat_map(CompiledRule::attributes));
    let in_body = attributes.iter().filter(|attribute| attribute.source == Source::Body);
    Ok(Policy {
        index: Some(Index::new(&selectors, Effort::Head, |_| ())).filter(Index::is_selective),
        lone_limit: super::LoneLimit::of(&rules),
        positions: rules.iter().map(|rule| rule.name.clone()).zip(0..).collect(),
        credentials: super::credentials::of(&rules),
        enforced_on_ip: missing_ip::enforced_on_ip(&rules),
        body_fields: in_body.map(|attribute| attribute.parsed_name().field().to_owned()).collect(),
        max_body: model.max_body.as_ref().map_or(DEFAULT_MAX_BODY, |size| size.value as usize),
        names_llm: (model.rules.iter())
            .any(|rule| rule.formulas().chain(&rule.ending.reserve).any(|formula| formula.names_llm())),
        holds_requests: model.rules.iter().any(|rule| rule.ending.wait.is_some()),
        needs_finishing: model.rules.iter().any(|rule| rule.needs_finishing()),
        attributes,
        may_wait: lookups.may_wait(),
        lookups,
        work_ids: Arc::new(work_ids.into()),
        vocabulary: Vocabulary::of(&model).map(Arc::new),
        rules,
        trusted_proxies: proxies.collect(),
        ipv6_prefix: model.ipv6_prefix.as_ref().map_or(DEFAULT_IPV6_PREFIX, |prefix| prefix.value as u8),
        cors_origins: model.cors_origins.iter().map(|origin| origin.trim_end_matches('/').into()).collect(),
        headers: header_styles(model.headers.as_deref()),
        has_refusals: model.refusal.is_some() || model.rules.iter().any(|rule| rule.refusal.is_some()),
        model: Arc::new(model),
    })
}

fn compile_rule(
    position: usize,
    rule: &RuleModel,
    zone: Zone,
    regexes: &Regexes,
) -> (CompiledRule, Selector) {
    let name = rule.name.as_str();
    let sync = rule.sync.as_ref();
    let terms = Terms {
        id: RuleId::new(position, name),
        shadow: rule.shadow,
        count_denied: rule.count_denied,
        on_store_error: rule.on_store_error,
        sync: sync.map(|sync| SyncTerms { every: sync.every.as_micros() as u64, drift: sync.drift.value }),
        is_unanswered: false,
    };
    let selector = selector(&rule.when);
    let compiled = CompiledRule {
        name: name.into(),
        short_name: name.into(),
        terms,
        when: conditions(&selector, regexes),
        key: Key::new(name, &rule.key),
        unit: rule.unit().map(Into::into),
        cost: rule.cost(),
        formula: rule.formula.as_ref().map(|formula| Arc::new(formula.value.clone())),
        ending: ending::compile(rule, terms, regexes).map(Arc::new),
        wait: rule.ending.wait.as_ref().map(|wait| crate::clock::micros(wait.value)),
        quotas: rule.limits.iter().map(|limit| Quota::new(terms, limit.starting(zone, 1))).collect(),
        zone,
        plan: Plan::of(rule, terms, zone).map(Arc::new),
        overrides: overrides(rule, terms, zone, regexes),
        attributes: distinct(distinct(rule.attributes()).iter().flat_map(Attribute::with_inputs)),
    };
    (compiled, selector)
}

fn overrides(rule: &RuleModel, terms: Terms, zone: Zone, regexes: &Regexes) -> Overrides {
    // Thousands of customers are on a few plans, so overrides that set the same share one effect.
    let (mut effects, mut known) = (Vec::new(), HashMap::default());
    let (mut list, mut selectors) = (Vec::new(), Vec::new());
    for each in &rule.overrides {
        let limits: Option<Vec<Limit>> =
            each.limits.as_ref().map(|list| list.iter().map(|limit| limit.starting(zone, 1)).collect());
        let cost = each.cost.as_ref().map(|cost| cost.value).or(each.formula.as_ref().map(|_| 0));
        let typed_formula = each.formula.as_ref().map(|formula| &formula.typed);
        let effect =
            *known.entry((limits, cost, typed_formula, each.until)).or_insert_with_key(|(limits, ..)| {
                let quotas =
                    limits.as_ref().map(|list| list.iter().map(|&limit| Quota::new(terms, limit)).collect());
                let formula = each.formula.as_ref().map(|formula| Arc::new(formula.value.clone()));
                effects.push(Effect { quotas, cost, formula, until: each.until });
                effects.len() as u32 - 1
            });
        let selector = selector(&each.when);
        list.push((conditions(&selector, regexes), effect));
        selectors.push(selector);
    }
    Overrides::new(list, effects, &selectors)
}

fn selector(when: &[ConditionModel]) -> Selector {
    when.iter().map(|condition| (condition.attribute.value.clone(), NormalForm::of(condition))).collect()
}

fn conditions(selector: &Selector, regexes: &Regexes) -> Conditions {
    Conditions(
        selector.iter().map(|(attribute, form)| (attribute.clone(), Matcher::new(form, regexes))).collect(),
    )
}

/// One attribute for each name, sorted by name.
fn distinct<'a>(attributes: impl Iterator<Item = &'a Attribute>) -> Vec<Attribute> {
    let mut all: Vec<_> = attributes.collect();
    all.sort_unstable_by_key(|attribute| &attribute.name);
    all.dedup_by_key(|attribute| &attribute.name);
    all.into_iter().cloned().collect()
}

fn header_styles(stated: Option<&[Stated<HeaderStyle>]>) -> HeaderStyles {
    let has = |wanted| match stated {
        Some(styles) => styles.iter().any(|style| style.value == wanted),
        None => wanted == HeaderStyle::XRateLimit,
    };
    HeaderStyles {
        x_ratelimit: has(HeaderStyle::XRateLimit),
        x_ratelimit_seconds: has(HeaderStyle::XRateLimitSeconds),
        ietf_10: has(HeaderStyle::Ietf10),
    }
}
