//! The machines that run tasks.

use std::collections::BTreeMap;

use ganger_spec::{Name, Span};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Resource;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum NodeState {
    Ready,
    /// It does not answer, and its attempts are still taken to run.
    Unreachable,
    /// It has been unreachable for so long that its attempts were given up.
    Lost,
    /// It lost several attempts, and gets no work for a while.
    Quarantined,
    /// It gets no work until it is uncordoned.
    Cordoned,
    /// It is cordoned, and not yet empty.
    Draining,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Node {
    pub name: Name,
    pub state: NodeState,
    pub labels: BTreeMap<String, String>,
    pub resources: Vec<Resource>,
    pub attempts: u64,
    /// As they appear in `CUDA_VISIBLE_DEVICES`.
    pub gpus: Vec<String>,
    /// Those that are passed over, because a process that is not Ganger's uses them.
    pub busy_gpus: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Drain {
    /// How long attempts may go on before they are stopped and requeued. The default is 10m.
    #[serde(default)]
    pub within: Option<Span>,
}

impl Drain {
    pub fn within(&self) -> Span {
        self.within.unwrap_or(Span::secs(600))
    }
}
