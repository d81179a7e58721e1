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
    failure::Failure,
    files::{BALLAST, Files},
};

const MAX_BYTES: u64 = 8 << 20;

#[derive(Debug)]
pub struct Ballast {
    files: Files,
    bytes: u64,
    held: bool,
}

impl Ballast {
    pub fn find(files: &Files) -> Result<Self, Failure> {
        let disk = statvfs(&files.folder)?;
        let bytes = MAX_BYTES.min(disk.f_blocks.saturating_mul(disk.f_frsize) / 16);
        Ok(Self { files: files.clone(), bytes, held: files.size(BALLAST)? == bytes })
    }

    pub fn release(&mut self) {
        // If this fails, the write that needed the space reports the full disk.
        let _ = fs::remove_file(self.files.path(BALLAST));
        self.held = false;
    }

    /// Succeeds once the ballast is held and as much again is free.
    pub fn check_room(&mut self) -> Result<(), Failure> {
        let disk = statvfs(&self.files.folder)?;
        let free = disk.f_bavail.saturating_mul(disk.f_frsize);
        let needed = if self.held { self.bytes } else { 2 * self.bytes };
        if free < needed {
            let (free, needed) = (free >> 10, needed >> 10);
            return Err(Failure::Full(format!(
                "{free} KiB are free, and new work needs {needed} KiB"
            )));
        }
        if !self.held {
            self.allocate().inspect_err(|_| self.release())?;
            self.held = true;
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
