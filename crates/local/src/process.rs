//! Finding processes in `/proc`, and signalling them without mistaking one for another.

use std::{
    fs::{self, File},
    io::{self, Read},
    iter,
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
    sync::LazyLock,
};

use rustc_hash::FxHashMap;
use rustix::{
    io::Errno,
    process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open, pidfd_send_signal},
};
use serde::{Deserialize, Serialize};

use crate::container::is_shared_helper;

/// Leads to our own program even after an upgrade has replaced the file.
pub const OWN_IMAGE: &str = "/proc/self/exe";

/// In the environment of a server that a command started on demand, and so in that of its
/// supervisor and keepers. If a task ran that command, they are no part of its attempt.
pub const DETACHED_MARK: (&str, &str) = ("GANGER_DETACHED", "1");

/// One process of one boot. Pids are reused, but not with the same start time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Process {
    pid: i32,
    /// In clock ticks since boot.
    started: u64,
}

impl Process {
    pub fn find(pid: Pid) -> Option<Self> {
        Stat::read(pid.as_raw_pid()).map(|stat| stat.process)
    }

    pub fn pid(self) -> Pid {
        Pid::from_raw(self.pid).expect("/proc lists no process 0")
    }

    pub fn is_running(self) -> bool {
        Stat::read(self.pid).is_some_and(|stat| stat.process == self && !stat.ended)
    }

    /// Does nothing if the process is gone, even if its pid is in use again.
    pub fn signal(self, signal: Signal) {
        let handle = pidfd_open(self.pid(), PidfdFlags::empty());
        if Self::find(self.pid()) != Some(self) {
            return;
        }
        let _ = match handle {
            Ok(handle) => pidfd_send_signal(handle, signal),
            // An old kernel, or a sandbox that forbids pidfds.
            Err(Errno::NOSYS | Errno::PERM) => kill_process(self.pid(), signal),
            Err(error) => Err(error),
        };
    }

    /// For a script, the first word is the interpreter.
    pub fn command_line(self) -> Vec<String> {
        let line = fs::read(format!("/proc/{}/cmdline", self.pid)).unwrap_or_default();
        String::from_utf8_lossy(&line).split_terminator('\0').map(String::from).collect()
    }

    /// The pipe that it has open as `descriptor`, if that is one.
    pub fn pipe(self, descriptor: u32) -> Option<PipeId> {
        let file = fs::metadata(format!("/proc/{}/fd/{descriptor}", self.pid)).ok()?;
        file.file_type().is_fifo().then(|| PipeId { device: file.dev(), inode: file.ino() })
    }

    pub fn catches(self, signal: Signal) -> bool {
        self.has_in_mask("SigCgt:", signal)
    }

    pub fn ignores(self, signal: Signal) -> bool {
        self.has_in_mask("SigIgn:", signal)
    }

    fn has_in_mask(self, name: &str, signal: Signal) -> bool {
        let status = fs::read(format!("/proc/{}/status", self.pid)).unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        let mask = status.lines().find_map(|line| line.strip_prefix(name));
        let mask = mask.and_then(|digits| u64::from_str_radix(digits.trim(), 16).ok());
        mask.is_some_and(|mask| mask >> (signal.as_raw() - 1) & 1 == 1)
    }

    /// Those that belong to its attempt. The list is whole only while the process is suspended.
    pub fn children(self) -> Vec<Self> {
        let found = children(self.pid).into_iter().filter_map(|child| Stat::read(child.pid));
        let own = found.filter(|stat| stat.parent == Some(self.pid()) && !is_shared_helper(stat));
        let own = own.map(|stat| stat.process).collect();
        // Otherwise they may be the children of a later owner of its pid.
        if Self::find(self.pid()) == Some(self) { own } else { Vec::new() }
    }

    /// Whether it was started with `variable`, a `NAME=value`, in its environment.
    pub fn has_variable(self, variable: &str) -> bool {
        let environment = fs::read(format!("/proc/{}/environ", self.pid)).unwrap_or_default();
        environment.split(|byte| *byte == 0).any(|entry| entry == variable.as_bytes())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct PipeId {
    device: u64,
    inode: u64,
}

/// A process as it was a moment ago.
#[derive(Debug)]
pub struct Stat {
    pub process: Process,
    pub name: String,
    pub parent: Option<Pid>,
    pub group: Option<Pid>,
    /// All of its threads have exited, and it waits to be reaped.
    pub ended: bool,
    /// It waits in the kernel, as a parent does during vfork.
    is_blocked: bool,
}

impl Stat {
    /// A task can choose its name and its variables, so it must also be this very program, and of
    /// our own account. On a shared server no task is.
    fn is_detached_server(&self) -> bool {
        let (name, value) = DETACHED_MARK;
        let folder = PathBuf::from(format!("/proc/{}", self.process.pid));
        // An upgrade may have replaced the file since either started.
        let program = |link: &Path| {
            let path = fs::read_link(link).ok()?.into_os_string().into_string().ok()?;
            Some(path.trim_end_matches(" (deleted)").to_owned())
        };
        self.name.starts_with("ganger")
            && self.process.has_variable(&format!("{name}={value}"))
            && folder
                .metadata()
                .is_ok_and(|found| found.uid() == rustix::process::getuid().as_raw())
            && program(&folder.join("exe"))
                .is_some_and(|theirs| Some(theirs) == program(OWN_IMAGE.as_ref()))
    }

    fn read(pid: i32) -> Option<Self> {
        let mut line = [0; 1024];
        let length = File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut line).ok()?;
        Self::parse(pid, &String::from_utf8_lossy(&line[..length]))
    }

    fn parse(pid: i32, line: &str) -> Option<Self> {
        let (name, rest) = line.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<_> = rest.split(' ').collect();
        // By the numbers in proc_pid_stat(5).
        let field = |number: usize| fields.get(number - 3).copied();
        let pid_in = |number| Pid::from_raw(field(number)?.parse::<i32>().ok()?.max(0));
        Some(Self {
            process: Process { pid, started: field(22)?.parse().ok()? },
            name: name.to_owned(),
            parent: pid_in(4),
            group: pid_in(5),
            ended: matches!(field(3)?, "Z" | "X") && matches!(field(20)?, "0" | "1"),
            is_blocked: field(3)? == "D",
        })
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

/// The processes that `is_root` picks and all their descendants, parents before children.
/// Those that belong to no attempt are left out: helpers that all of a runtime's containers share,
/// and a server that a task happened to start, with all that it runs.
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
            // One that is older than its parent is the child of an earlier owner of that pid.
            if child.process.started >= parent.started && !child.is_detached_server() {
                found.push(child);
            }
        }
        next += 1;
    }
    found.retain(|stat| !is_shared_helper(stat));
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

pub fn all() -> io::Result<Vec<Stat>> {
    let mut found = Vec::new();
    for entry in fs::read_dir("/proc")? {
        let pid = entry?.file_name().to_str().and_then(|name| name.parse().ok());
        found.extend(pid.and_then(Stat::read));
    }
    Ok(found)
}

pub struct Child {
    pub pid: i32,
    /// The thread that made it waits in the kernel, perhaps for this child to execute.
    pub blocks_parent: bool,
}

/// The children of one process, less any server that it started, without a look at the rest of the
/// machine where the kernel is built to list them. It may miss one while others are reaped.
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
        let thread = thread.file_name().to_str().and_then(|id| Stat::read(id.parse().ok()?));
        let blocks_parent = thread.is_some_and(|thread| thread.is_blocked);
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
    let (own, own_group) = (rustix::process::getpid(), rustix::process::getpgrp());
    for stat in found {
        // A process that keeps forking and exiting outruns any scan, but not a signal to its
        // group. An unreaped child pins that group, and no outsider shares its session.
        if let Some(group) = stat.group.filter(|id| stat.parent == Some(own) && *id != own_group) {
            let _ = rustix::process::kill_process_group(group, Signal::KILL);
        }
        stat.process.signal(Signal::KILL);
    }
}

/// Names the processes that still run, for people to read.
pub fn describe(found: &[Stat]) -> String {
    const NAMED: usize = 8;
    let name = |stat: &Stat| format!("{} ({})", stat.process.pid, stat.name.escape_debug());
    let names: Vec<_> = found.iter().filter(|stat| !stat.ended).map(name).collect();
    match names.len() {
        0 => "processes that this user cannot see".to_owned(),
        1..=NAMED => names.join(", "),
        count => format!("{} and {} more", names[..NAMED].join(", "), count - NAMED),
    }
}

#[cfg(test)]
mod tests {
    use std::{os::unix::process::ExitStatusExt, process::Command};

    use super::*;

    #[test]
    fn a_name_cannot_forge_the_fields_after_it() {
        let line = "7 (a) Z 1 (b) S 3 4 5 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 999 0 0";
        let stat = Stat::parse(7, line).unwrap();
        assert_eq!((stat.parent, stat.group), (Pid::from_raw(3), Pid::from_raw(4)));
        assert_eq!((stat.process.started, stat.ended), (999, false));
        assert_eq!(describe(&[stat]), "7 (a) Z 1 (b)");
    }

    #[test]
    fn a_later_owner_of_a_pid_is_not_signalled() {
        let mut child = Command::new("sleep").arg("600").spawn().unwrap();
        let process = Process::find(Pid::from_child(&child)).unwrap();
        Process { started: process.started - 1, ..process }.signal(Signal::KILL);
        process.signal(Signal::TERM);
        assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
    }
}
