//! Keeps room for a waiter that does not fit yet, so that smaller ones cannot starve it.

use super::{
    Scheduler,
    demand::Length,
    layout::{Layout, Trial},
    request::{Capacity, Request},
};
use crate::Time;

/// Room that one pass keeps for a waiter. Others may use it only if they end in time.
#[derive(Debug)]
pub(super) struct Reservation {
    /// When the room is expected to be free; `None` if that cannot be told.
    pub start: Option<Time>,
    /// On the nodes that it will use, what it will then leave for others.
    pub spare: Capacity,
    /// Its waiter is past the time that it was due.
    pub is_overdue: bool,
}

impl Reservation {
    /// Whether work that starts now may still run when the reserved room is needed.
    pub fn is_outlasted(&self, now: Time, length: Length) -> bool {
        let length = if self.is_overdue { length.at_most } else { length.likely };
        length.zip(self.start).is_none_or(|(length, start)| now + length > start)
    }

    /// Takes a layout's room out of what is spare.
    pub fn lend(&mut self, layout: &Layout) {
        if layout.nodes().any(|node| self.spare.0.contains_key(node)) {
            for (node, taken) in &layout.room().0 {
                if let Some(spare) = self.spare.0.get_mut(node) {
                    spare.subtract(taken);
                }
            }
        }
    }
}

impl Trial<'_> {
    /// Leaves only what the reservation can spare on its nodes.
    pub fn keep_clear_of(&mut self, reservation: &Reservation) {
        for (node, spare) in &reservation.spare.0 {
            self.suppose(node, |room| room.lower_to(spare));
        }
    }
}

impl Scheduler {
    /// Reserves the room of what is stopping, for the waiter that evicted it. Nobody may borrow
    /// that room.
    pub(super) fn reserve_claimed(&self, request: &Request) -> Option<Reservation> {
        let mut trial = Trial::new(&self.cluster, &self.cluster.free);
        for (node, id) in self.leases_in_the_way(request) {
            let lease = &self.leases[&id];
            if lease.is_leaving() {
                trial.release(node, &lease.amounts);
            }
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
        Some(Reservation { start, spare, is_overdue: false })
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

        let mut ending = Vec::new();
        for node in chosen {
            for lease in cluster.nodes[node].allocations.iter().map(|id| &self.leases[id]) {
                ending.push((lease.expected_end(now), node, &lease.amounts));
            }
        }
        ending.sort_by_key(|(end, ..)| (end.is_none(), *end));
        let mut trial = Trial::new(cluster, &cluster.free);
        let mut total = cluster.free.total.plus(&request.credit.total());
        for together in ending.chunk_by(|one, next| one.0.is_some() && one.0 == next.0) {
            for (_, node, amounts) in together {
                trial.release(node, amounts);
                total.add(amounts);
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
