//! Blocks and inodes that are set aside while a disk has room, to be given back when a job has
//! filled it. What the job wrote is never deleted, so nothing else could make room.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use ganger_linux::disk::{Space, Supply};
use rustix::fs::{FallocateFlags, fallocate};

/// The most that is set aside, unless a sixth of the disk is less.
const LARGEST: Amounts = Amounts { bytes: 40 << 20, inodes: 256 };
/// How much a release leaves free, if it can. The store needs 16 MiB to take jobs again.
const WORKING_ROOM: Amounts = Amounts { bytes: 20 << 20, inodes: 64 };
/// A disk with more than this free cannot fill before a keeper notices, and needs no ballast.
const AMPLE: Amounts = Amounts { bytes: 4 << 30, inodes: 100_000 };

struct Amounts {
    bytes: u64,
    inodes: u64,
}

/// A folder with one large file, and many empty ones named by number. All keepers of a server
/// maintain it without a lock: at worst, two of them release twice what is needed.
pub struct Ballast {
    folder: PathBuf,
}

impl Ballast {
    pub fn within(folder: &Path) -> Self {
        Self { folder: folder.join("reserve") }
    }

    /// Sets aside what is missing, if the disk needs a ballast and can spare it.
    pub fn replenish(&self, space: Space) -> io::Result<()> {
        if let Some(bytes) = space.bytes.filter(|bytes| bytes.free < AMPLE.bytes) {
            let wanted = share(bytes, LARGEST.bytes);
            let missing = wanted.saturating_sub(self.bytes_held());
            if missing > 0 && can_spare(bytes, missing, WORKING_ROOM.bytes) {
                fs::create_dir_all(&self.folder)?;
                fallocate(self.open_blocks()?, FallocateFlags::empty(), 0, wanted)?;
            }
        }
        if let Some(inodes) = space.inodes.filter(|inodes| inodes.free < AMPLE.inodes) {
            let wanted = share(inodes, LARGEST.inodes);
            // The files are made and released in order, so the last one stands for all.
            if !self.inode(wanted).exists() && can_spare(inodes, wanted, WORKING_ROOM.inodes) {
                fs::create_dir_all(&self.folder)?;
                for number in 1..=wanted {
                    File::create(self.inode(number))?;
                }
            }
        }
        Ok(())
    }

    /// Whether [`Self::release`] would give anything back.
    pub fn is_needed(&self, space: Space) -> bool {
        let needs_bytes = lack(space.bytes, WORKING_ROOM.bytes) > 0 && self.bytes_held() > 0;
        needs_bytes || (lack(space.inodes, WORKING_ROOM.inodes) > 0 && self.inode(1).exists())
    }

    /// Gives back as much as the server needs in order to work, and keeps the rest for next time.
    pub fn release(&self, space: Space) -> io::Result<()> {
        let mut inodes = lack(space.inodes, WORKING_ROOM.inodes);
        for number in (1..=LARGEST.inodes).rev() {
            if inodes > 0 && fs::remove_file(self.inode(number)).is_ok() {
                inodes -= 1;
            }
        }
        let bytes = lack(space.bytes, WORKING_ROOM.bytes);
        let held = self.bytes_held();
        if bytes > 0 && held > 0 {
            self.open_blocks()?.set_len(held.saturating_sub(bytes))?;
        }
        Ok(())
    }

    fn open_blocks(&self) -> io::Result<File> {
        let mut options = File::options();
        options.write(true).create(true).truncate(false).mode(0o600);
        options.open(self.folder.join("blocks"))
    }

    fn bytes_held(&self) -> u64 {
        fs::metadata(self.folder.join("blocks")).map_or(0, |blocks| blocks.len())
    }

    fn inode(&self, number: u64) -> PathBuf {
        self.folder.join(number.to_string())
    }
}

/// A sixth of the supply, up to `at_most`.
fn share(supply: Supply, at_most: u64) -> u64 {
    (supply.total / 6).min(at_most)
}

/// The ballast must not take back what was released, nor be what makes a disk low.
fn can_spare(supply: Supply, amount: u64, working_room: u64) -> bool {
    supply.free >= amount + share(supply, working_room).max(2 * supply.reserve)
}

/// How much less than the working room is free.
fn lack(supply: Option<Supply>, working_room: u64) -> u64 {
    supply.map_or(0, |supply| share(supply, working_room).saturating_sub(supply.free))
}
