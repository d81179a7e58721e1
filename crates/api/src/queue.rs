//! Queues, and what their jobs hold.

use std::collections::BTreeMap;

use ganger_spec::{Name, QueueSpec};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A queue, and what its jobs hold now.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Queue {
    pub name: Name,
    pub paused: bool,
    pub closed: bool,
    /// The queue as it would be applied. Fields that have their defaults are left out.
    pub spec: QueueSpec,
    /// What the queue's jobs have reserved, by resource. Memory is in bytes.
    pub used: BTreeMap<String, f64>,
    /// The largest fraction that the queue holds of any of the cluster's resources, from 0 to 1.
    pub share: f64,
    /// The number of jobs that are not final.
    pub jobs: u32,
    /// The number of jobs that have yet to start.
    pub waiting_jobs: u32,
}
