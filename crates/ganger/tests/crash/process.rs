//! The processes that belong to one state folder.

use std::{
    fs,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal},
};

use crate::{
    evidence::{AttemptKey, KeeperId},
    home::TIMEOUT,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Server,
    Supervisor,
    Keeper,
}

pub struct Process {
    /// Opened before anything was read, so a signal cannot reach a later owner of the pid.
    handle: OwnedFd,
    folder: PathBuf,
    environment: Vec<String>,
}

impl Process {
    /// The proof is `GANGER_HOME`, which Ganger's processes and the tasks all inherit.
    pub fn all_of(home: &Path) -> Vec<Self> {
        let entries = fs::read_dir("/proc").unwrap().flatten();
        let all = entries.filter_map(|entry| Self::open(entry.path()));
        all.filter(|process| process.variable("GANGER_HOME").is_some_and(|value| home == value))
            .collect()
    }

    fn open(folder: PathBuf) -> Option<Self> {
        let pid = Pid::from_raw(folder.file_name()?.to_str()?.parse().ok()?)?;
        let handle = pidfd_open(pid, PidfdFlags::empty()).ok()?;
        Some(Self { handle, environment: words(&folder.join("environ")), folder })
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.environment.iter().find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
    }

    pub fn role(&self) -> Option<Role> {
        let (name, parent) = name_and_parent(&self.folder)?;
        // A child has its parent's name until it executes a program or renames itself.
        if name_and_parent(&parent).is_some_and(|(parents_name, _)| parents_name == name) {
            return None;
        }
        match name.as_str() {
            "ganger-super" => Some(Role::Supervisor),
            "ganger-keeper" => Some(Role::Keeper),
            "ganger" => {
                let command = self.command_line().into_iter().nth(1)?;
                matches!(&*command, "serve" | "serve-in-background").then_some(Role::Server)
            }
            _ => None,
        }
    }

    /// The attempt that a task's process is part of.
    pub fn attempt(&self) -> Option<AttemptKey> {
        let names = ["GANGER_JOB", "GANGER_TASK", "GANGER_INDEX", "GANGER_ATTEMPT"];
        AttemptKey::parse(&mut names.into_iter().map_while(|name| self.variable(name)))
    }

    /// A keeper holds one journal open, which is named after it.
    pub fn keeper_id(&self) -> Option<KeeperId> {
        fs::read_dir(self.folder.join("fd")).ok()?.flatten().find_map(|entry| {
            let file = fs::read_link(entry.path()).ok()?;
            Some(KeeperId(file.file_name()?.to_str()?.strip_suffix(".journal")?.into()))
        })
    }

    pub fn command_line(&self) -> Vec<String> {
        words(&self.folder.join("cmdline"))
    }

    /// False if it had gone already.
    pub fn kill(&self) -> bool {
        !self.ends_within(0) && pidfd_send_signal(&self.handle, Signal::KILL).is_ok()
    }

    pub fn wait_until_gone(&self) {
        assert!(self.ends_within(TIMEOUT.as_secs() as i64), "{:?} stays", self.command_line());
    }

    fn ends_within(&self, seconds: i64) -> bool {
        let limit = Timespec { tv_sec: seconds, tv_nsec: 0 };
        let mut fds = [PollFd::new(&self.handle, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut fds, Some(&limit))).unwrap() > 0
    }
}

fn words(file: &Path) -> Vec<String> {
    let bytes = fs::read(file).unwrap_or_default();
    String::from_utf8_lossy(&bytes).split_terminator('\0').map(String::from).collect()
}

fn name_and_parent(folder: &Path) -> Option<(String, PathBuf)> {
    let stat = fs::read_to_string(folder.join("stat")).ok()?;
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
    Some((name.into(), Path::new("/proc").join(rest.split_whitespace().nth(1)?)))
}
