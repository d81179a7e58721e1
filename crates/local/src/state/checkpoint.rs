//! The folders in which replicas keep what must outlive an attempt.
//!
//! Most replicas leave theirs empty. Such a folder is renamed for the next replica, which costs a
//! fraction of removing one and making another.

use std::{
    fs::{self, DirBuilder},
    io::{self, ErrorKind},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};

use ganger_spec::TaskIx;
use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::keeper_id::KeeperId;

const PRIVATE: u32 = 0o700;
/// A file's name has at most 255 bytes, and the index needs up to 11 of them.
const LONGEST_TASK_NAME: usize = 244;
/// How often to make a job's folder, which its other keepers remove whenever it is empty.
const TRIES: usize = 100;

/// The checkpoint folder that a keeper is using. A folder with anything in it is never removed or
/// given to another replica.
#[derive(Default)]
pub struct CheckpointFolder {
    job: Option<PathBuf>,
    replica: Option<PathBuf>,
}

impl CheckpointFolder {
    /// Provides the folder `name` in `job`, and gives up the one that was in use.
    pub fn take(&mut self, job: PathBuf, name: &str) -> io::Result<&Path> {
        if self.job.as_ref() != Some(&job) {
            self.leave_job();
        }
        let replica = self.job.insert(job).join(name);
        if !self.replica.as_deref().is_some_and(|last| rename_if_unused(last, &replica)) {
            self.leave_replica();
            make(&replica)?;
        }
        Ok(self.replica.insert(replica))
    }

    /// Like [`Self::leave_replica`], but an empty folder is kept under a name of the keeper's own.
    pub fn set_aside(&mut self, keeper: KeeperId) {
        let Some(replica) = &self.replica else { return };
        let spare = replica.with_file_name(format!("@spare-{keeper}"));
        if rename_if_unused(replica, &spare) {
            self.replica = Some(spare);
        } else {
            self.leave_replica();
        }
    }

    /// Removes the replica's folder if it is empty. This or `take` must come before the attempt's
    /// end is told, or the folder could vanish from under the replica's next attempt.
    pub fn leave_replica(&mut self) {
        if let Some(folder) = self.replica.take() {
            let _ = fs::remove_dir(folder);
        }
    }

    /// Removes the job's folder too, if no other replica has one.
    pub fn leave_job(&mut self) {
        self.leave_replica();
        if let Some(folder) = self.job.take() {
            let _ = fs::remove_dir(folder);
        }
    }
}

/// The name of a replica's folder within its job's.
pub fn checkpoint_name(task: TaskIx, task_name: &str, index: u32) -> String {
    match task_name.len() {
        ..=LONGEST_TASK_NAME => format!("{task_name}.{index}"),
        _ => format!("@{}.{index}", task.0),
    }
}

/// Renames an unused folder, and says whether that worked.
fn rename_if_unused(folder: &Path, to: &Path) -> bool {
    is_untouched(folder) && renameat_with(CWD, folder, CWD, to, RenameFlags::NOREPLACE).is_ok()
}

fn is_untouched(folder: &Path) -> bool {
    folder.symlink_metadata().is_ok_and(|found| found.mode() == libc::S_IFDIR | PRIVATE)
        && folder.read_dir().is_ok_and(|mut entries| entries.next().is_none())
}

/// Succeeds too if an earlier attempt left the folder.
fn make(folder: &Path) -> io::Result<()> {
    let once = || DirBuilder::new().recursive(true).mode(PRIVATE).create(folder);
    for _ in 1..TRIES {
        match once() {
            // Another keeper has removed or made the job's folder meanwhile.
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::AlreadyExists) => {}
            outcome => return outcome,
        }
    }
    once()
}
