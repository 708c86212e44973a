//! `ropeline schema`, judged by Python's `jsonschema` and compared with the reader of policies.

use std::collections::BTreeSet;
use std::fs;
use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

use ropeline::unstable::{compile, model_from_yaml};
use serde_json::{Value, json};

use super::{example_policies, in_repository, run};

const EVERY_FIELD: &str = include_str!("every_field.yaml");

#[derive(serde::Deserialize)]
struct Verdict {
    data: Value,
    complaint: Option<String>,
}

fn schema() -> Value {
    run(&[], &["schema"]).json()
}

fn judge(policies: &[String]) -> Vec<Verdict> {
    let mut job = tempfile::tempfile().unwrap();
    job.write_all(json!({ "schema": schema(), "policies": policies }).to_string().as_bytes()).unwrap();
    job.rewind().unwrap();
    let script = include_str!("validate_with_schema.py");
    let output = Command::new("python3").args(["-c", script]).stdin(job).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let verdicts: Vec<Verdict> = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(verdicts.len(), policies.len());
    verdicts
}

fn reader_s_error(policy: &str) -> Option<String> {
    model_from_yaml(policy, Path::new("")).and_then(compile).err().map(|error| error.to_string())
}

fn with_rule(fields: &str) -> String {
    format!("rules: [{{ name: r, key: ip, {fields} }}]")
}

#[test]
fn it_accepts_the_examples_and_the_frozen_policy() {
    let mut files = example_policies();
    files.push(in_repository("crates/ropeline/tests/engine/frozen/policy-1.yaml"));
    files.push(in_repository("crates/ropeline/tests/engine/frozen/policy-2.yaml"));
    let policies: Vec<_> = files.iter().map(|file| fs::read_to_string(file).unwrap()).collect();
    for (file, verdict) in files.iter().zip(judge(&policies)) {
        assert_eq!(verdict.complaint, None, "{}", file.display());
    }
}

#[test]
fn it_accepts_the_other_spellings_that_the_reader_does() {
    let policies = [
        with_rule(
            "limits: [10 R / S, 1_000 Requests Per Day, 5/10m, 7/1 Month], shadow: 'Yes', wait: 2 Minutes",
        ),
        with_rule("limits: { rate: 5/s, algorithm: Sliding-Log }, on_store_error: Deny, pause: true"),
        with_rule("limits: { rate: 5/s, burst: '1_000' }, sync: { drift: .5 % }"),
        "rules: { name: 7, key: ip, limits: [] }\nmax_body: 1_024\njwt: { secret_env: S, leeway: 0 }".into(),
        "rules: []\nmax_body: 1.5 mb\njwt: { secret_env: S, leeway: 0s }".into(),
    ];
    for (policy, verdict) in policies.iter().zip(judge(&policies)) {
        assert_eq!((reader_s_error(policy), verdict.complaint), (None, None), "{policy}");
    }
}

#[test]
fn it_rejects_typical_mistakes_as_the_reader_does() {
    let in_rule = [
        "limit: [5/s]",
        "limits: [100]",
        "limits: [5/fortnight]",
        "limits: ['10/s, 100/min']",
        "limits: [{ rate: 5/s, algorithm: sliding_window }]",
        "limits: [{ rate: 5/s, burst: 0 }]",
        "limits: [{ rate: 5/s, concurrent: 4 }]",
        "limits: [], match: /api/*",
        "limits: [], match: { path: { prefix: /api } }",
        "limits: [], match: { path: { regex: a, not: b } }",
        "limits: [], overrides: [{ match: { plan: pro } }]",
        "limits: [], overrides: [{ match: { plan: pro }, cost: 2, until: 2027-01-08 }]",
        "limits: [5/s], wait: 30",
        "limits: [5/s], wait: 1month",
        "limits: [5/s], shadow: maybe",
        "limits: [5/s], on_store_error: open",
        "limits: [5/s], lockout: { for: 15min }",
        "limits: [5/s], refusal: { status: 200 }",
        "limits: [5/s], refusal: { json: {}, text: a }",
    ];
    let at_top = [
        "ipv6_prefix: 129",
        "max_body: large",
        "headers: [ratelimit]",
        "ignore_warnings: [everything]",
        "jwt: { jwks: keys.json, secret_env: S }",
        "tables: { t: { by: ip } }",
        "tables: { t: { by: ip, file: t.csv, ttl: 1s } }",
        "attributes: { org: [a, b] }",
    ];
    let policies = in_rule.map(with_rule).into_iter().chain(at_top.map(|top| format!("{top}\nrules: []")));
    let policies: Vec<_> = policies.collect();
    for (policy, verdict) in policies.iter().zip(judge(&policies)) {
        assert!(verdict.complaint.is_some() && reader_s_error(policy).is_some(), "{policy}");
    }
}

/// The JSON pointer of each field of each map.
fn pointers(value: &Value, path: &str) -> Vec<String> {
    let below = |(name, inner): (String, &Value)| pointers(inner, &format!("{path}/{name}"));
    match value {
        Value::Array(items) => (0..).map(|index: u32| index.to_string()).zip(items).flat_map(below).collect(),
        Value::Object(fields) => {
            let own = fields.keys().map(|name| format!("{path}/{name}"));
            own.chain(fields.keys().cloned().zip(fields.values()).flat_map(below)).collect()
        }
        _ => Vec::new(),
    }
}

/// The tables give the reader only the names of fields. This holds their shapes, and which are required, to it too.
#[test]
fn it_agrees_with_the_reader_when_any_field_is_removed_or_changed() {
    let whole = judge(&[EVERY_FIELD.into()]).remove(0);
    assert_eq!((reader_s_error(EVERY_FIELD), &whole.complaint), (None, &None));
    let others =
        [json!(null), json!("word"), json!("1s"), json!(7), json!(true), json!([]), json!({ "x": "y" })];
    let mut policies = Vec::new();
    for pointer in pointers(&whole.data, "") {
        let (parent, name) = pointer.rsplit_once('/').unwrap();
        for other in others.iter().map(Some).chain([None]) {
            let mut changed = whole.data.clone();
            let map = changed.pointer_mut(parent).unwrap().as_object_mut().unwrap();
            map.remove(name);
            map.extend(other.map(|other| (name.to_owned(), other.clone())));
            policies.push(changed.to_string());
        }
    }
    let errors_of_form =
        ["; add `", "not a field of", "has no value", "one value belongs here", "is a map with"];
    for (policy, verdict) in policies.iter().zip(judge(&policies)) {
        match reader_s_error(policy) {
            None => assert_eq!(verdict.complaint, None, "{policy}"),
            Some(error) if errors_of_form.iter().any(|words| error.contains(words)) => {
                assert!(verdict.complaint.is_some(), "{error}\n{policy}");
            }
            Some(_) => {}
        }
    }
}

#[test]
fn every_field_has_a_description_and_is_in_the_policy_that_is_changed() {
    let (schema, mut names) = (schema(), BTreeSet::new());
    let maps = schema["definitions"].as_object().unwrap().values().chain([&schema]);
    for (name, field) in maps.filter_map(|map| map["properties"].as_object()).flatten() {
        assert!(field["description"].as_str().unwrap().len() > 20, "{name}");
        names.insert(name.as_str());
    }
    names.retain(|name| !EVERY_FIELD.contains(&format!("{name}:")));
    // Each of these excludes a field that is there.
    assert_eq!(names, BTreeSet::from(["file", "secret_env"]));
}
