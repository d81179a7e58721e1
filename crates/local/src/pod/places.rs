//! Where runners keep things on the disk.

use std::{
    ffi::OsString,
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use ganger_spec::JobId;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::protocol::KeeperId;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Places {
    run_dir: OsString,
    log_dir: OsString,
    /// On a shared server, it holds a folder for each account.
    #[serde(skip)]
    pub users: Option<PathBuf>,
}

impl Places {
    pub fn new(run_dir: &Path, log_dir: &Path) -> Self {
        Self { run_dir: run_dir.into(), log_dir: log_dir.into(), users: None }
    }

    /// It has the layout of a state folder, though no logs are kept there.
    pub fn of_account(folder: &Path) -> Self {
        Self::new(&folder.join("run"), &folder.join("logs"))
    }

    pub fn run_dir(&self) -> &Path {
        self.run_dir.as_ref()
    }

    pub fn log_dir(&self) -> &Path {
        self.log_dir.as_ref()
    }

    pub(super) fn records(&self) -> PathBuf {
        self.run_dir().join("pods")
    }

    /// It exists while the keeper's attempt has anything to clean up.
    pub fn record(&self, keeper: KeeperId) -> PathBuf {
        self.records().join(keeper.to_string())
    }

    pub(super) fn sites(&self) -> PathBuf {
        self.run_dir().join("sites")
    }

    pub(super) fn site(&self, job: JobId) -> PathBuf {
        self.sites().join(job.to_string())
    }

    /// What lasts for one attempt: a folder on the disk, and one in memory.
    pub(super) fn scratch(&self, token: u64) -> [PathBuf; 2] {
        let on_disk = self.log_dir().with_file_name("scratch").join(format!("{token:016x}"));
        [on_disk, format!("/dev/shm/ganger-{token:016x}").into()]
    }

    pub fn volumes(&self) -> PathBuf {
        self.log_dir().with_file_name("volumes")
    }
}

pub fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Replaces the file in one step.
pub fn store(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let draft = path.with_extension("new");
    let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft);
    let written = file?.write_all(&serde_json::to_vec(value)?);
    written.and_then(|()| fs::rename(&draft, path)).inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// `None` if the file is missing, or a loss of power has spoilt it.
pub fn load<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    // A FIFO in its place would never end.
    match fs::metadata(path).and_then(|it| it.is_file().then(|| fs::read(path)).transpose()) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        bytes => Ok(bytes?.and_then(|bytes| serde_json::from_slice(&bytes).ok())),
    }
}
