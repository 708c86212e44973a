use std::fs;
use std::path::PathBuf;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

use crate::{Port, Redis};

/// A Redis server that also speaks TLS, with a certificate for 127.0.0.1 from a private CA.
#[derive(Debug)]
pub struct TlsRedis {
    /// The same server, on its plain port.
    pub redis: Redis,
    port: Port,
    files: TempDir,
}

impl TlsRedis {
    pub fn start() -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "a private CA");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let request = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        let certificate = request.signed_by(&key, &authority).unwrap();

        let (port, files) = (Port::free(), TempDir::new().unwrap());
        let save = |name: &str, pem: String| {
            let path = files.path().join(name);
            fs::write(&path, pem).unwrap();
            path
        };
        save("ca.pem", authority.pem());
        let (certificate, key) = (save("cert.pem", certificate.pem()), save("key.pem", key.serialize_pem()));
        let config = format!(
            "save \"\"\ntls-port {port}\ntls-auth-clients no\ntls-cert-file {certificate:?}\ntls-key-file {key:?}\n"
        );
        Self { redis: Redis::configured(&config, &[]), port, files }
    }

    pub fn url(&self) -> String {
        format!("rediss://{}", self.port.address())
    }

    /// The CA's certificate, in PEM.
    pub fn ca_file(&self) -> PathBuf {
        self.files.path().join("ca.pem")
    }
}
