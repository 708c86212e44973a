//! The codes of warnings, `ignore_warnings` and `validate --strict`.

use std::collections::BTreeSet;
use std::fs;

use ropeline::unstable::model::WarningCode;

use super::{Run, in_repository, run};
use crate::support::Server;

const INVENTED: &str = "rules: [{ name: api, match: { method: GET }, key: header.k, limits: [5/s] }]";

/// Each code that `validate` gives, with a policy that earns only it. Policy files depend on these words.
#[rustfmt::skip]
const TRAPS: [(&str, &str, &str); 22] = [
    ("invented_key", "", "key: header.k"),
    ("respellable_key", "tables: { t: { by: ip, url: 'http://127.0.0.1:1' } }", "key: [t.id, body.email], shadow: true"),
    ("not_from_http", "", "key: user"),
    ("misspelt_attribute", "", "key: IP"),
    ("misspelt_condition", "", "key: ip, match: { path: '/users/:id' }"),
    ("capitals_never_match", "", "key: ip, match: { lower(header.k): Ada }"),
    ("head_escapes", "", "key: ip, match: { method: GET }"),
    ("hidden_override", "", "key: ip, overrides: [{ match: { path: /* }, cost: 2 }, { match: { path: /a }, cost: 3 }]"),
    ("two_queues", "", "key: ip, overrides: { match: { path: /a }, limits: [&q { rate: 1/s, algorithm: leaky_bucket, queue: 5 }, { <<: *q, rate: 9/h }] }"),
    ("cost_never_fits", "", "key: ip, cost: 10"),
    ("cost_can_be_zero", "", "key: ip, cost: query.n"),
    ("unit_without_cost", "", "key: ip, unit: tokens"),
    ("no_llm_refusal", "", "key: ip, cost: llm.input"),
    ("refusal_header_ignored", "refusal: { headers: { Retry-After: 1 } }", "key: ip"),
    ("unknown_placeholder", "", "key: ip, refusal: { text: '{wait}' }"),
    ("claim_without_jwt", "", "key: jwt.sub"),
    ("any_issuer", "jwt: { secret_env: S, audience: a }", "key: jwt.sub"),
    ("any_audience", "jwt: { secret_env: S, issuer: i }", "key: jwt.sub"),
    ("unused_jwt", "jwt: { secret_env: S, issuer: i, audience: a }", "key: ip"),
    ("unused_table", "tables: { t: { by: ip, url: 'http://127.0.0.1:1' } }", "key: ip"),
    ("unused_attribute", "attributes: { who: ip }", "key: ip"),
    ("trusts_every_proxy", "trusted_proxies: [0.0.0.0/0]", "key: ip"),
];

fn validate(policy: &str, flags: &[&str]) -> Run {
    run(&[("p.yaml", policy)], &[&["validate", "p.yaml"], flags].concat())
}

#[test]
fn each_trap_has_its_code_and_can_be_ignored() {
    let traps = TRAPS.map(|(code, top, rule)| {
        // A key from the body can also be invented, unless a limit for each address stands beside it.
        let guard = if code == "respellable_key" { "{ name: guard, key: ip, limits: [9/s] }" } else { "" };
        (code, format!("{top}\nrules: [{{ name: r, limits: [5/s], {rule} }}, {guard}]"))
    });
    for (code, policy) in traps.into_iter().chain([("no_rules", "rules: []".into())]) {
        let report = validate(&policy, &["--json"]).json();
        let codes: Vec<_> = report["warnings"].as_array().unwrap().iter().map(|one| &one["code"]).collect();
        assert_eq!(codes, [code], "{report:#}");
        validate(&format!("{policy}\nignore_warnings: [{code}]"), &["--strict"]).says(0, &["is valid"]);
    }
}

#[test]
fn strict_fails_on_any_warning_that_is_not_ignored() {
    validate(INVENTED, &[]).says(0, &["[invented_key]", "[head_escapes]"]);
    let one_left = validate(&format!("ignore_warnings: invented_key\n{INVENTED}"), &["--strict"]);
    one_left.says(1, &["[head_escapes]", "`ignore_warnings`"]);
    assert!(!one_left.out.contains("invents"));
    validate("rules: [{ name: a }]", &["--strict"]).says(2, &["needs `key`"]);
}

#[test]
fn an_unknown_code_is_an_error() {
    let ignoring = |code| validate(&format!("{INVENTED}\nignore_warnings: [{code}]"), &[]);
    ignoring("invented-keys")
        .says(2, &["p.yaml:2: `invented-keys`: not the code of a warning; write `invented_key`"]);
    ignoring("all").says(2, &["write one of `invented_key`, "]);
}

#[test]
fn the_manual_lists_exactly_the_codes() {
    let page = fs::read_to_string(in_repository("docs/guides/testing.md")).unwrap();
    let section = page.split("\n## Warnings").nth(1).unwrap().split("\n## ").next().unwrap();
    let listed: BTreeSet<_> =
        section.lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next()).collect();
    assert_eq!(listed, WarningCode::ALL.iter().map(|(word, _)| *word).collect());
}

#[test]
fn a_server_leaves_out_what_the_policy_ignores() {
    let policy = "max_body: 1GiB
rules: [{ name: r, key: lower(body.user), limits: [5/s], refund: { status: 5xx } }]";
    let as_service =
        (&["--grpc", "127.0.0.1:0"][..], &["unseen_body", "unseen_response", "envoy_timeout"][..]);
    let as_gateway =
        (&["--upstream", "http://127.0.0.1:1"][..], &["max_body_over_share", "invented_key"][..]);
    let queue = "{ name: q, key: [], limits: { rate: 1/s, algorithm: leaky_bucket, queue: 5 } }, { name: r,";
    let policy = policy.replace("{ name: r,", queue);
    for (args, codes) in [as_service, as_gateway] {
        // The warnings are logged before the server is ready, which starting it waits for.
        let log = Server::with_policy(&policy, args).log();
        assert!(codes.iter().all(|code| log.contains(&format!("[{code}]"))), "{log}");
        let log =
            Server::with_policy(&format!("{policy}\nignore_warnings: [{}]", codes[1..].join(", ")), args)
                .log();
        assert!(log.contains(codes[0]) && !codes[1..].iter().any(|code| log.contains(code)), "{log}");
        let log = Server::with_policy(&format!("{policy}\nignore_warnings: {}", codes[0]), args).log();
        assert!(!log.contains(codes[0]), "{log}");
    }
}
