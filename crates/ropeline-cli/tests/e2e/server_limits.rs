//! What one client can make the server hold, and for how long.

use std::time::Duration;

use bytes::Bytes;
use http::Response;
use http_body_util::{BodyExt, channel::Sender};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    sync::mpsc,
    time::sleep,
};

use crate::support::{
    Client, Server, Upstream, connect, echo, eventually, full, get, patiently, read_head, read_until_closed,
    request, send_raw, streamed,
};

const HTTP2_PREFACE_AND_SETTINGS: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";

/// An upstream that hands over the sender of each answer's body.
async fn streaming_upstream() -> (Upstream, mpsc::UnboundedReceiver<Sender<Bytes>>) {
    let (hand_over, senders) = mpsc::unbounded_channel();
    let upstream = Upstream::start(move |_| {
        let (sender, body) = streamed();
        hand_over.send(sender).unwrap();
        async { Response::new(body) }
    })
    .await;
    (upstream, senders)
}

#[tokio::test]
async fn headers_past_the_limit_get_431() {
    let upstream = Upstream::ok().await;
    let server = upstream.behind_gateway(&["--max-header-size", "4KiB"]);
    for (size, status) in [(3500, 200), (4500, 431)] {
        for mut client in [Client::http1(server.gateway()).await, Client::http2(server.gateway()).await] {
            let padded = request("GET", "/", &[("x-padding", &"x".repeat(size))], full(""));
            assert_eq!(client.send(padded).await.status, status);
        }
    }
}

#[tokio::test]
async fn a_connection_that_never_finishes_its_headers_is_closed() {
    let server = Server::start(&["--limit", "5/min", "--header-timeout", "1s", "--idle-timeout", "1h"]);
    let silent = connect(server.api()).await;
    let unfinished = send_raw(server.api(), "GET / HTTP/1.1\r\nhost:").await;
    let silent_http2 = send_raw(server.api(), HTTP2_PREFACE_AND_SETTINGS).await;
    let half_a_frame = [HTTP2_PREFACE_AND_SETTINGS, b"\0\0\x40\x01\x05\0\0\0\x01\x82"].concat();
    let unfinished_http2 = send_raw(server.api(), half_a_frame).await;

    // A byte now and then buys no time, on a used connection either.
    let mut dripping = send_raw(server.api(), "HEAD /healthz HTTP/1.1\r\nhost: a\r\n\r\n").await;
    read_head(&mut dripping).await.unwrap();
    eventually(async || {
        sleep(Duration::from_millis(100)).await;
        dripping.write_all(b"G").await.is_err()
    })
    .await;

    assert_eq!(read_until_closed(silent).await, "");
    let answer = read_until_closed(unfinished).await;
    assert!(answer.starts_with("HTTP/1.1 408") && answer.contains("within 1s"), "{answer}");
    read_until_closed(silent_http2).await;
    read_until_closed(unfinished_http2).await;
}

#[tokio::test]
async fn the_header_timeout_spares_a_quiet_answer_and_a_resting_connection() {
    let (upstream, mut senders) = streaming_upstream().await;
    let server = upstream.behind_gateway(&["--header-timeout", "2s"]);
    let mut resting = Client::http1(server.api()).await;
    resting.get("/healthz").await;
    let mut answers = Vec::new();
    for mut client in [Client::http1(server.gateway()).await, Client::http2(server.gateway()).await] {
        answers.push(client.open(request("GET", "/events", &[], full(""))).await);
    }

    sleep(Duration::from_secs(4)).await;
    assert_eq!(resting.get("/healthz").await.status, 200);
    for answer in answers {
        senders.recv().await.unwrap().send_data("late".into()).await.unwrap();
        assert_eq!(patiently(answer.into_body().collect()).await.unwrap().to_bytes(), "late");
    }
}

#[tokio::test]
async fn an_idle_connection_and_a_stalled_or_broken_upload_are_ended() {
    let upstream = Upstream::start(echo).await;
    let server = upstream.behind_gateway(&["--idle-timeout", "1s"]);
    for (rest, status) in [
        ("content-length: 2\r\n\r\nhi", "200"),
        ("content-length: 9\r\n\r\nhi", "408"),
        ("transfer-encoding: chunked\r\n\r\nnot a size\r\n", "400"),
    ] {
        let stream = send_raw(server.gateway(), format!("POST / HTTP/1.1\r\nhost: a\r\n{rest}")).await;
        let answer = read_until_closed(stream).await;
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{rest}: {answer}");
    }
    assert!(!server.log().contains("WARN"), "the upstream is not to blame");
}

#[tokio::test]
async fn a_client_that_stops_reading_is_dropped() {
    let (upstream, mut senders) = streaming_upstream().await;
    let server = upstream.behind_gateway(&["--idle-timeout", "1s"]);
    let _deaf = send_raw(server.gateway(), "GET / HTTP/1.1\r\nhost: a\r\n\r\n").await;
    // This one's socket is still read, but it never widens the stream's window.
    let mut http2 = Client::http2(server.gateway()).await;
    let _unread = http2.open(request("GET", "/", &[], full(""))).await;
    for _ in 0..2 {
        let (mut sender, piece) = (senders.recv().await.unwrap(), Bytes::from(vec![0; 1 << 20]));
        patiently(async { while sender.send_data(piece.clone()).await.is_ok() {} }).await;
    }
}

#[tokio::test]
async fn requests_that_are_cancelled_together_leave_their_connection_open() {
    let server = Server::start(&["--limit", "5/min"]);
    let frame = |kind: u8, flags: u8, stream: u8, payload: &[u8]| {
        [&[0, 0, payload.len() as u8, kind, flags, 0, 0, 0, stream], payload].concat()
    };
    let ask = |stream| frame(1, 5, stream, b"\x82\x86\x01\x01a\x04\x08/healthz");
    let cancelled = (0..60).flat_map(|n| [ask(2 * n + 1), frame(3, 0, 2 * n + 1, &[0, 0, 0, 8])]).flatten();
    let bytes = [HTTP2_PREFACE_AND_SETTINGS, &cancelled.collect::<Vec<_>>(), &ask(201)].concat();

    let (mut stream, mut head) = (send_raw(server.api(), bytes).await, [0; 9]);
    while head[8] != 201 {
        patiently(stream.read_exact(&mut head)).await.expect("the connection was closed");
        stream.read_exact(&mut vec![0; head[2].into()]).await.unwrap();
    }
    assert_eq!(head[3], 1, "the last request gets headers");
}

#[tokio::test]
async fn a_caller_of_the_admin_listener_may_close_its_half_first() {
    let server = Server::start(&["--limit", "5/min"]);
    // Stopped, the server finds the request and its end together.
    server.signal("STOP");
    let mut stream = send_raw(server.admin(), "GET /healthz HTTP/1.0\r\n\r\n").await;
    stream.shutdown().await.unwrap();
    server.signal("CONT");
    assert!(read_until_closed(stream).await.starts_with("HTTP/1.0 200"));
}

#[tokio::test]
async fn a_full_listener_says_so_and_leaves_the_other_alone() {
    let upstream = Upstream::ok().await;
    let server = upstream.behind_gateway(&["--max-connections", "1"]);
    let mut first = Client::http1(server.gateway()).await;
    assert_eq!(first.get("/").await.status, 200);

    get(server.gateway(), "/", &[]).await.assert_error(503, "too_many_connections");
    Client::http2(server.gateway()).await.get("/").await.assert_error(503, "too_many_connections");
    assert_eq!(get(server.api(), "/healthz", &[]).await.status, 200);

    drop(first);
    eventually(async || get(server.gateway(), "/", &[]).await.status == 200).await;
}

#[cfg(unix)]
#[tokio::test]
async fn the_server_outlives_a_shortage_of_file_descriptors() {
    let mut command = crate::support::without_settings(std::process::Command::new("sh"));
    let script = r#"ulimit -n 32 && exec "$0" serve --limit 5/min --api 127.0.0.1:0 --threads 1"#;
    command.args(["-c", script, env!("CARGO_BIN_EXE_ropeline")]);
    let server = Server::spawn(command);

    let mut crowd = Vec::new();
    for _ in 0..40 {
        crowd.push(connect(server.api()).await);
    }
    let complaints =
        || server.log().lines().filter(|line| line.contains("cannot accept")).map(String::from).collect();
    eventually(async || Vec::len(&complaints()) >= 2).await;
    let complaints: Vec<String> = complaints();
    let tries = complaints[1].split_once("(and ").map_or("0", |(_, rest)| rest.split(' ').next().unwrap());
    assert!(tries.parse::<u32>().unwrap() < 100, "it spins: {}", complaints[1]);

    drop(crowd);
    assert_eq!(get(server.api(), "/healthz", &[]).await.status, 200);
}
