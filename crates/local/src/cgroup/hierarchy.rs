//! Where this process's cgroups are, and what it may do beneath them.

use std::{
    fs,
    path::{Path, PathBuf},
};

use ganger_linux::{
    cgroup::{Version, lists_memory, of_process, offers_memory, own},
    random,
};
use ganger_spec::Bytes;
use rustix::fs::{Access, access};

use super::{Cgroups, Tree, enter, get, memory::MemoryCgroup, remove, set};
use crate::keeper_id::KeeperId;

const LEAF: &str = "ganger-server";

/// The cgroups beneath which we may make others.
#[derive(Debug, Default)]
pub struct Hierarchy {
    unified: Option<PathBuf>,
    /// Where we moved to, because a version 2 cgroup with processes cannot hand down a controller.
    leaf: Option<PathBuf>,
    memory: Option<(PathBuf, Version)>,
}

impl Hierarchy {
    /// Finds out what this process may do beneath its own cgroups. It may move to a leaf for that.
    pub fn claim() -> Self {
        let writable = |path: &PathBuf| {
            [path.clone(), path.join("cgroup.procs")]
                .iter()
                .all(|path| access(path, Access::WRITE_OK).is_ok())
        };
        let mut hierarchy = Self { unified: own(Version::V2).filter(writable), ..Self::default() };
        if let Some(path) = own(Version::V1).filter(writable) {
            hierarchy.memory = Some((path, Version::V1));
        } else if let Some(path) = &hierarchy.unified {
            hierarchy.leaf = hand_down_memory(path);
            let handed_down = lists_memory(path, "cgroup.subtree_control");
            hierarchy.memory = handed_down.then(|| (path.clone(), Version::V2));
        }
        let trial = hierarchy.for_keeper(KeeperId(random())).memory;
        if trial.is_some_and(|cgroup| cgroup.limit(Bytes::MIB).is_err()) {
            hierarchy.memory = None;
        }
        hierarchy
    }

    /// Undoes [`Self::claim`]. No keeper may remain.
    pub fn release(&self) {
        if let (Some(path), Some(leaf)) = (&self.unified, &self.leaf)
            && set(path, "cgroup.subtree_control", "-memory").and_then(|()| enter(path)).is_ok()
        {
            remove(leaf);
        }
    }

    pub fn holds_trees(&self) -> bool {
        self.unified.is_some()
    }

    pub fn limits_memory(&self) -> bool {
        self.memory.is_some()
    }

    /// Names the keeper's cgroups, without making them.
    pub fn for_keeper(&self, keeper: KeeperId) -> Cgroups {
        Cgroups {
            tree: self.unified.as_ref().map(|path| Tree {
                path: path.join(format!("ganger-{keeper}")),
                home: self.leaf.as_ref().unwrap_or(path).clone(),
            }),
            memory: self.memory.as_ref().map(|(path, version)| MemoryCgroup {
                path: path.join(format!("ganger-{keeper}-memory")),
                version: *version,
            }),
        }
    }
}

impl MemoryCgroup {
    /// The cgroup that a runtime has made for the container with this id and this first process.
    pub fn of_container(pid: u32, id: &str) -> Option<Self> {
        [Version::V1, Version::V2].into_iter().find_map(|version| {
            let inner = of_process(&pid.to_string(), version)?;
            let is_named = |path: &&Path| {
                path.file_name().is_some_and(|name| name.to_string_lossy().contains(id))
            };
            let path = inner.ancestors().find(is_named)?.to_owned();
            path.join("memory.stat").exists().then_some(Self { path, version })
        })
    }
}

/// The tightest limit on this process's cgroup and those above it.
pub fn own_memory_limit() -> Option<Bytes> {
    let tightest = |version, file| {
        own(version)?.ancestors().filter_map(|path| get(path, file).trim().parse().ok()).min()
    };
    let v1 = tightest(Version::V1, "memory.limit_in_bytes");
    v1.or_else(|| tightest(Version::V2, "memory.max")).map(Bytes)
}

/// If we are alone in `cgroup`, moves to a leaf and enables the memory controller beneath it.
fn hand_down_memory(cgroup: &Path) -> Option<PathBuf> {
    let alone = get(cgroup, "cgroup.procs").trim() == std::process::id().to_string();
    // systemd starts a service in the service's own cgroup, which it could then not do again.
    let is_service = cgroup.extension() == Some("service".as_ref());
    if !alone || is_service || !offers_memory(cgroup) {
        return None;
    }
    let leaf = cgroup.join(LEAF);
    let _ = fs::create_dir(&leaf);
    if enter(&leaf).and_then(|()| set(cgroup, "cgroup.subtree_control", "+memory")).is_ok() {
        return Some(leaf);
    }
    let _ = enter(cgroup);
    remove(&leaf);
    None
}

/// Leaves the cgroups of the attempt that this process runs in, if any. A server that a task
/// happened to start must not share that attempt's limit or fate.
pub fn leave_attempt() {
    for cgroup in [Version::V1, Version::V2].into_iter().filter_map(own) {
        let name = cgroup.file_name().and_then(|name| name.to_str()?.strip_prefix("ganger-"));
        if name.is_some_and(|name| name.trim_end_matches("-memory").parse::<KeeperId>().is_ok()) {
            let outside = cgroup.with_file_name("");
            let _ = enter(&outside.join(LEAF)).or_else(|_| enter(&outside));
        }
    }
}
