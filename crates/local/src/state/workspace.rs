//! Where a job's working folder and archives lie, and restoring its snapshot there.

use std::{
    fs::{self, File},
    io::{self},
    path::{Path, PathBuf},
};

use ganger_archive::{Shelf, Stamps, snapshot};
use ganger_engine::RunAs;
use ganger_linux::BootId;
use ganger_spec::JobId;

use super::dirs::{StateDirs, checkpoints};

pub const ARCHIVES_FOLDER: &str = "shelf";

/// No task's name has an `@`, so these are no replica's checkpoints. They go with the job.
pub fn job_path(dirs: &StateDirs, job: JobId, name: &str) -> PathBuf {
    checkpoints(dirs.log_dir(), job).join(format!("@{name}"))
}

/// Where a job of a shared server has its copy of the snapshot, and its outputs. Only that
/// account's rights may be used there.
pub fn shelf_of_account(run_as: &RunAs, job: JobId) -> Shelf {
    Shelf::new(&job_path(&StateDirs::of_account(run_as.folder.as_ref()), job, ARCHIVES_FOLDER))
}

/// Makes the snapshot's files what they were, in the working folder that lies in `of_job`.
pub fn restore_snapshot(archive: File, of_job: &Path, for_any_user: bool) -> io::Result<()> {
    // The files are not synced, so what was known before a reboot says nothing of them.
    let (path, boot) = (of_job.join("@work.stamps"), BootId::current()?);
    let known = fs::read(&path).ok().and_then(|it| postcard::from_bytes(&it).ok());
    let known = known.and_then(|(then, stamps): (BootId, Stamps)| (then == boot).then_some(stamps));
    if let Some(now) = snapshot::restore(archive, &of_job.join("@work"), known, for_any_user)? {
        // A container's root may have written the last.
        let _ = fs::remove_file(&path);
        fs::write(path, postcard::to_stdvec(&(boot, now)).map_err(io::Error::other)?)?;
    }
    Ok(())
}
