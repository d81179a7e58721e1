//! Which steps have which of a job's CPUs and GPUs.

use std::collections::BTreeMap;

use super::protocol::{Demand, Grant, Place};
use crate::job::{Layout, Share};

pub struct Ledger {
    layout: Layout,
    running: BTreeMap<u32, Holding>,
    next_step: u32,
}

struct Holding {
    parent: Option<u32>,
    /// Empty for a step that overlaps.
    places: Vec<Place>,
}

impl Ledger {
    pub fn new(layout: Layout) -> Self {
        Self { layout, running: BTreeMap::new(), next_step: 0 }
    }

    /// Whether the step would fit if no other ran.
    pub fn could_ever_grant(&self, demand: &Demand) -> bool {
        self.place(demand, &[]).is_some()
    }

    /// Starts the step, if it fits now.
    pub fn grant(&mut self, demand: &Demand) -> Option<Grant> {
        let mut ancestors = Vec::new();
        let mut parent = demand.parent;
        while let Some(step) = parent.filter(|step| !ancestors.contains(step)) {
            ancestors.push(step);
            parent = self.running.get(&step).and_then(|holding| holding.parent);
        }
        // A step that waited for the one in which it runs would wait for ever.
        let rivals =
            self.running.iter().filter(|(step, _)| !demand.overlaps && !ancestors.contains(step));
        let taken: Vec<&Place> = rivals.flat_map(|(_, holding)| &holding.places).collect();
        let places = self.place(demand, &taken)?;

        let step = self.next_step;
        self.next_step += 1;
        let held = if demand.overlaps { Vec::new() } else { places.clone() };
        self.running.insert(step, Holding { parent: demand.parent, places: held });
        Some(Grant { step, places })
    }

    pub fn release(&mut self, step: u32) {
        self.running.remove(&step);
    }

    /// Gives each share the first node that has room for it, and none of the others.
    fn place(&self, demand: &Demand, taken: &[&Place]) -> Option<Vec<Place>> {
        let mut nodes = demand.nodes.clone();
        let mut places = Vec::new();
        for share in &demand.shares {
            let place =
                nodes.iter().find_map(|node| self.place_on(*node, *share, demand, taken))?;
            nodes.retain(|node| *node != place.node);
            places.push(place);
        }
        places.sort_by_key(|place| place.node);
        Some(places)
    }

    fn place_on(
        &self,
        node: u32,
        share: Share,
        demand: &Demand,
        taken: &[&Place],
    ) -> Option<Place> {
        let whole = self.layout.0.get(node as usize)?;
        let cpus = if demand.takes_all_cpus { share.cpus.max(whole.cpus) } else { share.cpus };
        let wanted_gpus = if demand.takes_all_gpus { whole.gpus } else { share.gpus } as usize;
        let here = || taken.iter().filter(|place| place.node == node);
        let busy_cpus: u32 = here().map(|place| place.cpus).sum();
        let is_free = |gpu: &u32| here().all(|place| !place.gpus.contains(gpu));
        let gpus: Vec<_> = (0..whole.gpus).filter(is_free).take(wanted_gpus).collect();
        let fits = cpus <= whole.cpus.saturating_sub(busy_cpus) && gpus.len() == wanted_gpus;
        fits.then_some(Place { node, tasks: share.tasks, cpus, gpus })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONE: Share = Share { tasks: 1, cpus: 1, gpus: 1 };

    fn two_nodes() -> (Ledger, Demand) {
        let layout = Layout(vec![Share { tasks: 2, cpus: 4, gpus: 2 }; 2]);
        (Ledger::new(layout), Demand { shares: vec![ONE], nodes: vec![0, 1], ..Demand::default() })
    }

    #[test]
    fn steps_get_gpus_of_their_own_until_there_is_none_left() {
        let (mut ledger, demand) = two_nodes();
        let next = |ledger: &mut Ledger| {
            ledger.grant(&demand).map(|grant| (grant.places[0].node, grant.places[0].gpus[0]))
        };
        let places = [(); 5].map(|()| next(&mut ledger));
        assert_eq!(places, [Some((0, 0)), Some((0, 1)), Some((1, 0)), Some((1, 1)), None]);
        ledger.release(1);
        assert_eq!(next(&mut ledger), Some((0, 1)));
    }

    #[test]
    fn a_step_does_not_wait_for_those_in_which_it_runs() {
        let (mut ledger, demand) = two_nodes();
        let whole = Demand { shares: vec![ONE; 2], takes_all_cpus: true, ..demand };
        for parent in [None, Some(0), Some(1)] {
            assert!(ledger.grant(&Demand { parent, ..whole.clone() }).is_some());
        }
        assert_eq!(ledger.grant(&Demand { parent: Some(0), ..whole }), None);
    }
}
