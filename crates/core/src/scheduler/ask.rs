//! What a waiter asks for. An ask says all that bears on whether it fits, so equal asks fit alike.

use std::collections::BTreeMap;

use ganger_spec::{Name, Placement};
use serde::{Deserialize, Serialize};

use crate::Amounts;

/// A request made concrete: the node, and the amounts with their devices.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Spot {
    pub node: Name,
    pub amounts: Amounts,
}

/// Amounts on a few nodes.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Room(pub BTreeMap<Name, Amounts>);

impl Room {
    /// The least room that covers each of these, one at a time.
    pub fn for_any(rooms: impl Iterator<Item = Self>) -> Self {
        let mut room = Self::default();
        for (node, amounts) in rooms.flat_map(|it| it.0) {
            room.on(&node).raise_to(&amounts);
        }
        room
    }

    pub fn on(&mut self, node: &Name) -> &mut Amounts {
        self.0.entry(node.clone()).or_default()
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.0.iter().all(|(node, amounts)| self.0.get(node).is_some_and(|it| it.covers(amounts)))
    }

    pub fn total(&self) -> Amounts {
        let mut total = Amounts::default();
        self.0.values().for_each(|amounts| total.add(amounts));
        total
    }
}

impl<'a> FromIterator<&'a Spot> for Room {
    fn from_iter<I: IntoIterator<Item = &'a Spot>>(spots: I) -> Self {
        let mut room = Self::default();
        spots.into_iter().for_each(|spot| room.on(&spot.node).add(&spot.amounts));
        room
    }
}

/// Some replicas of one task.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Portion {
    pub each: Amounts,
    pub count: u32,
    pub placement: Placement,
    /// The nodes of the task's other replicas, if the placement minds them.
    pub siblings: Vec<Name>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ask {
    /// Its size, were it all on one node.
    pub total: Amounts,
    /// Set once it is in line. Users have turns and ceilings of their own. It stands early, since
    /// most classes of one size differ in this alone, and the rest is slow to compare.
    pub user: Option<Name>,
    /// All of these at once.
    pub portions: Vec<Portion>,
    /// For a hold: beside those, room for any one of these.
    pub steps: Vec<Vec<Portion>>,
    /// Room that the job has already. If there are steps, it is for them alone.
    pub credit: Room,
    /// The part of `total` that its queue is charged with already.
    pub prepaid: Amounts,
}

fn size(portions: &[Portion]) -> Amounts {
    let mut size = Amounts::default();
    portions.iter().for_each(|portion| size.add(&portion.each.times(portion.count)));
    size
}

impl Ask {
    pub fn new(portions: Vec<Portion>, steps: Vec<Vec<Portion>>, credit: Room) -> Self {
        let mut total = Amounts::default();
        steps.iter().for_each(|step| total.raise_to(&size(step)));
        // Steps that run pay for the room of a step, never for seats.
        let mut prepaid = credit.total();
        prepaid.lower_to(&total);
        total.add(&size(&portions));
        Self { total, user: None, portions, steps, credit, prepaid }
    }

    pub fn all_portions(&self) -> impl Iterator<Item = &Portion> {
        self.portions.iter().chain(self.steps.iter().flatten())
    }

    /// What granting it adds to its queue's use.
    pub fn charge(&self) -> Amounts {
        let mut charge = self.total.clone();
        charge.subtract(&self.prepaid);
        charge
    }
}
