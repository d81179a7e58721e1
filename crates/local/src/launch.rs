//! From a job's plan to what a keeper executes.

use std::path::{Path, PathBuf};

use ganger_core::{AttemptId, SlotId, Start, Stop};
use ganger_spec::{Bytes, Command, Env, JobId, Probe, TaskIx};
use serde::{Deserialize, Serialize};

use crate::checkpoint;

/// Holds the keeper's id, by which its processes can be recognised after its death.
pub const MARKER_VARIABLE: &str = "GANGER_KEEPER";
const TASK_VARIABLE: &str = "GANGER_TASK";
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Whether the variable describes one attempt, so that another must not inherit it.
pub fn is_attempt_variable(name: &str) -> bool {
    matches!(
        name,
        "GANGER_JOB"
            | TASK_VARIABLE
            | "GANGER_INDEX"
            | "GANGER_REPLICAS"
            | "GANGER_ATTEMPT"
            | "GANGER_ITEM"
            | "GANGER_VERDICT"
            | checkpoint::VARIABLE
            | MARKER_VARIABLE
            | "CUDA_VISIBLE_DEVICES"
            | "NVIDIA_VISIBLE_DEVICES"
            | "HIP_VISIBLE_DEVICES"
            | "ROCR_VISIBLE_DEVICES"
            | "GPU_DEVICE_ORDINAL"
            | "ZE_AFFINITY_MASK"
    )
}

/// What all attempts of one task share.
#[derive(Debug, Serialize, Deserialize)]
pub struct Template {
    pub job: JobId,
    pub task: TaskIx,
    pub env: Env,
    pub workdir: String,
    /// These run one after another, and each must succeed.
    pub init: Vec<Program>,
    /// Then these run together.
    pub processes: Vec<Program>,
    pub check: Option<Check>,
    pub memory: Option<Bytes>,
    /// How to stop the task when no order says how.
    pub stop: Stop,
    /// Others wait for it to start, so that is reported without delay.
    pub awaited: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Program {
    Script { shell: String, text: String },
    Words(Vec<String>),
}

/// A readiness probe.
#[derive(Debug, Serialize, Deserialize)]
pub enum Check {
    Tcp(u16),
    Http(String),
    Run(Program),
}

/// What sets one attempt apart from its template.
#[derive(Debug, Serialize, Deserialize)]
pub struct Launch {
    pub attempt: AttemptId,
    pub slot: SlotId,
    pub index: u32,
    pub number: u32,
    /// These override the template's.
    pub env: Env,
}

impl Template {
    pub fn of(start: &Start) -> Self {
        let (submission, task) = (&start.plan.submission, start.plan.task(start.task));
        let job = &submission.spec;

        let mut env = submission.captured.clone();
        env.retain(|name, _| !is_attempt_variable(name));
        env.entry("PATH".into()).or_insert_with(|| DEFAULT_PATH.into());
        env.entry("HOME".into())
            .or_insert_with(|| text(&std::env::home_dir().unwrap_or_else(|| "/".into())));
        env.extend(job.env.clone());
        env.extend(task.env.clone());

        let mut workdir = PathBuf::from(&submission.folder);
        workdir.extend(job.workdir.iter().chain(&task.workdir));

        let shell = task.shell.as_deref().or(job.shell.as_deref()).unwrap_or("sh");
        let program = |command: &Command| match command {
            Command::Shell(text) => Program::Script { shell: shell.into(), text: text.clone() },
            Command::Argv(words) => Program::Words(words.clone()),
        };
        Self {
            job: start.job,
            task: start.task,
            env,
            workdir: text(&workdir.components().collect::<PathBuf>()),
            init: Vec::new(),
            processes: vec![program(&task.run)],
            check: task.ready.as_ref().map(|probe| match probe {
                Probe::Tcp(ganger_spec::Port::Number(port)) => Check::Tcp(*port),
                Probe::Tcp(_) => Check::Tcp(0),
                Probe::Http(url) => Check::Http(url.clone()),
                Probe::Run(command) => Check::Run(program(command)),
            }),
            memory: task.resources.memory.filter(|limit| limit.0 > 0),
            stop: Stop { signal: task.stop_signal, scope: task.stop_scope, grace: task.grace() },
            awaited: start.plan.is_server(start.task),
        }
    }
}

impl Launch {
    pub fn of(start: &Start, node_has_gpus: bool) -> Self {
        let parameters = start.plan.task(start.task).parameters(start.index);
        let mut env: Env = parameters.into_iter().map(|(k, v)| (k.into(), v.into())).collect();
        let mut set = |name: &str, value: String| env.insert(name.into(), value);
        set("GANGER_JOB", start.job.to_string());
        set(TASK_VARIABLE, start.plan.task_name(start.task).to_string());
        set("GANGER_INDEX", start.index.to_string());
        set("GANGER_REPLICAS", start.replicas.to_string());
        set("GANGER_ATTEMPT", start.number.to_string());
        if let Some(verdict) = start.verdict {
            set("GANGER_VERDICT", verdict.as_str().into());
        }
        if node_has_gpus || !start.devices.is_empty() {
            set("CUDA_VISIBLE_DEVICES", start.devices.join(","));
        }
        let Start { attempt, slot, index, number, .. } = *start;
        Self { attempt, slot, index, number, env }
    }

    pub fn task_name(&self) -> &str {
        &self.env[TASK_VARIABLE]
    }
}

pub fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
