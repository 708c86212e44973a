//! Checks and compiles the fields that follow a request to its end.

use super::regexes::Regexes;
use super::validate::{check_attribute, check_conditions};
use super::{conditions, selector};
use crate::algorithm::Escalation;
use crate::attributes::source::Source;
use crate::clock::micros;
use crate::error::PolicyError;
use crate::limit::Limit;
use crate::policy::condition::Conditions;
use crate::policy::ending::{Ending, Pause};
use crate::policy::formula::LLM_MAX_OUTPUT;
use crate::policy::model::{Alternative, ConditionModel, EndingModel, Late, LockoutAfter, RuleModel, Stated};
use crate::quota::{Quota, Terms};

type Checked = Result<(), PolicyError>;

pub(super) fn check(rule: &RuleModel, regexes: &mut Regexes) -> Checked {
    let EndingModel { refund, lockout, pause, wait, .. } = &rule.ending;
    check_formulas(rule)?;
    for condition in
        refund.iter().flat_map(|refund| &refund.value).chain(pause.iter().map(|pause| &pause.status))
    {
        check_conditions(std::slice::from_ref(condition), regexes)?;
        check_response_condition(condition)?;
    }
    if let Some(lockout) = lockout {
        let has_rate =
            || rule.limit_lists().flat_map(|(_, list)| list).any(|limit| limit.algorithm.is_rate());
        let fault = if pause.is_some() || wait.is_some() {
            "a rule that locks a key out cannot also `pause` it or `wait` for it; make two rules"
        } else if lockout.after == LockoutAfter::Failure && refund.is_none() {
            "`after: failure` needs `refund` to tell a success; add one, like `refund: { status: 2xx }`"
        } else if lockout.max < lockout.first {
            "`max` is shorter than `for`; raise it, or leave it out"
        } else if !has_rate() && rule.limits_from.is_none() {
            "a lockout starts when a rate has no room, and this rule has no rate; add one"
        } else {
            return check_sync(rule);
        };
        return Err(lockout.error(fault));
    }
    check_sync(rule)
}

fn check_formulas(rule: &RuleModel) -> Checked {
    for formula in rule.formulas().chain(&rule.ending.reserve) {
        formula.attributes().try_for_each(check_attribute)?;
    }
    let mut names = rule.formulas().flat_map(|formula| formula.attributes());
    if let Some(name) = names.find(|attribute| attribute.name == LLM_MAX_OUTPUT) {
        return Err(name.error("is only for `reserve`; in `cost`, write `llm.output`"));
    }
    match &rule.ending.reserve {
        Some(reserve) if !rule.has_late_cost() => Err(reserve.error(
            "`reserve` is for a `cost` that is known only at the finish, such as `llm.output`; remove it",
        )),
        _ => Ok(()),
    }
}

/// A rule with `sync` decides without the store, so it cannot follow a request there.
fn check_sync(rule: &RuleModel) -> Checked {
    match &rule.sync {
        Some(_) if rule.needs_finishing() || rule.ending.lockout.is_some() => Err(rule.name.error(
            "`refund`, `concurrent`, `lockout`, `pause` and a `cost` that is known only at the finish must be exact; \
             remove `sync`",
        )),
        _ => Ok(()),
    }
}

fn check_response_condition(ConditionModel { attribute, any_of }: &ConditionModel) -> Checked {
    match attribute.source {
        Source::Header => Ok(()),
        _ if attribute.name == "status" => check_statuses(any_of),
        _ => Err(attribute.error("a response has `status` and `header.NAME`; write one of those")),
    }
}

fn check_statuses(any_of: &[Alternative]) -> Checked {
    any_of.iter().try_for_each(|alternative| match alternative {
        Alternative::Text(text) if text.contains('*') || status_class(text.as_str()).is_some() => Ok(()),
        Alternative::Text(text) if !matches!(text.parse(), Ok(100..=599_u16)) || text.len() != 3 => {
            Err(text.error("write a status like `401`, or a class like `4xx`"))
        }
        Alternative::Not(negated) => check_statuses(negated),
        _ => Ok(()),
    })
}

/// The first digit of a class such as `4xx`.
fn status_class(text: &str) -> Option<&str> {
    let (digit, rest) = text.split_at_checked(1)?;
    (matches!(digit, "1" | "2" | "3" | "4" | "5") && rest.eq_ignore_ascii_case("xx")).then_some(digit)
}

/// `None` for a rule that forgets a request once it is admitted.
pub(super) fn compile(rule: &RuleModel, terms: Terms, regexes: &Regexes) -> Option<Ending> {
    let EndingModel { refund, reserve, lockout, pause, .. } = &rule.ending;
    let penalty = (lockout.is_some() || pause.is_some())
        .then(|| Quota::new(terms, Limit::penalty(lockout.as_ref().map(|lockout| lockout.forget))));
    (rule.needs_finishing() || lockout.is_some()).then(|| Ending {
        needs_finishing: rule.needs_finishing(),
        reads_headers: refund
            .iter()
            .flat_map(|refund| &refund.value)
            .any(|one| one.attribute.source == Source::Header)
            || rule
                .formulas()
                .flat_map(|formula| formula.late())
                .any(|(_, late)| matches!(late, Late::Response(name) if name != "bytes")),
        refund: refund.as_ref().map(|refund| on_response(refund, regexes)),
        reserve: reserve.as_ref().map(|reserve| reserve.value.clone()),
        lockout: lockout.as_ref().map(|lockout| {
            let (first, longest) = (micros(lockout.first), micros(lockout.max));
            (lockout.after, Escalation { first, longest, factor: lockout.factor })
        }),
        pause: pause.as_ref().map(|pause| Pause {
            when: on_response(std::slice::from_ref(&pause.status), regexes),
            default: micros(pause.default),
            max: micros(pause.max),
        }),
        penalty,
    })
}

/// Compiles conditions on a response that belong to no policy in force.
pub(in crate::policy) fn response_conditions(when: &[ConditionModel]) -> Option<Conditions> {
    let mut regexes = Regexes::default();
    check_conditions(when, &mut regexes).ok()?;
    Some(on_response(when, &regexes))
}

fn on_response(when: &[ConditionModel], regexes: &Regexes) -> Conditions {
    let mut when = when.to_vec();
    for condition in when.iter_mut().filter(|condition| condition.attribute.name == "status") {
        write_classes_as_patterns(&mut condition.any_of);
    }
    conditions(&selector(&when), regexes)
}

fn write_classes_as_patterns(any_of: &mut [Alternative]) {
    for alternative in any_of {
        match alternative {
            Alternative::Text(Stated { value, .. }) if let Some(digit) = status_class(value) => {
                *value = format!("{digit}*").into();
            }
            Alternative::Not(negated) => write_classes_as_patterns(negated),
            _ => {}
        }
    }
}
