use std::{
    convert::Infallible,
    io::Write,
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Instant,
};

use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use tempfile::NamedTempFile;
use tokio::net::TcpListener;
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::ring},
};

use super::{Body, Server, full};

/// A server of HTTP/1.1 and HTTP/2 that records each request. It runs until its test ends.
pub struct Upstream {
    pub address: SocketAddr,
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

#[derive(Clone, Debug)]
pub struct Seen {
    pub head: http::request::Parts,
    pub at: Instant,
    /// The number of the connection that it came on.
    pub connection: usize,
}

impl Seen {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.headers.get(name).map(|value| value.to_str().unwrap())
    }
}

/// A handler that answers with the request's own body and trailers, once it has them all.
pub async fn echo(request: Request<Incoming>) -> Response<Body> {
    Response::new(request.into_body().collect().await.map_or_else(|_| full(""), BodyExt::boxed))
}

impl Upstream {
    /// Answers everything with `ok`.
    pub async fn ok() -> Self {
        Self::start(|_| async { Response::new(full("ok")) }).await
    }

    pub async fn start<F>(handler: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static) -> Self
    where
        F: Future<Output = Response<Body>> + Send + 'static,
    {
        Self::listen(None, handler).await
    }

    /// Serves [`echo`] over TLS, and returns the certificate to trust.
    pub async fn https(protocols: &[&str]) -> (Self, NamedTempFile) {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let mut certificate = NamedTempFile::new().unwrap();
        certificate.write_all(identity.cert.pem().as_bytes()).unwrap();
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone"
        )]
        let mut config = ServerConfig::builder_with_provider(Arc::new(ring::default_provider()))
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![identity.cert.into()], identity.signing_key.into())
            .unwrap();
        config.alpn_protocols = protocols.iter().map(|protocol| protocol.as_bytes().to_vec()).collect();
        (Self::listen(Some(Arc::new(config).into()), echo).await, certificate)
    }

    async fn listen<F>(
        tls: Option<TlsAcceptor>,
        handler: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Response<Body>> + Send + 'static,
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let url = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
        let upstream = Self { address, url, seen: Arc::default() };
        let seen = Arc::clone(&upstream.seen);
        tokio::spawn(async move {
            for connection in 0.. {
                let (stream, _) = listener.accept().await.unwrap();
                stream.set_nodelay(true).unwrap();
                let (seen, handler, tls) = (Arc::clone(&seen), handler.clone(), tls.clone());
                let service = service_fn(move |request: Request<Incoming>| {
                    let (head, body) = request.into_parts();
                    seen.lock().unwrap().push(Seen { head: head.clone(), at: Instant::now(), connection });
                    let answer = handler(Request::from_parts(head, body));
                    async { Ok::<_, Infallible>(answer.await) }
                });
                tokio::spawn(async move {
                    let server = auto::Builder::new(TokioExecutor::new());
                    match tls {
                        Some(tls) => {
                            server.serve_connection(TokioIo::new(tls.accept(stream).await?), service).await
                        }
                        None => server.serve_connection_with_upgrades(TokioIo::new(stream), service).await,
                    }
                });
            }
        });
        upstream
    }

    /// Starts a gateway in front of this upstream, with a limit that no test reaches.
    pub fn behind_gateway(&self, args: &[&str]) -> Server {
        open_gateway(&self.url, args)
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    pub fn last_seen(&self) -> Seen {
        self.seen().pop().expect("no request has reached the upstream")
    }
}

/// Starts a gateway with a limit that no test reaches.
pub fn open_gateway(upstream: &str, args: &[&str]) -> Server {
    Server::start(&[&["--limit", "1000000/d", "--upstream", upstream], args].concat())
}
