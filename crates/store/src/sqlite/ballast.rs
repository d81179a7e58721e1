//! Space set aside while there is plenty, and given up so that work under way can still be
//! recorded when the disk fills.

use std::{
    fs::{self, File},
    io::{self, Read},
};

use rustix::{
    fs::{FallocateFlags, fallocate, statvfs},
    io::Errno,
};

use super::{
    error::SqliteError,
    files::{BALLAST, Files},
};

const MAX_BYTES: u64 = 8 << 20;

/// A file that holds nothing, and is deleted when a write finds the disk full.
#[derive(Debug)]
pub struct Ballast {
    files: Files,
    bytes: u64,
    is_held: bool,
}

impl Ballast {
    pub fn find(files: &Files) -> Result<Self, SqliteError> {
        let disk = statvfs(&files.folder)?;
        let bytes = MAX_BYTES.min(disk.f_blocks.saturating_mul(disk.f_frsize) / 16);
        Ok(Self { files: files.clone(), bytes, is_held: files.size(BALLAST)? == bytes })
    }

    pub fn release(&mut self) {
        // If this fails, the write that needed the space reports the full disk.
        let _ = fs::remove_file(self.files.path(BALLAST));
        self.is_held = false;
    }

    /// Succeeds once the ballast is held and as much again is free.
    pub fn check_room(&mut self) -> Result<(), SqliteError> {
        let disk = statvfs(&self.files.folder)?;
        let free = disk.f_bavail.saturating_mul(disk.f_frsize);
        let needed = if self.is_held { self.bytes } else { 2 * self.bytes };
        if free < needed {
            return Err(SqliteError::Full(format!(
                "{} KiB are free, and new work needs {} KiB",
                free >> 10,
                needed >> 10
            )));
        }
        if !self.is_held {
            self.allocate().inspect_err(|_| self.release())?;
            self.is_held = true;
        }
        Ok(())
    }

    fn allocate(&self) -> io::Result<()> {
        let mut file: File = self.files.open_or_create(BALLAST)?;
        file.set_len(0)?;
        match fallocate(&file, FallocateFlags::empty(), 0, self.bytes) {
            Err(Errno::OPNOTSUPP | Errno::INVAL) => {
                io::copy(&mut io::repeat(0).take(self.bytes), &mut file)?;
                file.sync_all()
            }
            outcome => Ok(outcome?),
        }
    }
}
