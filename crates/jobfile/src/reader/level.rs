//! Which keys a map may have, and advice for a key that is none of them.

use ganger_spec::{
    Balancer, Gang, JobSpec, Placement, Process, QueueSpec, TaskSpec, Team, closest,
};

use super::field_names::field_names;
use crate::yaml::Entry;

/// The fields of a task that only the API takes: `input` needs a client that attaches.
pub const NOT_IN_FILES: [&str; 1] = ["input"];

/// A kind of map in a file. Its keys are the fields of one struct of the model.
#[derive(Clone, Copy)]
pub enum Level {
    Job,
    Task,
    Process,
    Gang,
    Team,
    Placement,
    Queue,
    Balancer,
}

/// Whether any kind of document may have this key at its top. Keys that start with `x-` are
/// ignored, to give anchors a home.
pub fn is_common(key: &str) -> bool {
    key == "kind" || key.starts_with("x-")
}

impl Level {
    /// The fields of the struct.
    pub fn declared(self) -> &'static [&'static str] {
        match self {
            Self::Job => field_names::<JobSpec>(),
            Self::Task => field_names::<TaskSpec>(),
            Self::Process => field_names::<Process>(),
            Self::Gang => field_names::<Gang>(),
            Self::Team => field_names::<Team>(),
            Self::Placement => field_names::<Placement>(),
            Self::Queue => field_names::<QueueSpec>(),
            Self::Balancer => field_names::<Balancer>(),
        }
    }

    /// The keys that a file may have.
    fn keys(self) -> impl Iterator<Item = &'static str> {
        let common = if matches!(self, Self::Job | Self::Queue) { &["kind"][..] } else { &[] };
        common.iter().chain(self.declared()).copied().filter(|key| !NOT_IN_FILES.contains(key))
    }

    pub fn has(self, key: &str) -> bool {
        self.keys().any(|known| known == key)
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
                match synonym.or_else(|| closest(key, self.keys())) {
                    Some(meant) => format!("unknown field `{key}`; did you mean `{meant}`?"),
                    None => {
                        let known: Vec<_> = self.keys().collect();
                        format!("unknown field `{key}`; use {}", known.join(", "))
                    }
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
