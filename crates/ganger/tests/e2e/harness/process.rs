//! Processes, as `/proc` shows them.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

use super::wait_until;

/// The start time tells a process from a later one with the same pid.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Process {
    pub pid: u32,
    started: u64,
}

struct Stat {
    name: String,
    is_stopped: bool,
    is_asleep: bool,
    parent: u32,
    started: u64,
}

impl Stat {
    /// `None` once every thread has exited, whether or not the process has been reaped.
    fn of(pid: u32) -> Option<Self> {
        let text = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let (name, rest) = text.split_once('(')?.1.rsplit_once(')')?;
        let fields: Vec<_> = rest.split_whitespace().collect();
        let (state, parent, threads, started) = (fields[0], fields[1], fields[17], fields[19]);
        if matches!(state, "Z" | "X") && matches!(threads, "0" | "1") {
            return None;
        }
        Some(Self {
            name: name.into(),
            is_stopped: state == "T",
            is_asleep: state == "S",
            parent: parent.parse().ok()?,
            started: started.parse().ok()?,
        })
    }
}

impl Process {
    pub fn find(pid: u32) -> Option<Self> {
        Stat::of(pid).map(|stat| Self { pid, started: stat.started })
    }

    pub fn all() -> impl Iterator<Item = Self> {
        let entries = fs::read_dir("/proc").unwrap().flatten();
        entries.filter_map(|entry| Self::find(entry.file_name().to_str()?.parse().ok()?))
    }

    fn stat(self) -> Option<Stat> {
        Stat::of(self.pid).filter(|stat| stat.started == self.started)
    }

    pub fn is_alive(self) -> bool {
        self.stat().is_some()
    }

    pub fn is_asleep(self) -> bool {
        self.stat().is_some_and(|stat| stat.is_asleep)
    }

    pub fn is_named(self, name: &str) -> bool {
        self.stat().is_some_and(|stat| stat.name == name)
    }

    pub fn parent(self) -> Option<Self> {
        Self::find(self.stat()?.parent)
    }

    /// How many times it has called `read`.
    pub fn reads(self) -> u64 {
        let counts = fs::read_to_string(format!("/proc/{}/io", self.pid)).unwrap();
        counts.lines().find_map(|line| line.strip_prefix("syscr: ")).unwrap().parse().unwrap()
    }

    pub fn environment(self) -> Vec<String> {
        let bytes = fs::read(format!("/proc/{}/environ", self.pid)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).split('\0').map(String::from).collect()
    }

    pub fn signal(self, signal: Signal) {
        if self.is_alive() {
            // It may still exit by itself first.
            let _ = kill_process(Pid::from_raw(self.pid as i32).unwrap(), signal);
        }
    }

    /// Until one thread has taken SIGSTOP, the others go on working.
    #[track_caller]
    pub fn freeze(self) {
        self.signal(Signal::STOP);
        wait_until("a process to stop", || self.stat().is_some_and(|stat| stat.is_stopped));
    }

    #[track_caller]
    pub fn kill(self) {
        self.signal(Signal::KILL);
        self.wait_until_gone();
    }

    #[track_caller]
    pub fn wait_until_gone(self) {
        wait_until("a process to end", || !self.is_alive());
    }
}
