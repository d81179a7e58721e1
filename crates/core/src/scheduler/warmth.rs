//! Which nodes have had which snapshots. It steers what fits anyway, so nothing waits for a warm
//! node, and it is no part of an ask, so jobs with different snapshots still wait as one class.

use std::collections::{BTreeSet, VecDeque};

use ganger_spec::{Name, SnapshotId};
use rustc_hash::FxHashMap;

use super::{
    ask::Ask,
    layout::{Layout, Trial},
};
use crate::{Core, Job};

const REMEMBERED_PER_NODE: usize = 8;
/// So that placing a replica costs no more on a large cluster.
const NODES_TRIED: usize = 64;

/// It is only a hint, and so is not stored.
#[derive(Debug, Default)]
pub(crate) struct Warmth {
    /// The latest is last.
    by_node: FxHashMap<Name, VecDeque<SnapshotId>>,
    index: BTreeSet<(SnapshotId, Name)>,
}

impl Warmth {
    pub fn note(&mut self, node: &Name, snapshot: &SnapshotId) {
        let recent = self.by_node.entry(node.clone()).or_default();
        recent.retain(|it| it != snapshot);
        recent.push_back(snapshot.clone());
        self.index.insert((snapshot.clone(), node.clone()));
        for oldest in recent.drain(..recent.len().saturating_sub(REMEMBERED_PER_NODE)) {
            self.index.remove(&(oldest, node.clone()));
        }
    }

    pub fn forget(&mut self, node: &Name) {
        for snapshot in self.by_node.remove(node).into_iter().flatten() {
            self.index.remove(&(snapshot, node.clone()));
        }
    }
}

impl Core {
    /// A layout that uses warm nodes where it can. `None` if none is warm, or if favouring them
    /// leaves no room for the rest.
    pub(super) fn lay_out_warm(&self, job: &Job, trial: &Trial, ask: &Ask) -> Option<Layout> {
        let snapshot = job.record.snapshot.as_ref()?;
        let known = self.cluster.warmth.index.range((snapshot.clone(), Name::LEAST)..);
        let warm = known.take_while(|(it, _)| it == snapshot).take(NODES_TRIED);
        let warm: Vec<_> = warm.map(|(_, node)| node.clone()).collect();
        (!warm.is_empty()).then(|| trial.clone().favouring(warm).lay_out(ask))?
    }
}
