//! A stored job.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::JobSpec;

/// A stored job, which runs when it is triggered and, if it has a `schedule`, when that is due.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TemplateSpec {
    pub job: JobSpec,
    /// The most runs that are live at once. The default is 100.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_runs: Option<u32>,
}

impl TemplateSpec {
    pub const DEFAULT_MAX_RUNS: u32 = 100;
}
