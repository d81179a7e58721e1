//! What Ganger needs to know of a Linux machine, whoever asks: the server, the local engine or
//! the command. Nothing here knows of jobs or attempts.
//!
//! The parts, from the bottom up:
//!
//! - `files`, `lock`, `boot`, `process`, `random`: thin wrappers of system calls.
//! - `disk`: free space, and the size of a tree.
//! - `cgroup`: which cgroup a process is in.
//! - `account`: looking up a Unix account, and acting as it.
//! - `systemd`: units, scopes and lingering.
//! - `settings`: umasks and resource limits.

pub mod account;
mod boot;
pub mod cgroup;
pub mod disk;
mod files;
pub mod lock;
mod process;
mod random;
pub mod settings;
pub mod systemd;

pub use self::{
    account::Account,
    boot::BootId,
    files::{is_at, make_private},
    process::{DEFAULT_PATH, peer_uid},
    random::random,
};
