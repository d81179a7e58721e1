//! What this machine has for jobs, found without starting a server.

use std::collections::BTreeMap;

use ganger_api::{Node, Resource};
use ganger_client::Client;
use ganger_spec::{Bytes, Milli, Resources};

use crate::server_options::on_demand_capacity;

/// What a job must fit in, to run on this machine.
pub struct Machine {
    pub room: Resources,
    pub labels: BTreeMap<String, String>,
}

impl Machine {
    /// The machine as its running server has it.
    pub async fn ask(client: &Client) -> Option<Self> {
        let node = client.nodes().await.ok()?.pop()?;
        Some(Self { room: room(&node), labels: node.labels })
    }

    /// The machine as a server would find it, if one were started on demand.
    pub fn detect(client: &Client) -> Option<Self> {
        let (room, labels) = on_demand_capacity(client.home()?).ok()?.on_demand();
        Some(Self { room, labels })
    }
}

/// All that a node has, whether or not it is free.
pub fn room(node: &Node) -> Resources {
    let mut room = Resources::default();
    for Resource { name, total, .. } in &node.resources {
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
