//! Room on every node, sorted by each resource, so that finding some takes no scan.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    ops::Bound,
};

use ganger_spec::{Name, Strategy};
use rustc_hash::FxHashMap;
use slab::Slab;

use crate::{
    Amounts, Dimension,
    collections::SmallSet,
    invariant::{Checked, same},
};

/// An amount of room for each node, with the nodes sorted by how much they have of each resource.
#[derive(Debug, Default)]
pub(super) struct CapacityIndex {
    keys: FxHashMap<Name, NodeKey>,
    rooms: Slab<(Name, Amounts)>,
    /// Every node is under `Cpu`; under the others, only those that have some.
    sorted: BTreeMap<Dimension, Sorted>,
    pub total: Amounts,
}

/// A node's position in `rooms`. It orders nodes that have the same room.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct NodeKey(usize);

/// Nodes by their amount of one resource, and then of that one's companion.
#[derive(Debug, Default)]
struct Sorted(BTreeMap<u64, SmallSet<(u64, NodeKey)>>);

/// The resource whose lack most often strands this one. Sorting by it second lets a search
/// jump over the nodes that have idle GPUs but no cpu, say.
fn companion(dimension: &Dimension) -> &'static Dimension {
    if *dimension == Dimension::Cpu { &Dimension::Memory } else { &Dimension::Cpu }
}

/// The resources under which a node with this room is sorted.
fn sorted_under(room: &Amounts) -> impl Iterator<Item = &Dimension> {
    let present = room.countable().map(|(dimension, _)| dimension);
    [&Dimension::Cpu].into_iter().chain(present.filter(|dimension| **dimension != Dimension::Cpu))
}

impl Sorted {
    fn insert(&mut self, amount: u64, beside: u64, key: NodeKey) {
        self.0.entry(amount).or_default().insert((beside, key));
    }

    fn remove(&mut self, amount: u64, beside: u64, key: NodeKey) {
        if let Entry::Occupied(mut alike) = self.0.entry(amount) {
            alike.get_mut().remove(&(beside, key));
            if alike.get().is_empty() {
                alike.remove();
            }
        }
    }

    /// The nodes that have at least so much of the resource and of its companion, the fullest first.
    fn at_least(&self, amount: u64, beside: u64) -> impl DoubleEndedIterator<Item = NodeKey> {
        let has_enough =
            move |alike: &&SmallSet<_>| alike.last().is_some_and(|(most, _)| most >= beside);
        let groups = self.0.range(amount..).map(|(_, alike)| alike).filter(has_enough);
        let from = Bound::Included((beside, NodeKey(0)));
        groups.flat_map(move |alike| alike.range_from(from)).map(|(_, key)| key)
    }
}

impl CapacityIndex {
    /// Sets a node's room; `None` takes the node out. Returns whether it has more of anything than
    /// before.
    pub fn set(&mut self, node: &Name, room: Option<Amounts>) -> bool {
        match (self.keys.get(node).copied(), room) {
            (None, None) => false,
            (None, Some(room)) => {
                let key = NodeKey(self.rooms.insert((node.clone(), room)));
                self.keys.insert(node.clone(), key);
                self.sort_in(key);
                true
            }
            (Some(key), None) => {
                self.sort_out(key);
                self.rooms.remove(key.0);
                self.keys.remove(node);
                false
            }
            (Some(key), Some(room)) if self.rooms[key.0].1 == room => false,
            (Some(key), Some(room)) => {
                let has_gained = !self.rooms[key.0].1.covers(&room);
                self.sort_out(key);
                self.rooms[key.0].1 = room;
                self.sort_in(key);
                has_gained
            }
        }
    }

    fn sort_in(&mut self, key: NodeKey) {
        let (_, room) = &self.rooms[key.0];
        for dimension in sorted_under(room) {
            let amount = room.get(dimension);
            self.total.set(dimension, self.total.get(dimension) + amount);
            let sorted = self.sorted.entry(dimension.clone()).or_default();
            sorted.insert(amount, room.get(companion(dimension)), key);
        }
    }

    fn sort_out(&mut self, key: NodeKey) {
        let (_, room) = &self.rooms[key.0];
        for dimension in sorted_under(room) {
            let amount = room.get(dimension);
            self.total.set(dimension, self.total.get(dimension) - amount);
            let sorted = self.sorted.get_mut(dimension).expect("the node was sorted in");
            sorted.remove(amount, room.get(companion(dimension)), key);
        }
    }

    pub fn room(&self, node: &Name) -> Option<&Amounts> {
        Some(&self.rooms[self.keys.get(node)?.0].1)
    }

    /// `rooms` has what each node should have.
    pub fn check_invariants(&self, rooms: &[(&Name, Amounts)]) -> Checked {
        same("the number of nodes", [self.keys.len(), self.rooms.len()], [rooms.len(); 2])?;
        let mut total = Amounts::default();
        let mut entries = BTreeSet::new();
        for (node, room) in rooms {
            let key = *self.keys.get(*node).ok_or_else(|| format!("{node} is missing"))?;
            let (kept_node, kept_room) = &self.rooms[key.0];
            same("a node's room", (kept_node, kept_room), (*node, room))?;
            for dimension in sorted_under(room) {
                total.set(dimension, total.get(dimension) + room.get(dimension));
                entries.insert((
                    dimension,
                    room.get(dimension),
                    room.get(companion(dimension)),
                    key,
                ));
            }
        }
        let mut kept = Vec::new();
        for (dimension, sorted) in &self.sorted {
            for (&amount, alike) in &sorted.0 {
                same("an amount that no node has", alike.is_empty(), false)?;
                kept.extend(alike.iter().map(|&(beside, key)| (dimension, amount, beside, key)));
            }
        }
        same("the total", &self.total, &total)?;
        same("the order", kept, Vec::from_iter(entries))
    }

    pub fn len(&self) -> usize {
        self.rooms.len()
    }

    /// The most that any one node has.
    pub fn most(&self, dimension: &Dimension) -> u64 {
        let last = self.sorted.get(dimension).and_then(|sorted| sorted.0.last_key_value());
        last.map_or(0, |(amount, _)| *amount)
    }

    /// The nodes that have at least `least`, the emptiest first.
    pub fn emptiest(
        &self,
        dimension: &Dimension,
        least: u64,
    ) -> impl Iterator<Item = &Name> + use<'_> {
        let keys = self.sorted.get(dimension).map(|sorted| sorted.at_least(least, 0).rev());
        keys.into_iter().flatten().map(|key| &self.rooms[key.0].0)
    }

    /// Offers `accept` the nodes that may have room for the request, each with its room, in the
    /// strategy's order by `dimension`, until it takes one.
    pub fn find<T>(
        &self,
        request: &Amounts,
        dimension: &Dimension,
        strategy: Strategy,
        mut accept: impl FnMut(&Name, &Amounts) -> Option<T>,
    ) -> Option<T> {
        if request.countable().any(|(dimension, amount)| self.most(dimension) < amount) {
            return None;
        }
        let sorted = self.sorted.get(dimension)?;
        let mut keys = sorted.at_least(request.get(dimension), request.get(companion(dimension)));
        let offer = |key: NodeKey| {
            let (node, room) = &self.rooms[key.0];
            accept(node, room)
        };
        match strategy {
            Strategy::Pack => keys.find_map(offer),
            Strategy::Spread => keys.rev().find_map(offer),
        }
    }
}
