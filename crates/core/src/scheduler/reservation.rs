//! Keeps room for a waiter that does not fit yet, so that smaller ones cannot starve it.

use super::{
    ask::{Ask, Room},
    layout::Trial,
};
use crate::{Amounts, Core, Slot, Time};

#[derive(Debug)]
pub(super) struct Reservation {
    /// When the room is expected to be free; `None` if that cannot be told.
    pub start: Option<Time>,
    /// On the nodes that it will use, what it will then leave for others.
    pub spare: Room,
}

impl Slot {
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
    /// `None` if the ask would not fit even once all running work has ended.
    pub(super) fn reserve(&self, ask: &Ask, now: Time) -> Option<Reservation> {
        let cluster = &self.cluster;
        Trial::new(cluster, &cluster.attainable).lay_out(ask)?;

        // The emptiest nodes that are enough. Kept free, they stay the emptiest.
        let (mut emptied, mut chosen) = (Trial::new(cluster, &cluster.free), Vec::new());
        for node in cluster.promising(ask) {
            emptied.release(node, &cluster.nodes[node].capacity);
            chosen.push(node);
            let is_worth_trying = chosen.len() <= 8 || chosen.len().is_power_of_two();
            if is_worth_trying && emptied.clone().lay_out(ask).is_some() {
                break;
            }
        }

        let slots =
            chosen.iter().flat_map(|node| &cluster.nodes[*node].slots).map(|id| &self.slots[id]);
        let mut ending: Vec<_> = slots.map(|slot| (slot.expected_end(now), slot)).collect();
        ending.sort_by_key(|(end, _)| (end.is_none(), *end));
        let (mut trial, mut total) =
            (Trial::new(cluster, &cluster.free), cluster.free.total.plus(&ask.credit.total()));
        for together in ending.chunk_by(|one, next| one.0.is_some() && one.0 == next.0) {
            for (_, slot) in together {
                trial.release(&slot.spot.node, &slot.spot.amounts);
                total.add(&slot.spot.amounts);
            }
            if let Some(spare) =
                total.covers(&ask.total).then(|| spare_after(&trial, ask)).flatten()
            {
                return Some(Reservation { start: together[0].0.map(|end| end.max(now)), spare });
            }
        }
        // Holds have the rest, and nobody knows for how long.
        Some(Reservation { start: None, spare: spare_after(&emptied, ask)? })
    }
}

fn spare_after(trial: &Trial, ask: &Ask) -> Option<Room> {
    let mut room = trial.clone().lay_out(ask)?.room();
    for (node, amounts) in &mut room.0 {
        let taken = std::mem::replace(
            amounts,
            trial.room(node).map_or_else(Amounts::default, Amounts::clone),
        );
        amounts.subtract(&taken);
    }
    Some(room)
}
