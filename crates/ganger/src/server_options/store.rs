//! The options that name a store other than the state folder's own.

use std::path::PathBuf;

use ganger_client::read_secret;
use ganger_server::{ClientCertificate, Compaction, EtcdConfig, Login, StoreConfig};
use ganger_spec::{Bytes, Span};

use crate::error::{Error, Result};

#[derive(clap::Args)]
#[command(next_help_heading = "The etcd store")]
pub struct StoreOptions {
    /// etcd://HOST[:PORT],.../PREFIX, or etcds:// for TLS [default: SQLite, in $GANGER_HOME]
    // This is plain text, as clap would quote a URL that is refused for the password in it.
    #[arg(long, value_name = "URL")]
    store: Option<String>,
    /// Trust these authorities [default: the system's]
    #[arg(long, value_name = "FILE", requires = "store")]
    etcd_ca: Option<PathBuf>,
    /// A client certificate
    #[arg(long, value_name = "FILE", requires_all = ["store", "etcd_key"])]
    etcd_cert: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE", requires = "etcd_cert")]
    etcd_key: Option<PathBuf>,
    /// Log in as this user
    #[arg(long, value_name = "NAME", requires = "store")]
    etcd_user: Option<String>,
    /// Read the password from this file [default: the password is $GANGER_ETCD_PASSWORD]
    #[arg(long, value_name = "FILE", requires = "etcd_user")]
    etcd_password_file: Option<PathBuf>,
    /// How long a silent leader stays the leader [default: 5s]
    #[arg(long, value_name = "DURATION", requires = "store")]
    etcd_lease: Option<Span>,
    /// etcd's --quota-backend-bytes, if it does not report it
    #[arg(long, value_name = "SIZE", requires = "store")]
    etcd_quota: Option<Bytes>,
    /// When to compact etcd's history [default: auto]
    #[arg(long, value_name = "WHEN", requires = "store")]
    etcd_compact: Option<Compact>,
    /// How much history a compaction keeps [default: 1h]
    #[arg(long, value_name = "DURATION", requires = "store")]
    etcd_retention: Option<Span>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Compact {
    /// If it holds nothing but Ganger's keys
    Auto,
    /// Whoever else uses it
    Always,
    Never,
}

impl StoreOptions {
    pub fn into_config(self) -> Result<StoreConfig> {
        let Some(url) = self.store else { return Ok(StoreConfig::Sqlite) };
        let mut config: EtcdConfig = url.parse().map_err(Error::input)?;
        if url.starts_with("etcd:") && (self.etcd_ca.is_some() || self.etcd_cert.is_some()) {
            return Err(Error::input("--etcd-ca and --etcd-cert are for TLS; write etcds://"));
        }
        config.ca_file = self.etcd_ca;
        config.client_certificate = Option::zip(self.etcd_cert, self.etcd_key)
            .map(|(certificate_file, key_file)| ClientCertificate { certificate_file, key_file });
        if let Some(user) = self.etcd_user {
            let password = read_secret(self.etcd_password_file, "GANGER_ETCD_PASSWORD")?;
            let password = password.ok_or_else(|| {
                Error::input("--etcd-user needs --etcd-password-file or $GANGER_ETCD_PASSWORD")
            })?;
            config.login = Some(Login { user, password });
        }
        if let Some(lease) = self.etcd_lease {
            config.lease_ttl = lease.into();
        }
        config.quota_bytes = self.etcd_quota.map(|quota| quota.0);
        config.compaction = match self.etcd_compact {
            None | Some(Compact::Auto) => Compaction::IfUnshared,
            Some(Compact::Always) => Compaction::Always,
            Some(Compact::Never) => Compaction::Never,
        };
        if let Some(retention) = self.etcd_retention {
            if retention < Span::secs(1) {
                return Err(Error::input("--etcd-retention must be at least 1s"));
            }
            config.retention = retention.into();
        }
        Ok(StoreConfig::Etcd(config.into()))
    }
}
