//! Telling a start that has failed from one that must wait for the machine.

use std::{
    io::{self, ErrorKind},
    path::Path,
};

use ganger_engine::{Exit, Obstacle, ObstacleKind};
use ganger_spec::TooLarge;

/// With fewer free inodes than this, a disk that says it is full lacks inodes rather than blocks.
const FEW_INODES: u64 = 4;

/// Why an attempt, or one of its processes, was not started.
#[derive(Debug)]
pub enum StartError {
    /// Trying again would not help, so this is how the attempt ends.
    Failed(Exit),
    /// The start is tried again until it works, at no cost to the attempt.
    Shortage(Shortage),
}

/// Something that the machine has run out of for now.
#[derive(Debug)]
pub struct Shortage {
    kind: ObstacleKind,
    /// What failed, and the system's words for it.
    detail: String,
}

impl StartError {
    /// Classifies an error. `what` says what failed, as in "cannot make a pipe".
    pub fn io(what: &str, error: &io::Error) -> Self {
        match Shortage::behind(what, error) {
            Some(shortage) => Self::Shortage(shortage),
            None => Self::Failed(cannot_start(format!("{what}: {error}"))),
        }
    }

    /// Treats a shortage as a failure too, for a start that cannot wait.
    pub fn into_exit(self) -> Exit {
        match self {
            Self::Failed(exit) => exit,
            Self::Shortage(shortage) => cannot_start(shortage.detail),
        }
    }
}

impl From<Exit> for StartError {
    fn from(exit: Exit) -> Self {
        Self::Failed(exit)
    }
}

impl Shortage {
    /// Treats any error as a shortage, for an action that is tried again whatever went wrong.
    pub fn assumed(what: &str, error: &io::Error) -> Self {
        let otherwise =
            || Self { kind: ObstacleKind::Unresponsive, detail: format!("{what}: {error}") };
        Self::behind(what, error).unwrap_or_else(otherwise)
    }

    /// The shortage that caused the error, if one did.
    fn behind(what: &str, error: &io::Error) -> Option<Self> {
        let kind = match (error.kind(), error.raw_os_error()) {
            (ErrorKind::StorageFull | ErrorKind::QuotaExceeded, _) => ObstacleKind::NoDiskSpace,
            (ErrorKind::WouldBlock | ErrorKind::OutOfMemory, _) => ObstacleKind::NoProcess,
            (ErrorKind::AddrInUse, _) => ObstacleKind::NoPort,
            (_, Some(libc::EMFILE | libc::ENFILE)) => ObstacleKind::NoDescriptor,
            _ => return None,
        };
        Some(Self { kind, detail: format!("{what}: {error}") })
    }

    /// What to tell the user that the start waits for. `folders` are on the disks that a start
    /// writes to. Linux has one error for blocks and inodes, so only a look at the disks tells
    /// which of them ran out.
    pub fn obstacle(&self, folders: &[&Path]) -> Obstacle {
        let mut kind = self.kind;
        if kind == ObstacleKind::NoDiskSpace && folders.iter().copied().any(lacks_inodes) {
            kind = ObstacleKind::NoInode;
        }
        let awaited = match kind {
            ObstacleKind::NoDiskSpace => "disk space",
            ObstacleKind::NoInode => "a free inode",
            ObstacleKind::NoProcess => "a free process",
            ObstacleKind::NoPort => "a free port",
            ObstacleKind::NoDescriptor => "a free file descriptor",
            _ => "the machine",
        };
        Obstacle { kind, message: format!("waiting for {awaited}: {}", self.detail) }
    }
}

fn lacks_inodes(folder: &Path) -> bool {
    // The folder itself may be what could not be made.
    let disk = folder.ancestors().find_map(|folder| rustix::fs::statvfs(folder).ok());
    disk.is_some_and(|disk| disk.f_files > 0 && disk.f_favail < FEW_INODES)
}

/// The end of an attempt that could not be executed, with the code that a shell gives for that.
pub fn cannot_start(cause: String) -> Exit {
    could_not_start(126, cause)
}

pub fn too_large(error: TooLarge) -> Exit {
    cannot_start(error.to_string())
}

pub fn could_not_start(code: u8, cause: String) -> Exit {
    Exit::CouldNotStart { code, cause }
}
