//! Keeping output from being dropped before an attached `ganger run` has had it.
//!
//! The server makes a file beside the log when such a job is submitted. While the client is
//! connected, the server holds a lock on the file, and writes into it how far the log has been sent.
//! Writers drop nothing beyond that offset. They need no server for this, so a client that
//! reconnects after a restart finds its output still there.

use std::{
    fs::{self, File},
    io,
    ops::Range,
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use crate::sys::lock;

/// How long a writer waits for a client that is not connected, before it counts as gone.
pub(super) const RECONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Nothing before this offset is ever dropped, so a client's progress up to it is not noted.
const FIRST_NOTED: u64 = 4 << 10;
const OFFSET_BYTES: Range<u64> = 0..8;

pub(super) fn path(log: &Path) -> PathBuf {
    log.with_extension("reader")
}

/// The server's side. Dropping it means that the client is disconnected, and may come back.
#[derive(Debug)]
pub struct Attachment {
    file: File,
    path: PathBuf,
}

impl Attachment {
    /// Says that a client is about to attach to the log. It comes before the job's first start.
    pub fn expect(log: &Path) -> io::Result<()> {
        File::options().append(true).create(true).mode(0o600).open(path(log)).map(drop)
    }

    /// `None` if no client is expected, or the one that was has counted as gone.
    pub fn connect(log: &Path) -> Option<Self> {
        let path = path(log);
        let file = File::options().read(true).write(true).open(&path).ok()?;
        lock::share(&file, OFFSET_BYTES).ok()?;
        Some(Self { file, path })
    }

    /// Notes that the log has been sent up to `offset`.
    pub fn advance(&self, offset: u64) {
        if offset >= FIRST_NOTED && self.file.write_all_at(&offset.to_le_bytes(), 0).is_err() {
            // The job must not wait for progress that cannot be noted.
            self.detach();
        }
    }

    /// For when the client needs nothing more.
    pub fn detach(&self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// A writer's side.
#[derive(Debug, Default)]
pub(super) struct AttachedReader {
    disconnected_since: Option<Instant>,
}

impl AttachedReader {
    /// How far the client has read, or `None` if there is none to wait for.
    pub fn offset(&mut self, log: &Path, now: Instant) -> Option<u64> {
        let file = File::open(path(log)).ok()?;
        if lock::is_held_by_others(&file, OFFSET_BYTES).unwrap_or(false) {
            self.disconnected_since = None;
        } else if now >= *self.disconnected_since.get_or_insert(now) + RECONNECT_TIMEOUT {
            let _ = fs::remove_file(path(log));
            return None;
        }
        let mut offset = [0; 8];
        Some(file.read_exact_at(&mut offset, 0).map_or(0, |()| u64::from_le_bytes(offset)))
    }
}
