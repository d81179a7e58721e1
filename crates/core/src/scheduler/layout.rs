//! Lays a request out on the nodes, without taking any room.

use ganger_spec::{Milli, Name, Strategy};

use super::{
    Cluster,
    capacity_index::CapacityIndex,
    request::{Capacity, Portion, Request},
};
use crate::{Amounts, Dimension, Shortage, records::Spot};

/// A what-if view of the cluster: an index, with other amounts supposed for a few nodes.
#[derive(Clone)]
pub(super) struct Trial<'a> {
    cluster: &'a Cluster,
    base: &'a CapacityIndex,
    supposed: Capacity,
    /// By how much each node is still overbooked, among those on which something was released.
    debts: Capacity,
    /// The nodes to try first, for replicas that are not to be spread.
    favoured: Vec<Name>,
}

/// A spot for each replica of a request, in the request's order.
#[derive(Debug)]
pub(crate) struct Layout {
    pub spots: Vec<Spot>,
    pub workers: Vec<Vec<Spot>>,
}

impl Layout {
    pub(super) fn nodes(&self) -> impl Iterator<Item = &Name> {
        self.spots.iter().chain(self.workers.iter().flatten()).map(|spot| &spot.node)
    }

    /// The room that it takes.
    pub fn room(&self) -> Capacity {
        let mut room = Capacity::for_any(self.workers.iter().map(Capacity::from_iter));
        for spot in &self.spots {
            room.on(&spot.node).add(&spot.amounts);
        }
        room
    }
}

impl<'a> Trial<'a> {
    pub fn new(cluster: &'a Cluster, base: &'a CapacityIndex) -> Self {
        Self {
            cluster,
            base,
            supposed: Capacity::default(),
            debts: Capacity::default(),
            favoured: Vec::new(),
        }
    }

    pub fn favouring(self, favoured: Vec<Name>) -> Self {
        Self { favoured, ..self }
    }

    pub fn room(&self, node: &Name) -> Option<&Amounts> {
        self.supposed.0.get(node).or_else(|| self.base.room(node))
    }

    /// Supposes a change to a node's room. A node that takes no work is left alone.
    pub fn suppose(&mut self, node: &Name, change: impl FnOnce(&mut Amounts)) {
        if let Some(room) = self.base.room(node) {
            change(self.supposed.0.entry(node.clone()).or_insert_with(|| room.clone()));
        }
    }

    /// Supposes that what took these amounts has gone.
    pub fn release(&mut self, node: &Name, amounts: &Amounts) {
        // The other indexes never subtracted what is taken, so there is nothing to give back to
        // them.
        if !std::ptr::eq(self.base, &self.cluster.free) {
            return;
        }
        let Some(most) = self.cluster.attainable.room(node) else { return };
        // A node that has shrunk, or holds a stuck process, may have more taken than it has.
        let debt = self
            .debts
            .0
            .entry(node.clone())
            .or_insert_with(|| self.cluster.nodes[node].overbooked_by());
        let mut freed = amounts.clone();
        freed.subtract(debt);
        debt.subtract(amounts);
        self.suppose(node, |room| {
            room.add(&freed);
            room.lower_to(most);
        });
    }

    /// Whether some node has these amounts, whatever its labels and however its devices are split.
    pub fn has_room_for(&self, amounts: &Amounts) -> bool {
        let covers = |node: &Name| self.room(node).is_some_and(|room| room.covers(amounts));
        let dimension = self.cluster.scarcest(amounts);
        self.supposed.0.keys().any(covers)
            || self
                .base
                .find(amounts, dimension, Strategy::Pack, |node, _| covers(node).then_some(()))
                .is_some()
    }

    pub fn lay_out(mut self, request: &Request) -> Option<Layout> {
        // On a full cluster, most requests end here.
        let is_as_base = request.credit.0.is_empty() && self.supposed.0.is_empty();
        if is_as_base && !self.base.total.covers(&request.total) {
            return None;
        }
        let credit = |trial: &mut Self| {
            for (node, amounts) in &request.credit.0 {
                trial.release(node, amounts);
            }
        };
        if request.workers.is_empty() {
            credit(&mut self);
        }
        // Most requests are for one replica, whose spot need not be kept from any other.
        if let Some(portion) = request.sole_replica() {
            let spots = vec![self.place(portion, &portion.siblings)?];
            return Some(Layout { spots, workers: Vec::new() });
        }
        let spots = self.place_all(&request.portions)?;
        if !request.workers.is_empty() {
            credit(&mut self);
        }
        let workers = request.workers.iter().map(|worker| self.clone().place_all(worker));
        Some(Layout { spots, workers: workers.collect::<Option<_>>()? })
    }

    /// The largest portions go first, as the small ones fit into what they leave.
    fn place_all(&mut self, portions: &[Portion]) -> Option<Vec<Spot>> {
        let mut order: Vec<_> = (0..portions.len()).collect();
        let size = |at: &usize| portions[*at].each.dominant_share(&self.cluster.capacity.total);
        order.sort_by_key(|at| {
            (portions[*at].placement.selector.is_empty(), std::cmp::Reverse(size(at)))
        });
        let mut spots = vec![Vec::new(); portions.len()];
        for at in order {
            let portion = &portions[at];
            let mut siblings = portion.siblings.clone();
            for _ in 0..portion.count {
                let spot = self.place(portion, &siblings)?;
                self.suppose(&spot.node, |room| room.subtract(&spot.amounts));
                if portion.placement.depends_on_siblings() {
                    siblings.push(spot.node.clone());
                }
                spots[at].push(spot);
            }
        }
        Some(spots.concat())
    }

    fn place(&self, portion: &Portion, siblings: &[Name]) -> Option<Spot> {
        let placement = &portion.placement;
        let is_allowed = |node: &Name| {
            self.cluster.matches(node, placement)
                && !(placement.one_per_node && siblings.contains(node))
        };
        let Some(label) = &placement.spread_by else { return self.best(portion, &is_allowed) };
        let zone_of = |node: &Name| self.cluster.label(node, label);
        let mut zones: Vec<_> = self.cluster.label_values(label).map(Some).chain([None]).collect();
        // Nodes without the label come last, however crowded the others are.
        zones.sort_by_cached_key(|zone| {
            (zone.is_none(), siblings.iter().filter(|sibling| zone_of(sibling) == *zone).count())
        });
        zones
            .into_iter()
            .find_map(|zone| self.best(portion, &|node| zone_of(node) == zone && is_allowed(node)))
    }

    fn best(&self, portion: &Portion, is_allowed: &dyn Fn(&Name) -> bool) -> Option<Spot> {
        let each = &portion.each;
        let strategy = portion.placement.strategy;
        let dimension = self.cluster.scarcest(each);
        let fits = |node: &Name, room: &Amounts| {
            if !room.covers(each) || !is_allowed(node) {
                return None;
            }
            let amounts = fit(room, each).ok()?;
            Some((room.get(dimension), Spot { node: node.clone(), amounts }))
        };
        let favoured = self.favoured.iter().filter_map(|node| fits(node, self.room(node)?));
        if strategy == Strategy::Pack
            && let Some((_, spot)) = favoured.min_by_key(|(left, _)| *left)
        {
            return Some(spot);
        }
        let first = self.base.find(each, dimension, strategy, |node, room| {
            if self.supposed.0.contains_key(node) { None } else { fits(node, room) }
        });
        let found = self.supposed.0.iter().filter_map(|(node, room)| fits(node, room)).chain(first);
        let best = match strategy {
            Strategy::Pack => found.min_by_key(|(left, _)| *left),
            Strategy::Spread => found.max_by_key(|(left, _)| *left),
        };
        best.map(|(_, spot)| spot)
    }

    /// What a request that does not fit lacks. It is nothing if the amounts exist, but not in a
    /// shape or on nodes that it can use.
    pub fn shortages(&self, request: &Request) -> Vec<Shortage> {
        let mut total = self.base.total.clone();
        total.add(&request.credit.total());
        let short =
            request.total.iter().filter(|(dimension, needed)| total.get(dimension) < *needed);
        let short: Vec<_> = short
            .map(|(dimension, needed)| Shortage {
                dimension: dimension.clone(),
                needed,
                available: total.get(dimension),
            })
            .collect();
        let on_emptiest = |portion: &Portion| {
            let mut nodes = self.base.emptiest(self.cluster.scarcest(&portion.each), 0);
            let node = nodes.find(|node| self.cluster.matches(node, &portion.placement))?;
            fit(self.room(node)?, &portion.each).err()
        };
        if short.is_empty() {
            request.all_portions().find_map(on_emptiest).unwrap_or_default()
        } else {
            short
        }
    }
}

/// The request with devices chosen: whole ones that are unused, or for a fraction the fullest
/// one that it fits on, which keeps the others whole.
pub(super) fn fit(room: &Amounts, request: &Amounts) -> Result<Amounts, Vec<Shortage>> {
    let mut amounts = request.clone();
    let mut short = Vec::new();
    for (dimension, needed) in request.iter() {
        let mut available = room.get(dimension);
        if *dimension == Dimension::Gpu {
            let share = needed.min(Milli::ONE.0);
            let free =
                room.devices().map(Dimension::Device).map(|device| (room.get(&device), device));
            let mut free: Vec<_> = free.collect();
            free.sort();
            let usable = free.iter().filter(|(left, _)| *left >= share);
            let on_devices = match usable.clone().count() as u64 {
                0 if share < Milli::ONE.0 => free.last().map_or(0, |(left, _)| *left),
                count => count * share,
            };
            available = available.min(on_devices);
            for (_, device) in usable.take((needed / share) as usize) {
                amounts.set(device, share);
            }
        }
        if available < needed {
            short.push(Shortage { dimension: dimension.clone(), needed, available });
        }
    }
    if short.is_empty() { Ok(amounts) } else { Err(short) }
}
