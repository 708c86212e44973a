//! A node's report and its line on the roster, after 13 requests of `org=acme` and 3 of `team=red`.

use serde_json::{Value, json};
use testbed::Redis;

use crate::support::{Server, eventually, full, get, request, send};

const ROSTER: &str = "ropeline:1:{fleet}roster";

async fn post(listener: std::net::SocketAddr, path: &str, body: Value) -> Value {
    let headers = [("content-type", "application/json")];
    send(listener, request("POST", path, &headers, full(body.to_string()))).await.json()
}

#[tokio::test]
async fn a_report_of_format_1_is_shown_whole_and_its_handles_work() {
    let redis = Redis::start();
    let (id, expiry) = include_str!("fleet-1.roster").split_once(' ').unwrap();
    // One more digit puts the line's expiry centuries ahead, so that the new node keeps it when it joins.
    redis.command(&["SET", ROSTER, &format!("{id} 1{expiry}")]);
    redis.command(&["SET", &format!("ropeline:1:{{fleet}}node:{id}"), include_str!("fleet-1.json")]);
    let store = ["--store", &redis.url(), "--store-timeout", "30s"];
    let server = Server::with_policy(include_str!("fleet-1.yaml"), &store);
    eventually(async || redis.query::<String>(&["GET", ROSTER]).lines().count() == 2).await;
    // An adjustment is no sighting, so only the old report can put this key among the closest.
    post(server.api(), "/v1/adjust", json!({ "attributes": { "org": "acme" }, "amount": 8 })).await;

    let fleet = get(server.admin(), "/v1/fleet", &[]).await.json();
    let written: Value = include_str!("fleet-1.json").parse().unwrap();
    for field in ["id", "name", "version", "started_ms", "policy", "policy_is_stale"] {
        assert_eq!(fleet["nodes"][1][field], written["node"][field], "{field}");
    }
    assert_eq!(fleet["nodes"][0]["policy"], "9593fedc", "the same file must not show as another policy");
    let requests = &fleet["requests"];
    assert_eq!([&requests["allowed"], &requests["refused"], &requests["degraded"]], [13, 3, 0]);
    let rates = ["allowed_per_second", "refused_per_second"].map(|name| requests[name].as_f64().unwrap());
    assert_eq!(rates.map(|rate| (rate * 100.0).round()), [647.0, 149.0]);

    let rows = |list: &str, fields: &[&str]| -> Value {
        let row = |key: &Value| fields.iter().map(|field| key[field].clone()).collect::<Value>();
        fleet[list].as_array().unwrap().iter().map(row).collect()
    };
    assert_eq!(
        rows("most_refused", &["rule", "key", "refusals", "shadow"]),
        json!([["plan", "org=acme", 3, false], ["trial", "team=red", 2, true]])
    );
    assert_eq!(rows("closest", &["rule", "key", "percent"]), json!([["plan", "org=acme", 80]]));
    let handle = &fleet["most_refused"][0]["handle"];
    let inspection = post(server.admin(), "/v1/inspect", json!({ "handle": handle })).await;
    assert_eq!(inspection["rules"][0]["limits"][0]["used"], 8);
}
