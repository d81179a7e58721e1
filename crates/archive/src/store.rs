//! Where snapshots and outputs are kept: among the logs, so that controllers share all or none.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use ganger_spec::{JobId, Name, SnapshotId, TaskIx};
use tempfile::NamedTempFile;

use crate::Root;

/// A folder of snapshots and outputs, and the names that they have in it.
///
/// An archive gets its name only once it is whole and on disk (see [`publish`]), and never changes
/// after that. So a reader needs no lock.
#[derive(Debug, Clone)]
pub struct ArchiveStore(PathBuf);

/// The attempt that left some outputs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    pub task: TaskIx,
    pub index: u32,
    pub attempt: u32,
}

impl Source {
    fn file_name(self) -> String {
        format!("{}.{}.{}.tar", self.task.0, self.index, self.attempt)
    }

    fn named(name: &str) -> Option<Self> {
        let mut numbers = name.strip_suffix(".tar")?.split('.').map(|number| number.parse().ok());
        let mut next = || numbers.next().flatten();
        Some(Self { task: TaskIx(next()?), index: next()?, attempt: next()? })
    }
}

impl ArchiveStore {
    pub fn new(log_dir: &Path) -> Self {
        Self(log_dir.into())
    }

    pub fn snapshots_of(&self, owner: &Name) -> PathBuf {
        self.0.join("snapshots").join(owner.as_str())
    }

    pub fn snapshot(&self, id: &SnapshotId) -> PathBuf {
        self.snapshots_of(&id.owner).join(format!("{}.tar.gz", id.digest))
    }

    pub fn open_snapshot(&self, id: &SnapshotId) -> io::Result<File> {
        File::open(self.snapshot(id)).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => {
                io::Error::other("the server no longer has it; submit the job again")
            }
            _ => error,
        })
    }

    /// Keeps a copy of a snapshot, unless there is one already.
    pub fn copy_snapshot(&self, id: &SnapshotId, mut archive: File) -> io::Result<()> {
        if self.snapshot(id).exists() {
            return Ok(());
        }
        fs::create_dir_all(&self.0)?;
        let mut draft = NamedTempFile::new_in(&self.0)?;
        io::copy(&mut archive, draft.as_file_mut())?;
        publish(draft, &self.snapshot(id))
    }

    pub fn outputs_of(&self, job: JobId) -> PathBuf {
        self.0.join("outputs").join(job.to_string())
    }

    pub fn outputs(&self, job: JobId, source: Source) -> PathBuf {
        self.outputs_of(job).join(source.file_name())
    }

    /// Where the items that an attempt wrote in a pod are kept. They go with the job's outputs.
    pub fn items(&self, job: JobId, source: Source) -> PathBuf {
        self.outputs(job, source).with_extension("items")
    }

    /// A file for [`publish`]. What a crash leaves of it goes with the job.
    pub fn draft_outputs(&self, job: JobId) -> io::Result<NamedTempFile> {
        fs::create_dir_all(self.outputs_of(job))?;
        NamedTempFile::new_in(self.outputs_of(job))
    }

    /// The attempts that have left outputs, in order.
    pub fn sources(&self, job: JobId) -> io::Result<Vec<Source>> {
        let mut sources = Vec::new();
        match fs::read_dir(self.outputs_of(job)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            entries => {
                for entry in entries? {
                    sources.extend(entry?.file_name().to_str().and_then(Source::named));
                }
            }
        }
        sources.sort();
        Ok(sources)
    }

    /// Opens one attempt's outputs. The task's account may own the folder, so no link is followed.
    pub fn open_outputs(&self, job: JobId, source: Source) -> io::Result<File> {
        Root::open(&self.outputs_of(job))?.file(source.file_name().as_ref())
    }

    /// The folder for files that are being uploaded or deleted. A new leader empties it.
    pub fn temporary_folder(&self) -> PathBuf {
        self.0.join("scraps")
    }
}

/// Gives a finished file its name, durably.
pub fn publish(draft: NamedTempFile, path: &Path) -> io::Result<()> {
    draft.as_file().sync_all()?;
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    draft.persist(path)?;
    // This reaches as far up as folders may have been made for the file.
    for folder in path.ancestors().skip(1).take(3) {
        File::open(folder)?.sync_all()?;
    }
    Ok(())
}
