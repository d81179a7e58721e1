//! What stays the same for as long as the server's process runs, whether or not it leads.

use std::{
    collections::VecDeque,
    fs::DirBuilder,
    os::unix::fs::DirBuilderExt,
    path::PathBuf,
    sync::{Arc, LazyLock, Mutex},
};

use anyhow::Context;
use ganger_api::Warning;
use ganger_client::{Home, net::Address};
use ganger_spec::Name;
use jiff::Timestamp;
use tokio::sync::Notify;

use crate::{
    EngineConfig, Sharing, StoreConfig,
    job_logs::Tailer,
    metrics::{Metrics, StoreCounters},
};

const WARNINGS_KEPT: usize = 8;

/// The server's configuration, identity and counters. It outlives each term as leader, and a
/// follower has it too.
pub struct ServerState {
    pub home: Home,
    /// The folder of jobs' logs, snapshots and outputs.
    pub log_dir: PathBuf,
    /// The account that runs the server, and so whoever calls on its socket.
    pub account: Name,
    pub engine: EngineConfig,
    pub sharing: Option<Sharing>,
    pub operator: Option<ganger_operator::Options>,
    pub store: StoreConfig,
    /// The TCP address that is bound.
    pub listening: Option<Address>,
    /// Where other controllers reach this one.
    pub advertised: Option<Address>,
    /// `None` if tasks have no way to reach the controller.
    pub contact: Option<ganger_core::Contact>,
    /// While this controller leads, its followers vouch for their callers with it.
    pub peer_secret: String,
    pub started: Timestamp,
    pub tailer: Tailer,
    pub store_counters: Arc<StoreCounters>,
    pub metrics: Metrics,
    /// Notified to stop the server.
    pub stop: Notify,
    /// The latest things that went wrong, and that no job's state shows.
    pub warnings: Mutex<VecDeque<Warning>>,
}

impl ServerState {
    /// Logs a warning, and keeps it for `server status` and `doctor` to show.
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
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.log_dir);
        made.with_context(|| format!("cannot keep logs in {}", self.log_dir.display()))
    }

    /// The machine and the state folder, which only one server at a time can have.
    pub fn place(&self) -> String {
        static MACHINE: LazyLock<String> =
            LazyLock::new(|| rustix::system::uname().nodename().to_string_lossy().into());
        format!("{}:{}", *MACHINE, self.home.path().display())
    }

    /// The socket on which members of teams call.
    pub fn task_socket(&self) -> PathBuf {
        let folder =
            self.sharing.as_ref().map_or(self.home.path(), |sharing| sharing.folder.path());
        folder.join("tasks/socket")
    }

    /// On a shared server, the folder that holds a folder for each account.
    pub fn users(&self) -> Option<PathBuf> {
        self.sharing.as_ref().map(|sharing| sharing.folder.users())
    }

    pub fn archives(&self) -> ganger_archive::ArchiveStore {
        ganger_archive::ArchiveStore::new(&self.log_dir)
    }

    /// How others name this controller.
    pub fn label(&self) -> String {
        self.advertised.as_ref().map_or_else(|| self.place(), Address::to_string)
    }
}

/// The name of the account that this process runs as.
pub fn own_account() -> Name {
    let uid = nix::unistd::geteuid();
    let account = nix::unistd::User::from_uid(uid).ok().flatten();
    Name::resembling(&account.map_or_else(|| format!("uid-{uid}"), |user| user.name))
}
