//! Tells followers when a log has grown. The folder is watched only while someone follows.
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

use crate::{readiness::new_inotify, watchers::Watchers};

/// Bounds how often a chatty task can wake the server.
const PAUSE: Duration = Duration::from_millis(5);

pub struct Tailer {
    folder: PathBuf,
    /// `None` if the user has no inotify instance left.
    inotify: Option<Arc<AsyncFd<OwnedFd>>>,
    watch: Mutex<Weak<Watch>>,
}

/// Shared by all followers; the last to go removes it.
pub struct Watch(Arc<AsyncFd<OwnedFd>>, AtomicI32);

impl Drop for Watch {
    fn drop(&mut self) {
        let _ = inotify::remove_watch(&self.0, self.1.load(Relaxed));
    }
}

impl Tailer {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, inotify: new_inotify().map(Arc::new), watch: Mutex::default() }
    }

    /// For when the folder has been made anew, which ends the watch on the old one.
    pub fn watch_again(&self) {
        if let Some(watch) = self.watch.lock().expect("nothing panics under this lock").upgrade()
            && let Ok(id) = inotify::add_watch(&watch.0, &self.folder, inotify::WatchFlags::MODIFY)
        {
            watch.1.store(id, Relaxed);
        }
    }

    pub async fn relay(&self, watchers: &Watchers) {
        if let Some(inotify) = &self.inotify {
            let _ = relay(inotify, watchers).await;
        }
    }

    /// `None` if the folder cannot be watched, in which case the follower has to poll.
    pub fn watch(&self) -> Option<Arc<Watch>> {
        let mut current = self.watch.lock().expect("nothing panics under this lock");
        current.upgrade().or_else(|| {
            let inotify = Arc::clone(self.inotify.as_ref()?);
            let id =
                inotify::add_watch(&inotify, &self.folder, inotify::WatchFlags::MODIFY).ok()?;
            let watch = Arc::new(Watch(inotify, id.into()));
            *current = Arc::downgrade(&watch);
            Some(watch)
        })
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
