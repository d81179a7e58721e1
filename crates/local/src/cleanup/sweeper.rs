//! Deleting the checkpoints of jobs that are removed, on a thread of its own.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
    time::Duration,
};

use ganger_archive::delete;
use ganger_linux::account;
use ganger_spec::JobId;

use super::delete::{delete_as_account, delete_folder};
use crate::state::{StateDirs, checkpoints, checkpoints_root};

/// The extension that marks a folder for deletion, by this server or the next.
const DISCARDED: &str = "discarded";
const SHORTAGE_RETRY: Duration = Duration::from_secs(1);

/// Deletes the folders of removed jobs in the background. A folder is marked by its name first, so
/// the next server finishes what this one does not.
pub struct Sweeper {
    log_dir: PathBuf,
    is_shared: bool,
    work: mpsc::Sender<PathBuf>,
}

impl Sweeper {
    /// Starts the thread, which begins with what earlier servers left unfinished.
    pub fn start(dirs: StateDirs) -> io::Result<Self> {
        let (work, folders) = mpsc::channel();
        let log_dir = dirs.log_dir().to_owned();
        let root = checkpoints_root(&log_dir);
        let is_shared = dirs.users.is_some();
        thread::Builder::new().name("sweeper".into()).spawn(move || {
            let found =
                fs::read_dir(root).into_iter().flatten().flatten().map(|entry| entry.path());
            let unfinished = found.filter(|path| path.extension() == Some(DISCARDED.as_ref()));
            for folder in unfinished.chain(folders) {
                sweep(&folder, &dirs);
            }
        })?;
        Ok(Self { log_dir, is_shared, work })
    }

    /// Has the job's folder deleted, at the cost of one `rename` to the caller.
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

/// Deletes a job's folder, and first those that accounts have for that job.
fn sweep(folder: &Path, dirs: &StateDirs) {
    let job = folder.file_stem().unwrap_or_default();
    let mut is_done = true;
    for (account, own) in account::with_folders(dirs.users.as_deref()) {
        let theirs = checkpoints_root(StateDirs::of_account(&own).log_dir()).join(job);
        is_done &= delete_with_retries(&theirs, || match account.act(|| delete(&theirs)) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                delete_as_account(&account, &own, &theirs)
            }
            outcome => outcome,
        });
    }
    // Otherwise the folder stays as a mark, so that the next server tries again.
    if is_done {
        delete_with_retries(folder, || delete_folder(dirs, folder));
    }
}

/// Waits out a shortage of descriptors, which would defeat any other deletion too. Says whether
/// the folder is gone.
fn delete_with_retries(folder: &Path, delete: impl Fn() -> io::Result<()>) -> bool {
    while let Err(error) = delete() {
        match error.raw_os_error() {
            Some(libc::ENOENT) => break,
            Some(libc::EMFILE | libc::ENFILE) => thread::sleep(SHORTAGE_RETRY),
            _ => {
                tracing::warn!("cannot delete all of {}: {error}", folder.display());
                return false;
            }
        }
    }
    true
}
