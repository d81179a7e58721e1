//! What a waiter requests. A request says all that bears on whether it fits, so equal requests fit
//! alike.

use std::{collections::BTreeMap, sync::Arc};

use ganger_spec::{Name, Placement};
use rustc_hash::FxHashSet;

use crate::{Amounts, records::Spot};

/// Amounts on a few nodes.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Capacity(pub BTreeMap<Name, Amounts>);

impl Capacity {
    /// The least room that covers each of these, one at a time.
    pub fn for_any(rooms: impl Iterator<Item = Self>) -> Self {
        let mut room = Self::default();
        for (node, amounts) in rooms.flat_map(|room| room.0) {
            room.on(&node).raise_to(&amounts);
        }
        room
    }

    pub fn on(&mut self, node: &Name) -> &mut Amounts {
        self.0.entry(node.clone()).or_default()
    }

    pub fn covers(&self, other: &Self) -> bool {
        other
            .0
            .iter()
            .all(|(node, amounts)| self.0.get(node).is_some_and(|own| own.covers(amounts)))
    }

    pub fn total(&self) -> Amounts {
        let mut total = Amounts::default();
        for amounts in self.0.values() {
            total.add(amounts);
        }
        total
    }
}

impl<'a> FromIterator<&'a Spot> for Capacity {
    fn from_iter<I: IntoIterator<Item = &'a Spot>>(spots: I) -> Self {
        let mut room = Self::default();
        for spot in spots {
            room.on(&spot.node).add(&spot.amounts);
        }
        room
    }
}

/// Some replicas of one task.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Portion {
    pub each: Amounts,
    pub count: u32,
    pub placement: Placement,
    /// The nodes of the task's other replicas, if the placement minds them.
    pub siblings: Vec<Name>,
}

/// Who chooses a request's nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Placer {
    Scheduler,
    /// Somebody else does, so the request waits only for its turn and for its queue's quota.
    External,
}

/// Room that a job requests in one piece: for a replica, a gang or a hold.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Request {
    /// The request's size, were it all on one node.
    pub total: Amounts,
    pub placer: Placer,
    /// The replicas that need room at the same time.
    pub portions: Vec<Portion>,
    /// The workers of a hold. Beside `portions`, there must be room for any one of these.
    pub workers: Vec<Vec<Portion>>,
    /// Room that the job has already. If there are workers, it is for them alone.
    pub credit: Capacity,
    /// The part of `total` that its queue is charged with already.
    pub prepaid: Amounts,
}

fn size(portions: &[Portion]) -> Amounts {
    let mut size = Amounts::default();
    for portion in portions {
        size.add(&portion.each.times(portion.count));
    }
    size
}

impl Request {
    pub fn new(portions: Vec<Portion>, workers: Vec<Vec<Portion>>, credit: Capacity) -> Self {
        let mut total = Amounts::default();
        for worker in &workers {
            total.raise_to(&size(worker));
        }
        // Workers that already run are charged already. That covers the workers' part, never the
        // helpers'.
        let mut prepaid = credit.total();
        prepaid.lower_to(&total);
        total.add(&size(&portions));
        Self { total, placer: Placer::Scheduler, portions, workers, credit, prepaid }
    }

    /// The one replica that it is for, unless it is for more.
    pub fn sole_replica(&self) -> Option<&Portion> {
        match &self.portions[..] {
            [portion @ Portion { count: 1, .. }] if self.workers.is_empty() => Some(portion),
            _ => None,
        }
    }

    /// Whether it is for one replica of this size and placement, and nothing else bears on it.
    pub fn is_just(&self, each: &Amounts, placement: &Placement) -> bool {
        let Some(portion) = self.sole_replica() else { return false };
        portion.each == *each
            && portion.placement == *placement
            && portion.siblings.is_empty()
            && self.credit.0.is_empty()
            && self.prepaid.is_empty()
    }

    pub fn all_portions(&self) -> impl Iterator<Item = &Portion> {
        self.portions.iter().chain(self.workers.iter().flatten())
    }

    /// What granting it adds to its queue's use.
    pub fn charge(&self) -> Amounts {
        let mut charge = self.total.clone();
        charge.subtract(&self.prepaid);
        charge
    }
}

/// One copy of each request that is waited with. Waiters can therefore tell equal requests by their
/// [`RequestId`], and a pass reads a few requests over and over rather than each once.
#[derive(Debug, Default)]
pub(super) struct Requests {
    all: FxHashSet<Arc<Request>>,
    /// The count at which those are dropped that nobody else holds.
    sweep_at: usize,
}

/// Tells the copies in [`Requests`] apart, for as long as somebody holds them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct RequestId(usize);

impl RequestId {
    pub fn of(request: &Arc<Request>) -> Self {
        Self(Arc::as_ptr(request).addr())
    }
}

impl Requests {
    /// Replaces the request by the one copy.
    pub fn share(&mut self, request: &mut Arc<Request>) {
        if let Some(known) = self.all.get(request) {
            *request = Arc::clone(known);
            return;
        }
        if self.all.len() >= self.sweep_at {
            self.all.retain(|known| Arc::strong_count(known) > 1);
            self.sweep_at = 2 * self.all.len().max(32);
            self.all.shrink_to(self.sweep_at);
        }
        self.all.insert(Arc::clone(request));
    }

    pub fn is_shared(&self, request: &Arc<Request>) -> bool {
        self.all.get(request).is_some_and(|known| Arc::ptr_eq(known, request))
    }
}
