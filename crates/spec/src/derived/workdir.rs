//! Where containers find their job's files.

use std::path::{Component, Path, PathBuf};

use crate::JobSpec;

/// The folder that holds the job's files, in the containers of a task with a snapshot or outputs.
pub const WORK_FOLDER: &str = "/ganger/work";

impl JobSpec {
    /// Where a container that has the [`WORK_FOLDER`] starts, given its own `workdir`.
    pub fn workdir_in_container(&self, own: Option<&str>) -> String {
        let folders = [Some(WORK_FOLDER), self.workdir.as_deref(), own];
        let path: PathBuf = folders.into_iter().flatten().collect();
        path.components().collect::<PathBuf>().display().to_string()
    }

    /// What such a container's `outputs` are relative to, within the [`WORK_FOLDER`]: its working
    /// folder if that lies there, and otherwise the top.
    pub fn outputs_base(&self, own: Option<&str>) -> PathBuf {
        let workdir = self.workdir_in_container(own);
        match Path::new(&workdir).strip_prefix(WORK_FOLDER) {
            Ok(within) if within.components().all(|part| part != Component::ParentDir) => {
                within.into()
            }
            _ => PathBuf::new(),
        }
    }
}
