//! How much room a file system has, and how much of it a tree of files takes.

mod walk;

use std::{io, path::Path};

pub use self::walk::{Walk, allocated};

const LARGEST_BYTE_RESERVE: u64 = 1 << 30;
const LARGEST_INODE_RESERVE: u64 = 16 << 10;
/// A little more than the sixteenth that the store of a small disk needs in order to take jobs.
const RESERVED_FRACTION: u64 = 14;

/// The two things of which a disk can run out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Resource {
    Bytes,
    Inodes,
}

/// How much there is of one [`Resource`].
#[derive(Debug, Clone, Copy)]
pub struct Supply {
    pub total: u64,
    /// What is in use. This goes on growing after `free` has reached zero, when root writes to the
    /// blocks that are kept for it.
    pub used: u64,
    pub free: u64,
    /// What is to stay free for the server and for other jobs.
    pub reserve: u64,
}

impl Supply {
    /// What jobs may still take.
    pub fn room(self) -> u64 {
        self.free.saturating_sub(self.reserve)
    }

    pub fn is_low(self) -> bool {
        self.free < self.reserve
    }
}

/// The free space of one file system, at one moment. A supply is `None` where the file system
/// states no total, as btrfs does for inodes.
#[derive(Debug, Clone, Copy)]
pub struct Space {
    pub bytes: Option<Supply>,
    pub inodes: Option<Supply>,
}

impl Space {
    pub fn of(path: &Path) -> io::Result<Self> {
        let disk = rustix::fs::statvfs(path)?;
        let supply = |total: u64, unused: u64, free, largest_reserve| {
            let reserve = (total / RESERVED_FRACTION).min(largest_reserve);
            (total > 0).then_some(Supply {
                total,
                used: total.saturating_sub(unused),
                free,
                reserve,
            })
        };
        let in_bytes = |blocks: u64| blocks.saturating_mul(disk.f_frsize);
        Ok(Self {
            bytes: supply(
                in_bytes(disk.f_blocks),
                in_bytes(disk.f_bfree),
                in_bytes(disk.f_bavail),
                LARGEST_BYTE_RESERVE,
            ),
            inodes: supply(disk.f_files, disk.f_ffree, disk.f_favail, LARGEST_INODE_RESERVE),
        })
    }

    pub fn supply(self, resource: Resource) -> Option<Supply> {
        match resource {
            Resource::Bytes => self.bytes,
            Resource::Inodes => self.inodes,
        }
    }
}
