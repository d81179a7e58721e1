//! The machines that run tasks.

use std::collections::BTreeMap;

use ganger_spec::{Bytes, Milli, Name, Resources, Span};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::resource::Resource;

/// Whether a node can be given work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum NodeState {
    Ready,
    /// The node does not answer, and its attempts are still assumed to run.
    Unreachable,
    /// The node has been unreachable for so long that its attempts were given up.
    Lost,
    /// The node has lost several attempts, and gets no work for a while.
    Quarantined,
    /// The node gets no work until it is uncordoned.
    Cordoned,
    /// The node is cordoned, and not yet empty.
    Draining,
}

/// A machine that runs tasks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Node {
    pub name: Name,
    pub state: NodeState,
    pub labels: BTreeMap<String, String>,
    pub resources: Vec<Resource>,
    /// The number of attempts on the node.
    pub attempts: u64,
    /// The node's GPUs, as they appear in `CUDA_VISIBLE_DEVICES`.
    pub gpus: Vec<String>,
    /// The GPUs that are not given out, because a process that is not Ganger's uses them.
    pub busy_gpus: Vec<String>,
}

impl Node {
    /// All that the node has, whether or not it is free.
    pub fn room(&self) -> Resources {
        let mut room = Resources::default();
        for Resource { name, total, .. } in &self.resources {
            let amount = Milli((total * 1000.0).round() as u64);
            match name.as_str() {
                "cpu" => room.cpu = Some(amount),
                "gpu" => room.gpu = Some(amount),
                "memory" => room.memory = Some(Bytes(*total as u64)),
                _ => {
                    if let Ok(name) = name.parse() {
                        room.named.insert(name, amount);
                    }
                }
            }
        }
        room
    }
}

/// A request to cordon a node and empty it.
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
