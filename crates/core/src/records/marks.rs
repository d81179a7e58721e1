//! What is stored of the single replicas of tasks that follow one another.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// How far a replica has come in this run. One that has no mark has not been handed out, or is of a
/// task that follows no other and has not ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    /// It has been handed out, and has not ended.
    Taken,
    Succeeded,
    Failed,
    Cancelled,
}

/// Neighbouring replicas with the same mark. Each such range is a record of its own, so a replica's
/// end costs a few small writes however the others have ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct MarkedRange {
    pub indexes: Range<u32>,
    pub mark: Mark,
}
