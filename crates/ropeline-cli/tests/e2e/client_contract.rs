//! What a client of the gateway sees of its limits, and what it cannot do to dodge them.

use http::Response;

use crate::support::{Client, Server, Upstream, full, get, request, send};

const REMAINING: &str = "x-ratelimit-remaining";

#[tokio::test]
async fn forwarded_for_counts_only_from_a_trusted_proxy() {
    let upstream = Upstream::ok().await;
    let clients = ["192.0.2.1", "192.0.2.2", "192.0.2.3, 192.0.2.1:4711", "2001:db8::1", "[2001:db8::2]"];
    for (proxy, statuses) in
        [("10.0.0.0/8", [200, 429, 429, 429, 429]), ("127.0.0.1", [200, 200, 429, 200, 429])]
    {
        let server =
            Server::start(&["--limit", "1/d", "--trusted-proxy", proxy, "--upstream", &upstream.url]);
        for (client, status) in clients.into_iter().zip(statuses) {
            let answer = get(server.gateway(), "/", &[("x-forwarded-for", client)]).await;
            assert_eq!(answer.status, status, "{client}, trusting {proxy}");
        }
    }
}

#[tokio::test]
async fn every_spelling_of_a_request_meets_the_same_counter() {
    let upstream = Upstream::ok().await;
    let policy =
        "rules: [{ name: a, match: { host: 127.0.0.1, path: /login }, key: query.user, limits: [9/d] }]";
    let server = Server::with_policy(policy, &["--upstream", &upstream.url]);
    let answers = [
        get(server.gateway(), "/login?user=a+b", &[]).await,
        get(server.gateway(), "//LOGIN;x/./?%75ser=a%20b&user=a+b", &[]).await,
        get(server.gateway(), "http://127.0.0.1/%6cogin?user=a+b", &[("host", "other.example")]).await,
        Client::http2(server.gateway()).await.get("/login?user=a+b").await,
    ];
    assert_eq!(answers.each_ref().map(|answer| answer.header(REMAINING)), ["8", "7", "6", "5"].map(Some));
}

#[tokio::test]
async fn an_ambiguous_request_is_neither_charged_nor_forwarded() {
    let upstream = Upstream::ok().await;
    let server = Server::start(&["--limit", "5/d", "--key", "header.x-key", "--upstream", &upstream.url]);
    let key = ("x-key", "a");
    get(server.gateway(), "/public/..;/admin", &[key]).await.assert_error(400, "ambiguous_request");
    get(server.gateway(), "/", &[key, ("x-key", "b")]).await.assert_error(400, "ambiguous_request");
    assert_eq!(upstream.seen().len(), 0);
    assert_eq!(get(server.gateway(), "/", &[key]).await.header(REMAINING), Some("4"));
}

#[tokio::test]
async fn the_upstreams_headers_stay_while_it_has_less_remaining() {
    let upstream = Upstream::start(|_| async {
        Response::builder().header("x-ratelimit-limit", 50).header(REMAINING, 1).body(full("")).unwrap()
    })
    .await;
    let server = Server::start(&["--limit", "3/d", "--upstream", &upstream.url]);
    for set in [["50", "1"], ["3", "1"], ["3", "0"]] {
        let answer = get(server.gateway(), "/", &[]).await;
        assert_eq!([answer.header("x-ratelimit-limit"), answer.header(REMAINING)], set.map(Some));
    }
}

#[tokio::test]
async fn a_script_on_a_listed_origin_gets_past_its_preflight_and_reads_the_refusal() {
    let upstream = Upstream::ok().await;
    let policy = "
        cors_origins: ['https://app.example']
        rules: [{ name: api, key: header.x-key, limits: [1/d] }]";
    let server = Server::with_policy(policy, &["--upstream", &upstream.url]);
    let origin = ("origin", "https://app.example");
    for (status, readable_by) in [(200, None), (429, Some(origin.1))] {
        let preflight =
            request("OPTIONS", "/", &[origin, ("access-control-request-method", "GET")], full(""));
        assert_eq!(send(server.gateway(), preflight).await.status, 200);

        let answer = get(server.gateway(), "/", &[origin, ("x-key", "a")]).await;
        assert_eq!((answer.status, answer.header("access-control-allow-origin")), (status, readable_by));
        assert!(answer.header("access-control-expose-headers").unwrap().contains("X-RateLimit-Remaining"));
    }
}
