//! Locks on ranges of bytes. They belong to the open file, and go when it is closed.

#![allow(unsafe_code)]

use std::{fs::File, io, mem, ops::Range, os::fd::AsRawFd};

/// Waits until nobody else has a lock on the range, and takes it.
pub fn exclude(file: &File, range: Range<u64>) -> io::Result<()> {
    control(file, libc::F_OFD_SETLKW, libc::F_WRLCK, range).map(drop)
}

/// Takes a lock that others can take too. The file need only be open for reading.
pub fn share(file: &File, range: Range<u64>) -> io::Result<()> {
    control(file, libc::F_OFD_SETLK, libc::F_RDLCK, range).map(drop)
}

/// Whether another open file has any lock on the range.
pub fn is_held_by_others(file: &File, range: Range<u64>) -> io::Result<bool> {
    control(file, libc::F_OFD_GETLK, libc::F_WRLCK, range).map(|kind| kind != libc::F_UNLCK)
}

/// Returns the kind of lock that the kernel wrote back.
fn control(file: &File, command: i32, kind: i32, range: Range<u64>) -> io::Result<i32> {
    // SAFETY: `flock` is plain integers, and the pointer is to a live local.
    unsafe {
        let mut lock: libc::flock = mem::zeroed();
        lock.l_type = kind as _;
        lock.l_start = range.start as _;
        lock.l_len = (range.end - range.start) as _;
        if libc::fcntl(file.as_raw_fd(), command, &mut lock) == -1 {
            return Err(io::Error::last_os_error());
        }
        Ok(lock.l_type.into())
    }
}
