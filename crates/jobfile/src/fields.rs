//! The fields of documents and their parts, and advice for a key that is none of them.

use ganger_spec::closest;

use crate::tree::Entry;

#[derive(Clone, Copy)]
pub enum Level {
    Job,
    Task,
    Process,
    Gang,
    Team,
    Placement,
    Queue,
}

const JOB: &[&str] = &[
    "kind",
    "name",
    "labels",
    "queue",
    "priority",
    "preemptible",
    "supersede",
    "after",
    "timeout",
    "suspend_resets_timeout",
    "ttl",
    "max_failures",
    "workdir",
    "shell",
    "capture_env",
    "env",
    "suspended",
    "schedule",
    "at",
    "log_limit",
    "framework",
    "on_host",
    "policies",
    "max_restarts",
    "succeed_when",
    "tasks",
    "files",
    "kubernetes",
];

const TASK: &[&str] = &[
    "run",
    "shell",
    "workdir",
    "env",
    "replicas",
    "each",
    "matrix",
    "parallelism",
    "resources",
    "gang",
    "placement",
    "team",
    "after",
    "after_any",
    "ready",
    "live",
    "retries",
    "retry_on",
    "backoff",
    "on_lost",
    "timeout",
    "grace",
    "stop_signal",
    "stop_scope",
    "allow_failure",
    "sidecar",
    "finally",
    "share_retries",
    "policies",
    "partition_size",
    "framework",
    "ports",
    "image",
    "args",
    "hostnames",
    "host_aliases",
    "memory_limit",
    "mounts",
    "outputs",
    "container",
    "init",
    "processes",
    "hosts_for",
    "kubernetes",
];

const PROCESS: &[&str] = &[
    "name",
    "image",
    "run",
    "args",
    "workdir",
    "env",
    "mounts",
    "container",
    "memory_limit",
    "ready",
    "sidecar",
];

const GANG: &[&str] = &["name", "min", "restart", "tolerant"];

const TEAM: &[&str] = &["links", "standbys", "heartbeat", "exit_timeout"];

const PLACEMENT: &[&str] =
    &["selector", "strategy", "one_per_node", "spread_by", "tolerate", "avoid", "any_of"];

const QUEUE: &[&str] = &[
    "kind",
    "name",
    "parent",
    "weight",
    "guarantee",
    "ceiling",
    "closed",
    "paused",
    "max_waiting",
    "order",
    "preemption",
    "min_run",
    "allow_opt_out",
    "per_gpu",
    "ceiling_per_user",
    "max_waiting_per_user",
    "max_priority",
    "fair_share",
];

/// Whether any kind of document may have this key at its top. Those that start with `x-` are
/// ignored, to give anchors a home.
pub fn is_common(key: &str) -> bool {
    key == "kind" || key.starts_with("x-")
}

impl Level {
    fn fields(self) -> &'static [&'static str] {
        match self {
            Self::Job => JOB,
            Self::Task => TASK,
            Self::Process => PROCESS,
            Self::Gang => GANG,
            Self::Team => TEAM,
            Self::Placement => PLACEMENT,
            Self::Queue => QUEUE,
        }
    }

    pub fn has(self, key: &str) -> bool {
        self.fields().contains(&key)
    }

    /// Whether this is a field set to null, which is the same as leaving it out.
    pub fn is_unset(self, entry: &Entry) -> bool {
        // Ignoring these would run something other than what was meant.
        let meant = matches!(
            (entry.key.as_str(), entry.node.text()),
            ("workdir" | "outputs", Some("~")) | ("each" | "matrix", Some(""))
        );
        entry.node.is_null() && !meant && self.has(&entry.key)
    }

    /// What to say about a key that is no field at this level.
    pub fn refuse(self, key: &str) -> String {
        match (self, key) {
            (Self::Task | Self::Process, "user" | "pull" | "privileged") => {
                format!("`{key}` belongs under `container`")
            }
            (Self::Queue, "cpu" | "memory" | "gpu") => {
                format!("`{key}` belongs under `guarantee` or `ceiling`")
            }
            (_, "cpu" | "memory" | "gpu") => format!("`{key}` belongs under a task's `resources`"),
            (Self::Task, "tcp" | "http") => format!("`{key}` belongs under `ready`"),
            (Self::Task, _) if Self::Placement.has(key) => {
                format!("`{key}` belongs under `placement`")
            }
            (Self::Task, "name") => "a task's name is its key under `tasks`".to_owned(),
            (Self::Job, _) if Self::Task.has(key) => {
                format!("`{key}` belongs to a task: move it under `tasks.NAME`")
            }
            (Self::Task, _) if Self::Job.has(key) => {
                format!("`{key}` belongs to the job: move it to the top level")
            }
            _ => {
                let synonym = synonym(key).filter(|field| self.has(field));
                match synonym.or_else(|| closest(key, self.fields().iter().copied())) {
                    Some(meant) => format!("unknown field `{key}`; did you mean `{meant}`?"),
                    None => format!("unknown field `{key}`; use {}", self.fields().join(", ")),
                }
            }
        }
    }
}

/// Our word for what other tools call `key`.
fn synonym(key: &str) -> Option<&'static str> {
    Some(match key.to_lowercase().replace(['-', '_'], "").as_str() {
        "command" | "cmd" | "script" => "run",
        "volumes" => "mounts",
        "port" => "ports",
        "initcontainers" => "init",
        "containers" => "processes",
        "dependson" | "depends" | "dependencies" | "needs" | "requires" => "after",
        "environment" | "variables" => "env",
        "cwd" | "dir" | "workingdir" | "workingdirectory" => "workdir",
        "retry" | "maxretries" => "retries",
        "steps" | "jobs" => "tasks",
        "partition" => "queue",
        "minavailable" | "minmember" => "min",
        "nodeselector" => "selector",
        "capability" | "limit" | "limits" | "quota" => "ceiling",
        "deserved" => "guarantee",
        _ => return None,
    })
}
