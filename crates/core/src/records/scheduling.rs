//! What the scheduler stores: room that it has granted, orders from admins, and what it has
//! learned.

use ganger_spec::{Bytes, Milli, Name, Span, TaskIx};
use serde::{Deserialize, Serialize};

use crate::{Amounts, Time};

/// Room for one replica, made concrete: the node, and the amounts with their devices.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Spot {
    pub node: Name,
    pub amounts: Amounts,
}

impl Spot {
    pub fn without_devices(&self) -> Amounts {
        self.amounts.countable().map(|(dimension, amount)| (dimension.clone(), amount)).collect()
    }
}

/// Room that a job with helpers keeps for itself, so that it can finish without anyone else's
/// leaving: a spot for each helper replica, and room for any one worker or gang of workers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    #[serde(rename = "seats")]
    pub(crate) helpers: Vec<(TaskIx, Spot)>,
    /// Where each worker or gang of workers can run, with a task standing for all of its shape.
    /// These spots overlap, since running one at a time is enough.
    #[serde(rename = "steps")]
    pub(crate) workers: Vec<Vec<(TaskIx, Spot)>>,
    /// It was made of the spots of helpers that ran already, as at a takeover, so it may lack spots.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_partial: bool,
}

/// What the replicas of one shape have turned out to need, with an orchestrator's defaults.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct LearnedSize {
    /// A task that stands for all of its shape.
    pub task: TaskIx,
    /// What their starts say. If those said `amounts`, the defaults would be added twice.
    pub cpu: Milli,
    pub memory: Bytes,
    /// The most that any of them has requested.
    pub amounts: Amounts,
    /// The taints that any of them tolerates beyond those of its placement.
    pub tolerate: Vec<String>,
}

/// What an operator has ordered for a node: it takes no new work.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeRecord {
    /// When what still runs is requeued, if the node is being drained.
    pub(crate) empty_by: Option<Time>,
}

/// An admin's stop to all launches below a priority. What runs goes on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Freeze {
    pub below: i32,
    pub message: Option<String>,
}

/// How long a piece of work usually takes, going by its past successes.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct DurationEstimate {
    /// A moving geometric mean, in which the latest run weighs half: run times vary by factors.
    pub(crate) typical: Span,
    pub(crate) updated: Time,
}

/// What one user's attempts have reserved in one queue, times how long they ran. It outlives
/// their jobs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct UserUsage {
    pub attempts: u64,
    pub cpu_seconds: f64,
    pub gpu_seconds: f64,
    pub byte_seconds: f64,
    /// A fading mean of the user's dominant share, as of `updated`.
    pub(crate) recent: f64,
    pub(crate) updated: Time,
}
