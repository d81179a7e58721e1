//! Finding the processes that descend from others, and killing them.

use std::{fs, io, iter, path::Path, sync::LazyLock};

use rustc_hash::FxHashMap;
use rustix::process::{Pid, Signal};

use super::{Process, Stat, shared::is_shared_daemon};

impl Process {
    /// The children that belong to the process's attempt. The list is whole only while the process
    /// is suspended.
    pub fn children(self) -> Vec<Self> {
        let found = children(self.pid).into_iter().filter_map(|child| Stat::read(child.pid));
        let own = found.filter(|stat| stat.parent == Some(self.pid()) && !is_shared_daemon(stat));
        let own = own.map(|stat| stat.process).collect();
        // Otherwise they may be the children of a later owner of its pid.
        if Self::find(self.pid()) == Some(self) { own } else { Vec::new() }
    }
}

/// The process with this pid, then its parent, and so on.
pub fn lineage(pid: u32) -> impl Iterator<Item = Process> {
    let parent = |child: &Stat| {
        let parent = Stat::read(child.parent?.as_raw_pid())?;
        (parent.process.started <= child.process.started).then_some(parent)
    };
    iter::successors(pid.try_into().ok().and_then(Stat::read), parent).map(|stat| stat.process)
}

/// The processes that `is_root` picks and all their descendants, parents before children. Processes
/// that belong to no attempt are left out: daemons that all of a runtime's containers share, and a
/// server that a task happened to start, with all that it runs.
pub fn trees(mut is_root: impl FnMut(&Stat) -> bool) -> io::Result<Vec<Stat>> {
    let mut found = Vec::new();
    let mut children = FxHashMap::<_, Vec<_>>::default();
    for stat in all()? {
        if is_root(&stat) {
            found.push(stat);
        } else {
            children.entry(stat.parent).or_default().push(stat);
        }
    }
    found.retain(|stat| !stat.is_detached_server());
    let mut next = 0;
    while let Some(parent) = found.get(next).map(|stat| stat.process) {
        for child in children.remove(&Some(parent.pid())).into_iter().flatten() {
            // A child that is older than its parent is the child of an earlier owner of that pid.
            if child.process.started >= parent.started && !child.is_detached_server() {
                found.push(child);
            }
        }
        next += 1;
    }
    found.retain(|stat| !is_shared_daemon(stat));
    Ok(found)
}

/// Whether this process has descendants, and none of them belongs to an attempt.
pub fn only_outsiders_remain() -> bool {
    let own = Some(rustix::process::getpid());
    let mut has_children = false;
    let found = trees(|stat| {
        has_children |= stat.parent == own;
        stat.parent == own
    });
    has_children && found.is_ok_and(|found| found.is_empty())
}

/// Every process that this user can see.
pub fn all() -> io::Result<Vec<Stat>> {
    let mut found = Vec::new();
    for entry in fs::read_dir("/proc")? {
        let pid = entry?.file_name().to_str().and_then(|name| name.parse().ok());
        found.extend(pid.and_then(Stat::read));
    }
    Ok(found)
}

/// One of the processes that [`children`] finds.
pub struct Child {
    pub pid: i32,
    /// The thread that made it waits in the kernel, perhaps for this child to execute.
    pub blocks_parent: bool,
}

/// The children of one process, less any server that it started. Where the kernel is built to list
/// children, this takes no look at the rest of the machine. A child may be missed while others are
/// reaped.
pub fn children(parent: i32) -> Vec<Child> {
    static KERNEL_LISTS_CHILDREN: LazyLock<bool> =
        LazyLock::new(|| Path::new("/proc/thread-self/children").exists());
    let mut children = Vec::new();
    if !*KERNEL_LISTS_CHILDREN {
        let blocks_parent = Stat::read(parent).is_some_and(|parent| parent.is_blocked);
        for stat in all().unwrap_or_default() {
            if stat.parent == Pid::from_raw(parent) && !stat.is_detached_server() {
                children.push(Child { pid: stat.process.pid, blocks_parent });
            }
        }
        return children;
    }
    for thread in fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten() {
        let listed = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        if listed.is_empty() {
            continue;
        }
        let thread_id = thread.file_name().to_str().and_then(|id| id.parse().ok());
        let blocks_parent = thread_id.and_then(Stat::read).is_some_and(|thread| thread.is_blocked);
        for child in listed.split_whitespace().filter_map(|pid| Stat::read(pid.parse().ok()?)) {
            if !child.is_detached_server() {
                children.push(Child { pid: child.process.pid, blocks_parent });
            }
        }
    }
    children
}

/// The children of this process that `wanted` picks, and all their descendants.
pub fn descendants(mut wanted: impl FnMut(&Stat) -> bool) -> Vec<Stat> {
    let own = Some(rustix::process::getpid());
    // Callers learn from `wait` whether any remain, and then look again.
    trees(|stat| stat.parent == own && wanted(stat)).unwrap_or_default()
}

/// Kills what [`descendants`] found, in a subreaper that has reaped nothing since.
pub fn kill_descendants(found: &[Stat]) {
    let own = rustix::process::getpid();
    let own_group = rustix::process::getpgrp();
    for stat in found {
        // A process that keeps forking and exiting outruns any scan, but not a signal to its
        // group. An unreaped child pins that group, and no outsider shares its session.
        if let Some(group) = stat.group
            && stat.parent == Some(own)
            && group != own_group
        {
            let _ = rustix::process::kill_process_group(group, Signal::KILL);
        }
        stat.process.signal(Signal::KILL);
    }
}
