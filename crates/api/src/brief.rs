//! A job in few words, for lists of thousands.

use std::{borrow::Cow, collections::BTreeMap};

use ganger_spec::{JobId, Name, Span};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{replica::Attempt, state::JobState};

/// A job, and its *first replica*: replica 0 of its first main task, which is all there is to a job
/// of one command. Whatever is zero, empty or null is left out.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobBrief {
    pub id: JobId,
    pub name: Name,
    pub owner: Name,
    pub queue: Name,
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority: i32,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    pub state: JobState,
    /// The code of the reason for its state.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub reason: Option<Cow<'static, str>>,
    /// The number of its replicas that run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub running: u32,
    #[schema(value_type = String, format = DateTime)]
    pub submitted_at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended_at: Option<Timestamp>,
    /// The token or account whose request cancelled this run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cancelled_by: Option<Name>,
    /// The CPUs that the first replica reserves, defaults included.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cpu: f64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub memory_bytes: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpu: f64,
    /// The timeout of each of its attempts, or else the job's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
    /// The folder in which it starts, unless its image decides. Only the job's owner and the admins
    /// are told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    /// How many of its attempts have started.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attempts: u32,
    /// The latest of those.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latest: Option<Box<Attempt>>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
