//! Whom a TLS client trusts.

use std::error::Error;
use std::sync::Arc;

use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto::ring};

/// TLS that trusts the system's roots, and the certificates in `ca_pem`.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
pub fn tls_client(ca_pem: Option<&[u8]>) -> Result<Arc<ClientConfig>, Box<dyn Error + Send + Sync>> {
    let mut roots = RootCertStore::empty();
    if let Some(pem) = ca_pem {
        let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem);
        for certificate in CertificateDer::pem_slice_iter(pem) {
            // The parser's own errors can quote a line, and the file may hold a key too.
            roots.add(certificate.map_err(|_| "the CA is cut short or damaged")?)?;
        }
        if roots.is_empty() {
            return Err("the CA holds no PEM certificate".into());
        }
    }
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if roots.is_empty() {
        return Err("this system has no root certificates: install them, or give a CA".into());
    }
    let config = ClientConfig::builder_with_provider(Arc::new(ring::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(Arc::new(config))
}
