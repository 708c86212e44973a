//! Connections to the upstream: reuse, TLS, and the ways in which they fail.

use std::{future::pending, time::Duration};

use http::{Response, Version};
use http_body_util::BodyExt;
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpSocket, TcpStream},
    task::JoinSet,
    time::{Instant, sleep},
};

use crate::support::{
    Answer, Client, Server, Upstream, echo, eventually, full, get, open_gateway, patiently, read_head,
    request, send, streamed,
};

/// A gateway on one thread, and so with one pool, whose upstream the test plays by hand.
struct Puppet {
    listener: TcpListener,
    server: Server,
}

impl Puppet {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = open_gateway(&format!("http://{}", listener.local_addr().unwrap()), &["--threads", "1"]);
        Self { listener, server }
    }

    fn call(&self, method: &str, path: &str) -> tokio::task::JoinHandle<Answer> {
        tokio::spawn(send(self.server.gateway(), request(method, path, &[], full(""))))
    }

    /// Waits for a new connection whose first request starts with `line`.
    async fn expect(&self, line: &str) -> TcpStream {
        let (mut stream, _) = patiently(self.listener.accept()).await.unwrap();
        let head = read_head(&mut stream).await.unwrap();
        assert!(head.starts_with(line), "{head}");
        stream
    }

    /// Serves one request on a new connection, which the gateway then keeps.
    async fn serve(&self, method: &str, path: &str) -> TcpStream {
        let call = self.call(method, path);
        let mut stream = self.expect(&format!("{method} {path} ")).await;
        stream.write_all(NO_CONTENT).await.unwrap();
        assert_eq!(call.await.unwrap().status, 204);
        stream
    }
}

const NO_CONTENT: &[u8] = b"HTTP/1.1 204 No Content\r\n\r\n";

#[tokio::test]
async fn each_thread_gets_its_turn_and_reuses_its_connection() {
    let upstream = Upstream::ok().await;
    let server = upstream.behind_gateway(&["--threads", "3"]);
    for _ in 0..9 {
        get(server.gateway(), "/", &[]).await;
    }
    let connections: Vec<_> = upstream.seen().iter().map(|seen| seen.connection).collect();
    assert_eq!(connections, [0, 1, 2, 0, 1, 2, 0, 1, 2]);
}

#[tokio::test]
async fn https_agrees_on_a_version_and_needs_a_trusted_certificate() {
    for (protocols, version) in [(&["h2", "http/1.1"][..], Version::HTTP_2), (&[], Version::HTTP_11)] {
        let (upstream, certificate) = Upstream::https(protocols).await;
        let server = upstream.behind_gateway(&["--upstream-ca", certificate.path().to_str().unwrap()]);
        let mut client = Client::http1(server.gateway()).await;
        assert_eq!(client.send(request("POST", "/", &[], full("secret"))).await.text(), "secret");
        client.get("/").await;

        let seen = upstream.last_seen();
        assert_eq!((seen.head.version, seen.connection), (version, 0));
        let host = seen.head.uri.authority().map(|authority| authority.as_str()).or(seen.header("host"));
        assert_eq!(host, Some(&*upstream.address.to_string()));

        let (_, another) = Upstream::https(protocols).await;
        let server = upstream.behind_gateway(&["--upstream-ca", another.path().to_str().unwrap()]);
        get(server.gateway(), "/", &[]).await.assert_error(502, "bad_gateway");
        eventually(async || server.log().contains("certificate")).await;
    }
}

#[tokio::test]
async fn open_streams_do_not_hold_up_new_requests_to_an_http2_upstream() {
    let upstream = Upstream::start(|_| async {
        let (sender, endless) = streamed();
        std::mem::forget(sender);
        Response::new(endless)
    })
    .await;
    let server = upstream.behind_gateway(&["--upstream-h2c", "--threads", "1"]);
    let mut open = Vec::new();
    for _ in 0..3 {
        let mut client = Client::http2(server.gateway()).await;
        for _ in 0..70 {
            open.push(client.open(request("GET", "/", &[], full(""))).await);
        }
    }
    assert_eq!(upstream.last_seen().connection, 2);
}

#[tokio::test]
async fn a_dead_upstream_gives_502_and_a_few_lines_of_log() {
    let bound_but_deaf = TcpSocket::new_v4().unwrap();
    bound_but_deaf.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let server = open_gateway(&format!("http://{}", bound_but_deaf.local_addr().unwrap()), &[]);
    let (gateway, start) = (server.gateway(), Instant::now());
    for answer in (0..50).map(|_| get(gateway, "/", &[])).collect::<JoinSet<_>>().join_all().await {
        answer.assert_error(502, "bad_gateway");
        assert!(answer.header("x-ratelimit-remaining").is_some() && !answer.text().contains("127.0.0.1"));
    }
    let lines = || server.log().matches("cannot connect to the upstream").count() as u64;
    eventually(async || lines() > 0).await;
    assert!(lines() <= start.elapsed().as_secs() + 1);
}

#[tokio::test]
async fn a_slow_upstream_gives_504() {
    let upstream = Upstream::start(|request| async move {
        let _unread = request;
        pending().await
    })
    .await;
    let server = upstream.behind_gateway(&["--upstream-timeout", "200ms"]);
    get(server.gateway(), "/", &[]).await.assert_error(504, "gateway_timeout");
    send(server.gateway(), request("POST", "/", &[], full("hello")))
        .await
        .assert_error(504, "gateway_timeout");

    let unread = request("POST", "/", &[], full(vec![0; 64 << 20]));
    assert_eq!(Client::http2(server.gateway()).await.open(unread).await.status(), 504);
}

#[tokio::test]
async fn a_slow_upload_is_not_a_slow_upstream() {
    let upstream = Upstream::start(echo).await;
    let server = upstream.behind_gateway(&["--upstream-timeout", "2s"]);
    let (mut upload, body) = streamed();
    let call = tokio::spawn(send(server.gateway(), request("POST", "/", &[], body)));
    upload.send_data("slow ".into()).await.unwrap();
    sleep(Duration::from_secs(3)).await;
    upload.send_data("upload".into()).await.unwrap();
    drop(upload);
    assert_eq!(call.await.unwrap().text(), "slow upload");
}

#[tokio::test]
async fn a_get_that_meets_a_closing_connection_is_sent_once_more() {
    let puppet = Puppet::start().await;
    let mut pooled = puppet.serve("GET", "/first").await;
    let call = puppet.call("GET", "/second");
    assert!(read_head(&mut pooled).await.unwrap().starts_with("GET /second"));
    drop(pooled);
    puppet.expect("GET /second").await.write_all(NO_CONTENT).await.unwrap();
    assert_eq!(call.await.unwrap().status, 204);
}

#[tokio::test]
async fn a_post_that_may_have_arrived_is_never_sent_again() {
    let puppet = Puppet::start().await;
    let mut pooled = puppet.serve("GET", "/first").await;
    let call = puppet.call("POST", "/pay");
    // On a slow machine the pooled connection has rested too long to be used.
    tokio::select! {
        _ = read_head(&mut pooled) => {}
        _ = puppet.expect("POST /pay") => {}
    }
    drop(pooled);
    call.await.unwrap().assert_error(502, "bad_gateway");
    puppet.serve("GET", "/next").await;
}

#[tokio::test]
async fn a_post_avoids_connections_that_are_closed_or_could_be_closing() {
    let puppet = Puppet::start().await;
    let mut closed = puppet.serve("GET", "/first").await;
    closed.shutdown().await.unwrap();
    assert_eq!(read_head(&mut closed).await, None);

    let _resting = puppet.serve("POST", "/second").await;
    sleep(Duration::from_secs(1)).await;
    puppet.serve("POST", "/third").await;
}

#[tokio::test]
async fn nonsense_gives_502_and_a_cut_answer_stays_cut() {
    let puppet = Puppet::start().await;
    for nonsense in ["220 mail server ready\r\n\r\n", "HTTP/1.1 101 Switching\r\nupgrade: h2c\r\n\r\n"] {
        let call = puppet.call("GET", "/");
        puppet.expect("GET /").await.write_all(nonsense.as_bytes()).await.unwrap();
        call.await.unwrap().assert_error(502, "bad_gateway");
    }

    let mut client = Client::http1(puppet.server.gateway()).await;
    let (answer, upstream_side) = tokio::join!(client.open(request("GET", "/", &[], full(""))), async {
        let mut stream = puppet.expect("GET /").await;
        stream
            .write_all(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n4\r\nhalf\r\n")
            .await
            .unwrap();
        stream
    });
    drop(upstream_side);
    assert!(patiently(answer.into_body().collect()).await.is_err());
}

#[tokio::test]
async fn a_client_that_gives_up_releases_the_upstream() {
    let puppet = Puppet::start().await;
    let call = puppet.call("GET", "/slow");
    let mut stream = puppet.expect("GET /slow").await;
    call.abort();
    assert_eq!(read_head(&mut stream).await, None);
}
