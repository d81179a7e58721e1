//! Where an etcd is, and how to connect to it.

use std::{fmt, net::Ipv6Addr, path::PathBuf, str::FromStr, time::Duration};

const DEFAULT_PORT: u16 = 2379;
const DEFAULT_PREFIX: &str = "ganger";

/// The settings of a store in etcd.
///
/// They are parsed from `etcd://HOST[:PORT][,HOST[:PORT]]...[/PREFIX]`, or `etcds://...` for TLS,
/// and displayed as that URL. Neither `Display` nor `Debug` shows the password.
#[derive(Debug, Clone)]
pub struct EtcdConfig {
    /// The members, each as `host:port`.
    pub(super) members: Vec<String>,
    pub(super) uses_tls: bool,
    /// The prefix of all keys, which starts with a slash and does not end with one.
    pub(super) prefix: String,
    /// A PEM file of the authorities to trust, in place of the system's.
    pub ca_file: Option<PathBuf>,
    pub client_certificate: Option<ClientCertificate>,
    pub login: Option<Login>,
    /// How long a silent leader keeps its term. It is rounded up to whole seconds.
    pub lease_ttl: Duration,
    /// etcd's `--quota-backend-bytes`, for a version that does not report it.
    pub quota_bytes: Option<u64>,
    pub compaction: Compaction,
    /// How much of etcd's history a compaction keeps.
    pub retention: Duration,
}

/// When the leader compacts etcd. A compaction drops the history of every key, whoever's it is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Compaction {
    /// Only if etcd can be seen to hold nothing but Ganger's stores.
    #[default]
    IfUnshared,
    Always,
    Never,
}

/// The PEM files by which we identify ourselves to etcd.
#[derive(Debug, Clone)]
pub struct ClientCertificate {
    pub certificate_file: PathBuf,
    pub key_file: PathBuf,
}

/// A user of etcd's own authentication.
#[derive(Clone)]
pub struct Login {
    pub user: String,
    pub password: String,
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Login").field("user", &self.user).finish_non_exhaustive()
    }
}

/// What is wrong with an etcd URL. No message quotes the URL, which may hold a password by mistake.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ConfigError {
    #[error("an etcd URL starts with etcd:// or, for TLS, etcds://")]
    Scheme,
    #[error("an etcd URL cannot hold a user or a password; give them apart from it")]
    Login,
    #[error("member {0} of the etcd URL is not HOST or HOST:PORT")]
    Member(usize),
    #[error("the prefix of an etcd URL can hold only letters, digits and . _ - /")]
    Prefix,
}

impl FromStr for EtcdConfig {
    type Err = ConfigError;

    fn from_str(url: &str) -> Result<Self, ConfigError> {
        let (uses_tls, rest) = match url.split_once("://") {
            Some(("etcd", rest)) => (false, rest),
            Some(("etcds", rest)) => (true, rest),
            _ => return Err(ConfigError::Scheme),
        };
        if rest.contains('@') {
            return Err(ConfigError::Login);
        }
        let (members, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let members = members.split(',').zip(1..);
        let members = members.map(|(text, number)| member(text).ok_or(ConfigError::Member(number)));
        let prefix = match prefix.trim_matches('/') {
            "" => DEFAULT_PREFIX,
            prefix if is_made_of(prefix, "._-/") => prefix,
            _ => return Err(ConfigError::Prefix),
        };
        Ok(Self {
            members: members.collect::<Result<_, _>>()?,
            uses_tls,
            prefix: format!("/{prefix}"),
            ca_file: None,
            client_certificate: None,
            login: None,
            lease_ttl: Duration::from_secs(5),
            quota_bytes: None,
            compaction: Compaction::default(),
            retention: Duration::from_secs(3600),
        })
    }
}

impl fmt::Display for EtcdConfig {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let scheme = if self.uses_tls { "etcds" } else { "etcd" };
        write!(f, "{scheme}://{}{}", self.members.join(","), self.prefix)
    }
}

fn member(text: &str) -> Option<String> {
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') => (host, port.parse().ok()?),
        _ => (text, DEFAULT_PORT),
    };
    let is_host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None => !host.is_empty() && is_made_of(host, "._-"),
    };
    (is_host && port != 0).then(|| format!("{host}:{port}"))
}

fn is_made_of(text: &str, punctuation: &str) -> bool {
    text.chars().all(|letter| letter.is_ascii_alphanumeric() || punctuation.contains(letter))
}
