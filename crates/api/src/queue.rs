//! Queues, and what their jobs hold.

use std::collections::BTreeMap;

use ganger_spec::{Name, QueueSpec};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Queue {
    pub name: Name,
    pub paused: bool,
    pub closed: bool,
    /// As it would be applied. Fields that have their defaults are left out.
    pub spec: QueueSpec,
    /// What its jobs have reserved, by resource. Memory is in bytes.
    pub used: BTreeMap<String, f64>,
    /// The largest part that it has of any of the cluster's resources, from 0 to 1.
    pub share: f64,
    /// Jobs that are not final.
    pub jobs: u32,
    /// Those that have yet to start.
    pub waiting_jobs: u32,
}
