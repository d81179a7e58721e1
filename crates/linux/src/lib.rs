//! What Ganger needs to know of a Linux machine, whoever asks: the server, the local engine or
//! the command. Nothing here knows of jobs or attempts.

pub mod account;
mod boot;
pub mod cgroup;
pub mod disk;
mod files;
pub mod lock;
pub mod settings;
pub mod systemd;

use std::{
    hash::{BuildHasher, RandomState},
    os::fd::AsFd,
};

pub use self::{
    account::Account,
    boot::BootId,
    files::{is_at, make_private},
};

/// The `PATH` of a process that inherits none.
pub const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The uid of the process at the other end of a Unix socket.
pub fn peer_uid(socket: impl AsFd) -> Option<u32> {
    Some(rustix::net::sockopt::socket_peercred(socket).ok()?.uid.as_raw())
}

/// A number that the operating system's random source makes unpredictable.
pub fn random() -> u64 {
    RandomState::new().hash_one(())
}
