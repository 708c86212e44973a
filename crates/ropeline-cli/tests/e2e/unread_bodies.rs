//! A refusal reaches a client that, like most, sends its whole body before it reads.

use std::net::SocketAddr;

use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::support::{Server, Upstream, patiently, read_head, read_until_closed, send_raw};

/// More than the sockets' buffers hold.
const LARGE: usize = 32 << 20;

async fn refusing_gateway() -> (Upstream, Server) {
    let upstream = Upstream::ok().await;
    let server = Server::start(&["--limit", "0/s", "--header-timeout", "1min", "--upstream", &upstream.url]);
    (upstream, server)
}

async fn start_post(address: SocketAddr, path: &str, length: usize, more_headers: &str) -> TcpStream {
    let headers = format!("host: a\r\ncontent-type: application/json\r\ncontent-length: {length}\r\n");
    send_raw(address, format!("POST {path} HTTP/1.1\r\n{headers}{more_headers}\r\n")).await
}

#[tokio::test]
async fn a_large_upload_ends_in_the_answer_and_not_in_a_reset() {
    let (upstream, server) = refusing_gateway().await;
    let too_long = format!("x-padding: {}\r\n", "x".repeat(70_000));
    for (address, path, headers, status) in [
        (server.gateway(), "/", "", 429),
        (server.gateway(), "/a/../b", "", 400),
        (server.gateway(), "/", &too_long, 431),
        (server.api(), "/v1/check", "", 413),
        (server.api(), "/v1/auth", "", 429),
    ] {
        let mut stream = start_post(address, path, LARGE, headers).await;
        patiently(stream.write_all(&vec![b' '; LARGE])).await.unwrap();
        let answer = read_until_closed(stream).await;
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{path}: {answer}");
        assert!(answer.contains("connection: close"), "{path}: {answer}");
    }
    assert!(upstream.seen().is_empty());
}

#[tokio::test]
async fn a_short_body_is_skipped_and_the_connection_serves_on() {
    let (_upstream, server) = refusing_gateway().await;
    let post = format!("POST /v1/auth HTTP/1.1\r\nhost: a\r\ncontent-length: 30000\r\n\r\n{:30000}", "");
    for address in [server.gateway(), server.api()] {
        let stream = send_raw(address, format!("{post}GET /v1/auth HTTP/1.0\r\n\r\n")).await;
        let answers = read_until_closed(stream).await;
        assert_eq!(answers.matches("429 Too Many Requests").count(), 2, "{answers}");
    }
}

#[tokio::test]
async fn a_body_that_is_held_back_is_neither_awaited_nor_asked_for() {
    let (_upstream, server) = refusing_gateway().await;
    for headers in ["", "expect: 100-continue\r\n"] {
        let head = read_head(&mut start_post(server.gateway(), "/", 5, headers).await).await.unwrap();
        assert!(head.starts_with("HTTP/1.1 429") && head.contains("connection: close"), "{head}");
    }
}
