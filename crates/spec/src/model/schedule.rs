//! When a stored job recurs.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::is_default;
use crate::Span;

/// When a stored job is due, and what becomes of its runs.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    /// Five fields, six with seconds first, a word such as `@daily`, or `@every 10m`.
    pub cron: String,
    /// The zone in which `cron` is read, such as `Europe/Oslo`.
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
