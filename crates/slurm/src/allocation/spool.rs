//! The folder in which a job keeps its script, its socket and the record of its steps.
//!
//! It lies in the task's checkpoint folder, which only the job's owner can open, and which goes
//! when the job does.

use std::{
    collections::BTreeMap,
    env,
    fs::{self, File, OpenOptions},
    io::{self, Write},
    os::{
        fd::{AsRawFd, BorrowedFd},
        unix::fs::{OpenOptionsExt, symlink},
    },
    path::{Path, PathBuf},
    process,
};

use ganger_client::{Client, Home};
use ganger_spec::JobId;
use jiff::Timestamp;
use rustix::process::geteuid;
use serde::{Deserialize, Serialize};
use tokio::net::{UnixListener, UnixStream};

use super::protocol::Connection;
use crate::{job::task_name, names::NAMES, options::Script, values::Status};

const SPOOL: &str = ".slurm";
const LINKS: &str = "bin";
const AFTER_LOGIN: &str = "after-login";
const SCRIPT: &str = "slurm_script";
const SOCKET: &str = "socket";
const STEPS: &str = "steps";

/// A step, as `sacct` shows it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StepRecord {
    pub step: u32,
    pub name: String,
    pub tasks: u32,
    pub cpus: u32,
    pub nodes: Vec<u32>,
    pub started: Timestamp,
    pub ended: Option<(Timestamp, Status)>,
}

#[derive(Debug, Clone)]
pub struct Spool(PathBuf);

impl Spool {
    /// The spool of the job in which this process runs, and that job's id.
    pub fn of_this_task() -> Option<(JobId, Self)> {
        let id = env::var("GANGER_JOB").ok()?.parse().ok()?;
        Some((id, Self(PathBuf::from(env::var_os("GANGER_CHECKPOINT_DIR")?).join(SPOOL))))
    }

    /// Where the spool of a job is, if that is the caller's own.
    pub fn of_job(client: &Client, id: JobId) -> Option<Self> {
        let root = match client.shared() {
            Some(shared) => shared.users().join(geteuid().as_raw().to_string()),
            None => client.home()?.path().to_owned(),
        };
        let replica = format!("{}.0", task_name());
        Some(Self(root.join("checkpoints").join(id.to_string()).join(replica).join(SPOOL)))
    }

    /// The variable by which a command finds the server whose job this is, and that server's state
    /// folder, unless it is shared.
    pub fn server(&self) -> Option<(&'static str, &Path)> {
        let root = self.0.ancestors().nth(4)?;
        if Home::at(root.into()).run().exists() {
            Some(("GANGER_HOME", root))
        } else {
            Some(("GANGER_SHARED", root.ancestors().nth(2)?))
        }
    }

    /// Makes the folder afresh, with a link to this process's program for each of Slurm's commands.
    pub(super) fn create(&self) -> io::Result<UnixListener> {
        let _ = fs::remove_dir_all(&self.0);
        fs::create_dir_all(self.links())?;
        // This stays good if the program's file is replaced.
        let program = format!("/proc/{}/exe", process::id());
        for name in NAMES {
            symlink(&program, self.links().join(name))?;
        }
        let (_folder, socket) = self.socket()?;
        UnixListener::bind(socket)
    }

    /// Removes all but the record of the steps.
    pub(super) fn tidy(&self) {
        let _ = fs::remove_dir_all(self.links());
        for name in [AFTER_LOGIN, SCRIPT, SOCKET] {
            let _ = fs::remove_file(self.0.join(name));
        }
        let _ = fs::remove_dir(&self.0);
    }

    pub fn links(&self) -> PathBuf {
        self.0.join(LINKS)
    }

    pub(super) fn write_script(&self, script: &Script) -> io::Result<PathBuf> {
        self.write(SCRIPT, script.bytes())
    }

    pub(super) fn write_after_login(&self, commands: &str) -> io::Result<PathBuf> {
        self.write(AFTER_LOGIN, commands.as_bytes())
    }

    fn write(&self, name: &str, bytes: &[u8]) -> io::Result<PathBuf> {
        let path = self.0.join(name);
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o700).open(&path)?;
        file.write_all(bytes)?;
        Ok(path)
    }

    /// `streams` are the caller's three standard ones, or none.
    pub async fn connect(&self, streams: &[BorrowedFd<'_>]) -> io::Result<Connection> {
        let (_folder, socket) = self.socket()?;
        Connection::open(UnixStream::connect(socket).await?, streams).await
    }

    /// A path to the socket that is short enough for one, and is good while the folder is open.
    fn socket(&self) -> io::Result<(File, String)> {
        let folder = File::open(&self.0)?;
        let path = format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd());
        Ok((folder, path))
    }

    /// Records a step's start or end. A failure costs only a row of `sacct`.
    pub(super) fn record(&self, step: &StepRecord) {
        let line = serde_json::to_string(step).expect("a step has only text for keys") + "\n";
        let file = OpenOptions::new().append(true).create(true).open(self.0.join(STEPS));
        let _ = file.and_then(|mut file| file.write_all(line.as_bytes()));
    }

    /// The steps of the job's latest run, in order.
    pub fn steps(&self) -> Vec<StepRecord> {
        let text = fs::read_to_string(self.0.join(STEPS)).unwrap_or_default();
        let records = text.lines().filter_map(|line| serde_json::from_str::<StepRecord>(line).ok());
        let latest: BTreeMap<_, _> = records.map(|record| (record.step, record)).collect();
        latest.into_values().collect()
    }
}
