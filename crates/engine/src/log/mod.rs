//! A job's output: one file of frames, to which all of its keepers append.
//!
//! A crash or a full disk can leave part of a frame anywhere in the file, so frames are
//! checksummed and readers search for the next whole one.
//!
//! A log that outgrows its [`Limit`] loses frames from its middle to holes, so that no offset ever
//! changes its meaning. Two small files can lie beside it: one says whose frames were dropped
//! (`gaps`), and one how far an attached client has read (`attachment`).

mod attachment;
mod format;
mod gaps;
mod limit;
mod overflow;
mod reader;
mod restore;
#[cfg(test)]
mod tests;
mod trim;
mod writer;

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

pub use attachment::Attachment;
pub use format::{MAX_PAYLOAD, Source};
use ganger_core::Date;
use ganger_spec::{JobId, TaskIx};
pub use limit::Limit;
pub use reader::Reader;
pub use writer::{TAIL_GUESS, Writer, length};

/// Where a job's log is. The file does not exist until the job has written something.
pub fn path(log_dir: impl AsRef<Path>, job: JobId) -> PathBuf {
    log_dir.as_ref().join(format!("{job}.log"))
}

/// Deletes a job's log and what lies beside it. Returns the log, whose blocks are freed only when
/// that is closed.
pub fn remove(log_dir: &Path, job: JobId) -> Option<File> {
    let log = path(log_dir, job);
    let file = File::open(&log).ok();
    for path in [attachment::path(&log), gaps::draft_path(&log), gaps::path(&log), log] {
        let _ = fs::remove_file(path);
    }
    file
}

/// Puts a job's log on the disk, with its entry in the folder. It may block for long.
pub fn sync(log_dir: &Path, job: JobId) -> io::Result<()> {
    match File::open(path(log_dir, job)) {
        Ok(log) => log.sync_all()?,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        Err(error) => return Err(error),
    }
    match File::open(log_dir)?.sync_all() {
        // fsync(2) gives EINVAL where the file system has no way to sync a folder.
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
        outcome => outcome,
    }
}

/// Which of a task's two outputs a frame came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// A piece of one attempt's output. It may begin or end in the middle of a line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Frame {
    pub task: TaskIx,
    pub index: u32,
    /// The attempt's number, from 1.
    pub attempt: u32,
    pub stream: Stream,
    /// When the output was written. Notices have no date, and nor have frames of release 0.1.0.
    pub at: Option<Date>,
    /// Where the frame begins in the file.
    pub offset: u64,
    /// Where it ends.
    pub next: u64,
    pub bytes: Vec<u8>,
}
