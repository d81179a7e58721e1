//! Wakes the readers that follow a log when it has grown. The folder is watched only while
//! there is such a reader.
//!
//! inotify sees only what this machine writes. That is enough on a shared volume too, where the
//! leader alone writes.

use std::{
    io,
    mem::MaybeUninit,
    os::fd::OwnedFd,
    path::PathBuf,
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicI32, Ordering::Relaxed},
    },
    time::Duration,
};

use rustix::fs::inotify;
use tokio::io::unix::AsyncFd;

use crate::{os::async_fd::new_inotify, watchers::Watchers};

/// Bounds how often a chatty task can wake the server.
const PAUSE: Duration = Duration::from_millis(5);

/// Turns writes in the log folder into signals to [`Watchers`].
pub struct Tailer {
    folder: PathBuf,
    /// `None` if the user has no inotify instance left.
    inotify: Option<Arc<AsyncFd<OwnedFd>>>,
    watch: Mutex<Weak<Watch>>,
}

/// The inotify watch on the log folder. All readers share it, and the last to go removes it.
pub struct Watch {
    inotify: Arc<AsyncFd<OwnedFd>>,
    id: AtomicI32,
}

impl Drop for Watch {
    fn drop(&mut self) {
        let _ = inotify::remove_watch(&self.inotify, self.id.load(Relaxed));
    }
}

impl Tailer {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, inotify: new_inotify().map(Arc::new), watch: Mutex::default() }
    }

    /// Renews the watch after the folder has been made anew, which ends the watch on the old one.
    pub fn watch_again(&self) {
        if let Some(watch) = self.watch.lock().expect("nothing panics under this lock").upgrade()
            && let Ok(id) =
                inotify::add_watch(&watch.inotify, &self.folder, inotify::WatchFlags::MODIFY)
        {
            watch.id.store(id, Relaxed);
        }
    }

    pub async fn relay(&self, watchers: &Watchers) {
        if let Some(inotify) = &self.inotify {
            let _ = relay(inotify, watchers).await;
        }
    }

    /// Watches the folder for as long as the result is kept. Given `None`, the reader has to poll.
    pub fn watch(&self) -> Option<Arc<Watch>> {
        let mut current = self.watch.lock().expect("nothing panics under this lock");
        if let Some(watch) = current.upgrade() {
            return Some(watch);
        }
        let inotify = Arc::clone(self.inotify.as_ref()?);
        let id = inotify::add_watch(&inotify, &self.folder, inotify::WatchFlags::MODIFY).ok()?;
        let watch = Arc::new(Watch { inotify, id: id.into() });
        *current = Arc::downgrade(&watch);
        Some(watch)
    }
}

async fn relay(inotify: &AsyncFd<OwnedFd>, watchers: &Watchers) -> io::Result<()> {
    let mut buffer = [MaybeUninit::uninit(); 4096];
    loop {
        inotify.readable().await?.clear_ready();
        let mut events = inotify::Reader::new(inotify, &mut buffer);
        while let Ok(event) = events.next() {
            let name = event.file_name().and_then(|name| name.to_str().ok());
            if let Some(job) = name.and_then(|name| name.strip_suffix(".log")?.parse().ok()) {
                watchers.wrote_output(job);
            } else if event.events().contains(inotify::ReadFlags::QUEUE_OVERFLOW) {
                watchers.wake_all();
            }
        }
        tokio::time::sleep(PAUSE).await;
    }
}
