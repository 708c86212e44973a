//! TLS for the gateway's clients, from a certificate and key that may be renewed while it runs.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, anyhow, ensure};
use tokio::{net::TcpStream, sync::watch, time::timeout};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        self, ServerConfig,
        crypto::ring,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
    server::TlsStream,
};

use crate::{
    UsageError,
    serve::{
        observe::ThrottledLog,
        process::reload::{FileContents, WatchedFiles},
    },
};

#[derive(clap::Args)]
pub struct TlsArgs {
    /// Serve https on --listen with this PEM file: the certificate, then its chain
    #[arg(long, env = "ROPELINE_TLS_CERT", value_name = "FILE", requires_all = ["tls_key", "upstream"])]
    tls_cert: Option<PathBuf>,

    /// A PEM file with the certificate's private key, not encrypted
    #[arg(long, env = "ROPELINE_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

pub struct Tls {
    config: watch::Sender<Arc<ServerConfig>>,
    flags: String,
    log: ThrottledLog,
}

impl Tls {
    /// Loads the certificate, and also returns the files to watch for [`Tls::reload`].
    pub fn from_args(args: &TlsArgs) -> Result<Option<(Arc<Self>, WatchedFiles)>, UsageError> {
        let (Some(chain), Some(key)) = (&args.tls_cert, &args.tls_key) else { return Ok(None) };
        let flags = format!("--tls-cert {} and --tls-key {}", chain.display(), key.display());
        let files = WatchedFiles::new(vec![chain.clone(), key.clone()]);
        let config =
            config(files.contents()).map_err(|error| UsageError(format!("cannot use {flags}: {error:#}")))?;
        Ok(Some((
            Arc::new(Self { config: watch::Sender::new(config), flags, log: ThrottledLog::new() }),
            files,
        )))
    }

    pub fn reload(&self, contents: &FileContents) {
        match config(contents) {
            Ok(config) => {
                self.config.send_replace(config);
                tracing::info!("reloaded the certificate from {}", self.flags);
            }
            Err(error) => {
                tracing::error!("the old certificate stays in force: cannot use {}: {error:#}", self.flags);
            }
        }
    }

    pub async fn handshake(
        &self,
        stream: TcpStream,
        limit: Duration,
    ) -> std::io::Result<TlsStream<TcpStream>> {
        let acceptor = TlsAcceptor::from(Arc::clone(&self.config.borrow()));
        timeout(limit, acceptor.accept(stream)).await?.inspect_err(|error| {
            // Any other kind of error means that the client disconnected, as a TCP health check does.
            if error.kind() == std::io::ErrorKind::InvalidData {
                self.log.warn(format_args!("a client's TLS handshake failed: {error}"));
            }
        })
    }
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
fn config(contents: &FileContents) -> anyhow::Result<Arc<ServerConfig>> {
    let texts = contents.as_ref().map_err(|error| anyhow!("{error}"))?;
    let pem = |index: usize| texts[index].trim_start_matches('\u{feff}').as_bytes();
    // The parser's errors are discarded, because they can quote a line and either file may hold the private
    // key.
    let chain: Option<Vec<_>> = CertificateDer::pem_slice_iter(pem(0)).map(Result::ok).collect();
    let chain = chain.context("the first is cut short or damaged")?;
    ensure!(!chain.is_empty(), "the first holds no PEM certificate");
    let key = PrivateKeyDer::from_pem_slice(pem(1))
        .ok()
        .context("the second holds no PEM private key, or an encrypted one")?;
    let mut config = ServerConfig::builder_with_provider(Arc::new(ring::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => anyhow!("the key does not belong to the first certificate"),
            other => other.into(),
        })?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec(), b"http/1.0".to_vec()];
    Ok(Arc::new(config))
}
