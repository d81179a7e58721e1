//! Umasks and resource limits: reading a submitter's, and giving them to a task.

mod login;
mod rights;

use std::{
    fs::File,
    io::{self, Read},
};

use ganger_core::{Limit, ProcessSettings, Ulimit, Umask};
use rustix::{
    fs::{Mode, OFlags, openat},
    process::{Resource, Rlimit, getrlimit, setrlimit, umask},
};

pub use self::{login::Login, rights::Shortfall};

/// Each resource, as the kernel's calls and `/proc/PID/limits` name it.
const RESOURCES: [(Ulimit, Resource, &str); 16] = [
    (Ulimit::Cpu, Resource::Cpu, "Max cpu time"),
    (Ulimit::Fsize, Resource::Fsize, "Max file size"),
    (Ulimit::Data, Resource::Data, "Max data size"),
    (Ulimit::Stack, Resource::Stack, "Max stack size"),
    (Ulimit::Core, Resource::Core, "Max core file size"),
    (Ulimit::Rss, Resource::Rss, "Max resident set"),
    (Ulimit::Nproc, Resource::Nproc, "Max processes"),
    (Ulimit::Nofile, Resource::Nofile, "Max open files"),
    (Ulimit::Memlock, Resource::Memlock, "Max locked memory"),
    (Ulimit::As, Resource::As, "Max address space"),
    (Ulimit::Locks, Resource::Locks, "Max file locks"),
    (Ulimit::Sigpending, Resource::Sigpending, "Max pending signals"),
    (Ulimit::Msgqueue, Resource::Msgqueue, "Max msgqueue size"),
    (Ulimit::Nice, Resource::Nice, "Max nice priority"),
    (Ulimit::Rtprio, Resource::Rtprio, "Max realtime priority"),
    (Ulimit::Rttime, Resource::Rttime, "Max realtime timeout"),
];

/// The process at the other end of a Unix socket, as the kernel named it when it connected.
#[derive(Debug, Clone, Copy)]
pub struct Peer {
    pub pid: i32,
    pub uid: u32,
}

impl Peer {
    /// They are read from the kernel and not sent by the client, so nobody can claim higher limits
    /// than they have. `None` if the process has gone, or cannot be seen from here.
    pub fn settings(self) -> Option<ProcessSettings> {
        // Through one handle, so that both files are of one process.
        let folder = File::open(format!("/proc/{}", self.pid)).ok()?;
        let limits = read_in(&folder, "limits").ok()?;
        let status = read_in(&folder, "status").ok()?;
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name));
        let effective_uid: u32 = field("Uid:")?.split_whitespace().nth(1)?.parse().ok()?;
        if effective_uid != self.uid {
            return None;
        }
        let umask = Umask(u32::from_str_radix(field("Umask:")?.trim(), 8).ok()?);
        parse_limits(&limits, umask)
    }
}

/// What a child of this process must change in order to have some settings.
#[derive(Debug)]
pub struct Adjustments {
    umask: Mode,
    limits: Vec<(Resource, Rlimit)>,
}

impl Adjustments {
    /// No limit comes out above this process's hard limit, which is first raised if it may be.
    pub fn towards(wanted: &ProcessSettings) -> Self {
        let mut limits = Vec::new();
        for (name, resource, _) in RESOURCES {
            let own = raise_hard_limit(resource, wanted.limit(name));
            let limit = wanted.limit(name).at_most(own.hard);
            if limit != own {
                limits.push((resource, Rlimit { current: limit.soft, maximum: limit.hard }));
            }
        }
        Self { umask: Mode::from_raw_mode(wanted.umask.0), limits }
    }

    /// It makes only bare system calls, so it is safe between a fork and an exec.
    pub fn apply(&self) -> rustix::io::Result<()> {
        umask(self.umask);
        for (resource, limit) in &self.limits {
            setrlimit(*resource, *limit)?;
        }
        Ok(())
    }
}

/// Gives this process the settings of a login, in place of those that it inherited. No hard limit
/// is lowered, since a submitter's may be higher than a login's.
pub fn reset_to_login() {
    let login = Login::of_this_account().settings();
    umask(Mode::from_raw_mode(login.umask.0));
    for (name, resource, _) in RESOURCES {
        let hard = raise_hard_limit(resource, login.limit(name)).hard;
        let soft = login.limit(name).at_most(hard).soft;
        let _ = setrlimit(resource, Rlimit { current: soft, maximum: hard });
    }
}

/// Returns the limit that this process then has. Only a privileged one can raise it.
fn raise_hard_limit(resource: Resource, wanted: Limit) -> Limit {
    let own = own_limit(resource);
    let raised = Rlimit { current: own.soft, maximum: wanted.hard };
    if wanted.exceeds(own) && setrlimit(resource, raised).is_ok() {
        return Limit { soft: own.soft, hard: wanted.hard };
    }
    own
}

fn own_limit(resource: Resource) -> Limit {
    let Rlimit { current, maximum } = getrlimit(resource);
    Limit { soft: current, hard: maximum }
}

/// `table` is the text of `/proc/PID/limits`.
fn parse_limits(table: &str, umask: Umask) -> Option<ProcessSettings> {
    let mut settings = ProcessSettings { umask, limits: Default::default() };
    for (name, _, title) in RESOURCES {
        let row = table.lines().find_map(|line| line.strip_prefix(title))?;
        // What is no number is "unlimited".
        let mut values = row.split_whitespace().map(|word| word.parse().ok());
        settings.set_limit(name, Limit { soft: values.next()?, hard: values.next()? });
    }
    Some(settings)
}

fn read_in(folder: &File, name: &str) -> io::Result<String> {
    let mut file =
        File::from(openat(folder, name, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?);
    let mut bytes = Vec::with_capacity(2048);
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn this_process() -> Peer {
        Peer { pid: std::process::id().cast_signed(), uid: rustix::process::geteuid().as_raw() }
    }

    #[test]
    fn the_limits_that_are_read_are_those_that_the_kernel_gives() {
        let settings = this_process().settings().unwrap();
        for (name, resource, _) in RESOURCES {
            assert_eq!(settings.limit(name), own_limit(resource), "{name:?}");
        }
    }

    #[test]
    fn a_pid_that_is_now_another_users_has_no_settings() {
        let own = this_process();
        assert_eq!(Peer { uid: own.uid + 1, ..own }.settings(), None);
    }
}
