//! The engine's nodes, and what can happen to them.

use std::collections::BTreeMap;

use ganger_core::{Exit, Incarnation, NodeInfo, Report, Time};
use ganger_spec::{Bytes, Milli, Name};

use super::{Engine, Excuse, Fact, Phase};

/// A machine, which may be out of reach.
pub struct Node {
    pub info: NodeInfo,
    /// Since when it is out of reach, by the true clock.
    pub cut_off_since: Option<Time>,
}

/// A node with CPUs and ample memory, and nothing else.
pub fn plain_node(name: Name, cpus: u64) -> NodeInfo {
    NodeInfo {
        name,
        incarnation: Incarnation(1),
        cpu: Milli::whole(cpus),
        memory: Bytes(8 << 30),
        gpus: Vec::new(),
        busy_gpus: Vec::new(),
        named: BTreeMap::new(),
        labels: BTreeMap::new(),
        shared: None,
    }
}

impl Engine {
    pub fn add_node(&mut self, info: NodeInfo) {
        self.reports.push(Report::Node(info.clone()));
        self.nodes.insert(info.name.clone(), Node { info, cut_off_since: None });
    }

    /// Adds a [`plain_node`], and returns its name.
    pub fn add_plain_node(&mut self, cpus: u64) -> Name {
        let name = Name::resembling(&format!("n{}", self.nodes.len()));
        self.add_node(plain_node(name.clone(), cpus));
        name
    }

    /// Something outside takes up, or gives back, the node's first GPU.
    pub fn toggle_outside_use(&mut self, name: &Name) {
        let info = &mut self.nodes.get_mut(name).expect("a known node").info;
        info.busy_gpus = match info.gpus.first() {
            Some(first) if info.busy_gpus.is_empty() => vec![first.clone()],
            _ => Vec::new(),
        };
        self.report_node(name);
    }

    /// Puts a node out of reach. Its processes go on.
    pub fn cut_off(&mut self, name: &Name) {
        self.nodes.get_mut(name).expect("a known node").cut_off_since.get_or_insert(self.now);
        self.reports.push(Report::NodeUnreachable(name.clone()));
    }

    /// Kills a node with its processes. It stays out of reach until it is reconnected, as a new
    /// incarnation.
    pub fn cut_power(&mut self, name: &Name) {
        self.cut_off(name);
        self.nodes.get_mut(name).expect("a known node").info.incarnation.0 += 1;
        for attempt in self.select(|held| held.start.node == *name) {
            self.excuse(attempt, Excuse::NodeSilent);
            let held = self.held.get_mut(&attempt).expect("just selected");
            if let Phase::Running(_) = std::mem::replace(&mut held.phase, Phase::Erased) {
                self.facts.push(Fact::Gone {
                    attempt,
                    exit: Exit::Lost("power".into()),
                    stopped: false,
                });
            }
        }
    }

    /// Takes a node out of the cluster, with its processes. Reconnecting it adds a new node under
    /// the old name.
    pub fn remove_node(&mut self, name: &Name) {
        self.cut_power(name);
        self.reports.push(Report::NodeRemoved(name.clone()));
    }

    pub fn set_label(&mut self, name: &Name, label: &str, value: String) {
        let info = &mut self.nodes.get_mut(name).expect("a known node").info;
        info.labels.insert(label.to_owned(), value);
        self.report_node(name);
    }

    fn report_node(&mut self, name: &Name) {
        if self.is_reachable(name) {
            self.reports.push(Report::Node(self.nodes[name].info.clone()));
        }
    }

    pub fn reconnect(&mut self, name: &Name) {
        let node = self.nodes.get_mut(name).expect("a known node");
        node.cut_off_since = None;
        let info = node.info.clone();
        self.repeat_reports();
        self.reports.push(Report::Node(info));
    }
}
