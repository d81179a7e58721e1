//! A node's states: what operators order, and what its faults and silences lead to.

use std::collections::BTreeMap;

use ganger_spec::{Name, Span};

use super::{
    Scheduler,
    cluster::{Cluster, NODE_LOST_AFTER, Node, Reach, Resize},
};
use crate::{Amounts, NodeInfo, NodeRecord, Time};

/// This many faults within `FAULT_WINDOW` quarantine a node for as long again.
const FAULTS_TO_QUARANTINE: usize = 3;
const FAULT_WINDOW: Span = Span::secs(600);
/// Attempts that are lost closer together than this are one fault.
const ONE_FAULT: Span = Span::secs(1);
/// Up to this many jobs are all fitted again whenever the cluster changes.
const FEW_JOBS: usize = 1000;
/// More are, once the cluster has grown or shrunk by this part of itself.
const DRIFT_DIVISOR: u64 = 16;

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

/// What must become of a node's work, now that a deadline has passed.
pub(crate) struct NodeFate {
    pub is_lost: bool,
    pub must_empty: bool,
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

impl Cluster {
    pub fn statuses(&self) -> Vec<NodeStatus> {
        let status = |name: &Name, node: &Node| {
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
        let mut nodes: Vec<_> = self.nodes.iter().map(|(name, node)| status(name, node)).collect();
        nodes.sort_by(|one, other| one.name.cmp(&other.name));
        nodes
    }

    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.nodes.keys()
    }

    /// When [`Scheduler::node_deadline_passed`] is due for the node.
    pub fn deadline(&self, name: &Name) -> Option<Time> {
        self.nodes.get(name)?.deadline()
    }

    /// Whether at least two nodes, and a fifth of them all, are out of reach.
    pub fn has_lost_many_nodes(&self) -> bool {
        let is_away = |node: &Node| matches!(node.reach, Reach::UnreachableSince(_) | Reach::Lost);
        let away = self.nodes.values().filter(|node| is_away(node)).count();
        away >= 2 && away * 5 >= self.nodes.len()
    }

    /// What all nodes have together, and how much of it is taken.
    pub fn resources(&self) -> (Amounts, Amounts) {
        let mut taken = Amounts::default();
        for node in self.nodes.values().filter(|node| node.reach != Reach::Lost) {
            taken.add(&node.taken);
        }
        (self.capacity.total.clone(), taken)
    }

    /// What an operator's order makes of a node's cordon; `None` if there is no such node.
    pub fn cordon_after(
        &self,
        name: &Name,
        command: NodeCommand,
        now: Time,
    ) -> Option<Option<NodeRecord>> {
        let node = self.nodes.get(name)?;
        Some(match command {
            NodeCommand::Cordon => node.cordon.or(Some(NodeRecord::default())),
            NodeCommand::Uncordon => None,
            NodeCommand::Drain { within } => Some(NodeRecord {
                empty_by: node.empty_by().into_iter().chain([now + within]).min(),
            }),
        })
    }
}

impl Scheduler {
    pub fn node_reached(&mut self, info: NodeInfo, now: Time) {
        self.cluster.reach(info, now);
    }

    pub fn node_unreachable(&mut self, name: &Name, now: Time) {
        self.cluster.cut_off(name, now);
    }

    /// Forgets a node that is unreachable, unless something is still on it or ordered for it.
    pub fn node_removed(&mut self, name: &Name, now: Time) {
        self.cluster.remove_if_unused(name, now);
    }

    /// The nodes on which room was taken, since the last call, though the engine had not reported
    /// them or had removed them. Each counts as unreachable, and so has a deadline.
    pub fn take_unheard_of_nodes(&mut self) -> Vec<Name> {
        std::mem::take(&mut self.cluster.unheard_of)
    }

    /// Whether a node that was overbooked, and has a hold, has got room back since the last call.
    pub fn take_relief(&mut self) -> bool {
        std::mem::take(&mut self.cluster.has_relieved_a_hold)
    }

    /// Takes note that the engine sees nothing. Returns the nodes that this affects.
    pub fn go_blind(&mut self, now: Time) -> Vec<Name> {
        self.cluster.go_blind(now)
    }

    pub fn set_cordon(&mut self, name: &Name, cordon: Option<NodeRecord>, now: Time) {
        self.cluster.change(name, now, |node| {
            node.cordon = cordon;
            node.is_emptied = false;
            if cordon.is_none() {
                node.quarantined_until = None;
                node.faults.clear();
            }
        });
        if cordon.is_some_and(|cordon| cordon.empty_by.is_some()) {
            self.cluster.draining.insert(name.clone());
        } else {
            self.cluster.draining.remove(name);
        }
    }

    /// The nodes whose drain is over because they are empty, whatever made them so.
    pub fn drained_nodes(&self) -> Vec<Name> {
        let is_drained = |name: &&Name| {
            let node = &self.cluster.nodes[*name];
            let is_running =
                node.allocations.iter().any(|id| self.leases[id].occupancy.work.is_some());
            // Until the deadline, a hold could still start something here.
            !is_running && (node.is_emptied || node.taken.is_empty())
        };
        self.cluster.draining.iter().filter(is_drained).cloned().collect()
    }

    pub fn node_deadline_passed(&mut self, name: &Name, now: Time) -> NodeFate {
        self.cluster.change(name, now, |node| {
            node.quarantined_until.take_if(|until| *until <= now);
            let is_lost = node.lost_at().is_some_and(|at| at <= now);
            if is_lost {
                node.reach = Reach::Lost;
            }
            let must_empty = !node.is_emptied && node.empty_by().is_some_and(|by| by <= now);
            node.is_emptied |= must_empty;
            NodeFate { is_lost, must_empty }
        })
    }

    /// How far jobs must be fitted to the cluster again, if it has changed since the last call.
    /// After a major change, the caller calls [`rescale`](Self::rescale) and renews every demand.
    pub fn take_resize(&mut self) -> Option<Resize> {
        let resize = self.cluster.resize.take()?;
        let total = &self.cluster.capacity.total;
        let has_drifted = total.iter().chain(self.scale.iter()).any(|(dimension, _)| {
            let then = self.scale.get(dimension);
            then.abs_diff(total.get(dimension)) > then / DRIFT_DIVISOR
        });
        Some(if has_drifted || self.accounts.len() <= FEW_JOBS { Resize::Major } else { resize })
    }

    /// Measures tickets against the cluster as it is now.
    pub fn rescale(&mut self) {
        self.cluster.resize = None;
        self.scale = self.cluster.capacity.total.clone();
        self.agenda.review_all();
    }

    /// Only a lost attempt is the node's fault: a task's own failure says nothing of it.
    pub fn note_node_fault(&mut self, name: &Name, now: Time) {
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
    }
}
