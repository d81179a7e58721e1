//! Fitting one request into room.

use std::collections::BTreeMap;

use ganger_spec::{Milli, Name};
use serde::{Deserialize, Serialize};

use crate::{Amounts, Dimension, Shortage};

/// A request made concrete: the node, and the amounts with their devices.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Spot {
    pub node: Name,
    pub amounts: Amounts,
}

/// Amounts by node: what is free there, or what is set aside.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Room(pub BTreeMap<Name, Amounts>);

impl Room {
    pub fn on(&mut self, node: &Name) -> &mut Amounts {
        self.0.entry(node.clone()).or_default()
    }

    pub fn covers(&self, spot: &Spot) -> bool {
        self.0.get(&spot.node).is_some_and(|room| room.covers(&spot.amounts))
    }

    /// Adds the other's room on the nodes that this one has.
    pub fn extend_by(&mut self, other: &Self) {
        for (node, amounts) in &other.0 {
            self.0.get_mut(node).into_iter().for_each(|room| room.add(amounts));
        }
    }

    /// The first node that fits; or else what the closest node lacks, which is nothing if there
    /// is no node.
    pub fn place(&self, request: &Amounts) -> Result<Spot, Vec<Shortage>> {
        let mut closest: Option<Vec<Shortage>> = None;
        for (node, room) in &self.0 {
            match fit(room, request) {
                Ok(amounts) => return Ok(Spot { node: node.clone(), amounts }),
                Err(short) if closest.as_ref().is_none_or(|best| nearer(&short, best)) => {
                    closest = Some(short);
                }
                Err(_) => {}
            }
        }
        Err(closest.unwrap_or_default())
    }
}

fn nearer(one: &[Shortage], other: &[Shortage]) -> bool {
    let distance = |short: &[Shortage]| (short.len(), short[0].needed - short[0].available);
    distance(one) < distance(other)
}

/// The request with devices chosen: whole ones that are unused, or for a fraction the fullest
/// one that it fits on, which keeps the others whole.
fn fit(room: &Amounts, request: &Amounts) -> Result<Amounts, Vec<Shortage>> {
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
            available = match usable.clone().count() as u64 {
                0 if share < Milli::ONE.0 => free.last().map_or(0, |(left, _)| *left),
                count => count * share,
            };
            usable
                .take((needed / share) as usize)
                .for_each(|(_, device)| amounts.set(device, share));
        }
        if available < needed {
            short.push(Shortage { dimension: dimension.clone(), needed, available });
        }
    }
    if short.is_empty() { Ok(amounts) } else { Err(short) }
}
