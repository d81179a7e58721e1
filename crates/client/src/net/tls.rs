//! Certificates from files.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, anyhow};
use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio_rustls::{TlsAcceptor, TlsConnector};

/// The PEM files with which a server proves who it is.
#[derive(Debug, Clone)]
pub struct Certificate {
    pub chain_file: PathBuf,
    pub key_file: PathBuf,
}

impl Certificate {
    pub fn acceptor(&self) -> anyhow::Result<TlsAcceptor> {
        let chain_file = self.chain_file.display();
        let key_file = self.key_file.display();
        let chain = certificates(&self.chain_file)?;
        // The parser's own errors quote the file.
        let key = PrivateKeyDer::from_pem_slice(&read(&self.key_file)?)
            .map_err(|_| anyhow!("{key_file} holds no unencrypted private key in PEM form"))?;
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .with_context(|| format!("{key_file} does not go with {chain_file}"))?;
        Ok(Arc::new(config).into())
    }
}

/// Trusts the authorities in `ca_file`, or else the system's.
pub(super) fn connector(ca_file: Option<&Path>) -> anyhow::Result<TlsConnector> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match ca_file {
        Some(file) => certificates(file)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    let config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(Arc::new(config).into())
}

#[allow(deprecated, reason = "the successor, aws-lc, is a far heavier build")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

fn certificates(file: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_slice_iter(&read(file)?).collect::<Result<Vec<_>, _>>().ok();
    let found = found.filter(|found| !found.is_empty());
    found.with_context(|| format!("{} holds no certificate in PEM form", file.display()))
}

fn read(file: &Path) -> anyhow::Result<Vec<u8>> {
    fs::read(file).with_context(|| format!("cannot read {}", file.display()))
}
