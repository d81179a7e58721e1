//! Keeping output from being dropped before an attached `ganger run` has had it.
//!
//! The server makes a file beside the log when such a job is submitted. While the client is
//! connected, the server holds a lock on the file, and writes into it how far the log has been sent.
//! Writers drop nothing beyond that offset. They need no server for this, so a client that
//! reconnects after a restart finds its output still there.
//!
//! A client follows only so many jobs at once. While it is connected to any job of a submission, the
//! server also locks that submission's byte of a common file, and the others keep all their output.

use std::{
    fs::{self, File},
    io,
    ops::Range,
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use ganger_linux::lock;
use ganger_spec::JobId;

/// How long a writer waits for a client that is not connected, before it counts as gone.
pub(super) const RECONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Nothing before this offset is ever dropped, so a client's progress up to it is not noted.
const FIRST_NOTED: u64 = 4 << 10;
const OFFSET_BYTES: Range<u64> = 0..8;

/// The first job of the submission, if that has several.
const SUBMISSION_BYTES: Range<u64> = 8..16;

fn common_path(log: &Path) -> PathBuf {
    log.with_file_name("readers.lock")
}

fn read_number(file: &File, place: Range<u64>) -> u64 {
    let mut bytes = [0; 8];
    file.read_exact_at(&mut bytes, place.start).map_or(0, |()| u64::from_le_bytes(bytes))
}

/// The common file, and the submission's place in it.
fn submission_lock(log: &Path, reader_file: &File) -> Option<(File, Range<u64>)> {
    let first_job = Some(read_number(reader_file, SUBMISSION_BYTES)).filter(|id| *id != 0)?;
    let common = File::options()
        .read(true)
        .append(true)
        .create(true)
        .mode(0o600)
        .open(common_path(log))
        .ok()?;
    Some((common, first_job..first_job + 1))
}

pub(super) fn path(log: &Path) -> PathBuf {
    log.with_extension("reader")
}

/// The server's record that a client is reading the log. Dropping it means that the client is disconnected, and may come back.
#[derive(Debug)]
pub struct Attachment {
    file: File,
    path: PathBuf,
    /// This file is open only for its lock.
    _submission: Option<File>,
}

impl Attachment {
    /// Says that a client is about to attach to the log. Call it before the job's first start.
    ///
    /// `submission` has all the jobs that the client will follow.
    pub fn expect(log: &Path, submission: &[JobId]) -> io::Result<()> {
        let file =
            File::options().write(true).create(true).truncate(true).mode(0o600).open(path(log))?;
        if let [first, _, ..] = submission {
            file.write_all_at(&first.0.to_le_bytes(), SUBMISSION_BYTES.start)?;
        }
        Ok(())
    }

    /// Returns `None` if no client is expected, or the one that was has counted as gone.
    pub fn connect(log: &Path) -> Option<Self> {
        let path = path(log);
        let file = File::options().read(true).write(true).open(&path).ok()?;
        lock::share(&file, OFFSET_BYTES).ok()?;
        let _submission = submission_lock(log, &file)
            .and_then(|(common, place)| lock::share(&common, place).ok().map(|()| common));
        Some(Self { file, path, _submission })
    }

    /// Notes that the log has been sent up to `offset`.
    pub fn advance(&self, offset: u64) {
        if offset >= FIRST_NOTED && self.file.write_all_at(&offset.to_le_bytes(), 0).is_err() {
            // The job must not wait for progress that cannot be noted.
            self.detach();
        }
    }

    /// Says that the client needs nothing more.
    pub fn detach(&self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// What a writer can learn of the attached client.
#[derive(Debug, Default)]
pub(super) struct AttachedReader {
    disconnected_since: Option<Instant>,
}

impl AttachedReader {
    /// Returns `None` if there is no client to keep output for.
    pub fn look(&mut self, log: &Path, now: Instant) -> Option<Client> {
        let file = File::open(path(log)).ok()?;
        let is_held = |file: &File, place| lock::is_held_by_others(file, place).unwrap_or(false);
        if is_held(&file, OFFSET_BYTES) {
            self.disconnected_since = None;
        } else if submission_lock(log, &file).is_some_and(|(common, place)| is_held(&common, place))
        {
            self.disconnected_since = None;
            return Some(Client::Elsewhere);
        } else if now >= *self.disconnected_since.get_or_insert(now) + RECONNECT_TIMEOUT {
            let _ = fs::remove_file(path(log));
            return None;
        }
        Some(Client::At(read_number(&file, OFFSET_BYTES)))
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Client {
    /// The client has read up to this offset.
    At(u64),
    /// The client follows other jobs of the submission. Those may be waiting for this job's room, so this
    /// one must not wait for the client.
    Elsewhere,
}
