//! Where the upstream is, and how to open a connection to it.

use std::{
    fmt, fs,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    path::Path,
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use http::{
    HeaderValue, Request, Uri,
    header::HOST,
    uri::{Authority, PathAndQuery, Scheme},
};
use ropeline::unstable::tls_client;
use tokio::net::TcpStream;
use tokio_rustls::{
    TlsConnector,
    rustls::{ClientConfig, pki_types::ServerName},
};

use super::{
    args::{HostHeader, UpstreamArgs},
    early_answer::ReadToTheEnd,
    sender::{Sender, Versions},
    upload::Upload,
};
use crate::UsageError;

pub struct Upstream {
    scheme: Scheme,
    authority: Authority,
    /// Empty, or a path with no slash at its end.
    base_path: String,
    own_host: HeaderValue,
    host_header: HostHeader,
    security: Security,
    allows_http2: bool,
    pub timeout: Duration,
    pub max_age: Duration,
}

enum Security {
    Plain { http2: bool },
    Tls { name: ServerName<'static>, config: Arc<ClientConfig> },
}

impl Upstream {
    pub fn from_args(args: &UpstreamArgs) -> Result<Option<Self>, UsageError> {
        let upstream = args.url.as_deref().map(|url| Self::new(url, args)).transpose();
        upstream.map_err(|error| UsageError(format!("{error:#}")))
    }

    // No message quotes the URL, which may hold a password.
    fn new(url: &str, args: &UpstreamArgs) -> anyhow::Result<Self> {
        const EXPECTED: &str =
            "--upstream must be a URL such as http://127.0.0.1:3000 or https://example.com/v1";
        let url: Uri = url.trim().parse().ok().context(EXPECTED)?;
        let scheme = url.scheme().filter(|s| [Scheme::HTTP, Scheme::HTTPS].contains(s)).context(EXPECTED)?;
        let authority = url.authority().filter(|authority| !authority.host().is_empty()).context(EXPECTED)?;
        anyhow::ensure!(!authority.as_str().contains('@'), "--upstream cannot hold a user name or password");
        anyhow::ensure!(url.query().is_none(), "--upstream cannot hold a query");
        anyhow::ensure!(
            authority.port().is_some() || authority.as_str() == authority.host(),
            "the port in --upstream must be a number up to 65535"
        );

        anyhow::ensure!(
            !(args.h2c && args.http1),
            "--upstream-h2c and --upstream-http1 contradict each other"
        );

        let (security, usual_host) = if *scheme == Scheme::HTTPS {
            anyhow::ensure!(!args.h2c, "--upstream-h2c is for http; https agrees on HTTP/2 by itself");
            let name = ServerName::try_from(bare_host(authority).to_owned()).ok().context(EXPECTED)?;
            (Security::Tls { name, config: tls_config(args.ca.as_deref())? }, HostHeader::Upstream)
        } else {
            anyhow::ensure!(args.ca.is_none(), "--upstream-ca needs an --upstream that starts with https://");
            (Security::Plain { http2: args.h2c }, HostHeader::Client)
        };
        Ok(Self {
            scheme: scheme.clone(),
            authority: authority.clone(),
            base_path: url.path().trim_end_matches('/').to_owned(),
            own_host: authority.as_str().parse()?,
            host_header: args.host.unwrap_or(usual_host),
            security,
            allows_http2: !args.http1,
            timeout: args.timeout,
            max_age: args.max_age,
        })
    }

    pub fn host_header(&self, asked_for: Option<HeaderValue>) -> HeaderValue {
        asked_for.filter(|_| self.host_header == HostHeader::Client).unwrap_or_else(|| self.own_host.clone())
    }

    /// Leaves of a target only the client's path and query, untouched, after the base path.
    pub fn prefix_path(&self, uri: &mut Uri) -> http::Result<()> {
        if self.base_path.is_empty() && uri.authority().is_none() {
            return Ok(());
        }
        let target = uri.path_and_query().cloned().unwrap_or_else(|| PathAndQuery::from_static("/"));
        *uri = if self.base_path.is_empty() || target == "*" {
            target.into()
        } else {
            let (path, query) = (target.path(), target.query());
            [self.base_path.as_str(), path, query.map_or("", |_| "?"), query.unwrap_or("")]
                .concat()
                .try_into()?
        };
        Ok(())
    }

    /// Puts the host where `sender` needs it: in the target for HTTP/2, in a header for HTTP/1.1.
    pub fn address(&self, request: &mut Request<Upload>, sender: &Sender) -> http::Result<()> {
        let host_is_in_target = request.uri().authority().is_some();
        if host_is_in_target == matches!(sender, Sender::Http2(_)) {
            return Ok(());
        }
        let mut target = std::mem::take(request.uri_mut()).into_parts();
        if let Some(authority) = target.authority.take() {
            target.scheme = None;
            request.headers_mut().insert(HOST, authority.as_str().try_into()?);
        } else {
            target.scheme = Some(self.scheme.clone());
            target.authority = Some(match request.headers_mut().remove(HOST) {
                Some(host) if host != self.own_host => host.as_bytes().try_into()?,
                _ => self.authority.clone(),
            });
        }
        *request.uri_mut() = target.try_into()?;
        Ok(())
    }

    /// Whether the URL points at `listener`, as far as can be told without a DNS look-up.
    pub fn is_at(&self, listener: SocketAddr) -> bool {
        let (host, bound) = (bare_host(&self.authority), listener.ip().to_canonical());
        let reaches = |named: IpAddr| {
            let same_family = named.is_ipv4() == bound.is_ipv4();
            named == bound
                || bound.is_unspecified() && named.is_loopback() && (same_family || bound.is_ipv6())
                || named.is_unspecified() && bound.is_loopback() && same_family
        };
        self.port() == listener.port()
            && match host.parse::<IpAddr>() {
                Ok(named) => reaches(named.to_canonical()),
                Err(_) => {
                    let loopback = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
                    host.eq_ignore_ascii_case("localhost") && loopback.into_iter().any(reaches)
                }
            }
    }

    fn port(&self) -> u16 {
        self.authority.port_u16().unwrap_or(if self.scheme == Scheme::HTTPS { 443 } else { 80 })
    }

    pub async fn connect(&self, versions: Versions) -> anyhow::Result<Sender> {
        let stream = TcpStream::connect((bare_host(&self.authority), self.port())).await?;
        stream.set_nodelay(true)?;
        let (stream, allows_http2) =
            (ReadToTheEnd::new(stream), self.allows_http2 && versions == Versions::Any);
        match &self.security {
            Security::Plain { http2 } => {
                Sender::handshake(stream, *http2 && allows_http2, self.timeout).await
            }
            Security::Tls { name, config } => {
                let mut protocols = vec![b"http/1.1".to_vec()];
                if allows_http2 {
                    protocols.insert(0, b"h2".to_vec());
                }
                let connector = TlsConnector::from(Arc::clone(config));
                let stream = connector.with_alpn(protocols).connect(name.clone(), stream).await?;
                let http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
                Sender::handshake(stream, http2, self.timeout).await
            }
        }
    }
}

impl fmt::Display for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}{}", self.scheme, self.authority, self.base_path)
    }
}

/// The host without the brackets of an IPv6 address.
fn bare_host(authority: &Authority) -> &str {
    authority.host().trim_matches(['[', ']'])
}

fn tls_config(ca: Option<&Path>) -> anyhow::Result<Arc<ClientConfig>> {
    let pem = ca
        .map(|file| fs::read(file).with_context(|| format!("cannot read --upstream-ca {}", file.display())));
    let config = tls_client(pem.transpose()?.as_deref()).map_err(anyhow::Error::from_boxed);
    config.context("cannot set up TLS for the upstream (see --upstream-ca)")
}
