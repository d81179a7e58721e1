//! Keeps room for a waiter that does not fit yet, so that smaller ones cannot starve it.

use super::{
    ask::{Ask, Room},
    layout::Trial,
};
use crate::{Allocation, Core, Time};

#[derive(Debug)]
pub(super) struct Reservation {
    /// When the room is expected to be free; `None` if that cannot be told.
    pub start: Option<Time>,
    /// On the nodes that it will use, what it will then leave for others.
    pub spare: Room,
}

impl Allocation {
    /// By its limit if it has one, since that is certain; otherwise by its past, and once it has
    /// overrun that, by supposing that it is halfway.
    fn expected_end(&self, now: Time) -> Option<Time> {
        let head = self.live().next()?;
        let since = head.started.unwrap_or(self.opened);
        let by_past = self
            .typical
            .map(|it| if since + it > now { since + it } else { now + now.since(since) });
        head.killed_at().or(self.limit.map(|limit| since + limit)).or(by_past)
    }
}

impl Core {
    /// For a waiter that has evicted: the room of what is stopping, which nobody may borrow.
    pub(super) fn reserve_claimed(&self, ask: &Ask) -> Option<Reservation> {
        let mut trial = Trial::new(&self.cluster, &self.cluster.free);
        let leaving = self
            .allocations_in_the_way(ask)
            .into_iter()
            .filter(|allocation| allocation.is_leaving());
        leaving
            .for_each(|allocation| trial.release(&allocation.spot.node, &allocation.spot.amounts));
        self.reservation(&trial, ask, None)
    }

    /// `trial` is the room as it will be at `start`. If that time is unknown, so is which work
    /// will end first, and only what is free now can be spare.
    fn reservation(&self, trial: &Trial, ask: &Ask, start: Option<Time>) -> Option<Reservation> {
        let mut spare = trial.clone().lay_out(ask)?.room();
        for (node, amounts) in &mut spare.0 {
            let room =
                if start.is_some() { trial.room(node) } else { self.cluster.free.room(node) };
            let taken = std::mem::replace(amounts, room.cloned().unwrap_or_default());
            amounts.subtract(&taken);
        }
        Some(Reservation { start, spare })
    }

    /// `None` if the ask would not fit even once all running work has ended.
    pub(super) fn reserve(&self, ask: &Ask, now: Time) -> Option<Reservation> {
        let cluster = &self.cluster;
        Trial::new(cluster, &cluster.attainable).lay_out(ask)?;

        // The emptiest nodes that are enough. Kept free, they stay the emptiest.
        let (mut emptied, mut chosen) = (Trial::new(cluster, &cluster.free), Vec::new());
        for node in cluster.promising(ask) {
            emptied.release(node, &cluster.nodes[node].taken);
            chosen.push(node);
            let is_worth_trying = chosen.len() <= 8 || chosen.len().is_power_of_two();
            if is_worth_trying && emptied.clone().lay_out(ask).is_some() {
                break;
            }
        }

        let allocations = chosen
            .iter()
            .flat_map(|node| &cluster.nodes[*node].allocations)
            .map(|id| &self.allocations[id]);
        let mut ending: Vec<_> =
            allocations.map(|allocation| (allocation.expected_end(now), allocation)).collect();
        ending.sort_by_key(|(end, _)| (end.is_none(), *end));
        let (mut trial, mut total) =
            (Trial::new(cluster, &cluster.free), cluster.free.total.plus(&ask.credit.total()));
        for together in ending.chunk_by(|one, next| one.0.is_some() && one.0 == next.0) {
            for (_, allocation) in together {
                trial.release(&allocation.spot.node, &allocation.spot.amounts);
                total.add(&allocation.spot.amounts);
            }
            let start = together[0].0.map(|end| end.max(now));
            if let found @ Some(_) =
                total.covers(&ask.total).then(|| self.reservation(&trial, ask, start)).flatten()
            {
                return found;
            }
        }
        // Holds have the rest, and nobody knows for how long.
        self.reservation(&emptied, ask, None)
    }
}
