//! How a server is to run.

use std::{fmt, net::SocketAddr, path::PathBuf, time::Duration};

use ganger_api::EngineKind;
use ganger_client::{
    Home, Setup, SharedFolder,
    net::{Address, Certificate, Trust},
};
use ganger_engine::Quotas;
use ganger_store::EtcdConfig;

use crate::EngineConfig;

/// All that `ganger serve` can be told, once the command has checked it.
pub struct ServeOptions {
    pub engine: EngineConfig,
    /// Only with the local engine and SQLite.
    pub sharing: Option<Sharing>,
    /// Only with the Kubernetes engine.
    pub operator: Option<ganger_operator::Options>,
    pub store: StoreConfig,
    /// An absolute path. The default is in the state folder.
    pub log_dir: Option<PathBuf>,
    pub listen: Option<Listen>,
    /// What a follower accepts as the leader's certificate.
    pub trust: Trust,
}

impl ServeOptions {
    /// The options of a server that is started on demand, from what the state folder remembers.
    pub(crate) fn on_demand(home: &Home) -> anyhow::Result<Self> {
        let last = Setup::load(home)?;
        last.check_starts_on_demand(home)?;
        Ok(Self {
            engine: EngineConfig::on_demand(home),
            operator: None,
            sharing: None,
            store: StoreConfig::Sqlite,
            log_dir: last.log_dir,
            listen: None,
            trust: Trust::default(),
        })
    }

    /// What the state folder is to remember of this server.
    pub(crate) fn setup(&self) -> Setup {
        let is_etcd = matches!(self.store, StoreConfig::Etcd(_));
        Setup {
            is_on_kubernetes: match self.engine.kind() {
                EngineKind::Local => false,
                EngineKind::Kubernetes => true,
            },
            is_shared: self.sharing.is_some(),
            etcd: is_etcd.then(|| self.store.to_string()),
            log_dir: self.log_dir.clone(),
        }
    }
}

/// Where a server keeps its state.
#[derive(Debug, Clone)]
pub enum StoreConfig {
    /// In the state folder.
    Sqlite,
    Etcd(Box<EtcdConfig>),
}

/// How a shared server is to run.
#[derive(Debug, Clone)]
pub struct Sharing {
    pub folder: SharedFolder,
    /// The group whose members are admins, as root is.
    pub admin_group: Option<String>,
    pub quotas: Quotas,
}

/// Serving over TCP, besides the socket.
pub struct Listen {
    pub address: SocketAddr,
    /// Without a certificate, the server speaks plain HTTP.
    pub certificate: Option<Certificate>,
    /// Where the other controllers reach this one. The default is `address`, if it names a host.
    pub advertise: Option<Address>,
    /// Where pods reach the controllers. The default is `advertise`.
    pub for_tasks: Option<Address>,
    /// Any further connection is closed at once.
    pub max_connections: usize,
    /// How long a client may take over a handshake or a request's head, or stay idle.
    pub client_timeout: Duration,
}

impl Listen {
    /// How long a client may take to send a body, or leave a reply unread.
    pub(crate) fn body_timeout(&self) -> Duration {
        self.client_timeout * 6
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
