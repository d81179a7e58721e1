//! What users hold, and have used.

use std::collections::BTreeMap;

use ganger_spec::Name;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

/// What one user holds and has used in one queue. The totals count what was reserved, and outlive
/// the jobs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    pub user: Name,
    pub queue: Name,
    pub live_jobs: u32,
    /// What the user's jobs have reserved now, by resource. Memory is in bytes.
    pub holds: BTreeMap<String, f64>,
    /// The user's dominant share of the machines, from 0 to 1, as a mean with a half-life of a day.
    pub recent_share: f64,
    pub attempts: u64,
    pub cpu_seconds: f64,
    pub gpu_seconds: f64,
    pub memory_byte_seconds: f64,
}

/// The period that the totals are to cover. The default is all time.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct UsageQuery {
    #[param(value_type = Option<String>, format = DateTime)]
    pub since: Option<Timestamp>,
    #[param(value_type = Option<String>, format = DateTime)]
    pub until: Option<Timestamp>,
}
