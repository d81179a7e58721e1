//! What the lifecycle asks about nodes on which an orchestrator has the last word.

use std::collections::BTreeMap;

use ganger_spec::{Name, Placement};

use super::{
    Cluster, Scheduler,
    layout::{Trial, fit},
    request::Request,
};
use crate::{AllocationId, Amounts, NodeInfo, records::Spot};

fn taints(info: &NodeInfo) -> &[String] {
    info.shared.as_ref().map_or(&[], |shared| &shared.taints)
}

impl Cluster {
    /// The nodes that take no work, though their orchestrator thinks that they do.
    pub fn closed_nodes(&self) -> impl Iterator<Item = &Name> {
        self.closed.iter()
    }

    /// Whether this is news of a node that is new, or that has lost a taint.
    pub fn is_opened_by(&self, news: &NodeInfo) -> bool {
        let is_gone = |taint| !taints(news).contains(taint);
        self.info(&news.name).is_none_or(|known| taints(known).iter().any(is_gone))
    }

    /// The amounts as a spot on the node. It has devices only if the node has room for it.
    pub fn spot_on(&self, node: Name, amounts: Amounts) -> Spot {
        let with_devices = self.free.room(&node).and_then(|room| fit(room, &amounts).ok());
        Spot { node, amounts: with_devices.unwrap_or(amounts) }
    }

    /// A node and its taint, if only taints keep the request off the nodes.
    pub fn taint_in_the_way(&self, request: &Request) -> Option<(Name, String)> {
        let mut tolerant = request.clone();
        for portion in tolerant.portions.iter_mut().chain(tolerant.workers.iter_mut().flatten()) {
            portion.placement.tolerate = vec!["*".into()];
        }
        let layout = Trial::new(self, &self.capacity).lay_out(&tolerant)?;
        let placements = request
            .all_portions()
            .flat_map(|portion| std::iter::repeat_n(&portion.placement, portion.count as usize));
        for (node, placement) in layout.nodes().zip(placements) {
            let tolerations =
                Placement { tolerate: placement.tolerate.clone(), ..Placement::default() };
            for taint in taints(self.info(node)?) {
                if !tolerations.allows(node, &BTreeMap::new(), std::slice::from_ref(taint)) {
                    return Some((node.clone(), taint.clone()));
                }
            }
        }
        None
    }
}

impl Scheduler {
    /// Whether room is kept for a waiter, on nodes or under a ceiling.
    pub fn keeps_room(&self) -> bool {
        !self.agenda.blocked.is_empty()
    }

    /// Whether a lease may take `more` without a turn in the queue. It may if its node and its
    /// queue have the room, and nobody waits for any.
    pub fn may_grow(&self, id: AllocationId, more: &Amounts) -> bool {
        let lease = &self.leases[&id];
        let room = lease.node.as_ref().and_then(|node| self.cluster.free.room(node));
        !self.keeps_room()
            && room.is_some_and(|room| room.covers(more))
            && self.headroom().take(lease.job, more)
    }
}
