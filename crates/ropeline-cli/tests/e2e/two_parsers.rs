//! The lean implementation of HTTP/1.1 against hyper: the same bytes must get the same answers, and put the same
//! requests to the upstream. `ROPELINE_SEED` and `PROPTEST_CASES` give a different or a longer run.

use std::net::SocketAddr;

use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::io::AsyncWriteExt;

use crate::support::{Body, Server, Upstream, connect, full, read_until_closed, streamed};

const POLICY: &str = "cors_origins: [https://a.example]
rules:
  - { name: named, match: { path: /named }, key: header.x-user | cookie.id | query.id | host, limits: [0/s] }
  - { name: closed, match: { path: /closed }, key: ip, limits: [0/s] }
  - { name: open, key: ip, limits: [1000000000/s] }";

const CHECK: &str = "POST /v1/check HTTP/1.1\r\nContent-Type: application/json\r\n";
const LAST: &str = "GET /last HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n";

/// Each is a pipeline, in which ordinary requests stand before and after one that is for hyper.
fn api_samples() -> Vec<String> {
    let auth = "GET /v1/auth/x?a=1 HTTP/1.1\r\nHost: a\r\nX-Forwarded-For: 192.0.2.1\r\n\r\n";
    let between = [
        "GET /v1/auth/closed HTTP/1.1\r\nConnection: keep-alive\r\n\r\n".into(),
        format!("{CHECK}Content-Length: 17\r\n\r\n{{\"attributes\":{{}}}}"),
        format!("{CHECK}Content-Length: 17\r\nContent-Length: 17\r\n\r\n{{\"attributes\":{{}}}}"),
        format!("{CHECK}Transfer-Encoding: chunked\r\n\r\n11\r\n{{\"attributes\":{{}}}}\r\n0\r\n\r\n"),
        format!("{CHECK}Content-Length: 4\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"),
        "POST /v1/auth HTTP/1.1\r\nContent-Length: 22\r\n\r\nGET /none HTTP/1.1\r\n\r\n".into(),
        "GET /v1/auth/named?id=1&id=2 HTTP/1.1\r\nX-USER: \r\nCookie: a=1\r\ncookie: id=7\r\n\r\n".into(),
        "GET /v1/auth-nginx/named HTTP/1.1\r\nX-User: a\r\nx-user: b\r\nOrigin: https://a.example\r\n\r\n"
            .into(),
        "GET /v1/auth HTTP/1.1\r\nX-Forwarded-Uri: /named?id=7\r\nOrigin: https://a.example\r\n\r\n".into(),
        "GET /v1/auth HTTP/1.1\r\nHost: a\r\nHost: b\r\nSec-Fetch-Site: none\r\n\r\n".into(),
        "GET /v1/auth/x#/../{a} HTTP/1.1\r\nSec-Fetch-Site: cross-site\r\n\r\n".into(),
        "HEAD /healthz HTTP/1.1\r\n\r\n".into(),
        "GET /healthz HTTP/1.0\r\nConnection: keep-alive\r\n\r\n".into(),
        "\r\nGET /healthz HTTP/1.1\nA: 1\nA:  2 \n\n".into(),
    ];
    between.iter().map(|request| format!("{auth}{request}{auth}")).collect()
}

fn gateway_samples() -> Vec<String> {
    let paths = [
        "/closed",
        "/named?id=1",
        "/named?id=1&id=2",
        "/a/../b",
        "/echo",
        "/empty",
        "/204",
        "/long",
        "/chunked",
        "/slow",
        "/599",
    ];
    let get = |path| format!("GET {path} HTTP/1.1\r\nHost: a\r\nOrigin: https://a.example\r\n\r\n");
    let post = "POST /echo HTTP/1.1\r\nHost: a\r\nContent-Length: 22\r\n\r\nGET /none HTTP/1.1\r\n\r\n";
    let grpc_web = "POST /closed HTTP/1.1\r\nHost: a\r\nContent-Type: application/grpc-web\r\n\r\n";
    let pipelines = paths.iter().map(|path| format!("{}{post}{}", get(path), get(path)));
    pipelines.chain([format!("{grpc_web}{post}")]).collect()
}

async fn application(request: Request<Incoming>) -> Response<Body> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    let late = |length: Option<usize>| {
        let (mut sender, body) = streamed();
        tokio::spawn(async move {
            for piece in ["one ", "two"] {
                tokio::time::sleep(std::time::Duration::from_millis(2)).await;
                let _ = sender.send_data(piece.into()).await;
            }
        });
        length
            .iter()
            .fold(Response::builder(), |head, length| head.header("content-length", *length))
            .body(body)
    };
    let answer = match head.uri.path() {
        "/empty" => Response::builder().header("content-length", 0).header("x-after", 1).body(full("")),
        "/204" | "/599" => Response::builder().status(&head.uri.path()[1..]).body(full("")),
        "/long" => Response::builder().body(full("x".repeat(20_000))),
        "/chunked" => late(None),
        "/slow" => late(Some(7)),
        _ => Response::builder()
            .body(full(format!("{} {} {:?} {body:?}", head.method, head.uri, head.headers))),
    };
    answer.unwrap()
}

/// All that comes back for `bytes`, sent in two writes, with whatever depends on the time or on timing left out.
async fn answers(address: SocketAddr, bytes: &[u8], split_at: usize) -> String {
    // Whatever length a damaged request claims, a request to close follows it.
    let (mut stream, bytes) = (connect(address).await, [bytes, LAST.repeat(8).as_bytes()].concat());
    for piece in [&bytes[..split_at], &bytes[split_at..]] {
        let _ = stream.write_all(piece).await;
        tokio::time::sleep(std::time::Duration::from_millis(1)).await;
    }
    let text = read_until_closed(stream).await;
    let steady = text.split_inclusive(['\n', ',']).map(|part| {
        let varies = ["GMT", "date:", "reset", "remaining", "time_ms"].iter().any(|word| part.contains(word));
        if varies { part.replace(|c: char| c.is_ascii_digit(), "") } else { part.into() }
    });
    steady.collect::<String>().replace("4\r\none \r\n3\r\ntwo", "7\r\none two")
}

async fn assert_alike(samples: Vec<String>, listener: fn(&Server) -> SocketAddr) {
    let upstream = Upstream::start(application).await;
    let flags = ["--upstream", &upstream.url, "--idle-timeout", "2s", "--header-timeout", "2s"];
    let lean = Server::with_policy(POLICY, &flags);
    let hyper = Server::with_policy(POLICY, &[&flags[..], &["--only-hyper"]].concat());
    let whole = samples.iter().map(|sample| sample.clone().into_bytes());
    for (case, bytes) in whole.chain(testbed::mangled(&samples, 150)).enumerate() {
        let split_at = if case % 2 == 0 { 0 } else { case * 37 % bytes.len() };
        let both = async || {
            tokio::join!(
                answers(listener(&lean), &bytes, split_at),
                answers(listener(&hyper), &bytes, split_at)
            )
        };
        // A stall of the machine can change an answer, but only a real difference shows three times in a row.
        let mut pair = both().await;
        for _ in 0..2 {
            if pair.0 != pair.1 {
                pair = both().await;
            }
        }
        assert_eq!(pair.0, pair.1, "split at {split_at}: {}", bytes.escape_ascii());
        assert!(case >= samples.len() || pair.0.matches("HTTP/1.").count() >= 2, "{}", pair.0);
    }
}

#[tokio::test]
async fn the_api_answers_pipelined_split_and_malformed_requests_as_hyper_does() {
    assert_alike(api_samples(), Server::api).await;
}

#[tokio::test]
async fn the_gateway_forwards_and_answers_them_as_hyper_does() {
    assert_alike(gateway_samples(), Server::gateway).await;
}
