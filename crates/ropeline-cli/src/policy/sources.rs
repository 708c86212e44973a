//! In words, where the attributes come from that a request does not simply carry.

use std::collections::BTreeSet;
use std::iter::once;

use bytesize::ByteSize;
use humantime::format_duration;
use ropeline::Policy;
use ropeline::unstable::model::{
    Attribute, JwtKeys, JwtModel, RuleModel, StatedText, TableModel, TableSource,
};
use ropeline::unstable::{
    Function, Source, attributes_of, body_fields, file_tables, max_body, model_of, quoted,
};

/// A paragraph for `jwt`, for each table and for the other derived attributes, each followed by an empty line.
pub fn describe_sources(policy: &Policy) -> String {
    let model = model_of(policy);
    let tables = model.tables.iter().map(|table| describe_table(policy, table));
    let defined =
        model.attributes.iter().map(|each| definition(each.name.as_str(), &each.first_of.alternatives));
    let others = model.named_attributes().flat_map(Attribute::with_inputs);
    let others = others.filter(|one| matches!(one.source, Source::Function | Source::Body | Source::Param));
    let from_callers = model.caller_attributes.iter().map(|listed| {
        let supplied = if listed.is_empty() { "no names of their own".into() } else { names(listed, ", ") };
        format!(
            "callers supply {supplied}; the API refuses an attribute or a unit that the policy does not know"
        )
    });
    let others: BTreeSet<_> = others.filter_map(meaning).collect();
    let body_bound = (!body_fields(policy).is_empty())
        .then(|| format!("a body that is read may be {} at most", ByteSize(max_body(policy) as u64)));
    let attributes = once("attributes".into())
        .chain(defined)
        .chain(others)
        .chain(body_bound)
        .chain(from_callers)
        .collect();
    let paragraphs = model.jwt.iter().map(|jwt| describe_jwt(policy, jwt)).chain(tables).chain([attributes]);
    paragraphs.filter(|lines| lines.len() > 1).map(|lines| lines.join("\n  ") + "\n\n").collect()
}

/// A sentence for each derived attribute that a rule reads.
pub(super) fn meanings(rule: &RuleModel) -> BTreeSet<String> {
    rule.attributes().flat_map(Attribute::with_inputs).filter_map(meaning).collect()
}

pub fn row_count(rows: usize) -> String {
    if rows == 1 { "1 row".into() } else { format!("{rows} rows") }
}

/// The name of the table that a column belongs to.
pub fn table_of(column: &Attribute) -> &str {
    column.name.split('.').next().unwrap_or_default()
}

pub(super) fn names(attributes: &[Attribute], separator: &str) -> String {
    attributes.iter().map(|attribute| quoted(&attribute.name)).collect::<Vec<_>>().join(separator)
}

fn definition(name: &str, alternatives: &[Attribute]) -> String {
    format!("{} is {}", quoted(name), names(alternatives, ", or else "))
}

fn meaning(attribute: &Attribute) -> Option<String> {
    let (input, field) = (names(attribute.inputs(), ""), quoted(attribute.parsed_name().field()));
    let words = match (attribute.source, attribute.function()) {
        (_, Some(Function::Lower)) => {
            format!("{input} in lower case and NFKC, without surrounding white space")
        }
        (_, Some(Function::Bearer)) => format!("what follows the scheme Bearer in {input}"),
        (_, Some(Function::Sha256)) => format!("the SHA-256 of {input}, in hex"),
        (Source::Defined, _) => return Some(definition(&attribute.name, attribute.inputs())),
        (Source::Body, _) => {
            format!("the field {field} of a JSON, form or multipart body, which the gateway reads")
        }
        (Source::Param, _) => format!("what the rule's route captures as {field}"),
        (Source::Jwt, _) if !input.is_empty() => format!("a claim of the verified token in {input}"),
        (Source::Table, _) => {
            format!("a column of the row that {} has for {input}", quoted(table_of(attribute)))
        }
        _ => return None,
    };
    Some(format!("{} is {words}", quoted(&attribute.name)))
}

fn describe_jwt(policy: &Policy, jwt: &JwtModel) -> Vec<String> {
    let keys = match &jwt.verifier.keys {
        JwtKeys::Jwks(place) if place.contains("://") => format!("the keys at {}", shown_url(place.as_str())),
        JwtKeys::Jwks(file) => format!("the keys in {}", quoted(file.as_str())),
        JwtKeys::SecretEnv(variable) => format!("the secret in the variable {}", quoted(variable.as_str())),
    };
    let party = |role: &str, accepted: &[StatedText]| match accepted {
        [] => format!("any {role}"),
        _ => format!(
            "the {role} {}",
            accepted.iter().map(|one| quoted(one.as_str())).collect::<Vec<_>>().join(" or ")
        ),
    };
    let claims = fields_read(policy, |attribute| attribute.source == Source::Jwt);
    let lines = [
        "jwt".into(),
        format!("verifies the token in {} with {keys}", quoted(&jwt.from.name)),
        format!(
            "accepts {} and {}",
            party("issuer", &jwt.verifier.issuers),
            party("audience", &jwt.verifier.audiences)
        ),
        format!("requires `exp`, and allows clocks to differ by {}", format_duration(jwt.verifier.leeway)),
        "a token that fails supplies no claims, and its request is not refused for that".into(),
    ];
    lines.into_iter().chain(claims).collect()
}

fn describe_table(policy: &Policy, table: &TableModel) -> Vec<String> {
    let (name, by) = (table.name.as_str(), quoted(&table.by.name));
    let mut lines = vec![format!("table {}", quoted(name))];
    match &table.source {
        TableSource::File(file) => {
            let rows = file_tables(policy).find(|read| read.name == name).map_or(0, |read| read.rows);
            lines.push(format!(
                "finds a row by {by} in {}, which has {}",
                quoted(file.as_str()),
                row_count(rows)
            ));
        }
        TableSource::Url(url) => {
            let token = url
                .token_env
                .iter()
                .map(|name| format!(", with the token in the variable {}", quoted(name.as_str())));
            let (ttl, timeout) = (format_duration(url.ttl), format_duration(url.timeout));
            let effect = if url.fails_closed { "answer 503" } else { "do not apply" };
            lines.extend([
                format!(
                    "asks {} for the row of each {by}{}",
                    shown_url(url.url.as_str()),
                    token.collect::<String>()
                ),
                format!("keeps an answer for {ttl}, and for as long as the service fails"),
                format!(
                    "waits {timeout} for a key's first answer; without one, the rules that read it {effect}"
                ),
            ]);
        }
    }
    lines.extend(fields_read(policy, |one| one.source == Source::Table && table_of(one) == name));
    lines
}

fn fields_read(policy: &Policy, is_wanted: impl Fn(&Attribute) -> bool) -> Option<String> {
    let read: Vec<_> = attributes_of(policy).iter().filter(|one| is_wanted(one)).cloned().collect();
    (!read.is_empty()).then(|| format!("rules read {}", names(&read, ", ")))
}

/// Leaves out the user, the password and the query, any of which can be a secret.
fn shown_url(url: &str) -> String {
    let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
    let (address, query) = rest.split_once(['?', '#']).map_or((rest, ""), |(address, _)| (address, "?…"));
    quoted(&format!("{scheme}://{}{query}", address.rsplit('@').next().unwrap_or_default()))
}
