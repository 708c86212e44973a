use std::{convert::Infallible, net::SocketAddr};

use bytes::Bytes;
use http::{HeaderMap, Request, Response, Version, header::HOST};
use http_body_util::{BodyExt, Channel, Full, channel::Sender, combinators::BoxBody};
use hyper::{
    body::Incoming,
    client::conn::{http1, http2},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
};

use super::patiently;

pub type Body = BoxBody<Bytes, Infallible>;

pub fn full(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).boxed()
}

/// A body of unknown length, which ends when the sender is dropped.
pub fn streamed() -> (Sender<Bytes>, Body) {
    let (sender, body) = Channel::new(1);
    (sender, body.boxed())
}

pub fn request(method: &str, target: &str, headers: &[(&str, &str)], body: Body) -> Request<Body> {
    let request = Request::builder().method(method).uri(target);
    headers.iter().fold(request, |request, &(name, value)| request.header(name, value)).body(body).unwrap()
}

/// A `GET` on a connection of its own.
pub async fn get(address: SocketAddr, target: &str, headers: &[(&str, &str)]) -> Answer {
    send(address, request("GET", target, headers, full(""))).await
}

/// Any request, on a connection of its own.
pub async fn send(address: SocketAddr, request: Request<Body>) -> Answer {
    Client::http1(address).await.send(request).await
}

/// One connection.
pub enum Client {
    Http1(http1::SendRequest<Body>, SocketAddr),
    Http2(http2::SendRequest<Body>, SocketAddr),
}

impl Client {
    pub async fn http1(address: SocketAddr) -> Self {
        Self::over(connect(address).await, Version::HTTP_11, address).await
    }

    pub async fn http2(address: SocketAddr) -> Self {
        Self::over(connect(address).await, Version::HTTP_2, address).await
    }

    pub async fn over<S>(stream: S, version: Version, address: SocketAddr) -> Self
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        if version == Version::HTTP_2 {
            let (sender, connection) =
                http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await.unwrap();
            tokio::spawn(connection);
            Self::Http2(sender, address)
        } else {
            let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.unwrap();
            tokio::spawn(connection.with_upgrades());
            Self::Http1(sender, address)
        }
    }

    pub async fn get(&mut self, target: &str) -> Answer {
        self.send(request("GET", target, &[], full(""))).await
    }

    pub async fn send(&mut self, request: Request<Body>) -> Answer {
        let (head, body) = self.open(request).await.into_parts();
        let body = patiently(body.collect()).await.unwrap();
        let trailers = body.trailers().cloned().unwrap_or_default();
        Answer { status: head.status.as_u16(), headers: head.headers, body: body.to_bytes(), trailers }
    }

    /// Returns as soon as the answer's head is in.
    pub async fn open(&mut self, mut request: Request<Body>) -> Response<Incoming> {
        let answer = match self {
            Self::Http1(sender, address) => {
                request.headers_mut().entry(HOST).or_insert(address.to_string().parse().unwrap());
                patiently(sender.ready()).await.unwrap();
                patiently(sender.send_request(request)).await
            }
            Self::Http2(sender, address) => {
                *request.uri_mut() = format!("http://{address}{}", request.uri()).parse().unwrap();
                patiently(sender.send_request(request)).await
            }
        };
        answer.unwrap()
    }
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub trailers: HeaderMap,
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }

    #[track_caller]
    pub fn assert_error(&self, status: u16, error: &str) {
        assert_eq!((self.status, self.json()["error"].as_str()), (status, Some(error)), "{self:?}");
    }
}

pub async fn connect(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(address).await.unwrap();
    stream.set_nodelay(true).unwrap();
    stream
}

/// Opens a connection and writes `bytes`, for what no HTTP client would send.
pub async fn send_raw(address: SocketAddr, bytes: impl AsRef<[u8]>) -> TcpStream {
    let mut stream = connect(address).await;
    stream.write_all(bytes.as_ref()).await.unwrap();
    stream
}

/// Everything that arrives until the other side closes or resets the connection.
pub async fn read_until_closed(mut stream: impl AsyncRead + Unpin) -> String {
    let mut received = Vec::new();
    let _ = patiently(stream.read_to_end(&mut received)).await;
    String::from_utf8_lossy(&received).into_owned()
}

/// The next head of a request or response, or `None` if the connection ends first.
pub async fn read_head(stream: &mut (impl AsyncRead + Unpin)) -> Option<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(patiently(stream.read_u8()).await.ok()?.into());
    }
    Some(head)
}
