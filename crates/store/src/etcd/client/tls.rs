//! Loads certificates, so that a bad one is reported by its file before the first connection is
//! made.

use std::{fmt::Display, path::Path, sync::Arc};

use rustls::{
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

use crate::etcd::config::{ClientCertificate, EtcdConfig};

pub fn load(config: &EtcdConfig) -> Result<TlsConfig, String> {
    #[allow(deprecated, reason = "the successor, aws-lc, is a far heavier build")]
    let provider = Arc::new(ring::default_provider());
    let roots = match &config.ca_file {
        Some(file) => certificates(file)?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    let client = config.client_certificate.as_ref().map(|files| client(files, &provider));
    Ok(TlsConfig::builder()
        .root_certs(RootCerts::new_with_certs(&for_ureq(&roots)))
        .client_cert(client.transpose()?)
        .unversioned_rustls_crypto_provider(provider)
        .build())
}

fn client(files: &ClientCertificate, provider: &CryptoProvider) -> Result<ClientCert, String> {
    let ClientCertificate { certificate_file, key_file } = files;
    let chain = certificates(certificate_file)?;
    let pem = std::fs::read(key_file).map_err(|error| unusable(key_file, error))?;
    // The parser's own errors quote the file.
    let (Ok(der), Ok(key)) = (PrivateKeyDer::from_pem_slice(&pem), PrivateKey::from_pem(&pem))
    else {
        return Err(unusable(key_file, "it holds no unencrypted private key in PEM form"));
    };
    // ureq panics at a pair that fails this.
    CertifiedKey::from_der(chain.clone(), der, provider).map_err(|error| {
        format!("{} does not go with {}: {error}", key_file.display(), certificate_file.display())
    })?;
    Ok(ClientCert::new_with_certs(&for_ureq(&chain), key))
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let pem = std::fs::read(file).map_err(|error| unusable(file, error))?;
    let found = CertificateDer::pem_slice_iter(&pem).collect::<Result<Vec<_>, _>>().ok();
    let found = found.filter(|found| !found.is_empty());
    found.ok_or_else(|| unusable(file, "it holds no certificate in PEM form"))
}

fn for_ureq(certificates: &[CertificateDer]) -> Vec<Certificate<'static>> {
    certificates.iter().map(|der| Certificate::from_der(der).to_owned()).collect()
}

fn unusable(file: &Path, why: impl Display) -> String {
    format!("cannot use {}: {why}", file.display())
}
