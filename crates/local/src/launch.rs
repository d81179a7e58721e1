//! From a job's plan to what a keeper executes.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use ganger_engine::{AllocationId, AttemptId, Quotas, Start, Stop, Submission};
use ganger_linux::DEFAULT_PATH;
use ganger_spec::{Bytes, Command, Env, JobId, Port, Probe, Shell, TaskIx};
use ganger_task_env::{Identity, TASK_VARIABLE};
use serde::{Deserialize, Serialize};

use crate::{
    checkpoint,
    gpu::{self, Devices},
    keeper::{Setting, StopRule},
    pod::{Blueprint, Roster, needs_runner},
};

/// Holds the keeper's id, by which its processes can be recognised after its death.
pub const MARKER_VARIABLE: &str = "GANGER_KEEPER";

/// Whether the variable describes one attempt, so that another must not inherit it.
pub fn is_attempt_variable(name: &str) -> bool {
    matches!(
        name,
        crate::session::DOOR_VARIABLE
            | checkpoint::VARIABLE
            | MARKER_VARIABLE
            | gpu::GPU_VARIABLE
            | gpu::ORDER_VARIABLE
            | gpu::UUIDS_VARIABLE
            | "NVIDIA_VISIBLE_DEVICES"
            | "HIP_VISIBLE_DEVICES"
            | "ROCR_VISIBLE_DEVICES"
            | "GPU_DEVICE_ORDINAL"
            | "ZE_AFFINITY_MASK"
    ) || ganger_task_env::is_own_variable(name)
}

/// Leaves of a submitter's environment what a job may inherit.
pub fn forget_attempt(env: &mut Env) {
    ganger_task_env::forget_task(env);
    env.retain(|name, _| !is_attempt_variable(name));
}

/// What all attempts of one task share.
#[derive(Debug, Serialize, Deserialize)]
pub struct Template {
    pub job: JobId,
    pub task: TaskIx,
    pub setting: Setting,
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
    pub announce: Announce,
    pub run_as: Option<ganger_engine::RunAs>,
    pub snapshot: Option<ganger_spec::SnapshotId>,
    pub settings: Option<ganger_engine::ProcessSettings>,
}

/// When an attempt's start is reported.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Announce {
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
    /// For a runner. The [`Blueprint`] is in JSON, because postcard cannot carry the job model.
    Pod {
        blueprint: String,
        /// It has work left when the grace is over: containers to kill, or outputs to keep.
        lingers: bool,
        /// Its processes are a container runtime's.
        contained: bool,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Program {
    Script {
        shell: Option<String>,
        text: String,
    },
    /// `$(NAME)` in them is yet to be replaced.
    Words(Vec<String>),
    Exact(Vec<String>),
}

/// A readiness or liveness probe.
#[derive(Debug, Serialize, Deserialize)]
pub enum Check {
    Tcp(u16),
    Http(String),
    Run(Program),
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

impl Template {
    pub fn of(start: &Start, roster: &Arc<Roster>, quotas: &Quotas) -> Self {
        let (submission, task) = (&start.plan.submission, start.plan.task(start.task));
        let stop = Stop::of(task);
        let mut memory = task.memory_limit();
        // A keeper of a shared server is root, which makes no connection for a user.
        let has_probe_of_user = submission.run_as.is_some() && task.ready.is_some();
        let (setting, work) =
            if start.has_files_to_move() || has_probe_of_user || needs_runner(task, roster) {
                let blueprint = Blueprint::of(start, roster, stop);
                let contained = blueprint.own.contained;
                // The runtime limits its containers, and must not be limited itself.
                memory = memory.filter(|_| !contained);
                let lingers = contained || blueprint.has_outputs();
                let blueprint =
                    serde_json::to_string(&blueprint).expect("it holds only plain data");
                (Setting::new(Env::new(), "/".into()), Work::Pod { blueprint, lingers, contained })
            } else {
                plain(start)
            };
        let announce = match ganger_task_env::service_port(start) {
            Some(_) if !task.is_pod() => Announce::WithAddress,
            None if !start.plan.is_helper(start.task) => Announce::IfItLasts,
            _ => Announce::AtOnce,
        };
        let log_limit = submission.spec.log_limit;
        Self {
            job: start.job,
            task: start.task,
            setting,
            work,
            memory,
            log_limit,
            disk_quota: submission.run_as.as_ref().and_then(|owner| quotas.of(&owner.name)),
            workdir: within(&job_folder(submission), task.workdir.as_deref()),
            stop,
            stop_rule: StopRule::of(task),
            announce,
            run_as: submission.run_as.clone(),
            snapshot: submission.snapshot.clone(),
            settings: submission.settings.clone(),
        }
    }
}

fn plain(start: &Start) -> (Setting, Work) {
    let (submission, task) = (&start.plan.submission, start.plan.task(start.task));
    let mut env = inherited(submission);
    env.extend(ganger_task_env::defaults(start, &env));
    env.extend(submission.spec.env.clone());
    env.extend(task.env.clone());
    let workdir = within(&job_folder(submission), task.workdir.as_deref());
    let shell = Shell::of(task, &submission.spec);
    let program = |command: &Command| match command {
        Command::Shell(text) => Program::Script {
            shell: shell.name().map(String::from),
            text: shell.ending_at(task.stop_signal, text),
        },
        Command::Argv(words) => Program::Words(words.clone()),
    };
    let check = task.ready.as_ref().map(|probe| match probe {
        Probe::Tcp(Port::Number(port)) => Check::Tcp(*port),
        Probe::Tcp(Port::Named(_)) => unreachable!("a task with a named port has a runner"),
        Probe::Http(url) => Check::Http(url.clone()),
        Probe::Run(command) => Check::Run(program(command)),
    });
    (Setting::new(env, workdir), Work::Plain { program: program(&task.run), check })
}

/// What a process on the host has from its submitter.
pub fn inherited(submission: &Submission) -> Env {
    let mut env = submission.captured_env();
    env.retain(|name, _| !is_attempt_variable(name));
    env.entry("PATH".into()).or_insert_with(|| DEFAULT_PATH.into());
    env.entry("HOME".into())
        .or_insert_with(|| text(&std::env::home_dir().unwrap_or_else(|| "/".into())));
    env
}

pub fn job_folder(submission: &Submission) -> String {
    within(&submission.folder, submission.spec.workdir.as_deref())
}

pub fn within(folder: &str, path: Option<&str>) -> String {
    text(&Path::new(folder).join(path.unwrap_or_default()).components().collect::<PathBuf>())
}

impl Launch {
    pub fn of(start: &Start, gpus: &Devices, has_runner: bool) -> Self {
        let mut env = ganger_task_env::variables(start);
        env.extend(gpus.variables(&start.devices));
        let identity = has_runner.then(|| Identity::of(start).into());
        let Start { attempt, allocation, index, number, .. } = *start;
        Self { attempt, allocation, index, number, env, identity }
    }

    pub fn task_name(&self) -> &str {
        &self.env[TASK_VARIABLE]
    }
}

pub fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
