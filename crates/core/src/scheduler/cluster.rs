//! The nodes, and how much of each is taken.

use std::collections::{BTreeMap, BTreeSet};

use ganger_spec::{Milli, Name, Placement, Span, Strategy};
use rustc_hash::FxHashMap;

use super::{
    capacity_index::CapacityIndex,
    layout::Trial,
    request::{Capacity, Request},
};
use crate::{
    AllocationId, Amounts, Dimension, Incarnation, NodeInfo, NodeRecord, SharedNode, Shortage,
    Time, records::Spot, units::named_amounts,
};

/// How long a node may be out of reach before its attempts count as lost. From then on they may
/// overlap their replacements, if the node is in fact alive.
pub const NODE_LOST_AFTER: Span = Span::secs(60);

/// Every node, with three indexes over their room that are kept up to date.
#[derive(Debug, Default)]
pub(crate) struct Cluster {
    pub(super) nodes: FxHashMap<Name, Box<Node>>,
    /// What can be had now.
    pub(super) free: CapacityIndex,
    /// What can be had once all running work has ended.
    pub(super) attainable: CapacityIndex,
    /// What the nodes have, but for lost ones.
    pub(super) capacity: CapacityIndex,
    label_values: BTreeMap<String, BTreeSet<String>>,
    /// Set when room appears, so that a pass looks at all who wait.
    pub(super) has_gained: bool,
    /// Set when an overbooked node gets room back, which a hold there may be waiting for.
    pub(super) has_relieved_a_hold: bool,
    /// The greatest change to `capacity` since jobs were last fitted to it.
    pub(super) resize: Option<Resize>,
    has_shared_nodes: bool,
    /// The nodes that are known only because room was taken on them, and have no timer yet.
    pub(super) unheard_of: Vec<Name>,
    pub(super) draining: BTreeSet<Name>,
    /// The nodes that are cordoned or quarantined, which an orchestrator does not know.
    pub(super) closed: BTreeSet<Name>,
    pub(super) warm_nodes: super::warm_nodes::WarmNodes,
}

/// How much the cluster has changed, for the purpose of fitting jobs to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Resize {
    /// A replica that may run on any node fits as it did. A gang or a placement may not.
    Minor,
    Major,
}

/// One machine: whether it can be reached, what it has, and what is taken.
#[derive(Debug, Default)]
pub(super) struct Node {
    pub reach: Reach,
    /// What the engine last reported; `None` for a node that only the store knows of.
    pub info: Option<NodeInfo>,
    pub cordon: Option<NodeRecord>,
    /// The deadline of its drain has been acted on.
    pub is_emptied: bool,
    pub quarantined_until: Option<Time>,
    /// When it last lost attempts.
    pub faults: Vec<Time>,
    pub capacity: Amounts,
    /// What allocations and holds take.
    pub taken: Amounts,
    /// The part of `taken` that processes hold which could not be ended.
    pub withheld: Amounts,
    pub allocations: BTreeSet<AllocationId>,
    /// How many holds have a spot on it, even one that takes nothing.
    pub holds: u32,
}

/// Whether the engine can see a node.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Reach {
    Ready,
    /// The engine is blind.
    Unknown,
    UnreachableSince(Time),
    #[default]
    Lost,
}

impl Node {
    pub fn takes_work(&self) -> bool {
        self.reach == Reach::Ready && !self.is_closed()
    }

    pub fn is_closed(&self) -> bool {
        self.cordon.is_some() || self.quarantined_until.is_some()
    }

    pub fn overbooked_by(&self) -> Amounts {
        let mut excess = self.taken.clone();
        excess.subtract(&self.capacity);
        excess
    }

    /// Its capacity less `taken`, and less what others are using.
    pub fn left_after(&self, taken: &Amounts) -> Amounts {
        let mut room = self.capacity.clone();
        room.subtract(taken);
        // Other tenants' GPUs come off the count alone. Nothing says which devices they have, and
        // a guess could fall on one that a hold has set aside.
        let Some(info) = &self.info else { return room };
        if let Some(SharedNode { used, .. }) = &info.shared {
            room.subtract(&named_amounts(used).collect());
        }
        if !info.busy_gpus.is_empty() {
            for (at, _) in (0..).zip(&info.gpus).filter(|(_, id)| info.busy_gpus.contains(id)) {
                let share = room.get(&Dimension::Device(at));
                room.subtract(
                    &[(Dimension::Device(at), share), (Dimension::Gpu, share)]
                        .into_iter()
                        .collect(),
                );
            }
        }
        room
    }
}

impl Cluster {
    /// Changes a node and brings the indexes up to date. Every change goes through here or through
    /// `retake`. A node that only the store knows of is out of reach until it reports.
    pub(super) fn change<T>(
        &mut self,
        name: &Name,
        now: Time,
        change: impl FnOnce(&mut Node) -> T,
    ) -> T {
        let unheard = || Box::new(Node { reach: Reach::UnreachableSince(now), ..Node::default() });
        let node = self.nodes.entry(name.clone()).or_insert_with(unheard);
        let result = change(node);
        if node.is_closed() {
            self.closed.insert(name.clone());
        } else {
            self.closed.remove(name);
        }
        let room = |taken| node.takes_work().then(|| node.left_after(taken));
        self.free.set(name, room(&node.taken));
        self.attainable.set(name, room(&node.withheld));
        let capacity =
            (node.reach != Reach::Lost && node.info.is_some()).then(|| node.capacity.clone());
        if self.capacity.room(name) != capacity.as_ref() {
            let old = self.capacity.room(name);
            self.resize =
                self.resize.max(Some(self.resize_by(name, old.into_iter().chain(&capacity))));
        }
        self.capacity.set(name, capacity);
        // Even a loss matters: it may void a reservation that held others back.
        self.has_gained = true;
        result
    }

    /// What it means to jobs that a node had or has these sizes. It means little if some other
    /// node, which takes any task, is at least as large.
    fn resize_by<'a>(&self, name: &Name, mut sizes: impl Iterator<Item = &'a Amounts>) -> Resize {
        let is_matched = |size: &Amounts| {
            let stands_in = |other: &Name, room: &Amounts| {
                let is_alike = room.covers(size) && self.matches(other, &Placement::default());
                (other != name && is_alike).then_some(())
            };
            let found = self.capacity.find(size, self.scarcest(size), Strategy::Pack, stands_in);
            found.is_some()
        };
        if self.resize != Some(Resize::Major) && sizes.all(is_matched) {
            Resize::Minor
        } else {
            Resize::Major
        }
    }

    /// A cheaper `change`, for when only what is taken changes.
    fn retake(&mut self, name: &Name, now: Time, change: impl FnOnce(&mut Node)) {
        let Some(node) = self.nodes.get_mut(name) else {
            self.unheard_of.push(name.clone());
            return self.change(name, now, change);
        };
        change(node);
        self.has_gained |=
            self.free.set(name, node.takes_work().then(|| node.left_after(&node.taken)));
    }

    pub(super) fn reach(&mut self, info: NodeInfo, now: Time) {
        let devices = (0..info.gpus.len() as u16).map(|at| (Dimension::Device(at), Milli::ONE.0));
        let named =
            info.named.iter().map(|(name, amount)| (Dimension::Named(name.clone()), amount.0));
        let gpus = Milli::whole(info.gpus.len() as u64).0;
        let plain = [
            (Dimension::Cpu, info.cpu.0),
            (Dimension::Memory, info.memory.0),
            (Dimension::Gpu, gpus),
        ];
        let capacity = plain.into_iter().chain(devices).chain(named).collect();
        for (label, value) in &info.labels {
            self.label_values.entry(label.clone()).or_default().insert(value.clone());
        }
        self.has_shared_nodes |= info.shared.is_some();
        let known = self.nodes.get(&info.name).and_then(|node| node.info.as_ref());
        if known.is_some_and(|known| known.labels != info.labels) {
            self.resize = self.resize.max(Some(Resize::Minor));
        }
        self.change(&info.name.clone(), now, |node| {
            node.reach = Reach::Ready;
            node.capacity = capacity;
            node.info = Some(info);
        });
    }

    pub(super) fn cut_off(&mut self, name: &Name, now: Time) {
        self.change(name, now, |node| {
            if matches!(node.reach, Reach::Ready | Reach::Unknown) {
                node.reach = Reach::UnreachableSince(now);
            }
        });
    }

    /// Marks every node as unknown, but for the lost ones. Returns the nodes that it marked.
    pub(super) fn go_blind(&mut self, now: Time) -> Vec<Name> {
        let watched = self.nodes.iter().filter(|(_, node)| node.reach != Reach::Lost);
        let names: Vec<_> = watched.map(|(name, _)| name.clone()).collect();
        for name in &names {
            self.change(name, now, |node| node.reach = Reach::Unknown);
        }
        names
    }

    pub(super) fn remove_if_unused(&mut self, name: &Name, now: Time) {
        let node = &self.nodes[name];
        if node.allocations.is_empty() && node.holds == 0 && node.cordon.is_none() {
            self.change(name, now, |node| node.reach = Reach::Lost);
            self.nodes.remove(name);
            self.closed.remove(name);
            self.warm_nodes.forget(name);
        }
    }

    /// Whether any node is an orchestrator's.
    pub fn has_shared_nodes(&self) -> bool {
        self.has_shared_nodes
    }

    /// Whether the request would fit if nothing were running.
    pub fn could_fit(&self, request: &Request) -> bool {
        Trial::new(self, &self.capacity).lay_out(request).is_some()
    }

    /// Whether the request would fit once all of Ganger's own work had ended.
    pub fn could_attain(&self, request: &Request) -> bool {
        Trial::new(self, &self.attainable).lay_out(request).is_some()
    }

    /// What a request that could never fit lacks first.
    pub fn shortage(&self, request: &Request) -> Option<Shortage> {
        Trial::new(self, &self.capacity).shortages(request).into_iter().next()
    }

    pub fn has_nodes(&self) -> bool {
        self.capacity.len() > 0
    }

    /// The most that any one node has.
    pub fn most(&self, dimension: &Dimension) -> u64 {
        self.capacity.most(dimension)
    }

    pub fn is_draining(&self, name: &Name) -> bool {
        self.draining.contains(name)
    }

    pub fn is_shared(&self, name: &Name) -> bool {
        self.has_shared_nodes && self.info(name).is_some_and(|info| info.shared.is_some())
    }

    pub fn has_node_for(&self, placement: &Placement) -> bool {
        self.nodes.iter().any(|(name, node)| node.takes_work() && self.matches(name, placement))
    }

    pub fn is_reachable(&self, name: &Name) -> bool {
        self.nodes.get(name).is_some_and(|node| node.reach == Reach::Ready)
    }

    pub(super) fn info(&self, name: &Name) -> Option<&NodeInfo> {
        self.nodes.get(name)?.info.as_ref()
    }

    pub fn cpu(&self, name: &Name) -> ganger_spec::Milli {
        self.info(name).map(|info| info.cpu).unwrap_or_default()
    }

    pub fn incarnation(&self, name: &Name) -> Incarnation {
        self.info(name).map(|info| info.incarnation).unwrap_or_default()
    }

    pub(super) fn label(&self, name: &Name, label: &str) -> Option<&String> {
        self.info(name)?.labels.get(label)
    }

    pub(super) fn label_values(&self, label: &str) -> impl Iterator<Item = &String> + use<'_> {
        self.label_values.get(label).into_iter().flatten()
    }

    pub(super) fn matches(&self, name: &Name, placement: &Placement) -> bool {
        if !self.has_shared_nodes && placement.selector.is_empty() && placement.any_of.is_empty() {
            return !placement.avoid.contains(name);
        }
        self.info(name).is_some_and(|info| {
            placement.allows(
                name,
                &info.labels,
                info.shared.as_ref().map_or(&[], |shared| &shared.taints),
            )
        })
    }

    /// The resource of which the request takes the largest share of the cluster.
    pub(super) fn scarcest<'a>(&self, request: &'a Amounts) -> &'a Dimension {
        request.scarcest(&self.capacity.total)
    }

    /// The nodes that could serve part of the request, those closest to it first.
    pub(super) fn promising<'a>(&'a self, request: &'a Request) -> impl Iterator<Item = &'a Name> {
        let dimension = self.scarcest(&request.total);
        let has_none =
            move |node: &&Name| self.free.room(node).is_some_and(|room| room.get(dimension) == 0);
        let full = self.attainable.emptiest(dimension, 0).filter(has_none);
        self.free.emptiest(dimension, 1).chain(full).filter(|node| {
            let room = self.attainable.room(node);
            request.all_portions().any(|portion| {
                self.matches(node, &portion.placement)
                    && room.is_some_and(|room| room.covers(&portion.each))
            })
        })
    }

    pub fn allocations_on(&self, name: &Name) -> Vec<AllocationId> {
        self.nodes
            .get(name)
            .map(|node| node.allocations.iter().copied().collect())
            .unwrap_or_default()
    }

    pub fn device_ids(&self, spot: &Spot) -> Vec<String> {
        let id = |at| self.info(&spot.node)?.gpus.get(usize::from(at)).cloned();
        spot.amounts.devices().filter_map(id).collect()
    }

    pub(super) fn occupy(&mut self, id: AllocationId, name: &Name, amounts: &Amounts, now: Time) {
        self.retake(name, now, |node| {
            node.taken.add(amounts);
            node.allocations.insert(id);
        });
    }

    pub(super) fn vacate(&mut self, id: AllocationId, name: &Name, amounts: &Amounts, now: Time) {
        self.note_relief(name);
        self.retake(name, now, |node| {
            node.taken.subtract(amounts);
            node.allocations.remove(&id);
        });
    }

    /// Comes before room on the node is given back.
    fn note_relief(&mut self, name: &Name) {
        // Only an orchestrator puts work in the room of a hold.
        self.has_relieved_a_hold |= self.has_shared_nodes
            && self.nodes.get(name).is_some_and(|node| {
                node.holds > 0 && !node.left_after(&Amounts::default()).covers(&node.taken)
            });
    }

    pub(super) fn withhold(&mut self, name: &Name, amounts: &Amounts, withheld: bool, now: Time) {
        let operation = if withheld { Amounts::add } else { Amounts::subtract };
        self.change(name, now, |node| operation(&mut node.withheld, amounts));
    }

    /// Swaps what one job has set aside.
    pub(super) fn set_aside(&mut self, old: &Capacity, new: &Capacity, now: Time) {
        if old == new {
            return;
        }
        for (name, amounts) in &old.0 {
            self.note_relief(name);
            self.retake(name, now, |node| {
                node.taken.subtract(amounts);
                node.holds -= 1;
            });
        }
        for (name, amounts) in &new.0 {
            self.retake(name, now, |node| {
                node.taken.add(amounts);
                node.holds += 1;
            });
        }
    }

    /// Whether room that was set aside can really be used. A cordon does not take it back.
    pub fn honours(&self, room: &Capacity) -> bool {
        room.0.iter().all(|(name, amounts)| {
            let Some(node) = self.nodes.get(name) else { return false };
            let mut others = node.taken.clone();
            others.subtract(amounts);
            node.reach == Reach::Ready && node.left_after(&others).covers(amounts)
        })
    }

    /// Whether the amounts are on a node that is lost, drained, or has become too small.
    pub fn has_lost(&self, name: &Name, amounts: &Amounts) -> bool {
        self.nodes.get(name).is_some_and(|node| match node.reach {
            Reach::Ready => node.is_emptied || !node.capacity.covers(amounts),
            Reach::Unknown | Reach::UnreachableSince(_) => false,
            Reach::Lost => true,
        })
    }
}
