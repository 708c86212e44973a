//! Checking an exception against the policy, so that one which could never work is refused with the reason.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};

use foldhash::HashSet;

use super::Exceptions;
use crate::attributes::function::{self, Function};
use crate::attributes::normalise::{self, parse_range};
use crate::attributes::source::Source;
use crate::exception::{Condition, Effect, Exception, StoredRate, Target, Value, digest_of};
use crate::policy::amend::Quotas;
use crate::policy::attribute::Attribute;
use crate::policy::{CompiledRule, Policy};
use crate::rate::{Period, SECOND};
use crate::text::{masked, quoted};

const MAX_EXCEPTIONS: usize = 250_000;
const LONGEST: u64 = 366 * 86_400 * SECOND;
const MAX_CONDITIONS: usize = 8;
/// A `match` with lists stands in the index once for each combination of their values.
const MAX_COMBINATIONS: usize = 256;
const MAX_REASON_CHARACTERS: usize = 500;
/// A shorter value is no key, and masking it would garble a reason that happens to hold the same letters.
const SHORTEST_SECRET: usize = 8;

/// An exception as an operator states it.
#[derive(Debug, Clone)]
pub struct Draft {
    pub whom: Whom,
    /// The rule and its rates, or `None` for a block.
    pub amends: Option<(String, Vec<String>)>,
    /// How long it lasts, such as `5d`.
    pub length: Option<String>,
    /// When it ends, such as `2027-01-08T00:00:00Z`.
    pub until: Option<String>,
    pub reason: Option<String>,
}

#[derive(Debug, Clone)]
pub enum Whom {
    /// Each attribute's name, with the values of which it must have one.
    Match(Vec<(String, Vec<String>)>),
    /// The key with this digest under this rule. `shown` is how people see it.
    Key { rule: String, digest: u128, shown: String },
}

impl Exceptions<'_> {
    /// Makes the exception that a draft states, without putting it in force. The error names the field at fault.
    pub fn check(self, draft: &Draft) -> Result<Exception, String> {
        let (policy, now) = (self.limiter.policy(), self.limiter.clock.now());
        let (target, effect) = (target(policy, &draft.whom)?, effect(policy, draft.amends.as_ref())?);
        if let (Target::Key { rule, digest, .. }, Effect::Block) = (&target, &effect)
            && find_rule(policy, rule)?.key.is_everyones(*digest)
        {
            return Err("that counter is shared by many clients, so it cannot be blocked".into());
        }
        let index = self.set.index();
        if index.len() >= MAX_EXCEPTIONS || !index.has_room_for(&target) {
            return Err(format!(
                "exceptions are limited to {MAX_EXCEPTIONS}, on 256 attributes; remove some"
            ));
        }
        Ok(Exception {
            id: format!("{:016x}", RandomState::new().hash_one(now)),
            until: end(draft, now)?,
            reason: draft.reason.as_deref().map(|text| reason(policy, text, &draft.whom)).transpose()?,
            // It must be the newest even if another node's clock is ahead of this one's.
            created: now.max(index.newest + 1),
            target,
            effect,
        })
    }

    /// A sentence for each reason why some exceptions cannot work under the policy, as after a reload.
    pub fn faults(self) -> Vec<String> {
        let policy = self.limiter.policy();
        let (mut attributes, mut rules, mut effects) =
            (HashSet::default(), HashSet::default(), HashSet::default());
        let all = self.list();
        for exception in &all {
            match &exception.target {
                Target::Match(conditions) => attributes.extend(conditions.iter().map(|it| &it.attribute)),
                Target::Key { rule, .. } => rules.extend([rule]),
            }
            if let Effect::Amend { rule, rates } = &exception.effect {
                effects.insert((rule, rates));
            }
        }
        let faults = (attributes.into_iter().filter_map(|name| known_attribute(policy, name).err()))
            .chain(rules.into_iter().filter_map(|rule| find_rule(policy, rule).err()))
            .chain(effects.into_iter().filter_map(|(rule, rates)| check_rates(policy, rule, rates).err()));
        faults.collect::<BTreeSet<_>>().into_iter().collect()
    }
}

fn target(policy: &Policy, whom: &Whom) -> Result<Target, String> {
    let given = match whom {
        Whom::Key { rule, digest, shown } => {
            find_rule(policy, rule)?;
            return Ok(Target::Key { rule: rule.clone(), digest: *digest, shown: shown.clone() });
        }
        Whom::Match(given) => given,
    };
    if !(1..=MAX_CONDITIONS).contains(&given.len()) {
        return Err(format!("`match` must name 1 to {MAX_CONDITIONS} attributes, such as org=acme"));
    }
    if given.iter().map(|(_, values)| values.len()).fold(1, usize::saturating_mul) > MAX_COMBINATIONS {
        return Err(format!(
            "`match` has over {MAX_COMBINATIONS} combinations of values; add several exceptions"
        ));
    }
    let conditions = given.iter().map(|(name, values)| condition(policy, name, values));
    let mut conditions =
        conditions.collect::<Result<Vec<_>, _>>().map_err(|why| format!("`match`: {why}"))?;
    conditions.sort_by(|one, other| one.attribute.cmp(&other.attribute));
    match conditions.windows(2).find(|pair| pair[0].attribute == pair[1].attribute) {
        Some(twice) => Err(format!("`match`: {} is given twice", quoted(&twice[0].attribute))),
        None => Ok(Target::Match(conditions)),
    }
}

fn condition(policy: &Policy, name: &str, values: &[String]) -> Result<Condition, String> {
    let attribute = known_attribute(policy, name)?;
    let fault = |why: &str| format!("{} {why}", quoted(&attribute.name));
    if values.is_empty() || values.iter().any(String::is_empty) {
        return Err(fault("needs a value"));
    }
    if values.iter().any(|text| text.starts_with('*') || text.ends_with('*')) {
        return Err(fault("must be an exact value: an exception takes no `*`"));
    }
    let any_of = values.iter().map(|text| value(&attribute, text).map_err(|why| fault(&format!("is {why}"))));
    Ok(Condition { any_of: any_of.collect::<Result<_, _>>()?, attribute: attribute.name })
}

/// A value spelt as a request's will be.
fn value(attribute: &Attribute, text: &str) -> Result<Value, &'static str> {
    let origins_are_lowered =
        || attribute.inputs().iter().all(|input| input.function() == Some(Function::Lower));
    let normal = match (attribute.source, attribute.function()) {
        (Source::Ip, _) => {
            let range = parse_range(text)?;
            let is_one_address = range.prefix_len() == range.max_prefix_len();
            let shown = if is_one_address { range.addr().to_string() } else { range.to_string() };
            return Ok(Value { shown, digest: None });
        }
        (_, Some(Function::Lower | Function::Sha256)) | (Source::Param, _) => {
            function::lower(text.as_bytes()).to_vec()
        }
        (Source::Defined, _) if origins_are_lowered() => function::lower(text.as_bytes()).to_vec(),
        (source, _) => normalise::value(source, text.as_bytes().into()).to_vec(),
    };
    Ok(Value { shown: attribute.show(&normal), digest: Some(digest_of(&attribute.name, &normal)) })
}

/// An attribute that HTTP or the policy knows. Any other would match nobody.
fn known_attribute(policy: &Policy, name: &str) -> Result<Attribute, String> {
    let typed = Attribute::new(name);
    typed.check().map_err(|advice| format!("{}: {advice}", quoted(name)))?;
    let attribute = policy.link(&typed.name)?;
    let model = &policy.model;
    let listed = model.caller_attributes.iter().flatten().map(|listed| &listed.name);
    let named: HashSet<_> = listed
        .chain(model.named_attributes().flat_map(Attribute::with_inputs).map(|named| &named.name))
        .collect();
    let is_unknown = |part: &&Attribute| {
        let needs_naming = matches!(part.source, Source::Caller | Source::Body | Source::Jwt);
        needs_naming && part.inputs().is_empty() && !named.contains(&part.name)
    };
    let unknown = attribute.with_inputs().find(is_unknown).map(|part| quoted(&part.name));
    match unknown {
        Some(name) => {
            Err(format!("neither HTTP nor the policy knows the attribute {name}; check its spelling"))
        }
        None => Ok(attribute),
    }
}

fn effect(policy: &Policy, amends: Option<&(String, Vec<String>)>) -> Result<Effect, String> {
    let Some((rule, rates)) = amends else { return Ok(Effect::Block) };
    if rates.is_empty() {
        return Err("`limits` needs at least one rate, such as 500000/month".into());
    }
    let rates =
        rates.iter().map(|text| text.parse().map(StoredRate).map_err(|why| format!("`limits`: {why}")));
    let rates: Vec<_> = rates.collect::<Result<_, _>>()?;
    check_rates(policy, rule, &rates)?;
    Ok(Effect::Amend { rule: rule.clone(), rates })
}

/// The rates must suit each of the rule's lists of limits, since any of them may be the client's.
fn check_rates(policy: &Policy, name: &str, rates: &[StoredRate]) -> Result<(), String> {
    let (rule, mut seen) = (find_rule(policy, name)?, HashSet::default());
    let mut lists = rule.quota_lists().filter(|list| seen.insert(std::ptr::from_ref(*list)));
    let amended = lists.try_for_each(|list| rule.amend(&mut Quotas::from_slice(list), rates));
    amended.map_err(|why| format!("`limits` do not suit rule {}: {why}", quoted(name)))
}

fn find_rule<'a>(policy: &'a Policy, name: &str) -> Result<&'a CompiledRule, String> {
    // The caller ends the sentence.
    policy.find_rule(name).map_err(|error| error.to_string().trim_end_matches('.').into())
}

fn end(draft: &Draft, now: u64) -> Result<u64, String> {
    let (field, end) = match (&draft.length, &draft.until) {
        (Some(length), None) => {
            let length = length.parse::<Period>().ok().map(Period::micros).filter(|&length| length > 0);
            (
                "for",
                now + length
                    .ok_or("`for` must be a length of time of at most 366 days, like `1h` or `5d`")?,
            )
        }
        (None, Some(until)) => {
            let until: jiff::Timestamp = until
                .parse()
                .map_err(|_| "`until` must be a date, a time and an offset, like `2027-01-08T00:00:00Z`")?;
            ("until", until.as_microsecond().max(0).unsigned_abs())
        }
        _ => return Err("an exception always ends: give either `for` or `until`".into()),
    };
    match end.checked_sub(now) {
        Some(1..=LONGEST) => Ok(end),
        _ => Err(format!("`{field}` must end in the future, and within 366 days")),
    }
}

/// The reason is stored and logged, so a secret of the `match` that was pasted into it is masked there too.
fn reason(policy: &Policy, text: &str, whom: &Whom) -> Result<String, String> {
    if text.chars().count() > MAX_REASON_CHARACTERS {
        return Err(format!("`reason` must be at most {MAX_REASON_CHARACTERS} characters"));
    }
    let Whom::Match(given) = whom else { return Ok(text.into()) };
    let is_secret = |name: &str| known_attribute(policy, name).is_ok_and(|attribute| attribute.is_secret());
    let secrets = given.iter().filter(|(name, _)| is_secret(name)).flat_map(|(_, values)| values);
    let secrets = secrets.filter(|secret| secret.len() >= SHORTEST_SECRET);
    Ok(secrets.fold(text.into(), |text: String, secret| text.replace(secret, &masked(secret))))
}
