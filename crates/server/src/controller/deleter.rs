//! Deleting snapshots and outputs, at the price of one `rename` to the controller's thread.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
};

use ganger_archive::ArchiveStore;
use ganger_controller::Committed;

use crate::os::random;

/// Moves the files that a commit has let go of out of the way, and deletes them on its own thread.
pub struct FileDeleter {
    archives: ArchiveStore,
    work: mpsc::Sender<PathBuf>,
}

impl FileDeleter {
    /// Begins with what earlier leaders left: uploads in part, and deletions.
    pub fn start(archives: ArchiveStore) -> io::Result<Self> {
        let (work, paths) = mpsc::channel();
        let left = fs::read_dir(archives.temporary_folder()).into_iter().flatten().flatten();
        let left: Vec<_> = left.map(|entry| entry.path()).collect();
        let delete_all = move || {
            for path in left.into_iter().chain(paths) {
                delete(&path);
            }
        };
        thread::Builder::new().name("deleter".into()).spawn(delete_all)?;
        Ok(Self { archives, work })
    }

    pub fn delete_unused(&self, committed: &Committed) {
        for job in &committed.removed {
            self.discard(&self.archives.outputs_of(*job));
        }
        for snapshot in &committed.unused_snapshots {
            self.discard(&self.archives.snapshot(snapshot));
        }
    }

    fn discard(&self, path: &Path) {
        if !path.exists() {
            return;
        }
        let name = u64::from_ne_bytes(random().unwrap_or_default());
        let moved = self.archives.temporary_folder().join(format!("{name:016x}"));
        match fs::create_dir_all(self.archives.temporary_folder())
            .and_then(|()| fs::rename(path, &moved))
        {
            Ok(()) => drop(self.work.send(moved)),
            // A full disk can refuse even a new name. Later, the path may be in use again.
            Err(_) => delete(path),
        }
    }
}

fn delete(path: &Path) {
    if let Err(error) = ganger_archive::delete(path)
        && error.kind() != io::ErrorKind::NotFound
    {
        tracing::warn!("cannot delete {}: {error}", path.display());
    }
}
