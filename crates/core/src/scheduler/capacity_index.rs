//! Room on every node, sorted by each resource, so that finding some takes no scan.

use std::collections::{BTreeMap, BTreeSet, btree_map::Entry};

use ganger_spec::{Name, Strategy};
use rustc_hash::FxHashMap;

use crate::{
    Amounts, Dimension,
    invariant::{Checked, same},
};

/// An amount of room for each node, with the nodes sorted by how much they have of each resource.
#[derive(Debug, Default)]
pub(super) struct CapacityIndex {
    rooms: FxHashMap<Name, Amounts>,
    /// Every node is under `Cpu`; under the others, only those that have some.
    sorted: BTreeMap<Dimension, Sorted>,
    pub total: Amounts,
}

/// Nodes by their amount of one resource, then of that one's companion, and then by name.
///
/// Layouts are greedy, so whether one succeeds can depend on the order of equal nodes. By name it
/// is the same in every index, and a request that fits an empty cluster does so once that is free.
#[derive(Debug, Default)]
struct Sorted(BTreeMap<u64, BTreeSet<(u64, Name)>>);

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
    fn insert(&mut self, amount: u64, beside: u64, node: &Name) {
        self.0.entry(amount).or_default().insert((beside, node.clone()));
    }

    fn remove(&mut self, amount: u64, beside: u64, node: &Name) {
        if let Entry::Occupied(mut alike) = self.0.entry(amount) {
            alike.get_mut().remove(&(beside, node.clone()));
            if alike.get().is_empty() {
                alike.remove();
            }
        }
    }

    /// The nodes that have at least so much of the resource and of its companion, the fullest first.
    fn at_least(&self, amount: u64, beside: u64) -> impl DoubleEndedIterator<Item = &Name> {
        let has_enough =
            move |alike: &&BTreeSet<_>| alike.last().is_some_and(|(most, _)| *most >= beside);
        let groups = self.0.range(amount..).map(|(_, alike)| alike).filter(has_enough);
        groups.flat_map(move |alike| alike.range((beside, Name::LEAST)..)).map(|(_, node)| node)
    }
}

impl CapacityIndex {
    /// Sets a node's room; `None` takes the node out. Returns whether it has more of anything than
    /// before.
    pub fn set(&mut self, node: &Name, room: Option<Amounts>) -> bool {
        let old = self.rooms.get(node);
        if old == room.as_ref() {
            return false;
        }
        let has_gained = room.as_ref().is_some_and(|room| old.is_none_or(|old| !old.covers(room)));
        if let Some(old) = old {
            for dimension in sorted_under(old) {
                let amount = old.get(dimension);
                self.total.set(dimension, self.total.get(dimension) - amount);
                let sorted = self.sorted.get_mut(dimension).expect("the node was sorted in");
                sorted.remove(amount, old.get(companion(dimension)), node);
            }
        }
        let Some(room) = room else {
            self.rooms.remove(node);
            return false;
        };
        for dimension in sorted_under(&room) {
            let amount = room.get(dimension);
            self.total.set(dimension, self.total.get(dimension) + amount);
            let sorted = self.sorted.entry(dimension.clone()).or_default();
            sorted.insert(amount, room.get(companion(dimension)), node);
        }
        self.rooms.insert(node.clone(), room);
        has_gained
    }

    pub fn room(&self, node: &Name) -> Option<&Amounts> {
        self.rooms.get(node)
    }

    /// `rooms` has what each node should have.
    pub fn check_invariants(&self, rooms: &[(&Name, Amounts)]) -> Checked {
        same("the number of nodes", self.rooms.len(), rooms.len())?;
        let mut total = Amounts::default();
        let mut entries = Vec::new();
        for (node, room) in rooms {
            same(format_args!("the room of {node}"), self.room(node), Some(room))?;
            for dimension in sorted_under(room) {
                let amount = room.get(dimension);
                total.set(dimension, total.get(dimension) + amount);
                entries.push((dimension, amount, room.get(companion(dimension)), *node));
            }
        }
        entries.sort_unstable();
        let mut kept = Vec::with_capacity(entries.len());
        for (dimension, sorted) in &self.sorted {
            for (&amount, alike) in &sorted.0 {
                same("an amount that no node has", alike.is_empty(), false)?;
                kept.extend(alike.iter().map(|(beside, node)| (dimension, amount, *beside, node)));
            }
        }
        same("the total", &self.total, &total)?;
        same("the order", kept, entries)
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
        let nodes = self.sorted.get(dimension).map(|sorted| sorted.at_least(least, 0).rev());
        nodes.into_iter().flatten()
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
        let mut nodes = sorted.at_least(request.get(dimension), request.get(companion(dimension)));
        let offer = |node| accept(node, &self.rooms[node]);
        match strategy {
            Strategy::Pack => nodes.find_map(offer),
            Strategy::Spread => nodes.rev().find_map(offer),
        }
    }
}
