//! The server itself.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::resource::Resource;

/// The status of a server. Where several share an etcd, the fields up to `role` describe the one
/// that was called, and the rest describe the leader.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Server {
    pub version: String,
    pub pid: u32,
    /// The server's state folder.
    pub home: String,
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Timestamp,
    /// The URL of the server's TCP listener, if it has one.
    pub listening: Option<String>,
    pub role: ServerRole,
    /// The URL that the leader advertises, or else its machine and state folder.
    pub leader: String,
    pub engine: EngineKind,
    /// On Kubernetes, the namespace of jobs that name none.
    pub namespace: Option<String>,
    /// `sqlite`, or the URL of an etcd.
    pub store: String,
    /// The number of jobs that are not final.
    pub live_jobs: u64,
    /// The resources of all nodes together.
    pub resources: Vec<Resource>,
    /// Whether `memory` limits tasks here, as well as reserving.
    pub limits_memory: bool,
    /// How the local engine holds its tasks.
    #[serde(default)]
    pub supervision: Option<Supervision>,
    /// Why new work is refused, if it is.
    pub refusing: Option<String>,
    /// What has gone wrong with the server's own files or clock since it started, oldest first.
    #[serde(default)]
    pub warnings: Vec<Warning>,
    /// The number of batches committed since the server started.
    pub commits: u64,
    /// The number of records written since the server started.
    pub records_written: u64,
    /// The number of records read since the server started.
    pub records_read: u64,
}

/// Whether a server schedules jobs itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ServerRole {
    Leader,
    /// The server passes requests on to the leader.
    Follower,
}

/// What runs the server's tasks: its own machine, or a Kubernetes cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum EngineKind {
    Local,
    Kubernetes,
}

/// How the local engine confines and limits tasks on this machine.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Supervision {
    pub memory_limits: MemoryLimits,
    /// Whether a cgroup holds all of an attempt's processes, whatever user they become.
    pub holds_trees: bool,
    /// The systemd service that the server runs as, if it is one.
    pub unit: Option<String>,
}

/// Something that has gone wrong with the server's own files or clock.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Warning {
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub message: String,
}

/// What holds a task to its memory limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum MemoryLimits {
    Cgroup,
    /// The task's keeper measures its memory, and kills it when it is over the limit.
    Measured,
}
