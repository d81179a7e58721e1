//! Stored jobs, and when they recur.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{JobSpec, Problem, Span, is_default, validate};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    /// Five fields, six with seconds first, a word such as `@daily`, or `@every 10m`.
    pub cron: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub overlap: Overlap,
    /// A run that cannot begin within this of its time is dropped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start_within: Option<Span>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep_succeeded: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep_failed: Option<u32>,
}

/// What happens when a run is due while the last is still live.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Overlap {
    #[default]
    Forbid,
    Allow,
    Replace,
}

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

    pub fn problems(&self) -> Vec<Problem> {
        let faults = [
            (self.max_runs == Some(0), "max_runs", "must be at least 1"),
            (!self.job.after.is_empty(), "after", "a stored job cannot wait for other jobs"),
            (self.job.at.is_some(), "at", "a stored job has no one time at which it starts"),
        ];
        let own = faults.into_iter().filter(|(is_so, ..)| *is_so);
        own.map(|(_, field, message)| Problem::at(field, message))
            .chain(validate(&self.job))
            .collect()
    }
}
