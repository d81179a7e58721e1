//! Deleting the checkpoints of jobs that are removed, on a thread of its own.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
};

use ganger_spec::JobId;

use super::{checkpoints, root};
use crate::{account, pod::Places};

/// The extension that marks a folder for deletion, by this server or the next.
const DISCARDED: &str = "discarded";

pub struct Sweeper {
    log_dir: PathBuf,
    is_shared: bool,
    work: mpsc::Sender<PathBuf>,
}

impl Sweeper {
    /// Begins with what earlier servers left unfinished.
    pub fn start(log_dir: &Path, users: Option<PathBuf>) -> io::Result<Self> {
        let (work, folders) = mpsc::channel();
        let (root, is_shared) = (root(log_dir), users.is_some());
        thread::Builder::new().name("sweeper".into()).spawn(move || {
            let found = fs::read_dir(root).into_iter().flatten().flatten().map(|it| it.path());
            let unfinished = found.filter(|path| path.extension() == Some(DISCARDED.as_ref()));
            for folder in unfinished.chain(folders) {
                for (account, own) in account::with_folders(users.as_deref()) {
                    let job = folder.file_stem().unwrap_or_default();
                    let _ = account
                        .act(|| delete(&super::root(Places::of_account(&own).log_dir()).join(job)));
                }
                if let Err(error) = delete(&folder)
                    && error.kind() != io::ErrorKind::NotFound
                {
                    log::warn!("cannot delete all of {}: {error}", folder.display());
                }
            }
        })?;
        Ok(Self { log_dir: log_dir.into(), is_shared, work })
    }

    /// Costs the caller one `rename`.
    pub fn discard(&self, job: JobId) {
        let folder = checkpoints(&self.log_dir, job);
        let marked = folder.with_extension(DISCARDED);
        if self.is_shared {
            // An empty folder here stands for the one that its owner has.
            let _ = fs::create_dir_all(&folder);
        }
        let _ = match fs::rename(&folder, &marked) {
            Ok(()) => self.work.send(marked),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            // A full disk can refuse even a new name.
            Err(_) => self.work.send(folder),
        };
    }
}

/// Deletes all that it can, and follows no link. Unlike `fs::remove_dir_all`, it gets into
/// folders that are read-only, and no depth can overflow its stack.
pub fn delete(top: &Path) -> io::Result<()> {
    if !top.symlink_metadata()?.is_dir() {
        return fs::remove_file(top);
    }
    let mut folders = vec![top.to_owned()];
    let mut next = 0;
    while let Some(folder) = folders.get(next) {
        let _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            match entry.file_type() {
                Ok(kind) if kind.is_dir() => folders.push(entry.path()),
                _ => drop(fs::remove_file(entry.path())),
            }
        }
        next += 1;
    }
    // Whatever could not be deleted shows here, as a folder that is not empty.
    folders.iter().rev().map(fs::remove_dir).fold(Ok(()), Result::and)
}
