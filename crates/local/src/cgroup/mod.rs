//! Control groups, used where they are allowed and only beneath one that is ours.

mod hierarchy;
mod memory;
mod source;

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use serde::{Deserialize, Serialize};

pub use self::{
    hierarchy::{Hierarchy, leave_attempt, own_memory_limit},
    memory::{CgroupLimit, MemoryCgroup},
    source::CgroupSource,
};

/// The cgroups that one keeper may make: one that holds all of its processes, and one that limits
/// an attempt's memory. Either may be missing, and the methods then do nothing about it.
///
/// The keeper's journal has them, so that the engine can empty and remove them after the keeper's
/// death.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Cgroups {
    tree: Option<Tree>,
    pub memory: Option<MemoryCgroup>,
}

/// A version 2 cgroup that a keeper joins, so that all it starts is born there.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Tree {
    path: PathBuf,
    /// Where the keeper came from.
    home: PathBuf,
}

impl Cgroups {
    /// Moves this process into the keeper's cgroup. Supervision holds without one, so a failure is
    /// no error.
    pub fn join(&self) {
        if let Some(tree) = &self.tree {
            let _ = fs::create_dir(&tree.path).and_then(|()| enter(&tree.path));
        }
    }

    /// Moves this process back to where it came from, and says whether it is now outside.
    pub fn leave(&self) -> bool {
        self.tree.as_ref().is_none_or(|tree| enter(&tree.home).is_ok())
    }

    /// The list of processes of the cgroup that the keeper came from, for a child to join.
    pub fn outside(&self) -> Option<File> {
        File::options().write(true).open(self.tree.as_ref()?.home.join("cgroup.procs")).ok()
    }

    /// Kills every process in them at once, whatever user it has become.
    pub fn kill(&self) {
        for path in self.paths() {
            let _ = set(path, "cgroup.kill", 1);
        }
    }

    /// Kills every process in them but the calling keeper.
    pub fn kill_others(&self) {
        if self.leave() {
            self.kill();
            if let Some(tree) = &self.tree {
                let _ = enter(&tree.path);
            }
        }
    }

    /// How many processes the kernel has killed for memory in the keeper's own cgroup, which holds
    /// its attempts that have no limit.
    pub fn memory_kills(&self) -> u64 {
        self.tree.as_ref().map_or(0, |tree| counter(&get(&tree.path, "memory.events"), "oom_kill"))
    }

    /// The processes that are in them.
    pub fn pids(&self) -> Vec<i32> {
        let lists: Vec<_> = self.paths().map(|path| get(path, "cgroup.procs")).collect();
        lists.iter().flat_map(|list| list.lines()).filter_map(|pid| pid.parse().ok()).collect()
    }

    pub fn remove(&self) {
        for path in self.paths() {
            remove(path);
        }
    }

    fn paths(&self) -> impl Iterator<Item = &Path> {
        let tree = self.tree.iter().map(|tree| tree.path.as_path());
        tree.chain(self.memory.iter().map(|memory| memory.path.as_path()))
    }
}

/// Reads a cgroup's file. The text is empty if there is no such file.
fn get(cgroup: &Path, file: &str) -> String {
    fs::read_to_string(cgroup.join(file)).unwrap_or_default()
}

/// The number on the line that begins with `name`, or 0 if there is none.
fn counter(lines: &str, name: &str) -> u64 {
    let number = |line: &str| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok();
    lines.lines().find_map(number).unwrap_or(0)
}

fn set(cgroup: &Path, file: &str, value: impl ToString) -> io::Result<()> {
    File::options().write(true).open(cgroup.join(file))?.write_all(value.to_string().as_bytes())
}

fn enter(cgroup: &Path) -> io::Result<()> {
    set(cgroup, "cgroup.procs", 0)
}

/// Removes an empty cgroup, with any that a task made inside it.
fn remove(cgroup: &Path) {
    // The kernel lets go of a cgroup a moment after its last process has been reaped.
    for _ in 0..20 {
        if !fs::remove_dir(cgroup).is_err_and(|error| error.kind() == io::ErrorKind::ResourceBusy) {
            return;
        }
        let entries = fs::read_dir(cgroup).into_iter().flatten().flatten();
        let inner: Vec<_> =
            entries.map(|entry| entry.path()).filter(|path| path.is_dir()).collect();
        for path in &inner {
            remove(path);
        }
        if inner.iter().any(|path| path.exists()) {
            return;
        }
        thread::sleep(Duration::from_millis(2));
    }
}
