//! Which nodes have had which snapshots. That only chooses among nodes on which a request fits
//! anyway, so nothing waits for a warm node. It is no part of a request, so jobs with different
//! snapshots still wait as one class.

use std::collections::{BTreeSet, VecDeque};

use ganger_spec::{Name, SnapshotId};
use rustc_hash::FxHashMap;

use super::{
    Scheduler,
    layout::{Layout, Trial},
    request::Request,
};
use crate::invariant::{Checked, same};

const REMEMBERED_PER_NODE: usize = 8;
/// Only this many warm nodes are tried, so that placing a replica costs no more on a large cluster.
const NODES_TRIED: usize = 64;

/// The snapshots that each node has had lately. This is only a hint, and so is not stored.
#[derive(Debug, Default)]
pub(super) struct WarmNodes {
    /// The latest is last.
    by_node: FxHashMap<Name, VecDeque<SnapshotId>>,
    index: BTreeSet<(SnapshotId, Name)>,
}

impl WarmNodes {
    pub fn note(&mut self, node: &Name, snapshot: &SnapshotId) {
        let recent = self.by_node.entry(node.clone()).or_default();
        recent.retain(|other| other != snapshot);
        recent.push_back(snapshot.clone());
        self.index.insert((snapshot.clone(), node.clone()));
        for oldest in recent.drain(..recent.len().saturating_sub(REMEMBERED_PER_NODE)) {
            self.index.remove(&(oldest, node.clone()));
        }
    }

    pub fn check_invariants(&self) -> Checked {
        let mut index = BTreeSet::new();
        for (node, recent) in &self.by_node {
            index.extend(recent.iter().map(|snapshot| (snapshot.clone(), node.clone())));
        }
        same("the warm nodes", &self.index, &index)
    }

    pub fn forget(&mut self, node: &Name) {
        for snapshot in self.by_node.remove(node).unwrap_or_default() {
            self.index.remove(&(snapshot, node.clone()));
        }
    }
}

impl Scheduler {
    /// Takes note that work with this snapshot has started on the node.
    pub fn note_snapshot(&mut self, node: &Name, snapshot: &SnapshotId) {
        self.cluster.warm_nodes.note(node, snapshot);
    }

    /// A layout that uses warm nodes where it can. `None` if none is warm, or if favouring them
    /// leaves no room for the rest.
    pub(super) fn lay_out_warm(
        &self,
        snapshot: Option<&SnapshotId>,
        trial: &Trial,
        request: &Request,
    ) -> Option<Layout> {
        let snapshot = snapshot?;
        let known = self.cluster.warm_nodes.index.range((snapshot.clone(), Name::LEAST)..);
        let warm = known.take_while(|(other, _)| other == snapshot).take(NODES_TRIED);
        let warm: Vec<_> = warm.map(|(_, node)| node.clone()).collect();
        if warm.is_empty() {
            return None;
        }
        trial.clone().favouring(warm).lay_out(request)
    }
}
