//! How much each account of a shared server keeps there.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use ganger_archive::ArchiveStore;
use ganger_engine::{RunAs, log};
use ganger_linux::{
    disk::{Walk, allocated},
    make_private,
};
use ganger_spec::{Bytes, JobId, Name};
use serde::{Deserialize, Serialize};

/// A measurement is used again for this many times as long as it took, which bounds the share of
/// a CPU that measuring one account can take.
const REUSE_FACTOR: u32 = 20;

/// Measures what one account keeps on the server: its own folder, with checkpoints, working
/// folders, volumes and outputs, and its snapshots and logs.
///
/// Logs are root's, so each is noted under the account by an empty file named for its job. The
/// last measurement lies beside those, for the server and all keepers to share.
pub struct QuotaMeter<'a> {
    owner: &'a RunAs,
    log_dir: &'a Path,
    notes: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Measurement {
    bytes: u64,
    good_for: Duration,
}

impl<'a> QuotaMeter<'a> {
    pub fn new(owner: &'a RunAs, run_dir: &Path, log_dir: &'a Path) -> Self {
        Self { owner, log_dir, notes: run_dir.join("usage").join(owner.uid.to_string()) }
    }

    /// Counts the job's log, if it has one, for as long as that exists.
    pub fn count_log(&self, job: JobId) -> io::Result<()> {
        let note = self.notes.join(job.to_string());
        if !note.exists() && log::path(self.log_dir, job).exists() {
            make_private(&self.notes)?;
            File::create(note)?;
        }
        Ok(())
    }

    /// The bytes that the account keeps. Measuring may take long, and needs root.
    pub fn used(&self) -> io::Result<Bytes> {
        let path = self.notes.join("measurement");
        if let Some(bytes) = recent_measurement(&path) {
            return Ok(Bytes(bytes));
        }
        let began = Instant::now();
        let bytes = self.measure()?;
        let measurement = Measurement { bytes, good_for: began.elapsed() * REUSE_FACTOR };
        // Without the note, the next caller only has to measure again.
        let _ = make_private(&self.notes)
            .and_then(|_| fs::write(&path, serde_json::to_vec(&measurement)?));
        Ok(Bytes(bytes))
    }

    fn measure(&self) -> io::Result<u64> {
        // As root, or the account could hide files by closing their folder.
        let mut bytes = Walk::WHOLE.size(self.owner.folder.as_ref());
        let snapshots =
            ArchiveStore::new(self.log_dir).snapshots_of(&Name::resembling(&self.owner.name));
        bytes += Walk::WHOLE.size(&snapshots);
        for note in fs::read_dir(&self.notes).into_iter().flatten().flatten() {
            let Some(job) = note.file_name().to_str().and_then(|name| name.parse().ok()) else {
                continue;
            };
            match fs::metadata(log::path(self.log_dir, job)) {
                Ok(log) => bytes += allocated(&log),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    let _ = fs::remove_file(note.path());
                }
                Err(error) => return Err(error),
            }
        }
        Ok(bytes)
    }
}

fn recent_measurement(path: &Path) -> Option<u64> {
    let age = fs::metadata(path).ok()?.modified().ok()?.elapsed().ok()?;
    let measurement: Measurement = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
    (age < measurement.good_for).then_some(measurement.bytes)
}
