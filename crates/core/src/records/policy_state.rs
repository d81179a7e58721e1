//! What a run's policies and success rules have set in motion.

use std::ops::Range;

use ganger_spec::{Policy, TaskIx};
use serde::{Deserialize, Serialize};

use crate::{Empty, Time, rules::Tally};

/// The state of a run's policies and success rules: restarts under way, delays and tallies. A run
/// without such rules leaves it empty, and then it is not stored.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PolicyState {
    pub restarts: u32,
    /// The restarts that count towards `max_restarts`, with the one too many that failed the run.
    pub counted_restarts: u32,
    pub(crate) restarting: Vec<Restarting>,
    #[serde(rename = "alarms")]
    pub(crate) delayed: Vec<DelayedPolicy>,
    /// One tally for each quota. A tally that is missing is empty.
    pub(crate) tallies: Vec<Tally>,
    /// The run has reached its goal with work left undone, which is therefore not needed.
    pub(crate) is_satisfied: bool,
    /// A quota is met, and what runs has until then to end by itself.
    pub(crate) lingers_until: Option<Time>,
    /// What happened, in words, if it was a policy that suspended the run.
    pub(crate) suspended_for: Option<String>,
}

/// Replicas that are being stopped in order to run again. Nothing of their tasks starts meanwhile.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Restarting {
    /// `None` for the whole job.
    pub task: Option<TaskIx>,
    pub indexes: Range<u32>,
    pub not_before: Option<Time>,
}

/// A policy with `after` that has matched, and waits to act.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct DelayedPolicy {
    pub incident: Incident,
    pub due: Time,
}

/// Something that a policy matched.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Incident {
    pub task: TaskIx,
    pub index: Option<u32>,
    pub policy: Policy,
    /// What happened, in words, as in `worker[2] exited with code 1`.
    pub what: String,
}

impl Empty for PolicyState {
    const EMPTY: &'static Self = &Self {
        restarts: 0,
        counted_restarts: 0,
        restarting: Vec::new(),
        delayed: Vec::new(),
        tallies: Vec::new(),
        is_satisfied: false,
        lingers_until: None,
        suspended_for: None,
    };
}

impl PolicyState {
    pub(crate) fn is_idle(&self) -> bool {
        self == Self::EMPTY
    }
}

impl Restarting {
    pub fn covers_task(&self, task: TaskIx) -> bool {
        self.task.is_none_or(|own| own == task)
    }

    pub fn covers(&self, task: TaskIx, index: u32) -> bool {
        self.covers_task(task) && self.indexes.contains(&index)
    }
}
