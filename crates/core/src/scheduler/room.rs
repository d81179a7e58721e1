//! Room on every node, sorted by each resource, so that finding some takes no scan.

use std::collections::{BTreeMap, BTreeSet};

use ganger_spec::Name;
use rustc_hash::FxHashMap;

use crate::{Amounts, Dimension};

#[derive(Debug, Default)]
pub(super) struct RoomIndex {
    rooms: FxHashMap<Name, Amounts>,
    /// Every node is under `Cpu`; under the others, only those that have some.
    sorted: BTreeMap<Dimension, BTreeSet<(u64, Name)>>,
    pub total: Amounts,
}

fn entries(room: &Amounts) -> impl Iterator<Item = (&Dimension, u64)> {
    let others = room.countable().filter(|(dimension, _)| **dimension != Dimension::Cpu);
    [(&Dimension::Cpu, room.get(&Dimension::Cpu))].into_iter().chain(others)
}

impl RoomIndex {
    /// `None` takes the node out. Returns whether it has more of anything than before.
    pub fn set(&mut self, node: &Name, room: Option<Amounts>) -> bool {
        let old = match &room {
            Some(room) => self.rooms.insert(node.clone(), room.clone()),
            None => self.rooms.remove(node),
        };
        let stays = |entry: &(&Dimension, u64), other: &Option<Amounts>| {
            other.as_ref().is_some_and(|other| other.get(entry.0) == entry.1)
        };
        for (dimension, amount) in old.iter().flat_map(entries).filter(|it| !stays(it, &room)) {
            self.sorted.get_mut(dimension).map(|nodes| nodes.remove(&(amount, node.clone())));
            self.total.set(dimension, self.total.get(dimension) - amount);
        }
        for (dimension, amount) in room.iter().flat_map(entries).filter(|it| !stays(it, &old)) {
            self.sorted.entry(dimension.clone()).or_default().insert((amount, node.clone()));
            self.total.set(dimension, self.total.get(dimension) + amount);
        }
        room.is_some_and(|room| old.is_none_or(|old| !old.covers(&room)))
    }

    pub fn room(&self, node: &Name) -> Option<&Amounts> {
        self.rooms.get(node)
    }

    pub fn len(&self) -> usize {
        self.rooms.len()
    }

    /// The most that any one node has.
    pub fn most(&self, dimension: &Dimension) -> u64 {
        self.sorted.get(dimension).and_then(BTreeSet::last).map_or(0, |(amount, _)| *amount)
    }

    /// The nodes that have at least `least`, the fullest first.
    pub fn having(
        &self,
        dimension: &Dimension,
        least: u64,
    ) -> impl DoubleEndedIterator<Item = &Name> + use<'_> {
        let nodes = self.sorted.get(dimension).map(|nodes| nodes.range((least, Name::LEAST)..));
        nodes.into_iter().flatten().map(|(_, node)| node)
    }
}
