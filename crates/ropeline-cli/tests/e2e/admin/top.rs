use serde_json::{Value, json};
use testbed::{Cluster, Redis};

use super::{JSON, KEY, call};
use crate::support::{Server, eventually, full, get, request, ropeline, send};

const POLICY: &str = "rules:
  - { name: plan, key: header.x-api-key, limits: [1000/s, 10/month] }
  - { name: login, key: user, limits: [1/d] }";

async fn check(server: &Server, attributes: Value, times: usize) {
    for _ in 0..times {
        let body = full(json!({ "attributes": attributes }).to_string());
        send(server.api(), request("POST", "/v1/check", &[JSON], body)).await;
    }
}

async fn fleet(server: &Server) -> Value {
    get(server.admin(), "/v1/fleet", &[]).await.json()
}

fn top(server: &Server, args: &[&str]) -> String {
    let output =
        ropeline().arg("top").args(args).args(["--admin", &server.admin().to_string()]).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    text.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn any_node_shows_all_nodes_their_keys_and_the_one_whose_policy_differs() {
    let cluster = Cluster::start();
    let store = ["--store", &cluster.url(), "--store-timeout", "30s"];
    let (one, other) =
        (Server::with_policy(POLICY, &store), Server::with_policy(&format!("# The same.\n{POLICY}"), &store));
    let mut odd = Server::with_policy(&POLICY.replace("1/d", "2/d"), &store);
    for node in [&one, &other] {
        check(node, json!({ "header.x-api-key": KEY }), 4).await;
        check(node, json!({ "user": "ada", "header.x-api-key": "sk-live-quiet-quiet-quiet" }), 3).await;
    }
    eventually(async || fleet(&odd).await["requests"]["refused"] == 5).await;

    let shown = top(&odd, &[]);
    assert!(shown.contains("\n all 9 5 0 ") && shown.contains("\n login user=ada 5\n"), "{shown}");
    let differing: Vec<_> = shown.lines().filter(|line| line.contains("(differs)")).collect();
    assert!(differing.len() == 1 && differing[0].contains(&format!("/{} ", odd.pid())), "{shown}");
    let over = top(&odd, &["--rule", "plan", "--over", "80%"]);
    assert!(over.contains(" plan header.x-api-key=sk-…def 10/month 8 of 10 80% "), "{over}");
    assert!(!over.contains("1 of 10") && !over.contains("ada") && shown.contains("1 of 10"), "{over}");
    assert!(top(&odd, &["--rule", "plans"]).contains("but the policy has only"));

    // The figures are read when they are asked for, and a key that only other nodes have seen can be reset here.
    let closest = get(odd.admin(), "/v1/fleet?rule=plan", &[]).await.json();
    assert_eq!(
        call(&odd, "/v1/reset", &[], json!({ "handle": closest["closest"][0]["handle"] })).await.status,
        200
    );
    assert!(!top(&odd, &[]).contains("8 of 10"));

    odd.signal("TERM");
    odd.stops().await;
    assert_eq!(fleet(&one).await["nodes"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn a_report_holds_no_secret_and_a_node_without_redis_says_that_it_shows_only_itself() {
    let mut redis = Redis::start();
    let server = Server::with_policy(POLICY, &["--store", &redis.url(), "--store-timeout", "30s"]);
    check(&server, json!({ "header.x-api-key": KEY }), 11).await;
    let report = || {
        let keys: Vec<String> = redis.query(&["KEYS", "*node:*"]);
        keys.iter().map(|key| redis.query::<String>(&["GET", key])).collect::<String>()
    };
    eventually(async || report().contains("sk-…def")).await;
    assert!(!report().contains(KEY));
    redis.kill();
    assert!(top(&server, &[]).contains("note: Redis did not answer"));
    assert!(top(&Server::with_policy(POLICY, &[]), &[]).contains("this node's memory"));
}
