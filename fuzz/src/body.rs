//! A field that the gateway finds in a body is the one that a strict JSON parser finds, or else is ambiguous.

#[allow(dead_code, reason = "the gateway uses more of it")]
#[path = "../../crates/ropeline-cli/src/serve/gateway/fields/mod.rs"]
mod fields;

use http::{HeaderMap, header::CONTENT_TYPE};
use serde_json::Value;

use self::fields::Field;

const TYPES: [&str; 4] = [
    "application/json",
    "text/plain",
    "application/x-www-form-urlencoded",
    "multipart/form-data; boundary=XX",
];

pub fn run(data: &[u8]) {
    let json: Value = serde_json::from_slice(data).unwrap_or_default();
    let part = [b"--XX\r\n", data, b"\r\n\r\nada\r\n--XX--\r\n"].concat();
    let bodies = TYPES.map(|declared| (declared, data)).into_iter().chain([(TYPES[3], &part[..])]);
    for (declared, body) in bodies.filter(|(_, body)| !body.is_empty()) {
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, declared.parse().unwrap())]);
        let Ok(found) = fields::read(&["user".into(), "a.b".into()], &headers, "", body) else { continue };
        if let Some(user) = json["user"].as_str().filter(|user| !user.is_empty() && body == data) {
            assert!(
                [Field::Text(user.into()), Field::Ambiguous].contains(&found[0]),
                "{declared}: {found:?}"
            );
        }
    }
}
