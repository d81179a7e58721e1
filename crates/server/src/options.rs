//! How a server is to run.

use std::{fmt, net::SocketAddr, path::PathBuf, time::Duration};

use ganger_store::EtcdConfig;

use crate::{
    EngineConfig,
    net::{Address, Certificate, Trust},
};

pub struct ServeOptions {
    pub engine: EngineConfig,
    /// Only with the local engine and SQLite.
    pub sharing: Option<crate::Sharing>,
    /// Only with the Kubernetes engine.
    pub operator: Option<ganger_operator::Options>,
    pub store: StoreConfig,
    /// An absolute path. The default is in the state folder.
    pub log_dir: Option<PathBuf>,
    pub listen: Option<Listen>,
    /// For reaching the leader.
    pub trust: Trust,
}

#[derive(Debug, Clone)]
pub enum StoreConfig {
    /// In the state folder.
    Sqlite,
    Etcd(Box<EtcdConfig>),
}

/// Serving over TCP, besides the socket.
pub struct Listen {
    pub address: SocketAddr,
    /// Whoever leaves it out has decided that plain HTTP will do.
    pub certificate: Option<Certificate>,
    /// Where the other controllers reach this one. The default is `address`, if it names a host.
    pub advertise: Option<Address>,
    /// Where pods reach the controllers. The default is `advertise`.
    pub for_tasks: Option<Address>,
    pub most_connections: usize,
    /// How long a client may take over a handshake or a request's head, or stay idle.
    pub patience: Duration,
}

impl Listen {
    /// How long a client may take to send a body, or leave a reply unread.
    pub(crate) fn long_patience(&self) -> Duration {
        self.patience * 6
    }
}

impl fmt::Display for StoreConfig {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Sqlite => f.write_str("sqlite"),
            Self::Etcd(config) => config.fmt(f),
        }
    }
}
