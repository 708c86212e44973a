//! The shapes of the answers that the library writes. An end-to-end test holds real answers against them.
#![expect(dead_code, reason = "these types exist for their schemas")]

use std::borrow::Cow;

use ropeline::unstable::{FieldValue, visit_fields};
use ropeline::{Limit, Limiter, Rate};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::Map;

/// Its schema is made from the library's own list of a decision's fields.
pub struct Decision;

impl JsonSchema for Decision {
    fn schema_name() -> Cow<'static, str> {
        "DecisionFields".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let (mut properties, mut names) = (Map::new(), Vec::new());
        let sample = Limiter::new(Limit::from(Rate::per_second(1))).check("");
        visit_fields(&sample, |name, value, description| {
            let mut schema = match value {
                FieldValue::Flag(_) => generator.subschema_for::<bool>(),
                FieldValue::Outcome(_) => generator.subschema_for::<Outcome>(),
                FieldValue::Number(_) => generator.subschema_for::<u64>(),
                FieldValue::NumberOrNull(_) => generator.subschema_for::<Option<u64>>(),
                FieldValue::TextOrNull(_) => generator.subschema_for::<Option<String>>(),
                FieldValue::Texts(_) => generator.subschema_for::<Vec<String>>(),
            };
            schema.insert("description".into(), description.into());
            properties.insert(name.into(), schema.into());
            names.push(name);
        });
        json_schema!({
            "description": "What Ropeline decided. The limit reported is the one with the longest wait on refusal, \
                            and otherwise the one with the least remaining.",
            "type": "object",
            "properties": properties,
            "required": names,
        })
    }
}

#[derive(JsonSchema)]
#[schemars(rename_all = "snake_case")]
enum Outcome {
    Allowed,
    Limited,
    TooCostly,
    Unavailable,
}

/// A decision that did not allow.
#[derive(JsonSchema)]
pub struct Refusal {
    #[schemars(flatten)]
    error: Error,
    #[schemars(flatten)]
    decision: Decision,
}

/// A decision that allowed, as `/v1/check` gives it.
#[derive(JsonSchema)]
// The first release gave this answer that name, and a generated client names its type after it.
#[schemars(rename = "Decision")]
pub struct CheckAdmission {
    #[schemars(flatten)]
    decision: Decision,
    /// For `/v1/finish` and `/v1/renew`. Null if there is nothing to finish, and in a dry run.
    ticket: Option<String>,
}

/// A decision that did not allow, as `/v1/check` gives it.
#[derive(JsonSchema)]
pub struct CheckRefusal {
    #[schemars(flatten)]
    refusal: Refusal,
    /// Always null.
    ticket: Option<String>,
}

/// Why a call failed.
#[derive(JsonSchema)]
pub struct Error {
    /// A fixed code, for programs.
    error: String,
    /// What went wrong and what to do, for people.
    message: String,
}
