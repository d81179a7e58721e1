//! The nodes, and how much of each is taken.

use std::collections::{BTreeMap, BTreeSet};

use ganger_spec::{Milli, Name, Span};

use super::placement::{Room, Spot};
use crate::{Amounts, Core, Dimension, Incarnation, NodeInfo, Slot, SlotId, Time};

/// How long a node may be out of reach before its attempts count as lost. From then on they may
/// overlap their replacements, if the node is in fact alive.
pub const NODE_LOST_AFTER: Span = Span::secs(60);

#[derive(Debug, Default)]
pub(crate) struct Cluster {
    nodes: BTreeMap<Name, Node>,
}

#[derive(Debug, Default)]
struct Node {
    reach: Reach,
    incarnation: Incarnation,
    gpus: Vec<String>,
    capacity: Amounts,
    /// By slots and by holds.
    taken: Amounts,
    /// The part of `taken` that processes hold which could not be ended.
    withheld: Amounts,
    slots: BTreeSet<SlotId>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Reach {
    Ready,
    UnreachableSince(Time),
    #[default]
    Lost,
}

impl Cluster {
    /// A node that only the store knows of is out of reach until it reports.
    fn node(&mut self, name: &Name, now: Time) -> &mut Node {
        let unheard = || Node { reach: Reach::UnreachableSince(now), ..Node::default() };
        self.nodes.entry(name.clone()).or_insert_with(unheard)
    }

    /// Returns whether the room that the cluster could ever offer has changed.
    pub fn reach(&mut self, info: NodeInfo) -> bool {
        let devices = (0..info.gpus.len() as u16).map(|at| (Dimension::Device(at), Milli::ONE.0));
        let named = info.named.into_iter().map(|(name, amount)| (Dimension::Named(name), amount.0));
        let gpus = Milli::whole(info.gpus.len() as u64).0;
        let plain = [
            (Dimension::Cpu, info.cpu.0),
            (Dimension::Memory, info.memory.0),
            (Dimension::Gpu, gpus),
        ];
        let capacity: Amounts = plain.into_iter().chain(devices).chain(named).collect();
        let node = self.nodes.entry(info.name).or_default();
        let changed = node.capacity != capacity || node.reach == Reach::Lost;
        (node.reach, node.incarnation) = (Reach::Ready, info.incarnation);
        (node.capacity, node.gpus) = (capacity, info.gpus);
        changed
    }

    pub fn cut_off(&mut self, name: &Name, now: Time) {
        let node = self.node(name, now);
        if node.reach == Reach::Ready {
            node.reach = Reach::UnreachableSince(now);
        }
    }

    pub fn give_up(&mut self, name: &Name) {
        self.nodes.entry(name.clone()).or_default().reach = Reach::Lost;
    }

    pub fn loss_deadlines(&self) -> impl Iterator<Item = (&Name, Time)> {
        self.nodes.iter().filter_map(|(name, node)| match node.reach {
            Reach::UnreachableSince(since) => Some((name, since + NODE_LOST_AFTER)),
            _ => None,
        })
    }

    pub fn is_reachable(&self, name: &Name) -> bool {
        self.nodes.get(name).is_some_and(|node| node.reach == Reach::Ready)
    }

    pub fn incarnation(&self, name: &Name) -> Incarnation {
        self.nodes[name].incarnation
    }

    pub fn slots_on(&self, name: &Name) -> Vec<SlotId> {
        self.nodes.get(name).iter().flat_map(|node| &node.slots).copied().collect()
    }

    pub fn device_ids(&self, spot: &Spot) -> Vec<String> {
        let gpus = &self.nodes[&spot.node].gpus;
        spot.amounts.devices().filter_map(|at| gpus.get(usize::from(at)).cloned()).collect()
    }

    pub fn occupy(&mut self, slot: &Slot, now: Time) {
        let node = self.node(&slot.spot.node, now);
        node.taken.add(&slot.spot.amounts);
        node.slots.insert(slot.id);
        if slot.is_stuck() {
            self.withhold(&slot.spot, true);
        }
    }

    pub fn vacate(&mut self, slot: &Slot) {
        let node = self.nodes.get_mut(&slot.spot.node).expect("a slot's node is known");
        node.taken.subtract(&slot.spot.amounts);
        node.slots.remove(&slot.id);
    }

    pub fn withhold(&mut self, spot: &Spot, withheld: bool) {
        let node = self.nodes.get_mut(&spot.node).expect("a slot's node is known");
        if withheld {
            node.withheld.add(&spot.amounts)
        } else {
            node.withheld.subtract(&spot.amounts)
        }
    }

    /// Swaps what one job has set aside.
    pub(super) fn set_aside(&mut self, old: &Room, new: &Room, now: Time) {
        old.0.iter().for_each(|(name, amounts)| self.node(name, now).taken.subtract(amounts));
        new.0.iter().for_each(|(name, amounts)| self.node(name, now).taken.add(amounts));
    }

    fn room(&self, of: impl Fn(&Node) -> Option<Amounts>) -> Room {
        Room(self.nodes.iter().filter_map(|(name, node)| Some((name.clone(), of(node)?))).collect())
    }

    /// What can be had now by a job that has set `own` aside.
    pub(super) fn free(&self, own: &Room) -> Room {
        let mut free =
            self.room(|node| (node.reach == Reach::Ready).then(|| node.capacity.clone()));
        for (name, room) in &mut free.0 {
            // A node that has shrunk may be overbooked, so `own` cannot simply be added.
            let mut taken = self.nodes[name].taken.clone();
            own.0.get(name).into_iter().for_each(|own| taken.subtract(own));
            room.subtract(&taken);
        }
        free
    }

    /// What can be had once all running work has ended.
    pub(super) fn attainable(&self) -> Room {
        self.room(|node| {
            let mut room = node.capacity.clone();
            room.subtract(&node.withheld);
            (node.reach == Reach::Ready).then_some(room)
        })
    }

    /// What the nodes have, but for the lost ones and those that have yet to report.
    pub(super) fn capacity(&self) -> Room {
        let counts = |node: &Node| node.reach != Reach::Lost && !node.capacity.is_empty();
        self.room(|node| counts(node).then(|| node.capacity.clone()))
    }

    /// Whether the spot is on a node that is lost, or has become too small for it.
    pub(super) fn has_lost(&self, name: &Name, amounts: &Amounts) -> bool {
        self.nodes.get(name).is_some_and(|node| match node.reach {
            Reach::Ready => !node.capacity.covers(amounts),
            Reach::UnreachableSince(_) => false,
            Reach::Lost => true,
        })
    }
}

impl Core {
    /// What all nodes have together, and how much of it is taken.
    pub fn resources(&self) -> (Amounts, Amounts) {
        let (mut capacity, mut taken) = (Amounts::default(), Amounts::default());
        for node in self.cluster.nodes.values().filter(|node| node.reach != Reach::Lost) {
            capacity.add(&node.capacity);
            taken.add(&node.taken);
        }
        (capacity, taken)
    }
}
