//! From a job's plan to what a keeper executes.

use ganger_engine::{AllocationId, AttemptId, Stop};
use ganger_spec::{Bytes, Env, JobId, TaskIx};
use ganger_task_env::{Identity, TASK_VARIABLE};
use serde::{Deserialize, Serialize};

use crate::child::{Check, ExecEnv, Program, StopRule};

/// What all attempts of one task share.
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
    IfItLasts,
    /// Others wait for it.
    AtOnce,
    /// As soon as it has its port, because without a probe it counts as ready from then on.
    WithAddress,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Work {
    Plain {
        program: Program,
        check: Option<Check>,
    },
    /// For a runner. The [`PodSpec`] is in JSON, because postcard cannot carry the job model.
    Pod {
        spec: String,
        /// It has work left when the grace is over: containers to kill, or outputs to keep.
        lingers: bool,
        /// Its processes are a container runtime's.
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
    /// These override the template's.
    pub env: Env,
    /// For a runner.
    pub identity: Option<Box<Identity>>,
}

impl Launch {
    pub fn task_name(&self) -> &str {
        &self.env[TASK_VARIABLE]
    }
}
