//! The server itself.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Up to `role`, it describes the controller that was called. The rest is the leader's.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Server {
    pub version: String,
    pub pid: u32,
    pub home: String,
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Timestamp,
    /// The URL of its TCP listener, if it has one.
    pub listening: Option<String>,
    pub role: ServerRole,
    /// The URL that the leader advertises, or else its machine and state folder.
    pub leader: String,
    pub engine: EngineKind,
    /// On Kubernetes, the namespace of jobs that name none.
    pub namespace: Option<String>,
    /// `sqlite`, or the URL of an etcd.
    pub store: String,
    /// Jobs that are not final.
    pub live_jobs: u64,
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
    /// Work done since the start: batches committed, records written and records read.
    pub commits: u64,
    pub records_written: u64,
    pub records_read: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ServerRole {
    Leader,
    /// It passes requests on to the leader.
    Follower,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum EngineKind {
    Local,
    Kubernetes,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Supervision {
    pub memory_limits: MemoryLimits,
    /// Whether a cgroup holds all of an attempt's processes, whatever user they become.
    pub holds_trees: bool,
    /// The systemd service that the server runs as, if it is one.
    pub unit: Option<String>,
}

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
    /// Its keeper measures it, and kills it when it is over.
    Measured,
}

/// Memory is in bytes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Resource {
    pub name: String,
    pub total: f64,
    pub used: f64,
}
