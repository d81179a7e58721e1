//! Deleting snapshots and outputs, at the price of one `rename` to the controller's thread.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
};

use ganger_archive::Shelf;
use ganger_controller::Committed;

use crate::host::random;

pub struct Sweeper {
    shelf: Shelf,
    work: mpsc::Sender<PathBuf>,
}

impl Sweeper {
    /// Begins with what earlier leaders left: uploads in part, and deletions.
    pub fn start(shelf: Shelf) -> io::Result<Self> {
        let (work, paths) = mpsc::channel();
        let left = fs::read_dir(shelf.scraps()).into_iter().flatten().flatten();
        let left: Vec<_> = left.map(|entry| entry.path()).collect();
        let sweep = move || left.into_iter().chain(paths).for_each(|path| delete(&path));
        thread::Builder::new().name("sweeper".into()).spawn(sweep)?;
        Ok(Self { shelf, work })
    }

    pub fn follow(&self, committed: &Committed) {
        committed.removed.iter().for_each(|job| self.discard(&self.shelf.outputs_of(*job)));
        committed.unused_snapshots.iter().for_each(|it| self.discard(&self.shelf.snapshot(it)));
    }

    fn discard(&self, path: &Path) {
        if !path.exists() {
            return;
        }
        let name = u64::from_ne_bytes(random().unwrap_or_default());
        let scrap = self.shelf.scraps().join(format!("{name:016x}"));
        match fs::create_dir_all(self.shelf.scraps()).and_then(|()| fs::rename(path, &scrap)) {
            Ok(()) => drop(self.work.send(scrap)),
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
