//! What this machine has for jobs, found without starting a server.

use std::collections::BTreeMap;

use ganger_client::Client;
use ganger_spec::Resources;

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
        Some(Self { room: node.room(), labels: node.labels })
    }

    /// The machine as a server would find it, if one were started on demand.
    pub fn detect(client: &Client) -> Option<Self> {
        let (room, labels) = on_demand_capacity(client.home()?).ok()?.on_demand();
        Some(Self { room, labels })
    }
}
