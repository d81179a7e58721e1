//! What a keeper is told in order to start an attempt.

use ganger_engine::{AllocationId, AttemptId, Stop};
use ganger_spec::{Bytes, Env, JobId, TaskIx};
use ganger_task_env::{Identity, TASK_VARIABLE};
use serde::{Deserialize, Serialize};

use crate::child::{Check, ExecEnv, Program, StopRule};

/// What the attempts of one task share, as long as their replicas have parameters of the same
/// names. It is sent once for a run of starts, which keeps a start small.
#[derive(Debug, Serialize, Deserialize)]
pub struct Template {
    pub job: JobId,
    pub task: TaskIx,
    pub exec_env: ExecEnv,
    pub work: Work,
    pub memory: Option<Bytes>,
    pub log_limit: Option<Bytes>,
    /// How much the job's owner may keep on a shared server.
    pub disk_quota: Option<Bytes>,
    /// The task's folder on the host. That of a job with a snapshot is among its checkpoints.
    pub workdir: String,
    /// How to stop the task when no order says how.
    pub stop: Stop,
    pub stop_rule: StopRule,
    pub report_start: ReportStart,
    pub run_as: Option<ganger_engine::RunAs>,
    pub snapshot: Option<ganger_spec::SnapshotId>,
    pub settings: Option<ganger_engine::ProcessSettings>,
}

/// When an attempt's start is reported.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum ReportStart {
    /// After a few milliseconds, so that a short attempt costs the server one commit.
    IfItLasts,
    /// At once, because other tasks wait for the attempt.
    AtOnce,
    /// As soon as the attempt has its port, because without a probe it counts as ready from then
    /// on.
    WithAddress,
}

/// What a keeper starts as an attempt's main process.
#[derive(Debug, Serialize, Deserialize)]
pub enum Work {
    /// The task's own program, with its readiness probe.
    Plain { program: Program, check: Option<Check> },
    /// A runner, for the pod that `spec` describes.
    Pod {
        /// A [`PodSpec`](crate::pod::PodSpec) in JSON, because postcard cannot carry the job model.
        spec: String,
        /// Whether the runner has work left when the grace is over: containers to kill, or outputs
        /// or items to keep.
        lingers: bool,
        /// Whether the pod's processes are a container runtime's.
        contained: bool,
    },
}

/// What sets one attempt apart from its template.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Launch {
    pub attempt: AttemptId,
    pub allocation: AllocationId,
    pub index: u32,
    pub number: u32,
    /// The attempt's own variables, which override the template's.
    pub env: Env,
    /// Set for a pod, whose runner replaces references with it.
    pub identity: Option<Box<Identity>>,
}

impl Launch {
    pub fn task_name(&self) -> &str {
        &self.env[TASK_VARIABLE]
    }
}
