//! What a run is given beyond what its job states.

use std::collections::BTreeMap;

use ganger_spec::{Bytes, Span, TaskIx};
use serde::{Deserialize, Serialize};

use crate::Empty;

/// The limits that a run has from its queue, and the memory that its tasks have grown to.
///
/// The limits are fixed when the run opens or moves, so that a new rule of a queue never ends
/// work that the queue had accepted.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Granted {
    /// The job's timeout, if it has none of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
    /// The most time for what the job's timeout does not cover: a task's grace, and all `finally`
    /// tasks together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clean_up: Option<Span>,
    /// The memory of its tasks that state none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_memory: Option<Bytes>,
    /// For each task that has run out of memory, the most that any of its replicas has now.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub memory: BTreeMap<TaskIx, Bytes>,
}

impl Empty for Granted {
    const EMPTY: &'static Self =
        &Self { timeout: None, clean_up: None, default_memory: None, memory: BTreeMap::new() };
}

impl Granted {
    pub fn is_empty(&self) -> bool {
        self == Self::EMPTY
    }
}
