//! Bodies, trailers and WebSockets pass as they arrive.

use bytes::Bytes;
use http::{HeaderMap, Request, Response, Version};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::{
    Body, Client, Upstream, eventually, full, get, patiently, read_head, read_until_closed, request,
    send_raw, streamed,
};

/// Sends each piece of the request's body back the moment it arrives.
async fn mirror(request: Request<Incoming>) -> Response<Body> {
    let answer = Response::builder().header("trailer", "checksum");
    answer.body(request.into_body().map_err(|error| panic!("{error}")).boxed()).unwrap()
}

#[tokio::test]
async fn events_and_trailers_pass_both_ways_between_any_two_versions() {
    let upstream = Upstream::start(mirror).await;
    for (args, version) in [(&[][..], Version::HTTP_11), (&["--upstream-h2c"], Version::HTTP_2)] {
        let server = upstream.behind_gateway(args);
        for mut client in [Client::http1(server.gateway()).await, Client::http2(server.gateway()).await] {
            let (mut upload, body) = streamed();
            let post = request("POST", "/", &[("te", "trailers"), ("trailer", "checksum")], body);
            let mut download = client.open(post).await.into_body();
            let mut next = async || patiently(download.frame()).await.unwrap().unwrap();

            for event in ["data: one\n\n", "data: two\n\n"] {
                upload.send_data(event.into()).await.unwrap();
                assert_eq!(next().await.into_data().unwrap(), event);
            }
            let trailers = HeaderMap::from_iter([("checksum".parse().unwrap(), 42.into())]);
            upload.send_trailers(trailers.clone()).await.unwrap();
            assert_eq!(next().await.into_trailers().unwrap(), trailers);
            assert_eq!(upstream.last_seen().head.version, version);
        }
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_gigabyte_goes_up_and_down_without_being_kept() {
    const MEBIBYTE: usize = 1 << 20;
    let upstream = Upstream::start(mirror).await;
    let server = upstream.behind_gateway(&[]);
    let (mut upload, body) = streamed();
    tokio::spawn(async move {
        let piece = Bytes::from(vec![7; MEBIBYTE]);
        for _ in 0..1024 {
            upload.send_data(piece.clone()).await.unwrap();
        }
    });

    let mut client = Client::http1(server.gateway()).await;
    let mut download = client.open(request("POST", "/", &[], body)).await.into_body();
    let mut received = 0;
    while let Some(frame) = patiently(download.frame()).await {
        received += frame.unwrap().data_ref().map_or(0, Bytes::len);
    }
    assert_eq!(received, 1024 * MEBIBYTE);

    let peak = testbed::status_figure(server.pid(), "VmHWM");
    assert!(peak < 128 << 10, "{peak} KiB at the peak");
}

pub async fn websocket_echo(request: Request<Incoming>) -> Response<Body> {
    if request.headers().get("upgrade").is_none_or(|protocol| protocol != "websocket") {
        return Response::new(full("no upgrade"));
    }
    tokio::spawn(async move {
        let (mut from, mut to) = tokio::io::split(TokioIo::new(hyper::upgrade::on(request).await.unwrap()));
        tokio::io::copy(&mut from, &mut to).await.unwrap();
        to.write_all(b"bye").await.unwrap();
    });
    let answer =
        Response::builder().status(101).header("connection", "upgrade").header("upgrade", "websocket");
    answer.header("sec-websocket-accept", "proof").body(full("")).unwrap()
}

#[tokio::test]
async fn a_websocket_is_one_request_and_one_connection_for_as_long_as_it_lasts() {
    let upstream = Upstream::start(websocket_echo).await;
    let server = upstream.behind_gateway(&["--upstream-h2c", "--max-connections", "1"]);
    let handshake =
        "GET /chat HTTP/1.1\r\nhost: a\r\nconnection: keep-alive, Upgrade\r\nupgrade: WebSocket\r\n\r\n";
    let mut socket = send_raw(server.gateway(), handshake).await;
    let head = read_head(&mut socket).await.unwrap();
    for line in
        ["HTTP/1.1 101", "connection: upgrade", "upgrade: websocket", "accept: proof", "x-ratelimit-limit"]
    {
        assert!(head.contains(line), "{line} is not in {head}");
    }

    socket.write_u32(0xC0FFEE).await.unwrap();
    assert_eq!(patiently(socket.read_u32()).await.unwrap(), 0xC0FFEE);
    get(server.gateway(), "/", &[]).await.assert_error(503, "too_many_connections");

    socket.shutdown().await.unwrap();
    assert_eq!(read_until_closed(socket).await, "bye");
    eventually(async || get(server.gateway(), "/", &[]).await.text() == "no upgrade").await;
}
