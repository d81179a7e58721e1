//! How a running server was started.

use std::fs;

use rustix::process::Pid;

/// The process's arguments, without its program. There are none if it is gone.
pub fn arguments_of(pid: Pid) -> Vec<String> {
    let line = fs::read(format!("/proc/{}/cmdline", pid.as_raw_pid())).unwrap_or_default();
    String::from_utf8_lossy(&line).split_terminator('\0').skip(1).map(str::to_owned).collect()
}
