//! A node's states: what operators order, and what its faults and silences lead to.

use std::collections::BTreeMap;

use ganger_spec::{Name, Span};

use super::cluster::{NODE_LOST_AFTER, Node, Reach};
use crate::{
    Allocation, Amounts, Change, Core, EventKind, NodeRecord, StopCause, Time,
    machine::timers::Owner,
};

/// This many faults within `FAULT_WINDOW` quarantine a node for as long again.
const FAULTS_TO_QUARANTINE: usize = 3;
const FAULT_WINDOW: Span = Span::secs(600);
/// Attempts that are lost closer together than this are one fault.
const ONE_FAULT: Span = Span::secs(1);

/// What an operator can order for a node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NodeCommand {
    Cordon,
    /// Also ends a drain or a quarantine.
    Uncordon,
    /// Cordon, and requeue what still runs after `within`.
    Drain {
        within: Span,
    },
}

/// Whether a node takes work, and if not, why.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NodeState {
    Ready,
    Unreachable,
    Lost,
    Quarantined,
    Cordoned,
    Draining,
}

impl NodeState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::Unreachable => "unreachable",
            Self::Lost => "lost",
            Self::Quarantined => "quarantined",
            Self::Cordoned => "cordoned",
            Self::Draining => "draining",
        }
    }
}

/// A node as users see it.
#[derive(Debug, Clone, PartialEq)]
pub struct NodeStatus {
    pub name: Name,
    pub state: NodeState,
    pub labels: BTreeMap<String, String>,
    pub capacity: Amounts,
    pub used: Amounts,
    pub attempts: usize,
    pub gpus: Vec<String>,
    pub busy_gpus: Vec<String>,
}

impl Node {
    fn empty_by(&self) -> Option<Time> {
        self.cordon?.empty_by
    }

    fn lost_at(&self) -> Option<Time> {
        match self.reach {
            Reach::UnreachableSince(since) => Some(since + NODE_LOST_AFTER),
            _ => None,
        }
    }

    fn deadline(&self) -> Option<Time> {
        let empty_by = if self.is_emptied { None } else { self.empty_by() };
        [self.lost_at(), empty_by, self.quarantined_until].into_iter().flatten().min()
    }

    pub(super) fn state(&self) -> NodeState {
        match self.reach {
            Reach::Unknown | Reach::UnreachableSince(_) => NodeState::Unreachable,
            Reach::Lost => NodeState::Lost,
            Reach::Ready if self.empty_by().is_some() => NodeState::Draining,
            Reach::Ready if self.cordon.is_some() => NodeState::Cordoned,
            Reach::Ready if self.quarantined_until.is_some() => NodeState::Quarantined,
            Reach::Ready => NodeState::Ready,
        }
    }
}

impl Core {
    pub fn nodes(&self) -> Vec<NodeStatus> {
        let status = |(name, node): (&Name, &Node)| {
            let info = node.info.as_ref();
            NodeStatus {
                name: name.clone(),
                state: node.state(),
                labels: info.map(|info| info.labels.clone()).unwrap_or_default(),
                capacity: node.capacity.clone(),
                used: node.taken.clone(),
                attempts: node.allocations.len(),
                gpus: info.map(|info| info.gpus.clone()).unwrap_or_default(),
                busy_gpus: info.map(|info| info.busy_gpus.clone()).unwrap_or_default(),
            }
        };
        let mut nodes: Vec<_> = self.cluster.nodes.iter().map(status).collect();
        nodes.sort_by(|one, other| one.name.cmp(&other.name));
        nodes
    }

    pub(crate) fn is_draining(&self, node: &Name) -> bool {
        self.pass_state.draining.contains(node)
    }

    /// Whether at least two nodes, and a fifth of them all, are out of reach.
    pub fn has_lost_many_nodes(&self) -> bool {
        let is_away = |node: &&Node| matches!(node.reach, Reach::UnreachableSince(_) | Reach::Lost);
        let away = self.cluster.nodes.values().filter(is_away).count();
        away >= 2 && away * 5 >= self.cluster.nodes.len()
    }

    /// What all nodes have together, and how much of it is taken.
    pub fn resources(&self) -> (Amounts, Amounts) {
        let mut taken = Amounts::default();
        for node in self.cluster.nodes.values().filter(|node| node.reach != Reach::Lost) {
            taken.add(&node.taken);
        }
        (self.cluster.capacity.total.clone(), taken)
    }

    /// Carries out an operator's order. Returns whether there is such a node.
    pub fn node_command(&mut self, now: Time, name: &Name, command: NodeCommand) -> bool {
        self.now = now;
        let Some(node) = self.cluster.nodes.get(name) else { return false };
        let cordon = match command {
            NodeCommand::Cordon => node.cordon.or(Some(NodeRecord::default())),
            NodeCommand::Uncordon => None,
            NodeCommand::Drain { within } => Some(NodeRecord {
                empty_by: node.empty_by().into_iter().chain([now + within]).min(),
            }),
        };
        self.set_cordon(name, cordon);
        self.output.changes.push(Change::Node(name.clone(), cordon));
        true
    }

    pub(crate) fn set_cordon(&mut self, name: &Name, cordon: Option<NodeRecord>) {
        self.cluster.change(name, self.now, |node| {
            node.cordon = cordon;
            node.is_emptied = false;
            if cordon.is_none() {
                node.quarantined_until = None;
                node.faults.clear();
            }
        });
        if cordon.is_some_and(|cordon| cordon.empty_by.is_some()) {
            self.pass_state.draining.insert(name.clone());
        }
        self.time_node(name);
    }

    /// A drain is over when the node is empty, whatever made it so.
    pub(crate) fn finish_drains(&mut self) {
        for name in self.pass_state.draining.clone() {
            let node = &self.cluster.nodes[&name];
            let is_running = node
                .allocations
                .iter()
                .any(|allocation| self.allocations[allocation].live().next().is_some());
            // Until the deadline, a hold could still start something here.
            let is_over = !is_running && (node.is_emptied || node.taken.is_empty());
            if node.empty_by().is_some() && is_over {
                self.set_cordon(&name, Some(NodeRecord::default()));
                self.output.changes.push(Change::Node(name.clone(), Some(NodeRecord::default())));
            }
            if self.cluster.nodes[&name].empty_by().is_none() {
                self.pass_state.draining.remove(&name);
            }
        }
    }

    pub(crate) fn time_node(&mut self, name: &Name) {
        self.timers.set(Owner::Node(name.clone()), self.cluster.nodes[name].deadline());
    }

    pub(crate) fn time_all_nodes(&mut self) {
        let names: Vec<_> = self.cluster.nodes.keys().cloned().collect();
        for name in &names {
            self.time_node(name);
        }
    }

    pub(crate) fn node_deadline_passed(&mut self, name: &Name) {
        let now = self.now;
        let (is_lost, must_empty) = self.cluster.change(name, now, |node| {
            node.quarantined_until.take_if(|until| *until <= now);
            let is_lost = node.lost_at().is_some_and(|at| at <= now);
            if is_lost {
                node.reach = Reach::Lost;
            }
            let must_empty = !node.is_emptied && node.empty_by().is_some_and(|by| by <= now);
            node.is_emptied |= must_empty;
            (is_lost, must_empty)
        });
        self.time_node(name);
        if is_lost {
            self.write_off_node(name);
        }
        if must_empty {
            self.empty_node(name);
        }
        self.revisit_holds();
    }

    fn empty_node(&mut self, name: &Name) {
        for id in self.cluster.allocations_on(name) {
            let allocation = &self.allocations[&id];
            if allocation.live().next().is_some() && !allocation.is_leaving() {
                let Allocation { job, task, .. } = *allocation;
                let unit = self.unit_of(allocation);
                self.emit(job, Some(task), EventKind::Drained { node: name.clone() });
                self.stop_unit(&unit, StopCause::Drained);
            }
        }
    }

    /// Only a lost attempt is the node's fault: a task's own failure says nothing of it.
    pub(crate) fn note_node_fault(&mut self, name: &Name) {
        let now = self.now;
        let leaves_half =
            2 * self.cluster.free.len().saturating_sub(1) >= self.cluster.capacity.len().max(1);
        self.cluster.change(name, now, |node| {
            node.faults.retain(|at| now.since(*at) < FAULT_WINDOW);
            if node.faults.last().is_none_or(|last| now.since(*last) >= ONE_FAULT) {
                node.faults.push(now);
            }
            if node.faults.len() >= FAULTS_TO_QUARANTINE && leaves_half && node.takes_work() {
                node.quarantined_until = Some(now + FAULT_WINDOW);
                node.faults.clear();
            }
        });
        self.time_node(name);
    }
}
