//! The processes of one attempt, and the containers that they may run in.

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    BadValue, Bytes, Command, Env, Mount, Name, Probe, TaskSpec, is_default, text::as_text,
};

/// An init step, or one of several processes that make up an attempt. What it leaves out is
/// the task's; its `env` and `mounts` add to the task's.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Process {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// It replaces the image's entry point and arguments.
    #[serde(default, skip_serializing_if = "is_default")]
    pub run: Command,
    /// For the image's own entry point, when there is no `run`. They are expanded like its words.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workdir: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = BTreeMap<String, String>)]
    pub env: Env,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mounts: Vec<Mount>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub container: Container,
    /// For its container alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_limit: Option<Bytes>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready: Option<Probe>,
    /// For an init step: the next begins once this one is ready. It runs beside the rest, and is
    /// stopped when they have ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sidecar: bool,
}

/// What matters only under an image.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Container {
    /// `USER` or `USER:GROUP`. The default is the image's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pull: Pull,
    #[serde(default, skip_serializing_if = "is_default")]
    pub privileged: bool,
    /// Linux capabilities to add, such as `IPC_LOCK`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub capabilities: Vec<String>,
}

/// When to fetch an image.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Pull {
    #[default]
    Missing,
    Always,
    Never,
}

/// A size, or `none`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ToSchema)]
#[schema(value_type = String, example = "8Gi")]
pub struct MemoryLimit(pub Option<Bytes>);

impl FromStr for MemoryLimit {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        (text != "none").then(|| text.parse()).transpose().map(Self)
    }
}

impl fmt::Display for MemoryLimit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            Some(bytes) => bytes.fmt(f),
            None => f.write_str("none"),
        }
    }
}

as_text!(MemoryLimit);

impl TaskSpec {
    /// The init steps, with what they leave out filled in from the task.
    pub fn init_steps(&self) -> Vec<Process> {
        self.init.iter().map(|step| self.completed(step.clone())).collect()
    }

    /// What runs together after the init steps, likewise filled in. The task's own is first.
    pub fn main_processes(&self) -> Vec<Process> {
        let own = self.has_own_process().then(|| Process {
            run: self.run.clone(),
            args: self.args.clone(),
            ..Process::default()
        });
        let all = own.into_iter().chain(self.processes.iter().cloned());
        let mut all: Vec<_> = all.map(|process| self.completed(process)).collect();
        all[0].ready = all[0].ready.take().or_else(|| self.ready.clone());
        all
    }

    pub(crate) fn has_own_process(&self) -> bool {
        self.processes.is_empty() || !self.run.is_empty() || !self.args.is_empty()
    }

    fn completed(&self, mut process: Process) -> Process {
        process.image = process.image.or_else(|| self.image.clone());
        process.workdir = process.workdir.or_else(|| self.workdir.clone());
        process.env = self.env.clone().into_iter().chain(process.env).collect();
        process.mounts.splice(..0, self.mounts.iter().cloned());
        if is_default(&process.container) {
            process.container = self.container.clone();
        }
        process
    }

    pub fn has_image(&self) -> bool {
        self.image.is_some() || self.init.iter().chain(&self.processes).any(|it| it.image.is_some())
    }

    /// Whether an attempt is more than one plain process.
    pub fn is_pod(&self) -> bool {
        self.has_image() || !self.init.is_empty() || !self.processes.is_empty()
    }

    /// Whether any of its main processes has a probe.
    pub fn has_probe(&self) -> bool {
        self.ready.is_some() || self.processes.iter().any(|process| process.ready.is_some())
    }

    /// The most memory that an attempt may use.
    pub fn memory_limit(&self) -> Option<Bytes> {
        self.memory_limit.map_or(self.resources.memory, |it| it.0).filter(|limit| limit.0 > 0)
    }
}
