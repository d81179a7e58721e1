//! Where tasks start, and where containers find their job's files.

use std::path::{Component, Path, PathBuf};

use crate::{JobSpec, TaskSpec};

/// The folder that holds the job's files, in the containers of a task with a snapshot or outputs.
pub const WORK_FOLDER: &str = "/ganger/work";

/// The folder in which a task starts, by the kind of engine. It is `None` where an image decides.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct StartFolder {
    pub on_machine: Option<String>,
    pub on_cluster: Option<String>,
}

/// A path that may be relative to `folder`, as one that is not.
pub fn within(folder: &str, path: Option<&str>) -> String {
    let joined = Path::new(folder).join(path.unwrap_or_default());
    joined.components().collect::<PathBuf>().display().to_string()
}

impl JobSpec {
    /// Where one of its tasks starts, if the job was submitted in `folder`.
    pub fn start_folder(&self, task: &TaskSpec, folder: &str, has_snapshot: bool) -> StartFolder {
        let own = task.workdir.as_deref();
        let in_container = if has_snapshot || !task.outputs.is_empty() {
            Some(self.workdir_in_container(own))
        } else {
            task.workdir.clone()
        };
        let on_machine = if self.on_host || !task.has_image() {
            Some(within(&within(folder, self.workdir.as_deref()), own))
        } else {
            in_container.clone()
        };
        StartFolder { on_machine, on_cluster: in_container }
    }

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
