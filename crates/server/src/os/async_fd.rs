//! Descriptors that the async runtime can wait on.

use std::os::fd::OwnedFd;

use rustix::fs::inotify::{self, CreateFlags};
use tokio::io::unix::AsyncFd;

/// Registers a non-blocking descriptor with the runtime.
#[expect(unsafe_code)]
pub fn register(fd: OwnedFd) -> Option<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` keeps its one descriptor open for as long as it lives.
    unsafe { AsyncFd::register(fd) }.ok()
}

/// Returns `None` if the account has used up its inotify instances.
pub fn new_inotify() -> Option<AsyncFd<OwnedFd>> {
    register(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?)
}
