//! A decision as a JSON body.
//!
//! It is what `Serialize` gives, but the fields' names and plain values are written directly. serde would search
//! each name for something to escape, which was a sixth of the instructions of a 429.

use std::io::Write;

use super::response::Advice;
use crate::Decision;
use crate::decision::fields::{FieldValue, visit_fields};

/// Room for a refusal, so that it does not grow while it is written.
const CAPACITY: usize = 384;

/// Adds the field that only `/v1/check` has. A ticket is Base64, so it needs no escaping.
pub(super) fn add_ticket(json: &mut Vec<u8>, ticket: Option<&str>) {
    json.pop();
    match ticket {
        Some(ticket) => drop(write!(json, r#","ticket":"{ticket}"}}"#)),
        None => json.extend_from_slice(br#","ticket":null}"#),
    }
}

/// `error` is the code of a refusal, which also gets a `message`.
pub(super) fn body(decision: &Decision, error: Option<&'static str>) -> Vec<u8> {
    // Writing text and numbers to a `Vec` cannot fail, and Ropeline's own words need no escaping.
    let mut json = Vec::with_capacity(CAPACITY);
    json.push(b'{');
    if let Some(error) = error {
        json.extend_from_slice(br#""error":""#);
        json.extend_from_slice(error.as_bytes());
        json.extend_from_slice(br#"","message":""#);
        Advice(decision).write(|piece| json.extend_from_slice(piece.as_bytes()));
        json.extend_from_slice(br#"","#);
    }
    visit_fields(
        decision,
        #[inline(always)]
        |name, value, _| {
            json.reserve(name.len() + 3);
            json.push(b'"');
            json.extend_from_slice(name.as_bytes());
            json.extend_from_slice(b"\":");
            match value {
                FieldValue::Number(number) | FieldValue::NumberOrNull(Some(number)) => {
                    json.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
                }
                FieldValue::NumberOrNull(None) | FieldValue::TextOrNull(None) => {
                    json.extend_from_slice(b"null")
                }
                FieldValue::Flag(true) => json.extend_from_slice(b"true"),
                FieldValue::Flag(false) => json.extend_from_slice(b"false"),
                FieldValue::Texts("") => json.extend_from_slice(b"[]"),
                _ => drop(serde_json::to_writer(&mut json, &value)),
            }
            json.push(b',');
        },
    );
    json.pop();
    json.push(b'}');
    json
}
