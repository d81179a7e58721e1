//! Room on every node, sorted by each resource, so that finding some takes no scan.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
};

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
    sorted: BTreeMap<Dimension, BTreeSet<Entry>>,
    pub total: Amounts,
}

/// A node's amount of one resource, then of that one's companion.
type Entry = (u64, u64, Name);

/// The resource whose lack most often strands this one. Sorting by it second lets a search
/// jump over the nodes that have idle GPUs but no cpu, say.
fn companion(dimension: &Dimension) -> &'static Dimension {
    if *dimension == Dimension::Cpu { &Dimension::Memory } else { &Dimension::Cpu }
}

fn entries<'a>(node: &'a Name, room: &'a Amounts) -> impl Iterator<Item = (&'a Dimension, Entry)> {
    let others = room
        .countable()
        .map(|(dimension, _)| dimension)
        .filter(|dimension| **dimension != Dimension::Cpu);
    let dimensions = [&Dimension::Cpu].into_iter().chain(others);
    dimensions.map(|dimension| {
        (dimension, (room.get(dimension), room.get(companion(dimension)), node.clone()))
    })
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
            for (dimension, entry) in entries(node, old) {
                self.total.set(dimension, self.total.get(dimension) - entry.0);
                if let Some(nodes) = self.sorted.get_mut(dimension) {
                    nodes.remove(&entry);
                }
            }
        }
        if let Some(room) = &room {
            for (dimension, entry) in entries(node, room) {
                self.total.set(dimension, self.total.get(dimension) + entry.0);
                self.sorted.entry(dimension.clone()).or_default().insert(entry);
            }
        }
        match room {
            Some(room) => self.rooms.insert(node.clone(), room),
            None => self.rooms.remove(node),
        };
        has_gained
    }

    pub fn room(&self, node: &Name) -> Option<&Amounts> {
        self.rooms.get(node)
    }

    /// `rooms` has what each node should have.
    pub fn check_invariants(&self, rooms: FxHashMap<Name, Amounts>) -> Checked {
        same("the room", &self.rooms, &rooms)?;
        let mut total = Amounts::default();
        let mut sorted = BTreeSet::new();
        for (node, room) in &rooms {
            total.add(
                &room.countable().map(|(dimension, amount)| (dimension.clone(), amount)).collect(),
            );
            sorted.extend(entries(node, room));
        }
        let kept = self.sorted.iter().flat_map(|(dimension, nodes)| {
            nodes.iter().map(move |entry| (dimension, entry.clone()))
        });
        same("the total", &self.total, &total)?;
        same("the order", kept.collect(), sorted)
    }

    pub fn len(&self) -> usize {
        self.rooms.len()
    }

    /// The most that any one node has.
    pub fn most(&self, dimension: &Dimension) -> u64 {
        self.sorted.get(dimension).and_then(BTreeSet::last).map_or(0, |(amount, ..)| *amount)
    }

    /// The nodes that have at least `least`, the emptiest first.
    pub fn emptiest(
        &self,
        dimension: &Dimension,
        least: u64,
    ) -> impl Iterator<Item = &Name> + use<'_> {
        let nodes =
            self.sorted.get(dimension).map(|nodes| nodes.range((least, 0, Name::LEAST)..).rev());
        nodes.into_iter().flatten().map(|(.., node)| node)
    }

    /// Offers `accept` the nodes that may have room for the request, in the strategy's order by
    /// `dimension`, until it takes one.
    pub fn find<T>(
        &self,
        request: &Amounts,
        dimension: &Dimension,
        strategy: Strategy,
        mut accept: impl FnMut(&Name) -> Option<T>,
    ) -> Option<T> {
        if request.countable().any(|(dimension, amount)| self.most(dimension) < amount) {
            return None;
        }
        let nodes = self.sorted.get(dimension)?;
        let beside = request.get(companion(dimension));
        let mut from = (request.get(dimension), beside, Name::LEAST);
        let mut to = Bound::Unbounded;
        loop {
            let mut range = nodes.range((Bound::Included(from.clone()), to.clone()));
            let stranded_at = loop {
                let (amount, companion, node) =
                    if strategy == Strategy::Pack { range.next() } else { range.next_back() }?;
                if *companion < beside {
                    break *amount;
                }
                if let Some(accepted) = accept(node) {
                    return Some(accepted);
                }
            };
            match strategy {
                Strategy::Pack => from = (stranded_at, beside, Name::LEAST),
                Strategy::Spread => to = Bound::Excluded((stranded_at, 0, Name::LEAST)),
            }
        }
    }
}
