//! Traps in tokens, tables, defined names and functions.

use std::collections::BTreeSet;

use ropeline::Policy;
use ropeline::unstable::model::{Alternative, Attribute, ConditionModel, RuleModel, WarningCode as Code};
use ropeline::unstable::{Function, Source, attributes_of, model_of, quoted};

use crate::policy::Warning;
use crate::policy::sources::table_of;

/// How the fields end that applications compare without regard to letter case.
const USER_NAMES: [&str; 9] =
    ["user", "username", "login", "loginname", "email", "emailaddress", "mail", "account", "identifier"];

/// Keys that a client can respell to get a fresh counter.
pub(super) fn respellable_keys(rule: &RuleModel) -> BTreeSet<String> {
    let origins_without =
        |function| rule.key_attributes().flat_map(move |one| origins_outside(function, one));
    let credentials =
        origins_without(Function::Bearer).filter(|origin| origin.name == "header.authorization");
    let credentials = credentials.map(|_| {
        "`Bearer k` and `bearer  k` in `header.authorization` are two counters; for bearer tokens, write \
         `bearer(header.authorization)`"
            .into()
    });
    let user_names = origins_without(Function::Lower).filter(|origin| is_user_name(origin)).map(|field| {
        let lowered = quoted(&format!("lower({})", field.name));
        format!(
            "`Ada` and `ada` in {} are two counters; if they are one user, write {lowered}",
            quoted(&field.name)
        )
    });
    credentials.chain(user_names).collect()
}

/// The origins of an attribute whose values do not pass through `function`.
fn origins_outside(function: Function, attribute: &Attribute) -> Vec<&Attribute> {
    match attribute.source {
        _ if attribute.function() == Some(function) => Vec::new(),
        Source::Function | Source::Defined => {
            attribute.inputs().iter().flat_map(|input| origins_outside(function, input)).collect()
        }
        _ => vec![attribute],
    }
}

fn is_user_name(attribute: &Attribute) -> bool {
    let field = attribute.parsed_name().field().to_ascii_lowercase().replace(['_', '-', '.'], "");
    attribute.source == Source::Body && USER_NAMES.iter().any(|ending| field.ends_with(ending))
}

/// Conditions that ask for capitals of a function that gives none. The text is left out, since it can be a key.
pub(super) fn capitals_that_never_match(rule: &RuleModel) -> BTreeSet<String> {
    fn has_capitals(alternative: &Alternative) -> bool {
        match alternative {
            Alternative::Text(text) => text.to_lowercase() != text.as_str(),
            Alternative::Not(negated) => negated.iter().any(has_capitals),
            _ => false,
        }
    }
    let never_matches = |condition: &&ConditionModel| {
        matches!(condition.attribute.function(), Some(Function::Lower | Function::Sha256))
            && condition.any_of.iter().any(has_capitals)
    };
    let names = rule.conditions().filter(never_matches).map(|condition| quoted(&condition.attribute.name));
    names
        .map(|name| {
            format!("{name} has no capitals, so a value with one never matches; write it in lower case")
        })
        .collect()
}

/// Traps in the top-level `jwt`, `tables` and `attributes`.
pub(super) fn in_sources(policy: &Policy) -> Vec<Warning> {
    let (model, read, mut found) = (model_of(policy), attributes_of(policy), Vec::new());
    let mut warn = |code, origin, trap: &str| found.push(Warning::new(code, trap).at(origin));
    if let Some(jwt) = &model.jwt {
        if jwt.verifier.issuers.is_empty() {
            let trap =
                "`jwt` has no `issuer`, so it believes every issuer that shares these keys; name yours";
            warn(Code::AnyIssuer, jwt.origin, trap);
        }
        if jwt.verifier.audiences.is_empty() {
            let trap = "`jwt` has no `audience`, so it believes tokens that were made for other services; name yours";
            warn(Code::AnyAudience, jwt.origin, trap);
        }
        if !read.iter().any(|attribute| attribute.source == Source::Jwt) {
            let trap =
                "no rule reads a claim, so `jwt` changes nothing; use one, like `jwt.sub`, or remove it";
            warn(Code::UnusedJwt, jwt.origin, trap);
        }
    }
    for name in model.tables.iter().map(|table| &table.name) {
        if !read.iter().any(|one| one.source == Source::Table && table_of(one) == name.as_str()) {
            let trap =
                format!("no rule reads a column of the table {}; use one, or remove the table", quoted(name));
            warn(Code::UnusedTable, name.origin, &trap);
        }
    }
    for name in model.attributes.iter().map(|definition| &definition.name) {
        if !read.iter().any(|attribute| attribute.name == name.as_str()) {
            let trap = format!("no rule reads {}; use it, or remove it from `attributes`", quoted(name));
            warn(Code::UnusedAttribute, name.origin, &trap);
        }
    }
    found
}
