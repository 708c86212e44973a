//! SIGTERM and SIGINT. The grace time is an hour wherever a test must not depend on it.

use std::{sync::Arc, time::Duration};

use http::Response;
use http_body_util::BodyExt;
use testbed::Redis;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::Semaphore,
};

use crate::{
    envoy::caller::{Caller, GRPC, OK, framed, of},
    gateway_streams::websocket_echo,
    support::{
        Client, Server, Upstream, connect, eventually, full, get, patiently, read_head, read_until_closed,
        request, send_raw, streamed,
    },
};

const PATIENT: [&str; 6] = ["--shutdown-grace", "1h", "--idle-timeout", "1h", "--header-timeout", "1h"];

async fn drains(server: &Server) {
    server.signal("TERM");
    eventually(async || TcpStream::connect(server.gateway()).await.is_err()).await;
}

#[tokio::test]
async fn requests_in_flight_finish_and_idle_connections_close() {
    let gate = Arc::new(Semaphore::new(0));
    let held = Arc::clone(&gate);
    let upstream = Upstream::start(move |_| {
        let held = Arc::clone(&held);
        async move { Response::new(held.acquire().await.map(|_| full("late")).unwrap()) }
    })
    .await;
    let mut server = upstream.behind_gateway(&PATIENT);
    let silent = connect(server.api()).await;
    let mut idle = send_raw(server.api(), "HEAD /healthz HTTP/1.1\r\nhost: a\r\n\r\n").await;
    read_head(&mut idle).await.unwrap();
    let mut idle_http2 = Client::http2(server.api()).await;
    idle_http2.get("/healthz").await;

    let (mut one, mut two) = (Client::http1(server.gateway()).await, Client::http2(server.gateway()).await);
    let stop = async {
        eventually(async || upstream.seen().len() == 2).await;
        drains(&server).await;
        assert_eq!([read_until_closed(idle).await, read_until_closed(silent).await], ["", ""]);
        gate.add_permits(2);
    };
    let (one, two, ()) = tokio::join!(one.get("/"), two.get("/"), stop);
    assert_eq!([one.text(), two.text()], ["late", "late"]);
    assert_eq!(one.header("connection"), Some("close"));
    server.stops().await;
}

#[tokio::test]
async fn queued_requests_get_their_turn() {
    let upstream = Upstream::ok().await;
    let bucket =
        ["--limit", "2/s", "--algorithm", "leaky_bucket", "--queue", "9", "--upstream", &upstream.url];
    let mut server = Server::start(&[&bucket[..], &PATIENT].concat());
    let mut callers = Vec::new();
    for _ in 0..4 {
        callers.push(send_raw(server.gateway(), "GET / HTTP/1.1\r\nhost: a\r\n\r\n").await);
    }
    // A connection whose request has not been read yet counts as idle, and is closed.
    let all_queued = r#"ropeline_requests_total{outcome="allowed"} 4"#;
    eventually(async || get(server.admin(), "/metrics", &[]).await.text().contains(all_queued)).await;
    server.signal("INT");
    for caller in callers {
        assert!(read_until_closed(caller).await.starts_with("HTTP/1.1 200"));
    }
    server.stops().await;
}

#[tokio::test]
async fn a_download_that_is_still_in_the_buffers_arrives_whole() {
    const SIZE: usize = 16 << 20;
    let upstream = Upstream::start(|_| async { Response::new(full(vec![b'x'; SIZE])) }).await;
    let mut server = upstream.behind_gateway(&PATIENT);
    let mut socket = send_raw(server.gateway(), "GET / HTTP/1.1\r\nhost: a\r\n\r\n").await;
    read_head(&mut socket).await.unwrap();
    drains(&server).await;
    assert_eq!(read_until_closed(socket).await.len(), SIZE);
    server.stops().await;
}

#[tokio::test]
async fn during_the_delay_it_is_unready_but_serves_until_a_second_signal() {
    let mut caller =
        Caller::start("rules: [{ name: a, key: user, limits: [5/d] }]", &["--shutdown-delay", "1h"]).await;
    caller.server.signal("TERM");
    caller.server.logs("unready", 1).await;
    let api = caller.server.api();
    get(api, "/readyz", &[]).await.assert_error(503, "shutting_down");
    eventually(async || get(api, "/healthz", &[]).await.header("connection") == Some("close")).await;
    assert_eq!(get(api, "/v1/auth", &[]).await.status, 200);
    let health = caller.post("/grpc.health.v1.Health/Check", &[], framed(&String::new())).await;
    assert_eq!(health.body, framed(&2));
    assert_eq!(caller.ask([of("user=a")]).await.code, OK);

    caller.server.signal("INT");
    caller.server.stops().await;
}

#[tokio::test]
async fn a_health_watch_hears_of_it_and_ends() {
    let mut caller = Caller::start("rules: [{ name: a, key: user, limits: [5/d] }]", &PATIENT).await;
    let watch = request("POST", "/grpc.health.v1.Health/Watch", &[GRPC], full(framed(&String::new())));
    let mut body = caller.client.open(watch).await.into_body();
    assert_eq!(patiently(body.frame()).await.unwrap().unwrap().into_data().unwrap(), framed(&1));
    caller.server.signal("TERM");
    assert_eq!(patiently(body.collect()).await.unwrap().to_bytes(), framed(&2));
    caller.server.stops().await;
}

#[tokio::test]
async fn a_websocket_lives_on_until_it_closes() {
    let upstream = Upstream::start(websocket_echo).await;
    let mut server = upstream.behind_gateway(&PATIENT);
    let handshake = "GET / HTTP/1.1\r\nhost: a\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n";
    let mut socket = send_raw(server.gateway(), handshake).await;
    read_head(&mut socket).await.unwrap();
    drains(&server).await;
    tokio::time::sleep(Duration::from_millis(200)).await;
    socket.write_u32(7).await.unwrap();
    assert_eq!(patiently(socket.read_u32()).await.unwrap(), 7);
    drop(socket);
    server.stops().await;
}

#[tokio::test]
async fn an_endless_stream_is_cut_when_the_grace_is_over() {
    let upstream = Upstream::start(|_| async {
        let (sender, body) = streamed();
        std::mem::forget(sender);
        Response::new(body)
    })
    .await;
    let mut server = upstream.behind_gateway(&["--shutdown-grace", "100ms"]);
    let stream = Client::http1(server.gateway()).await.open(request("GET", "/", &[], full(""))).await;
    server.signal("TERM");
    assert!(patiently(stream.into_body().collect()).await.is_err());
    server.stops().await;
    assert!(server.log().contains("--shutdown-grace is over"));
}

#[tokio::test]
async fn unsynced_usage_reaches_redis_or_the_log() {
    let mut redis = Redis::start();
    let policy = "rules: [{ name: a, key: [], limits: [1000/366d], sync: { every: 1min, drift: 100 } }]";
    let url = redis.url();
    let spend = async |timeout, remaining: [&str; 3]| {
        let server = Server::with_policy(policy, &["--store", &url, "--store-timeout", timeout]);
        server.logs("is up", 1).await;
        for remaining in remaining {
            assert_eq!(
                get(server.api(), "/v1/auth", &[]).await.header("x-ratelimit-remaining"),
                Some(remaining)
            );
        }
        server
    };
    let mut first = spend("30s", ["999", "998", "997"]).await;
    first.signal("TERM");
    first.stops().await;

    let mut second = spend("5s", ["996", "995", "994"]).await;
    redis.kill();
    assert_eq!(get(second.api(), "/readyz", &[]).await.status, 200);
    second.signal("TERM");
    second.stops().await;
    assert!(second.log().contains("units may go uncounted"));
}
