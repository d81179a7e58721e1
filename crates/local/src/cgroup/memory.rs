//! A memory limit for one attempt.

use std::{
    fs::{self, File},
    io::{self, Seek},
    os::fd::{AsFd, BorrowedFd},
    path::PathBuf,
    time::{Duration, Instant},
};

use ganger_linux::cgroup::Version;
use ganger_spec::Bytes;
use rustix::event::{PollFd, PollFlags};
use serde::{Deserialize, Serialize};

use super::{counter, get, remove, set};
use crate::sys;

/// Names a cgroup of the memory controller, which need not exist.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct MemoryCgroup {
    pub(super) path: PathBuf,
    pub(super) version: Version,
}

impl MemoryCgroup {
    /// Makes the cgroup anew, so that its peak and its count of kills start at zero.
    pub fn limit(&self, bytes: Bytes) -> io::Result<CgroupLimit> {
        remove(&self.path);
        fs::create_dir(&self.path)?;
        let procs_file = self.configure(bytes).inspect_err(|_| remove(&self.path))?;
        Ok(CgroupLimit { limit: bytes, cgroup: self.clone(), procs_file })
    }

    /// What the kernel could not take back: anonymous and shared memory, mapped or not.
    pub fn in_use(&self) -> Bytes {
        let names = match self.version {
            Version::V1 => ["total_rss", "total_shmem"],
            Version::V2 => ["anon", "shmem"],
        };
        let figures = get(&self.path, "memory.stat");
        Bytes(names.iter().map(|name| counter(&figures, name)).sum())
    }

    pub fn kills(&self) -> io::Result<Kills> {
        let file = match self.version {
            Version::V1 => "memory.oom_control",
            Version::V2 => "memory.events",
        };
        File::open(self.path.join(file)).map(Kills)
    }

    fn configure(&self, Bytes(bytes): Bytes) -> io::Result<File> {
        // The files for swap are missing where the kernel does not account for it.
        let procs_file = match self.version {
            Version::V1 => {
                set(&self.path, "memory.limit_in_bytes", bytes)?;
                let _ = set(&self.path, "memory.memsw.limit_in_bytes", bytes);
                let _ = set(&self.path, "memory.swappiness", 0);
                // A parent may have chosen to freeze at the limit, and that is inherited.
                let _ = set(&self.path, "memory.oom_control", 0);
                "tasks"
            }
            Version::V2 => {
                set(&self.path, "memory.max", bytes)?;
                let _ = set(&self.path, "memory.swap.max", 0);
                "cgroup.procs"
            }
        };
        File::options().write(true).open(self.path.join(procs_file))
    }
}

/// A cgroup's count of the processes that were killed for memory.
pub struct Kills(File);

impl Kills {
    /// Whether there has been a kill, after a wait of at most `pause`. Version 2 of cgroups ends
    /// the wait at the first event.
    pub fn is_any_within(&mut self, pause: Duration) -> bool {
        sys::wait(&mut [PollFd::new(&self.0, PollFlags::PRI)], Some(Instant::now() + pause));
        let events = self.0.rewind().and_then(|()| io::read_to_string(&self.0));
        events.is_ok_and(|events| counter(&events, "oom_kill") > 0)
    }
}

/// A cgroup that exists, and has a memory limit. Dropping this removes the cgroup.
pub struct CgroupLimit {
    pub limit: Bytes,
    cgroup: MemoryCgroup,
    procs_file: File,
}

impl CgroupLimit {
    /// The file to which a process writes `0` in order to join.
    pub fn procs_file(&self) -> BorrowedFd<'_> {
        self.procs_file.as_fd()
    }

    pub fn has_killed(&self) -> bool {
        counter(&self.read("memory.oom_control", "memory.events"), "oom_kill") > 0
    }

    pub fn in_use(&self) -> Bytes {
        self.cgroup.in_use()
    }

    /// The most memory that the cgroup has held, with the file cache.
    pub fn peak(&self) -> Option<Bytes> {
        self.read("memory.max_usage_in_bytes", "memory.peak").trim().parse().ok().map(Bytes)
    }

    fn read(&self, v1: &str, v2: &str) -> String {
        get(&self.cgroup.path, if self.cgroup.version == Version::V1 { v1 } else { v2 })
    }
}

impl Drop for CgroupLimit {
    fn drop(&mut self) {
        remove(&self.cgroup.path);
    }
}
