//! The gateway behind its own certificate.

use std::{fs, io, net::SocketAddr, sync::Arc};

use http::Version;
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tokio_rustls::{
    TlsConnector,
    client::TlsStream,
    rustls::{ClientConfig, RootCertStore, crypto::ring, pki_types::CertificateDer},
};

use crate::{
    gateway_streams::websocket_echo,
    support::{
        Client, Server, Upstream, connect, echo, full, get, patiently, read_head, read_until_closed, request,
        ropeline, send_raw,
    },
};

struct Files(TempDir);

impl Files {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    fn issue(&self, certificate: &str, key: &str) -> CertificateDer<'static> {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        fs::write(self.path(certificate), format!("\u{feff}{}", identity.cert.pem())).unwrap();
        fs::write(self.path(key), identity.signing_key.serialize_pem().replace('\n', "\r\n")).unwrap();
        identity.cert.into()
    }

    fn serve(&self, upstream: &Upstream, args: &[&str]) -> Server {
        upstream.behind_gateway(
            &[&["--tls-cert", &self.path("cert"), "--tls-key", &self.path("key")], args].concat(),
        )
    }
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
async fn shake(
    at: SocketAddr,
    trusted: &CertificateDer<'static>,
    alpn: &str,
) -> io::Result<TlsStream<TcpStream>> {
    let mut roots = RootCertStore::empty();
    roots.add(trusted.clone()).unwrap();
    let config = ClientConfig::builder_with_provider(Arc::new(ring::default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let connector = TlsConnector::from(Arc::new(config));
    patiently(connector.with_alpn(vec![alpn.into()]).connect(at.ip().into(), connect(at).await)).await
}

#[tokio::test]
async fn both_versions_pass_and_the_upstream_learns_the_scheme() {
    let (files, upstream) = (Files::new(), Upstream::start(echo).await);
    let certificate = files.issue("cert", "key");
    let server = files.serve(&upstream, &[]);
    for (alpn, version) in [("h2", Version::HTTP_2), ("http/1.1", Version::HTTP_11)] {
        let stream = shake(server.gateway(), &certificate, alpn).await.unwrap();
        assert_eq!(stream.get_ref().1.alpn_protocol(), Some(alpn.as_bytes()));
        let post = request("POST", "/", &[("x-forwarded-proto", "gopher")], full(vec![7; 8 << 20]));
        assert_eq!(
            Client::over(stream, version, server.gateway()).await.send(post).await.body.len(),
            8 << 20
        );
        assert_eq!(upstream.last_seen().header("x-forwarded-proto"), Some("https"));
    }
    assert_eq!(get(server.api(), "/readyz", &[]).await.status, 200);
}

#[tokio::test]
async fn a_renewed_certificate_applies_and_open_websockets_stay() {
    let (files, upstream) = (Files::new(), Upstream::start(websocket_echo).await);
    let old = files.issue("cert", "key");
    let server = files.serve(&upstream, &[]);
    let mut socket = shake(server.gateway(), &old, "http/1.1").await.unwrap();
    socket
        .write_all(b"GET / HTTP/1.1\r\nhost: a\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n")
        .await
        .unwrap();
    assert!(read_head(&mut socket).await.unwrap().starts_with("HTTP/1.1 101"));

    let new = files.issue("cert", "next-key");
    server.logs("the old certificate stays in force", 1).await;
    shake(server.gateway(), &old, "h2").await.unwrap();
    fs::rename(files.path("next-key"), files.path("key")).unwrap();
    server.logs("reloaded the certificate", 1).await;
    shake(server.gateway(), &new, "h2").await.unwrap();

    socket.write_u32(7).await.unwrap();
    assert_eq!(patiently(socket.read_u32()).await.unwrap(), 7);
}

#[tokio::test]
async fn slow_and_plain_clients_are_turned_away() {
    let (files, upstream) = (Files::new(), Upstream::ok().await);
    let certificate = files.issue("cert", "key");
    let server = files.serve(&upstream, &["--header-timeout", "2s"]);
    let stalled = send_raw(server.gateway(), [0x16, 3, 1]).await;
    let mut slow = shake(server.gateway(), &certificate, "http/1.1").await.unwrap();
    slow.write_all(b"GET / HTTP/1.1\r\n").await.unwrap();
    read_until_closed(send_raw(server.gateway(), "GET / HTTP/1.1\r\nhost: a\r\n\r\n").await).await;
    server.logs("TLS handshake failed", 1).await;
    assert_eq!(read_until_closed(stalled).await, "");
    assert!(read_until_closed(slow).await.starts_with("HTTP/1.1 408"));
    assert!(upstream.seen().is_empty());
}

#[test]
fn unusable_files_give_one_line_that_names_the_cause() {
    let files = Files::new();
    files.issue("cert", "key");
    files.issue("other-cert", "other-key");
    fs::write(files.path("half"), &fs::read(files.path("cert")).unwrap()[..200]).unwrap();
    for (certificate, key, cause) in [
        ("cert", "none", "none: No such file"),
        ("key", "cert", "no PEM certificate"),
        ("half", "key", "cut short"),
        ("cert", "cert", "no PEM private key"),
        ("cert", "other-key", "does not belong"),
    ] {
        let mut command = ropeline();
        command.args(["serve", "--limit", "5/d", "--upstream", "http://127.0.0.1:9"]);
        let output =
            command.args(["--tls-cert", &files.path(certificate), "--tls-key", &files.path(key)]).output();
        let (status, message) =
            output.map(|output| (output.status, String::from_utf8(output.stderr))).unwrap();
        let message = message.unwrap();
        assert_eq!((status.code(), message.lines().count()), (Some(2), 1), "{message}");
        assert!(message.contains(cause), "{message}");
    }
}
