//! Folders in which replicas keep what must outlive an attempt.

mod lease;
mod sweeper;

use std::path::{Path, PathBuf};

use ganger_spec::JobId;

pub use self::{
    lease::{Lease, folder_name},
    sweeper::Sweeper,
};

pub const VARIABLE: &str = "GANGER_CHECKPOINT_DIR";

/// The folder that holds those of a job's replicas. It exists only while one of them does.
pub fn checkpoints(log_dir: impl AsRef<Path>, job: JobId) -> PathBuf {
    root(log_dir.as_ref()).join(job.to_string())
}

fn root(log_dir: &Path) -> PathBuf {
    log_dir.with_file_name("checkpoints")
}
