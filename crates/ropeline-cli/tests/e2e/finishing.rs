//! Requests that the gateway follows to their end: failed logins, slots, pauses and waiting.

use std::fs;
use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use http::{Request, Response};
use hyper::body::Incoming;
use testbed::{Port, Process, Redis};
use tokio::io::AsyncReadExt;
use tokio::task::JoinSet;

use crate::capacity::{metric, metric_reaches};
use crate::gateway_streams::websocket_echo;
use crate::support::{
    Body, Server, Upstream, eventually, example, full, get, read_head, request, send, send_raw, streamed,
};

/// Two gateways on one Redis, with a timeout that a busy machine does not reach.
fn two_gateways(policy: &str, upstream: &str, redis: &Redis) -> [Server; 2] {
    let args = ["--upstream", upstream, "--store", &redis.url(), "--store-timeout", "30s"];
    [(); 2].map(|()| Server::with_policy(policy, &args))
}

/// An example's policy before its Python stand-in.
struct Example {
    gateways: [Server; 2],
    service: Process,
    _parts: (Redis, Port),
}

impl Example {
    fn start(name: &str, script: &str) -> Self {
        let (redis, port) = (Redis::start(), Port::free());
        let (script, address) = (example(&format!("{name}/{script}")), port.address());
        let mut service = Process::spawn(Command::new("python3").arg(script).arg(address.port().to_string()));
        service.wait_until_ready(|service| service.log().contains("listens"));
        let policy = fs::read_to_string(example(&format!("{name}/policy.yaml"))).unwrap();
        Self {
            gateways: two_gateways(&policy, &format!("http://{address}"), &redis),
            service,
            _parts: (redis, port),
        }
    }

    fn in_turn(&self) -> impl Iterator<Item = SocketAddr> {
        self.gateways.each_ref().map(Server::gateway).into_iter().cycle()
    }
}

async fn log_in(gateway: SocketAddr, user: &'static str, password: &'static str) -> crate::support::Answer {
    let form = [("content-type", "application/x-www-form-urlencoded")];
    send(gateway, request("POST", "/login", &form, full(format!("username={user}&password={password}"))))
        .await
}

/// The units that a client has in use under the first rule that `/v1/inspect` shows.
async fn used(server: &Server, attributes: serde_json::Value) -> u64 {
    let call = full(serde_json::json!({ "attributes": attributes }).to_string());
    let answer =
        send(server.admin(), request("POST", "/v1/inspect", &[("content-type", "application/json")], call));
    answer.await.json()["rules"][0]["limits"][0]["used"].as_u64().unwrap()
}

#[tokio::test]
async fn of_fifty_parallel_guesses_across_two_nodes_five_reach_the_application() {
    let login = Example::start("login", "application.py");
    let ada = || serde_json::json!({ "body.username": "ada", "ip": "127.0.0.1" });
    for gateway in login.in_turn().take(30) {
        assert_eq!(log_in(gateway, "ada", "correct").await.status, 200);
        eventually(async || used(&login.gateways[0], ada()).await == 0).await;
    }
    let guesses = login.in_turn().take(50).map(|gateway| log_in(gateway, "Ada", "wrong"));
    let answers = guesses.collect::<JoinSet<_>>().join_all().await;
    let count = |status| answers.iter().filter(|answer| answer.status == status).count();
    assert_eq!((count(401), count(429)), (5, 45));
    eventually(async || login.service.log().matches("\" 401").count() == 5).await;

    let gateway = &login.gateways[1];
    eventually(async || log_in(gateway.gateway(), "ADA", "correct").await.json()["reason"] == "lockout")
        .await;
    assert!(metric(gateway, r#"limited_total{rule="guesses",reason="lockout"}"#).await > 0);
    assert_eq!(log_in(gateway.gateway(), "bob", "correct").await.status, 200);
}

#[tokio::test]
async fn workers_take_turns_and_nobody_calls_a_vendor_that_has_asked_for_a_pause() {
    let vendor = Example::start("vendor", "vendor.py");
    let started = std::time::Instant::now();
    let calls = vendor.in_turn().take(10).map(async |gateway| get(gateway, "/things", &[]).await.status);
    assert_eq!(calls.collect::<JoinSet<_>>().join_all().await, [200; 10]);
    assert!(started.elapsed() >= Duration::from_secs(1));

    let (asked_at, first) = (std::time::Instant::now(), vendor.gateways[0].gateway());
    assert_eq!(get(first, "/busy", &[]).await.status, 429);
    assert_eq!(get(first, "/things", &[]).await.status, 200);
    assert!(asked_at.elapsed() >= Duration::from_secs(2));
}

const ONE_AT_A_TIME: &str = "rules: [{ name: r, key: [], limits: [{ concurrent: 1, lease: 3s }, 100/d] }]";

/// Each path ends a request in another way.
async fn site(request: Request<Incoming>) -> Response<Body> {
    match request.uri().path() {
        "/hang" => std::future::pending().await,
        "/chat" => websocket_echo(request).await,
        path @ ("/stream" | "/broken") => {
            let ((mut sender, body), is_broken) = (streamed(), path == "/broken");
            tokio::spawn(async move {
                sender.send_data("start".into()).await.unwrap();
                if !is_broken {
                    std::future::pending::<()>().await;
                }
            });
            Response::builder().header("content-length", "99").body(body).unwrap()
        }
        _ => Response::new(full("ok")),
    }
}

async fn open(gateway: SocketAddr, path: &str) -> tokio::net::TcpStream {
    let upgrade = if path == "/chat" { "connection: upgrade\r\nupgrade: websocket\r\n" } else { "" };
    send_raw(gateway, format!("GET {path} HTTP/1.1\r\nhost: a\r\n{upgrade}\r\n")).await
}

async fn assert_taken(server: &Server) {
    let refused = get(server.gateway(), "/", &[]).await;
    assert_eq!((refused.status, refused.json()["reason"].as_str()), (429, Some("concurrency")));
}

async fn is_freed(server: &Server) {
    eventually(async || used(server, serde_json::json!({})).await == 0).await;
}

#[tokio::test]
async fn a_slot_is_held_until_the_request_ends_however_it_ends() {
    let upstream = Upstream::start(site).await;
    let server =
        Server::with_policy(ONE_AT_A_TIME, &["--upstream", &upstream.url, "--upstream-timeout", "20s"]);
    for (number, path) in ["/hang", "/stream", "/chat"].into_iter().enumerate() {
        let mut client = open(server.gateway(), path).await;
        eventually(async || upstream.seen().len() > number).await;
        if path != "/hang" {
            read_head(&mut client).await.unwrap();
        }
        assert_taken(&server).await;
        drop(client);
        is_freed(&server).await;
    }
    let _client = open(server.gateway(), "/broken").await;
    eventually(async || upstream.seen().len() == 4).await;
    is_freed(&server).await;
    let last = get(server.gateway(), "/", &[]).await;
    assert_eq!(last.header("x-ratelimit-remaining"), Some("95"), "a request without a slot spent no quota");

    let impatient =
        Server::with_policy(ONE_AT_A_TIME, &["--upstream", &upstream.url, "--upstream-timeout", "100ms"]);
    assert_eq!(get(impatient.gateway(), "/hang", &[]).await.status, 504);
    is_freed(&impatient).await;
}

#[tokio::test]
async fn a_client_that_starts_a_further_request_and_leaves_frees_its_slot() {
    let upstream = Upstream::start(site).await;
    let server = Server::with_policy(ONE_AT_A_TIME, &["--upstream", &upstream.url, "--header-timeout", "1s"]);
    // `TE` sends a request through hyper, and the lean implementation takes the other.
    for headers in ["", "te: trailers\r\n"] {
        let requests = format!("GET /stream HTTP/1.1\r\nhost: a\r\n{headers}\r\nGET");
        let mut client = send_raw(server.gateway(), requests).await;
        read_head(&mut client).await.unwrap();
        // Closing a socket with unread bytes would reset the connection.
        client.read_exact(&mut [0; "start".len()]).await.unwrap();
        assert_taken(&server).await;
        drop(client);
        is_freed(&server).await;
    }
}

#[tokio::test]
async fn a_stream_outlasts_its_lease_and_a_killed_nodes_slot_lapses() {
    let (upstream, redis) = (Upstream::start(site).await, Redis::start());
    let [holder, other] = two_gateways(ONE_AT_A_TIME, &upstream.url, &redis);
    let mut client = open(holder.gateway(), "/stream").await;
    read_head(&mut client).await.unwrap();
    holder.signal("HUP");
    for _ in 0..14 {
        assert_taken(&other).await;
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    holder.signal("KILL");
    is_freed(&other).await;
}

#[tokio::test]
async fn a_server_that_stops_frees_its_slots_before_it_exits() {
    let (upstream, redis) = (Upstream::start(site).await, Redis::start());
    let policy = ONE_AT_A_TIME.replace("3s", "1h");
    let args = [
        "--upstream",
        &upstream.url,
        "--store",
        &redis.url(),
        "--store-timeout",
        "30s",
        "--shutdown-grace",
        "100ms",
    ];
    let [mut holder, other] = [(); 2].map(|()| Server::with_policy(&policy, &args));
    let mut client = open(holder.gateway(), "/stream").await;
    read_head(&mut client).await.unwrap();
    holder.signal("TERM");
    holder.stops().await;
    assert_eq!(get(other.gateway(), "/", &[]).await.status, 200);
}

#[tokio::test]
async fn waiting_requests_get_a_freed_slot_in_their_order_and_count_against_the_queue() {
    let upstream = Upstream::start(site).await;
    let policy = "rules: [{ name: r, key: [], limits: [{ concurrent: 1 }], wait: 1min }]";
    let server = Server::with_policy(policy, &["--upstream", &upstream.url, "--max-queued", "3"]);
    let mut first = open(server.gateway(), "/stream").await;
    read_head(&mut first).await.unwrap();
    let mut waiting = Vec::new();
    for number in 1..=3 {
        waiting.push(open(server.gateway(), &format!("/{number}")).await);
        metric_reaches(&server, "queued_requests", number).await;
    }
    get(server.gateway(), "/", &[]).await.assert_error(503, "queue_full");
    drop(first);
    for client in &mut waiting {
        assert!(read_head(client).await.unwrap().starts_with("HTTP/1.1 200"));
    }
    let paths: Vec<_> = upstream.seen().iter().map(|seen| seen.head.uri.to_string()).collect();
    assert_eq!(paths, ["/stream", "/1", "/2", "/3"]);
}

#[tokio::test]
async fn a_request_that_cannot_fit_in_time_or_lacks_room_in_another_rule_is_refused_at_once() {
    let policy = "rules:
      - { name: patient, match: { path: /a }, key: path, limits: [1/d], wait: 1h }
      - { name: strict, match: { path: /both }, key: [], limits: [1/h] }
      - { name: paced, match: { path: /both }, key: [], limits: [1/min], wait: 1h }";
    let server = Server::with_policy(policy, &[]);
    for path in ["/v1/auth/a", "/v1/auth/both"] {
        assert_eq!(get(server.api(), path, &[]).await.status, 200);
        assert_eq!(get(server.api(), path, &[]).await.status, 429);
    }
}

#[tokio::test]
async fn a_late_cost_is_read_from_the_response_and_forward_auth_says_that_it_sees_none() {
    let upstream =
        Upstream::start(async |_| Response::builder().header("x-rows", "40").body(full("seven b")).unwrap())
            .await;
    let policy = "rules: [{ name: r, key: [], cost: response.header.X-Rows + 0.5 * response.bytes, limits: [1000/month] }]";
    let server = Server::with_policy(policy, &["--upstream", &upstream.url]);
    assert_eq!(get(server.gateway(), "/", &[]).await.header("x-ratelimit-remaining"), Some("1000"));
    eventually(async || used(&server, serde_json::json!({})).await == 44).await;
    assert!(!server.log().contains("never finish"));
    get(server.api(), "/v1/auth", &[]).await;
    server.logs("rule `r`: forward-auth and Envoy never finish a request", 1).await;
}
