//! Finding processes in `/proc`, and signalling them without mistaking one for another.

mod footprint;
mod shared;
mod tree;

use std::{
    fs::{self, File},
    io::Read,
    os::unix::fs::{FileTypeExt, MetadataExt},
    time::Duration,
};

use rustix::{
    io::Errno,
    process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open, pidfd_send_signal},
};
use serde::{Deserialize, Serialize};

pub use self::{
    footprint::{Footprint, own_peak},
    shared::{CLIENT_MARK, DETACHED_MARK},
    tree::{all, children, descendants, kill_descendants, lineage, only_outsiders_remain, trees},
};

/// Leads to our own program even after an upgrade has replaced the file.
pub const OWN_IMAGE: &str = "/proc/self/exe";

/// One process of one boot. Pids are reused, but not with the same start time, so a `Process` is
/// never mistaken for a later owner of its pid.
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

    /// The process's arguments. For a script, the first is the interpreter.
    pub fn command_line(self) -> Vec<String> {
        let line = fs::read(format!("/proc/{}/cmdline", self.pid)).unwrap_or_default();
        String::from_utf8_lossy(&line).split_terminator('\0').map(String::from).collect()
    }

    /// The pipe that the process has open as `descriptor`, if that is one.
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

    /// Whether the process was started with `variable`, a `NAME=value`, in its environment.
    pub fn has_variable(self, variable: &str) -> bool {
        let environment = fs::read(format!("/proc/{}/environ", self.pid)).unwrap_or_default();
        environment.split(|byte| *byte == 0).any(|entry| entry == variable.as_bytes())
    }
}

/// Is equal for both ends of one pipe.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct PipeId {
    device: u64,
    inode: u64,
}

/// A process as `/proc/PID/stat` described it a moment ago.
#[derive(Debug)]
pub struct Stat {
    pub process: Process,
    pub name: String,
    pub parent: Option<Pid>,
    pub group: Option<Pid>,
    /// Whether all of its threads have exited, so that it only waits to be reaped.
    pub ended: bool,
    /// Whether it waits in the kernel, as a parent does during vfork.
    is_blocked: bool,
    /// The processor time that it has spent in the kernel.
    pub kernel_time: Duration,
    /// The same for all the children that it has reaped.
    pub children_kernel_time: Duration,
    /// All of its processor time, with that of the children that it has reaped.
    pub total_time: Duration,
}

impl Stat {
    /// Returns `None` if there is no such process.
    pub fn read(pid: i32) -> Option<Self> {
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
        let time_in = |number| {
            let ticks: u64 = field(number).and_then(|ticks| ticks.parse().ok()).unwrap_or(0);
            Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second())
        };
        Some(Self {
            process: Process { pid, started: field(22)?.parse().ok()? },
            name: name.to_owned(),
            parent: pid_in(4),
            group: pid_in(5),
            ended: matches!(field(3)?, "Z" | "X") && matches!(field(20)?, "0" | "1"),
            is_blocked: field(3)? == "D",
            kernel_time: time_in(15),
            children_kernel_time: time_in(17),
            total_time: (14..=17).map(time_in).sum(),
        })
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
