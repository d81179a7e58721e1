//! The files that a runner moves for its task: a snapshot in, and outputs out.

use std::path::PathBuf;

use ganger_engine::Start;
use ganger_spec::SnapshotId;
use serde::{Deserialize, Serialize};

use crate::variables::inherited;

/// The snapshot that a task needs, and the outputs that it leaves.
#[derive(Debug, Serialize, Deserialize)]
pub struct Transfers {
    pub snapshot: Option<SnapshotId>,
    pub outputs: Vec<String>,
    pub job_workdir: Option<String>,
    pub task_workdir: Option<String>,
    /// What `outputs` are relative to in a container.
    pub base: PathBuf,
    /// What outputs that begin with `~` are relative to, on the host.
    #[serde(default)]
    pub home: PathBuf,
    pub has_containers: bool,
    /// Whether the runner is another account than the server, and so has no way to the server's
    /// archives.
    pub has_own_archives: bool,
}

impl Transfers {
    /// Returns `None` for a task that has neither.
    pub fn of(start: &Start) -> Option<Self> {
        if !start.has_files_to_move() {
            return None;
        }
        let submission = &start.plan.submission;
        let task = start.plan.task(start.task);
        Some(Self {
            snapshot: submission.snapshot.clone(),
            outputs: task.outputs.clone(),
            job_workdir: submission.spec.workdir.clone(),
            task_workdir: task.workdir.clone(),
            base: submission.spec.outputs_base(task.workdir.as_deref()),
            home: inherited(submission).remove("HOME").unwrap_or_default().into(),
            has_containers: submission.runtime.is_some(),
            has_own_archives: submission.run_as.is_some(),
        })
    }
}
