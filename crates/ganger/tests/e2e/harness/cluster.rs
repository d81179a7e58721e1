//! Queues, nodes, and what the scheduler says of a job.

use ganger_api::{Event, Node, Queue, Why};

use super::Sandbox;

impl Sandbox {
    /// Each item holds the fields of one queue, as in `name: lab, weight: 2`.
    #[track_caller]
    pub fn apply_queues(&self, queues: &[&str]) {
        let documents = queues.iter().map(|fields| format!("--- {{kind: queue, {fields}}}\n"));
        self.write("queues.yaml", documents.collect::<String>());
        self.ok("apply queues.yaml");
    }

    #[track_caller]
    pub fn queue(&self, name: &str) -> Queue {
        let queues: Vec<Queue> = self.ok("queue ls --json").json();
        queues.into_iter().find(|queue| queue.name.as_str() == name).unwrap()
    }

    #[track_caller]
    pub fn node(&self) -> Node {
        let [node] = self.ok("node ls --json").json();
        node
    }

    /// How much of a resource is reserved.
    #[track_caller]
    pub fn reserved(&self, resource: &str) -> f64 {
        let nodes: Vec<Node> = self.ok("node ls --json").json();
        let of_node = |node: &Node| {
            node.resources.iter().find(|listed| listed.name == resource).unwrap().used
        };
        nodes.iter().map(of_node).sum()
    }

    #[track_caller]
    pub fn why(&self, job: &str) -> Why {
        self.ok(&format!("why {job} --json")).json()
    }

    #[track_caller]
    pub fn count_events(&self, job: &str, kind: &str) -> usize {
        let events = self.ok(&format!("events {job} --json"));
        let events = events.text().lines().map(|line| serde_json::from_str::<Event>(line).unwrap());
        events.filter(|event| event.kind == kind).count()
    }
}
