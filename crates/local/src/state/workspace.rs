//! Where a job's working folder and archives lie, and restoring its snapshot there.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use ganger_archive::{ArchiveStore, Stamps, snapshot};
use ganger_engine::RunAs;
use ganger_linux::BootId;
use ganger_spec::JobId;

use super::dirs::{StateDirs, checkpoints};

/// The [`job_path`] at which a job of a shared server has its snapshot and outputs.
pub const ARCHIVES_FOLDER: &str = "shelf";

/// A path of Ganger's own among a job's checkpoint folders, which is deleted with them. No task's
/// name has an `@`, so it is no replica's.
pub fn job_path(dirs: &StateDirs, job: JobId, name: &str) -> PathBuf {
    checkpoints(dirs.log_dir(), job).join(format!("@{name}"))
}

/// Where a job of a shared server has its copy of the snapshot, and its outputs. Only that
/// account's rights may be used there.
pub fn archives_of_account(run_as: &RunAs, job: JobId) -> ArchiveStore {
    ArchiveStore::new(&job_path(
        &StateDirs::of_account(run_as.folder.as_ref()),
        job,
        ARCHIVES_FOLDER,
    ))
}

/// Makes the snapshot's files what they were, in the working folder that lies in `of_job`.
pub fn restore_snapshot(archive: File, of_job: &Path, for_any_user: bool) -> io::Result<()> {
    // The files are not synced, so what was known before a reboot says nothing of them.
    let path = of_job.join("@work.stamps");
    let boot = BootId::current()?;
    let stored = fs::read(&path)
        .ok()
        .and_then(|bytes| postcard::from_bytes::<(BootId, Stamps)>(&bytes).ok());
    let known = match stored {
        Some((stamped_in, stamps)) if stamped_in == boot => Some(stamps),
        _ => None,
    };
    if let Some(now) = snapshot::restore(archive, &of_job.join("@work"), known, for_any_user)? {
        // A container's root may have written the previous file.
        let _ = fs::remove_file(&path);
        fs::write(path, postcard::to_stdvec(&(boot, now)).map_err(io::Error::other)?)?;
    }
    Ok(())
}
