//! The part of a job that never changes.

use ganger_spec::{Condition, Env, Graph, JobSpec, Name, Role, TaskIx, TaskSpec};
use serde::{Deserialize, Serialize};

/// A valid job, with what was captured from its submitter.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Submission {
    pub spec: JobSpec,
    /// The submitter's folder, an absolute path.
    pub folder: String,
    /// The submitter's environment; empty if capture is off. It appears in no reply.
    pub captured: Env,
}

/// A submission and what follows from it. Building one takes time in proportion to the job, so
/// it is done before the core sees it.
#[derive(Debug)]
pub struct Plan {
    pub submission: Submission,
    pub graph: Graph,
}

impl Plan {
    pub fn new(submission: Submission) -> Self {
        Self { graph: Graph::of(&submission.spec), submission }
    }

    pub fn spec(&self) -> &JobSpec {
        &self.submission.spec
    }

    pub fn task(&self, task: TaskIx) -> &TaskSpec {
        &self.spec().tasks[task.at()]
    }

    pub fn task_name(&self, task: TaskIx) -> &Name {
        self.spec().tasks.get_index(task.at()).expect("a task of this job").0
    }

    pub fn find_task(&self, name: &Name) -> Option<TaskIx> {
        self.spec().tasks.get_index_of(name).map(|position| TaskIx(position as u32))
    }

    pub fn tasks(&self) -> impl Iterator<Item = TaskIx> + use<> {
        (0..self.spec().tasks.len() as u32).map(TaskIx)
    }

    /// Whether the task holds its room while others run: a sidecar, or one that others wait for
    /// to be started or ready.
    pub fn is_server(&self, task: TaskIx) -> bool {
        self.task(task).role() == Role::Sidecar
            || self.graph.dependants(task).iter().any(|edge| edge.condition.runs_alongside())
    }

    pub(crate) fn readiness_is_awaited(&self, task: TaskIx) -> bool {
        self.task(task).ready.is_some()
            && self.graph.dependants(task).iter().any(|edge| edge.condition == Condition::Ready)
    }
}
