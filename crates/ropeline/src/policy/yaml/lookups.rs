//! Reading `attributes`, `caller_attributes`, `tables` and `jwt` into the model.

use std::time::Duration;

use super::fields::{Fields, Parsed, attribute, choice, duration, duration_or_zero, list, stated_text};
use super::forms;
use super::node::{Node, Value};
use super::rules::key_part;
use crate::attributes::source::is_reserved;
use crate::policy::model::{
    Attribute, DefinitionModel, JwtKeys, JwtModel, Stated, TableModel, TableSource, UrlTableModel,
    VerifierModel,
};

/// With whether the table fails closed.
pub(super) const ON_ERROR: [(&str, bool); 2] = [("allow", false), ("deny", true)];
pub(super) const URL_FIELDS: [&str; 4] = ["token_env", "ttl", "timeout", "on_error"];
const DEFAULT_TTL: Duration = Duration::from_secs(60);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(1);
const DEFAULT_LEEWAY: Duration = Duration::from_secs(60);
const DEFAULT_TOKEN: &str = "bearer(header.authorization)";

pub(super) fn definitions(node: &Node) -> Parsed<Vec<DefinitionModel>> {
    named(node, "{ org: jwt.org | header.x-org }", |name, value| {
        if matches!(value.value, Value::List(_)) {
            return Err(name.error("a name stands for one value; write its alternatives like `a | b`"));
        }
        Ok(DefinitionModel { name: stated_text(name)?, first_of: key_part(value)? })
    })
}

pub(super) fn caller_attributes(node: &Node) -> Parsed<Vec<Attribute>> {
    list(node, |item| {
        let listed = attribute(item)?.value;
        listed.check().map_err(|advice| item.error(advice))?;
        if is_reserved(&listed.name) {
            return Err(
                item.error("the policy works this out, so no caller may send it; list what it is made from")
            );
        }
        Ok(listed)
    })
}

pub(super) fn tables(node: &Node) -> Parsed<Vec<TableModel>> {
    named(node, "{ customer: { by: header.x-api-key, file: customers.csv } }", |name, value| {
        let fields = Fields::of(value, &forms::TABLE)?;
        let by = attribute(fields.require("by", "header.x-api-key")?)?;
        let source = match (fields.get("file"), fields.get("url")) {
            (None, Some(url)) => TableSource::Url(url_table(url, &fields)?),
            (Some(file), None) => match URL_FIELDS.iter().find(|field| fields.get(field).is_some()) {
                Some(field) => {
                    return Err(name.error(format!("only a table with a `url` has `{field}`; remove it")));
                }
                None => TableSource::File(stated_text(file)?),
            },
            _ => return Err(name.error("a table has one source; give it either `file` or `url`")),
        };
        Ok(TableModel { name: stated_text(name)?, by, source })
    })
}

fn url_table(url: &Node, fields: &Fields<'_>) -> Parsed<UrlTableModel> {
    let fails_closed = fields.read("on_error", |node| choice(node, &ON_ERROR))?;
    Ok(UrlTableModel {
        url: stated_text(url)?,
        token_env: fields.read("token_env", stated_text)?,
        ttl: fields.read("ttl", duration)?.unwrap_or(DEFAULT_TTL),
        timeout: fields.read("timeout", duration)?.unwrap_or(DEFAULT_TIMEOUT),
        fails_closed: fails_closed.unwrap_or(false),
    })
}

pub(super) fn jwt(node: &Node) -> Parsed<Stated<JwtModel>> {
    let fields = Fields::of(node, &forms::JWT)?;
    let keys = match (fields.get("jwks"), fields.get("secret_env")) {
        (Some(jwks), None) => JwtKeys::Jwks(stated_text(jwks)?),
        (None, Some(variable)) => JwtKeys::SecretEnv(stated_text(variable)?),
        _ => return Err(node.error("`jwt` needs one source of keys; give it either `jwks` or `secret_env`")),
    };
    let texts = |name| fields.read(name, |node| list(node, stated_text)).map(Option::unwrap_or_default);
    let (issuers, audiences) = (texts("issuer")?, texts("audience")?);
    let from = fields.read("from", attribute)?.unwrap_or_else(|| node.holds(Attribute::new(DEFAULT_TOKEN)));
    let leeway = fields.read("leeway", duration_or_zero)?.unwrap_or(DEFAULT_LEEWAY);
    Ok(node
        .holds(JwtModel { from, verifier: node.holds(VerifierModel { keys, issuers, audiences, leeway }) }))
}

/// Reads a map whose names the user chooses.
fn named<T>(node: &Node, example: &str, read: impl Fn(&Node, &Node) -> Parsed<T>) -> Parsed<Vec<T>> {
    let Value::Map(entries) = &node.value else {
        return Err(node.error(format!("a map from names belongs here; write it like `{example}`")));
    };
    entries.iter().map(|(name, value)| read(name, value)).collect()
}
