//! Where things lie in a state folder.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use ganger_spec::JobId;
use serde::{Deserialize, Serialize};

use crate::keeper_id::KeeperId;

/// The folders of one state folder: the server's own, or on a shared server an account's. It only
/// names paths, and makes none of them.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StateDirs {
    run_dir: OsString,
    log_dir: OsString,
    /// The folder that holds a folder for each account, on a shared server.
    #[serde(skip)]
    pub users: Option<PathBuf>,
}

impl StateDirs {
    pub fn new(run_dir: &Path, log_dir: &Path) -> Self {
        Self { run_dir: run_dir.into(), log_dir: log_dir.into(), users: None }
    }

    /// An account's folder has the layout of a state folder, though no logs are kept there.
    pub fn of_account(folder: &Path) -> Self {
        Self::new(&folder.join("run"), &folder.join("logs"))
    }

    pub fn run_dir(&self) -> &Path {
        self.run_dir.as_ref()
    }

    pub fn log_dir(&self) -> &Path {
        self.log_dir.as_ref()
    }

    /// Holds the file that [`Self::record`] names, for each keeper that has one.
    pub fn records(&self) -> PathBuf {
        self.run_dir().join("pods")
    }

    /// The cleanup record, which exists while the keeper's attempt has anything to clean up.
    pub fn record(&self, keeper: KeeperId) -> PathBuf {
        self.records().join(keeper.to_string())
    }

    pub fn job_resources_root(&self) -> PathBuf {
        self.run_dir().join("sites")
    }

    /// Notes the ports and the container network that the job's attempts share.
    pub fn job_resources(&self, job: JobId) -> PathBuf {
        self.job_resources_root().join(job.to_string())
    }

    /// The folders that last for one attempt: one on the disk, and one in memory.
    pub fn scratch(&self, scratch_id: u64) -> [PathBuf; 2] {
        let on_disk = self.log_dir().with_file_name("scratch").join(format!("{scratch_id:016x}"));
        [on_disk, format!("/dev/shm/ganger-{scratch_id:016x}").into()]
    }

    /// Has a file for each container runtime that has been used.
    pub fn runtimes(&self) -> PathBuf {
        self.run_dir().join("runtimes")
    }

    /// Holds the folders that outlive jobs.
    pub fn volumes(&self) -> PathBuf {
        self.log_dir().with_file_name("volumes")
    }
}

/// The folder that holds the checkpoint folders of a job's replicas. It exists only while one of
/// them does.
pub fn checkpoints(log_dir: impl AsRef<Path>, job: JobId) -> PathBuf {
    checkpoints_root(log_dir.as_ref()).join(job.to_string())
}

/// Holds the [`checkpoints`] of every job.
pub fn checkpoints_root(log_dir: &Path) -> PathBuf {
    log_dir.with_file_name("checkpoints")
}
