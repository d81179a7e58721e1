//! What stays the same for as long as the server's process runs, whether or not it leads.

use std::{
    collections::VecDeque,
    fs::DirBuilder,
    os::unix::fs::DirBuilderExt,
    path::PathBuf,
    sync::{Arc, LazyLock, Mutex},
};

use anyhow::Context;
use ganger_api::{Error, Warning};
use ganger_client::{Home, net::Address};
use ganger_spec::Name;
use jiff::Timestamp;
use rustix::rand::{GetRandomFlags, getrandom};
use tokio::sync::Notify;

use crate::{EngineConfig, StoreConfig, logs::Tailer, meter::Meter};

const WARNINGS_KEPT: usize = 8;

pub struct Host {
    pub home: Home,
    pub logs: PathBuf,
    /// The account that runs the server, and so whoever calls on its socket.
    pub account: Name,
    pub engine: EngineConfig,
    pub sharing: Option<crate::Sharing>,
    pub operator: Option<ganger_operator::Options>,
    pub store: StoreConfig,
    pub listening: Option<Address>,
    pub advertised: Option<Address>,
    /// `None` if tasks have no way to reach the controller.
    pub contact: Option<ganger_core::Contact>,
    /// While this controller leads, its followers vouch for their callers with it.
    pub peer_secret: String,
    pub started: Timestamp,
    pub tailer: Tailer,
    pub meter: Arc<Meter>,
    pub metrics: crate::metrics::Metrics,
    pub stop: Notify,
    /// The latest things that went wrong, and that no job's state shows.
    pub warnings: Mutex<VecDeque<Warning>>,
}

impl Host {
    /// Logs it, and keeps it for `server status` and `doctor` to show.
    pub fn warn(&self, message: String) {
        tracing::warn!("{message}");
        let mut warnings = self.warnings.lock().expect("nothing panics under this lock");
        warnings.retain(|earlier| earlier.message != message);
        warnings.push_back(Warning { at: Timestamp::now(), message });
        if warnings.len() > WARNINGS_KEPT {
            warnings.pop_front();
        }
    }

    pub fn warnings(&self) -> Vec<Warning> {
        self.warnings.lock().expect("nothing panics under this lock").iter().cloned().collect()
    }

    pub fn prepare_logs(&self) -> anyhow::Result<()> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.logs);
        made.with_context(|| format!("cannot keep logs in {}", self.logs.display()))
    }

    /// The machine and the state folder, which only one server at a time can have.
    pub fn place(&self) -> String {
        static MACHINE: LazyLock<String> =
            LazyLock::new(|| rustix::system::uname().nodename().to_string_lossy().into());
        format!("{}:{}", *MACHINE, self.home.path().display())
    }

    pub fn task_socket(&self) -> PathBuf {
        self.sharing.as_ref().map_or(self.home.path(), |it| it.folder.path()).join("tasks/socket")
    }

    /// On a shared server, it holds a folder for each account.
    pub fn users(&self) -> Option<PathBuf> {
        self.sharing.as_ref().map(|it| it.folder.users())
    }

    pub fn shelf(&self) -> ganger_archive::Shelf {
        ganger_archive::Shelf::new(&self.logs)
    }

    /// How others name this controller.
    pub fn label(&self) -> String {
        self.advertised.as_ref().map_or_else(|| self.place(), Address::to_string)
    }
}

pub fn account() -> Name {
    let uid = nix::unistd::geteuid();
    let account = nix::unistd::User::from_uid(uid).ok().flatten();
    Name::resembling(&account.map_or_else(|| format!("uid-{uid}"), |it| it.name))
}

/// Up to 256 bytes, which the kernel always gives whole.
pub fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    getrandom(&mut bytes, GetRandomFlags::empty()).map_err(Error::unavailable)?;
    Ok(bytes)
}
