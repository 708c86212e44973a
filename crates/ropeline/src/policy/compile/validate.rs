//! Everything that makes a model invalid, whichever way it was stated.

use std::ops::RangeInclusive;
use std::time::Duration;

use foldhash::HashSet;

use super::refusal::check_refusal;
use super::regexes::Regexes;
use crate::attributes::normalise::parse_range;
use crate::attributes::source::Source;
use crate::error::PolicyError;
use crate::limit::{Algorithm, Limit};
use crate::policy::HeaderStyle;
use crate::policy::model::{
    Alternative, Attribute, ConditionModel, Drift, KeyPartModel, Origin, PolicyModel, RuleModel, Stated,
    StatedText, SyncModel, write_a_number,
};
use crate::policy::normal_form::is_range;
use crate::policy::route::Route;
use crate::rate::MAX_AMOUNT;
use crate::text::quoted;

const MAX_RULES: usize = 10_000;
pub(crate) const MAX_LIMITS_IN_A_LIST: usize = 16;
const MAX_KEY_PARTS: usize = 16;
pub(crate) const MAX_ALTERNATIVES: usize = 16;
const MAX_CONDITIONS: usize = 128;
const MAX_NAME_BYTES: usize = 128;
const MAX_DEFINITIONS: usize = 256;
const MAX_TABLES: usize = 64;
/// The built-in attributes, and the words that stand before a dot or a parenthesis in others.
const BUILT_IN: [&str; 15] = [
    "ip", "path", "host", "method", "header", "query", "cookie", "jwt", "body", "param", "response", "llm",
    "lower", "bearer", "sha256",
];
const BODY_SIZES: RangeInclusive<u64> = 1..=1 << 30;
const SYNC_INTERVALS: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_secs(60);

pub(crate) const AMOUNTS: RangeInclusive<u64> = 0..=MAX_AMOUNT;
pub(crate) const IPV6_PREFIXES: RangeInclusive<u64> = 0..=128;
pub(crate) const WRITE_A_PERCENTAGE: &str = "write `0%` to `100%`, with at most four decimals";

type Checked = Result<(), PolicyError>;

/// Finds the model's first fault. Compiling a regex is the only way to check it, so those are returned.
pub(crate) fn validate(model: &PolicyModel) -> Result<Regexes, PolicyError> {
    check_length(&model.rules, MAX_RULES, "rules")?;
    let (mut names, mut regexes) = (HashSet::default(), Regexes::default());
    for rule in &model.rules {
        check_label(&rule.name)?;
        if !names.insert(rule.name.as_str()) {
            return Err(rule
                .name
                .error("another rule has this name; counters go by name, so give each its own"));
        }
        check_rule(rule, &mut regexes).map_err(|error| within_rule(rule, error))?;
    }
    check_names(model)?;
    model.trusted_proxies.iter().try_for_each(check_range)?;
    model.cors_origins.iter().try_for_each(check_cors_origin)?;
    if let Some(prefix) = &model.ipv6_prefix {
        prefix.within(&IPV6_PREFIXES)?;
    }
    check_header_styles(model.headers.as_deref().unwrap_or_default())?;
    if let Some(size) = model.max_body.as_ref().filter(|size| !BODY_SIZES.contains(&size.value)) {
        return Err(size.error("write a size from `1B` to `1GiB`"));
    }
    model.refusal.iter().try_for_each(check_refusal)?;
    Ok(regexes)
}

/// Names the rule in an error, if the rule is from code and so has no line or flag to point to.
pub(super) fn within_rule(rule: &Stated<RuleModel>, error: PolicyError) -> PolicyError {
    match rule.origin {
        Origin::Code => PolicyError::new(format!("rule {}: {error}", quoted(rule.name.as_str()))),
        Origin::Line(_) | Origin::Flag(_) => error,
    }
}

fn check_rule(rule: &RuleModel, regexes: &mut Regexes) -> Checked {
    rule.sync.iter().try_for_each(check_sync)?;
    rule.refusal.iter().try_for_each(check_refusal)?;
    check_length(&rule.key, MAX_KEY_PARTS, "parts")?;
    rule.key.iter().try_for_each(check_key_part)?;
    rule.unit.iter().try_for_each(check_label)?;
    check_conditions(&rule.when, regexes)?;
    rule.cost.iter().try_for_each(check_cost)?;
    check_limits(&rule.limits, rule)?;
    rule.limits_from.iter().chain(&rule.month_starts).try_for_each(check_attribute)?;
    for each in &rule.overrides {
        check_conditions(&each.when, regexes)?;
        each.limits.iter().try_for_each(|limits| check_limits(limits, rule))?;
        each.cost.iter().try_for_each(check_cost)?;
        if each.limits.is_none() && each.cost.is_none() && each.formula.is_none() {
            return Err(
                each.error("this override changes nothing; add `limits` or `cost` (`limits: []` exempts)")
            );
        }
    }
    super::ending::check(rule, regexes)
}

/// A flag may be repeated any number of times, since the operating system bounds a command line.
fn check_length<T>(list: &[Stated<T>], most: usize, what: &str) -> Checked {
    match list.get(most).filter(|extra| !matches!(extra.origin, Origin::Flag(_))) {
        Some(extra) => Err(extra.error(format!("too many {what} in this list; keep to {most}"))),
        None => Ok(()),
    }
}

fn check_label(label: &StatedText) -> Checked {
    if label.trim().is_empty() || label.len() > MAX_NAME_BYTES || label.contains(char::is_control) {
        return Err(label.error(format!("write 1 to {MAX_NAME_BYTES} bytes of text, on one line")));
    }
    Ok(())
}

/// Checks the names that `tables` and `attributes` bring in, and what they are made from.
fn check_names(model: &PolicyModel) -> Checked {
    let tables: Vec<_> = model.tables.iter().map(|table| table.name.clone()).collect();
    let defined: Vec<_> = model.attributes.iter().map(|definition| definition.name.clone()).collect();
    check_length(&tables, MAX_TABLES, "tables")?;
    check_length(&defined, MAX_DEFINITIONS, "names")?;
    for (position, name) in tables.iter().chain(&defined).enumerate() {
        check_label(name)?;
        Attribute::new(name.as_str()).check().map_err(|advice| name.error(advice))?;
        let first_word = name.split(['.', '(']).next().unwrap_or_default();
        let is_table = position < tables.len();
        if BUILT_IN.iter().any(|word| word.eq_ignore_ascii_case(first_word)) {
            return Err(name.error(format!("{} is built in; choose another name", quoted(first_word))));
        } else if is_table && name.contains('.') {
            return Err(name.error("a table's name has no dot, because its columns follow one"));
        } else if !is_table && tables.iter().any(|table| table.as_str() == first_word) {
            return Err(name.error(format!("{} is a table; choose another name", quoted(first_word))));
        }
    }
    model.attributes.iter().try_for_each(|definition| check_key_part(&definition.first_of))?;
    let keys = model.tables.iter().map(|table| &table.by).chain(model.jwt.iter().map(|jwt| &jwt.from));
    keys.into_iter().try_for_each(check_attribute)
}

pub(super) fn check_attribute(attribute: &Stated<Attribute>) -> Checked {
    attribute.check().map_err(|advice| attribute.error(advice))
}

fn check_cost(cost: &Stated<u64>) -> Checked {
    cost.within(&AMOUNTS).map(drop)
}

fn check_range(range: &StatedText) -> Checked {
    parse_range(range.as_str()).map(drop).map_err(|advice| range.error(advice))
}

fn check_key_part(part: &Stated<KeyPartModel>) -> Checked {
    if part.alternatives.len() > MAX_ALTERNATIVES {
        return Err(part.error(format!("too many alternatives; keep to {MAX_ALTERNATIVES}")));
    }
    part.alternatives.iter().try_for_each(|attribute| attribute.check().map_err(|advice| part.error(advice)))
}

pub(super) fn check_conditions(when: &[ConditionModel], regexes: &mut Regexes) -> Checked {
    if let Some(ConditionModel { attribute: extra, .. }) = when.get(MAX_CONDITIONS) {
        return Err(extra.error(format!("too many attributes in this `match`; keep to {MAX_CONDITIONS}")));
    }
    when.iter().try_for_each(|ConditionModel { attribute, any_of }| {
        check_attribute(attribute)?;
        check_alternatives(attribute.source, any_of, regexes)
    })
}

fn check_alternatives(source: Source, any_of: &[Alternative], regexes: &mut Regexes) -> Checked {
    any_of.iter().try_for_each(|alternative| match alternative {
        Alternative::Text(text) if text.is_empty() => {
            Err(text.error(r#"an empty value counts as missing; to match that, write `{ not: "*" }`"#))
        }
        Alternative::Text(text) if is_range(source, text.as_str()) => check_range(text),
        Alternative::Text(_) => Ok(()),
        Alternative::Regex(pattern) => regexes.compile(pattern),
        Alternative::Route(text) if source != Source::Path => {
            Err(text.error("a `route` is a condition on `path` alone"))
        }
        Alternative::Route(text) => {
            Route::parse(text.as_str()).map(drop).map_err(|advice| text.error(advice))
        }
        Alternative::Not(negated) => check_alternatives(source, negated, regexes),
    })
}

/// Each limit must go with the rule's settings, and with the limits before it in its list.
fn check_limits(limits: &[Stated<Limit>], rule: &RuleModel) -> Checked {
    check_length(limits, MAX_LIMITS_IN_A_LIST, "limits")?;
    for (position, limit) in limits.iter().enumerate() {
        let algorithm = limit.algorithm;
        let is_exact_only = matches!(algorithm, Algorithm::LeakyBucket | Algorithm::SlidingLog);
        let is_twin =
            |other: &&Stated<Limit>| (other.algorithm, other.rate.period) == (algorithm, limit.rate.period);
        let advice = if !algorithm.is_rate()
            && limits[..position].iter().any(|other| other.algorithm == algorithm)
        {
            "a list has at most one `concurrent` limit; keep only the stricter".into()
        } else if let Some(twin) = limits[..position].iter().find(is_twin) {
            format!("`{}` has the same algorithm and period; keep only the stricter of the two", twin.rate)
        } else if is_exact_only && rule.count_denied {
            format!(
                "a `{algorithm}` cannot count refused requests; remove `count_denied`, or use a `token_bucket`"
            )
        } else if is_exact_only && rule.sync.is_some() {
            format!(
                "a `{algorithm}` exists to be exact; remove `sync`, or use a `token_bucket` or `sliding_counter`"
            )
        } else {
            continue;
        };
        // The flag `--limit` holds only the rate; a file or a program states the whole limit.
        return Err(match limit.origin {
            Origin::Flag(_) => limit.error(advice),
            origin => origin.error(Some(&limit.value.to_string()), advice),
        });
    }
    Ok(())
}

fn check_sync(SyncModel { every, drift }: &SyncModel) -> Checked {
    if !SYNC_INTERVALS.contains(&every.value) {
        return Err(every.error("write a time from `1ms` to `1min`"));
    }
    match drift.value {
        Drift::Units(units) if !AMOUNTS.contains(&units) => Err(drift.error(write_a_number(&AMOUNTS))),
        Drift::MillionthsOfCapacity(1_000_001..) => Err(drift.error(WRITE_A_PERCENTAGE)),
        _ => Ok(()),
    }
}

fn check_cors_origin(stated: &StatedText) -> Checked {
    let origin = stated.trim_end_matches('/');
    let is_word = |word: &str| {
        !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_graphic() && !b"/*?#,".contains(&byte))
    };
    if origin == "*"
        || origin.split_once("://").is_some_and(|(scheme, host)| is_word(scheme) && is_word(host))
    {
        return Ok(());
    }
    Err(stated.error(r#"not an origin; write a scheme and a host, like `https://app.example.com`, or `"*"`"#))
}

fn check_header_styles(styles: &[Stated<HeaderStyle>]) -> Checked {
    let mut setting_reset = styles.iter().filter(|style| style.value != HeaderStyle::Ietf10);
    match setting_reset.next().and_then(|first| setting_reset.find(|other| other.value != first.value)) {
        Some(second) => {
            Err(second
                .error("`x-ratelimit` and `x-ratelimit-seconds` both set `X-RateLimit-Reset`; keep one"))
        }
        None => Ok(()),
    }
}
