//! Where snapshots and outputs are kept: among the logs, so that controllers share all or none.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use ganger_spec::{JobId, Name, SnapshotId, TaskIx};
use tempfile::NamedTempFile;

use crate::Root;

#[derive(Debug, Clone)]
pub struct Shelf(PathBuf);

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
        let mut numbers = name.strip_suffix(".tar")?.split('.').map(|it| it.parse().ok());
        let mut next = || numbers.next().flatten();
        Some(Self { task: TaskIx(next()?), index: next()?, attempt: next()? })
    }
}

impl Shelf {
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

    /// Unless it has the snapshot already.
    pub fn take_copy(&self, id: &SnapshotId, mut archive: File) -> io::Result<()> {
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

    /// The task's side writes that folder, so no link in it is followed.
    pub fn open_outputs(&self, job: JobId, source: Source) -> io::Result<File> {
        Root::open(&self.outputs_of(job))?.file(source.file_name().as_ref())
    }

    /// For what is on its way in or out. A new leader empties it.
    pub fn scraps(&self) -> PathBuf {
        self.0.join("scraps")
    }
}

/// Gives a finished file its name, durably.
pub fn publish(draft: NamedTempFile, path: &Path) -> io::Result<()> {
    draft.as_file().sync_all()?;
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    draft.persist(path)?;
    // As far up as folders may have been made for it.
    path.ancestors().skip(1).take(3).try_for_each(|folder| File::open(folder)?.sync_all())
}
