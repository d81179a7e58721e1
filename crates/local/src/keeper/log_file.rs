//! The plain file to which a task's `log` has its output copied.

use std::{
    cell::Cell,
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    rc::Rc,
};

use ganger_engine::Umask;
use ganger_linux::Account;
use rustix::{fs::Mode, process::umask};

/// A file that the keeper appends an attempt's output to, as the job's owner.
///
/// The writes have the owner's rights too. With root's they would pass over the owner's disk quota.
pub struct LogFile {
    pub path: PathBuf,
    file: File,
    device: u64,
    /// The job's owner, on a shared server.
    account: Option<Account>,
    copied: Rc<Cell<Copied>>,
}

/// How much a keeper has written to such files for its present job, and the file system of the
/// latest. The disk guard cannot tell that from the work of the job's processes.
#[derive(Debug, Clone, Copy, Default)]
pub struct Copied {
    pub bytes: u64,
    pub device: u64,
}

impl LogFile {
    /// Opens the file, and makes it and its folders if need be.
    pub fn open(
        path: &Path,
        account: Option<Account>,
        Umask(mask): Umask,
        copied: Rc<Cell<Copied>>,
    ) -> io::Result<Self> {
        // A keeper has one thread, so nothing else is made under this umask.
        let own_mask = umask(Mode::from_raw_mode(mask));
        let file = act(account.as_ref(), || open_to_append(path));
        umask(own_mask);
        let file = file?;
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a plain file"));
        }
        Ok(Self { path: path.into(), file, device: metadata.dev(), account, copied })
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let total = self.copied.get().bytes + bytes.len() as u64;
        self.copied.set(Copied { bytes: total, device: self.device });
        act(self.account.as_ref(), || self.file.write_all(bytes))
    }
}

fn act<T>(account: Option<&Account>, work: impl FnOnce() -> T) -> T {
    match account {
        Some(account) => account.act(work),
        None => work(),
    }
}

fn open_to_append(path: &Path) -> io::Result<File> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    // Opening a FIFO must not hold the keeper up, nor a terminal become the keeper's.
    let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
    File::options().append(true).create(true).custom_flags(flags).open(path)
}
