//! What this machine has for jobs, found without starting a server.

use std::collections::BTreeMap;

use ganger_api::{Node, Resource};
use ganger_local::Capacity;
use ganger_server::EngineConfig;
use ganger_spec::{Bytes, Milli, Resources};

use super::serve::configured_options;
use crate::client::Client;

pub struct Machine {
    pub room: Resources,
    pub labels: BTreeMap<String, String>,
}

impl Machine {
    /// As its running server has it.
    pub async fn ask(client: &Client) -> Option<Self> {
        let node = client.nodes().await.ok()?.pop()?;
        Some(Self { room: room(&node), labels: node.labels })
    }

    /// As a server would find it, if one were started on demand.
    pub fn detect(client: &Client) -> Option<Self> {
        let capacity = match configured_options(client.home()?).ok()?.map(|it| it.engine) {
            Some(EngineConfig::Local(engine)) => engine.capacity,
            _ => Capacity::default(),
        };
        let (room, labels) = capacity.on_demand();
        Some(Self { room, labels })
    }
}

pub fn room(node: &Node) -> Resources {
    let mut room = Resources::default();
    for Resource { name, total, .. } in &node.resources {
        let amount = Milli((total * 1000.0).round() as u64);
        match name.as_str() {
            "cpu" => room.cpu = Some(amount),
            "gpu" => room.gpu = Some(amount),
            "memory" => room.memory = Some(Bytes(*total as u64)),
            _ => room.named.extend(name.parse().ok().map(|name| (name, amount))),
        }
    }
    room
}
