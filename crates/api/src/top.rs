//! Who has what, who waits, and what is really used.

use std::collections::BTreeMap;

use ganger_spec::{JobId, Name};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    job::{Holder, Job},
    resource::Resource,
};

/// The machines at one moment: what is reserved on them, what is really used, and who waits.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Top {
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub resources: Vec<Resource>,
    /// Whether the engine measures real use. Kubernetes' does not.
    pub is_measured: bool,
    /// The GPUs that the server hands out. A cluster's are not listed, as the kubelet chooses them.
    pub gpus: Vec<Gpu>,
    /// The oldest 1,000 of the jobs that have room.
    pub running: Vec<RunningJob>,
    pub running_count: u64,
    /// The pending jobs, by queue and place in line. If there are more than 100, these are the
    /// oldest of the highest priority.
    pub waiting: Vec<WaitingJob>,
    pub waiting_count: u64,
}

/// One GPU, with those who have reserved it and those who use it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Gpu {
    pub node: Name,
    /// The device, as it appears in `CUDA_VISIBLE_DEVICES`.
    pub id: String,
    pub holders: Vec<GpuHolder>,
    /// The device is given to no new task, because of an outside process or a fault.
    pub is_busy: bool,
    #[serde(flatten)]
    pub reading: GpuReading,
}

/// A job that has reserved a GPU, or a part of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GpuHolder {
    pub job: JobId,
    pub name: Name,
    pub owner: Name,
    /// How much of the device it has, up to 1.
    pub share: f64,
}

/// What the driver says of a GPU. Whatever it does not say is null.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GpuReading {
    pub model: Option<String>,
    /// For how much of the last moment the device was computing, from 0 to 100.
    pub utilization_percent: Option<u32>,
    pub memory_used_bytes: Option<u64>,
    pub memory_total_bytes: Option<u64>,
    /// For how long those who reserved the device have left it idle; null unless they have.
    pub idle_seconds: Option<f64>,
    pub processes: Vec<GpuProcess>,
}

/// A process that has a GPU open.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GpuProcess {
    pub pid: u32,
    /// The job that it belongs to; null if it runs outside Ganger, or in a container of Docker's.
    pub job: Option<JobId>,
    /// The account that it runs as.
    pub user: Option<String>,
    /// The name of its program; null unless the caller is that user, or an admin.
    pub program: Option<String>,
    /// What it has of the GPU's memory.
    pub memory_bytes: Option<u64>,
}

/// A job that has room, and what it makes of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RunningJob {
    #[serde(flatten)]
    pub holder: Holder,
    /// What its processes use now, by resource: `cpu`, and `memory` in bytes. It is empty if they
    /// cannot be measured.
    pub uses: BTreeMap<String, f64>,
}

/// A job that is pending.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct WaitingJob {
    #[serde(flatten)]
    pub job: Job,
    /// The job's place among those that wait in its queue, from 1; null if it is not in line.
    pub place_in_line: Option<u64>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub estimated_start: Option<Timestamp>,
}
