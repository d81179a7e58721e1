//! Reading the settings of the process that has connected to a socket.

use std::{
    fs::File,
    io::{self, Read},
};

use ganger_core::{ProcessSettings, Umask};
use rustix::fs::{Mode, OFlags, openat};

use super::limits::parse_limits;

/// The process at the other end of a Unix socket, as the kernel named it when it connected.
#[derive(Debug, Clone, Copy)]
pub struct Peer {
    pub pid: i32,
    pub uid: u32,
}

impl Peer {
    /// The process's umask and limits, or `None` if it has gone or cannot be seen from here. They
    /// are read from the kernel, so no client can claim higher limits than it has.
    pub fn settings(self) -> Option<ProcessSettings> {
        // Both files are opened through one handle, so that they are of one process.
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
    use crate::settings::limits::{RESOURCES, own_limit};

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
