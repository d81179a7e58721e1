//! Small facts about other processes.

use std::os::fd::AsFd;

/// The `PATH` of a process that inherits none.
pub const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The uid of the process at the other end of a Unix socket.
pub fn peer_uid(socket: impl AsFd) -> Option<u32> {
    Some(rustix::net::sockopt::socket_peercred(socket).ok()?.uid.as_raw())
}
