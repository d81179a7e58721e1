//! Keeps room for a waiter that does not fit yet, so that smaller ones cannot starve it.

use super::{
    layout::Trial,
    request::{Capacity, Request},
};
use crate::{Allocation, Core, Time};

/// Room that one pass keeps for a waiter. Others may use it only if they end in time.
#[derive(Debug)]
pub(super) struct Reservation {
    /// When the room is expected to be free; `None` if that cannot be told.
    pub start: Option<Time>,
    /// On the nodes that it will use, what it will then leave for others.
    pub spare: Capacity,
}

impl Allocation {
    /// When the allocation's attempt should end. That goes by its limit if it has one, since that
    /// is certain; otherwise by its past, and once it has overrun that, by supposing that it is
    /// halfway.
    fn expected_end(&self, now: Time) -> Option<Time> {
        let head = self.live().next()?;
        let since = head.started.unwrap_or(self.opened);
        let by_past = self.typical.map(|typical| {
            if since + typical > now { since + typical } else { now + now.since(since) }
        });
        head.killed_at().or(self.limit.map(|limit| since + limit)).or(by_past)
    }
}

impl Core {
    /// Reserves the room of what is stopping, for the waiter that evicted it. Nobody may borrow
    /// that room.
    pub(super) fn reserve_claimed(&self, request: &Request) -> Option<Reservation> {
        let mut trial = Trial::new(&self.cluster, &self.cluster.free);
        let leaving = self
            .allocations_in_the_way(request)
            .into_iter()
            .filter(|allocation| allocation.is_leaving());
        for allocation in leaving {
            trial.release(&allocation.spot.node, &allocation.spot.amounts);
        }
        self.reservation(&trial, request, None)
    }

    /// `trial` is the room as it will be at `start`. If that time is unknown, so is which work
    /// will end first, and only what is free now can be spare.
    fn reservation(
        &self,
        trial: &Trial,
        request: &Request,
        start: Option<Time>,
    ) -> Option<Reservation> {
        let mut spare = trial.clone().lay_out(request)?.room();
        for (node, amounts) in &mut spare.0 {
            let room =
                if start.is_some() { trial.room(node) } else { self.cluster.free.room(node) };
            let taken = std::mem::replace(amounts, room.cloned().unwrap_or_default());
            amounts.subtract(&taken);
        }
        Some(Reservation { start, spare })
    }

    /// Reserves the room that should be free soonest; `None` if the request would not fit even once
    /// all running work has ended.
    pub(super) fn reserve(&self, request: &Request, now: Time) -> Option<Reservation> {
        let cluster = &self.cluster;
        Trial::new(cluster, &cluster.attainable).lay_out(request)?;

        // The emptiest nodes that are enough. Kept free, they stay the emptiest.
        let mut emptied = Trial::new(cluster, &cluster.free);
        let mut chosen = Vec::new();
        for node in cluster.promising(request) {
            emptied.release(node, &cluster.nodes[node].taken);
            chosen.push(node);
            let is_worth_trying = chosen.len() <= 8 || chosen.len().is_power_of_two();
            if is_worth_trying && emptied.clone().lay_out(request).is_some() {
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
        let mut trial = Trial::new(cluster, &cluster.free);
        let mut total = cluster.free.total.plus(&request.credit.total());
        for together in ending.chunk_by(|one, next| one.0.is_some() && one.0 == next.0) {
            for (_, allocation) in together {
                trial.release(&allocation.spot.node, &allocation.spot.amounts);
                total.add(&allocation.spot.amounts);
            }
            let start = together[0].0.map(|end| end.max(now));
            if total.covers(&request.total)
                && let Some(reservation) = self.reservation(&trial, request, start)
            {
                return Some(reservation);
            }
        }
        // Holds have the rest, and nobody knows for how long.
        self.reservation(&emptied, request, None)
    }
}
