//! All the options of `serve` together.

use std::path::{self, PathBuf};

use ganger_client::{Home, SharedFolder};
use ganger_server::{ServeOptions, Sharing, StoreConfig};

use super::{
    engine::EngineOptions,
    network::NetworkOptions,
    operator::OperatorOptions,
    quota::{DiskQuota, disk_quota, quotas},
    store::StoreOptions,
};
use crate::error::{Error, Result};

#[derive(clap::Args)]
pub struct ServeArgs {
    /// Take further options from this file [default: config.yaml in the state folder]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Serve all of this machine's users, and run their tasks as them. It needs root
    #[arg(long)]
    shared: bool,
    /// With --shared, the group whose members are admins, as root is
    #[arg(long, value_name = "GROUP", requires = "shared")]
    pub admin_group: Option<String>,
    /// With --shared, the most that each user, or the one named, may keep on the server
    #[arg(long, value_name = "[USER=]SIZE", requires = "shared", value_parser = disk_quota)]
    disk_quota: Vec<DiskQuota>,
    /// Keep tasks' output here, as on a volume that controllers share [default: $GANGER_HOME/logs]
    #[arg(long, value_name = "DIR")]
    log_dir: Option<PathBuf>,
    #[command(flatten)]
    engine: EngineOptions,
    #[command(flatten)]
    operator: OperatorOptions,
    #[command(flatten)]
    store: StoreOptions,
    #[command(flatten)]
    network: NetworkOptions,
}

impl ServeArgs {
    pub fn home(&self) -> Result<Home> {
        if self.shared {
            Ok(SharedFolder::locate().home())
        } else {
            Home::locate().map_err(Error::failed)
        }
    }

    pub fn into_options(self, allows_plain: bool) -> Result<ServeOptions> {
        let home = self.home()?;
        let (listen, trust) = self.network.into_config(allows_plain)?;
        let store = self.store.into_config()?;
        // Operators of one scope would take the same objects. Other servers share only a store.
        let purpose = self.operator.scope().unwrap_or_else(|| match &store {
            StoreConfig::Etcd(config) => config.to_string(),
            StoreConfig::Sqlite => {
                let machine = rustix::system::uname();
                format!("{}:{}", machine.nodename().to_string_lossy(), home.path().display())
            }
        });
        let engine = self.engine.into_config((!self.operator.is_dry_run()).then_some(purpose))?;
        if self.shared && !(engine.runs_tasks_here() && matches!(store, StoreConfig::Sqlite)) {
            return Err(Error::input("--shared is for one machine: the local engine, on SQLite"));
        }
        let sharing = self.shared.then(|| Sharing {
            folder: SharedFolder::locate(),
            admin_group: self.admin_group,
            quotas: quotas(self.disk_quota),
        });
        Ok(ServeOptions {
            sharing,
            store,
            operator: self.operator.into_config(&engine)?,
            engine,
            log_dir: self.log_dir.map(path::absolute).transpose().map_err(Error::input)?,
            listen,
            trust,
        })
    }
}
