//! Hearing of deletions in a few folders, with no polling.

use std::{future, os::fd::OwnedFd, path::PathBuf, time::Duration};

use rustix::fs::inotify::{self, WatchFlags};
use tokio::{io::unix::AsyncFd, time::timeout};

use crate::os::async_fd::new_inotify;

/// A folder that is made anew while `rm -r` is still at work would be deleted again, or would make
/// that fail. So deletions must first pause for this long.
const QUIET: Duration = Duration::from_millis(100);
/// The longest wait for such a pause, since a busy server's own deletions may never leave one.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// Watches folders for deletions. Without an inotify instance it hears nothing, and only a
/// client's ping leads to a check.
pub struct Deletions(Option<AsyncFd<OwnedFd>>);

impl Deletions {
    pub fn new() -> Self {
        Self(new_inotify())
    }

    /// A folder that is watched already stays so, and one that is missing is passed over.
    pub fn watch(&self, folders: &[PathBuf]) {
        let Some(inotify) = &self.0 else { return };
        let events = WatchFlags::DELETE
            | WatchFlags::DELETE_SELF
            | WatchFlags::MOVE_SELF
            | WatchFlags::MOVED_FROM;
        for folder in folders {
            let _ = inotify::add_watch(inotify, folder, events);
        }
    }

    /// Returns once something has been deleted, and then nothing for a moment.
    pub async fn have_ended(&self) {
        self.next().await;
        let quiet = async {
            loop {
                tokio::time::sleep(QUIET).await;
                if !self.drain() {
                    return;
                }
            }
        };
        let _ = timeout(LONGEST_WAIT, quiet).await;
    }

    async fn next(&self) {
        while let Some(inotify) = &self.0
            && let Ok(mut readiness) = inotify.readable().await
        {
            readiness.clear_ready();
            if self.drain() {
                return;
            }
        }
        future::pending().await
    }

    /// Discards the events that have gathered, and says whether there were any.
    fn drain(&self) -> bool {
        let Some(inotify) = &self.0 else { return false };
        let mut had_events = false;
        while rustix::io::read(inotify, &mut [0; 4096]).is_ok() {
            had_events = true;
        }
        had_events
    }
}
