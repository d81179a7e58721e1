//! Room that a job with helpers keeps for itself.
//!
//! A helper runs until the tasks that use it are done. If helpers could fill the machine, none of
//! those workers would ever start. So before its first helper starts, a job takes, all at once, a
//! spot for each helper replica and enough further room to run any one worker: a replica, or a
//! gang, of its other main tasks. From then on it can finish without anyone else's leaving.

use std::collections::{BTreeMap, BTreeSet};

use ganger_spec::TaskIx;

use super::gang::GangState;
use crate::{
    Amounts, Hold, Job,
    records::Spot,
    scheduler::{Capacity, Cluster, Layout},
};

/// Replicas that start together: how many of each task.
pub(super) type Party = [(TaskIx, u32)];

/// A replica to start, and where.
#[derive(Clone)]
pub(super) struct Launch {
    pub task: TaskIx,
    pub spot: Spot,
    /// A helper's position among the helper spots of the hold.
    pub helper_spot: Option<usize>,
}

/// Gives each replica of the party its spot.
pub(super) fn pair(party: &Party, spots: Vec<Spot>) -> impl Iterator<Item = (TaskIx, Spot)> {
    party.iter().flat_map(|&(task, count)| std::iter::repeat_n(task, count as usize)).zip(spots)
}

fn room_of(launches: &[Launch]) -> Capacity {
    launches.iter().map(|launch| &launch.spot).collect()
}

impl Hold {
    /// Room for all of the chosen helpers, and for any one worker of the chosen tasks.
    pub(super) fn room(
        &self,
        counts_helper: impl Fn(TaskIx) -> bool,
        counts_worker: impl Fn(TaskIx) -> bool,
    ) -> Capacity {
        let mut room = Capacity::for_any(self.worker_rooms(counts_worker));
        for (_, spot) in self.helpers.iter().filter(|(task, _)| counts_helper(*task)) {
            room.on(&spot.node).add(&spot.amounts);
        }
        room
    }

    fn worker_rooms(&self, counts: impl Fn(TaskIx) -> bool) -> impl Iterator<Item = Capacity> {
        self.workers.iter().map(move |worker| {
            worker.iter().filter(|(task, _)| counts(*task)).map(|(_, spot)| spot).collect()
        })
    }
}

impl Job {
    fn is_open(&self, task: TaskIx) -> bool {
        !self.tasks[task.at()].derived.settled
    }

    /// The unsettled helpers of each stage, with how many replicas of each run at once.
    pub(super) fn stages(&self) -> impl Iterator<Item = Box<Party>> {
        let at_once = |&task: &TaskIx| {
            let replicas = self.plan.replicas(task);
            (task, self.plan.lowered(task).parallelism.map_or(replicas, |most| most.min(replicas)))
        };
        let open = move |stage: &Vec<TaskIx>| {
            let open = stage.iter().filter(|task| self.is_open(**task)).map(at_once);
            open.filter(|(_, count)| *count > 0).collect::<Box<Party>>()
        };
        self.plan.stages().iter().map(open).filter(|party| !party.is_empty())
    }

    /// The workers: one replica of each shape that has work left, or its gang.
    pub(super) fn workers(&self) -> Vec<Box<Party>> {
        let mut workers = BTreeMap::new();
        for task in self.plan.shapes().filter(|task| self.has_workers_left(*task)) {
            let gang = self.plan.gang(task);
            let party = || gang.map_or(vec![(task, 1)], |members| self.quorums(members)).into();
            workers.entry(gang.map_or(task, |members| members[0])).or_insert_with(party);
        }
        workers.into_values().collect()
    }

    pub(super) fn has_workers_left(&self, task: TaskIx) -> bool {
        self.unsettled_by_shape[self.plan.shape(task).0].workers > 0
    }

    /// The job's hold with the room that it has been granted: a whole one, or what its own lacked.
    pub(super) fn hold_from(&self, layout: Layout) -> Hold {
        if let Some(hold) = &self.hold {
            let mut hold = Hold::clone(hold);
            hold.helpers.extend(pair(&self.helpers_without_spot(), layout.spots));
            return hold;
        }
        let helpers = self.stages().next().unwrap_or_default();
        let workers = self.workers().into_iter().zip(layout.workers);
        Hold {
            helpers: pair(&helpers, layout.spots).collect(),
            workers: workers.map(|(party, spots)| pair(&party, spots).collect()).collect(),
            is_partial: false,
        }
    }

    /// The spots of the helpers that have yet to end, by position.
    pub(super) fn open_helper_spots(&self) -> impl Iterator<Item = (usize, &(TaskIx, Spot))> {
        let helpers = self.hold.as_ref().map_or(&[][..], |hold| &hold.helpers);
        helpers.iter().enumerate().filter(|(_, (task, _))| self.is_open(*task))
    }

    /// The room of each worker, as far as it has yet to end.
    fn open_workers(&self) -> impl Iterator<Item = Capacity> {
        self.hold.iter().flat_map(|hold| hold.worker_rooms(|task| self.has_workers_left(task)))
    }

    /// The most that any one worker takes of each resource.
    pub(super) fn largest_worker(&self) -> Amounts {
        let mut largest = Amounts::default();
        for worker in self.open_workers() {
            largest.raise_to(&worker.total());
        }
        largest
    }

    /// The room that a hold of this job keeps for the tasks that have yet to end.
    pub(crate) fn room_of_hold(&self, hold: &Hold) -> Capacity {
        hold.room(|task| self.is_open(task), |task| self.has_workers_left(task))
    }

    /// The room that is kept for the workers that have yet to end.
    pub(super) fn worker_room(&self) -> Capacity {
        Capacity::for_any(self.open_workers())
    }

    /// What can start in the hold now: one replica, or a gang.
    pub(super) fn next_in_hold(&self, cluster: &Cluster) -> Option<Vec<Launch>> {
        let hold = self.hold.as_ref()?;
        self.next_helper(hold, cluster).or_else(|| self.next_worker(hold, cluster))
    }

    /// A helper that has strayed into the room would never leave it, so an orchestrator is then left
    /// to find other room.
    fn may_use(&self, room: &Capacity, cluster: &Cluster) -> bool {
        let has_strayed = self.booking.spare.as_ref().is_some_and(|spare| spare.has_strayed);
        cluster.honours(room)
            || (has_strayed && room.0.keys().all(|node| cluster.is_reachable(node)))
    }

    fn next_helper(&self, hold: &Hold, cluster: &Cluster) -> Option<Vec<Launch>> {
        let spare = self.booking.spare.as_ref().filter(|spare| !spare.awaits_sibling)?;
        let places = spare.empty_helper_spots.iter().map(|&position| {
            let (task, spot) = hold.helpers[position].clone();
            Launch { task, spot, helper_spot: Some(position) }
        });
        let mut gangs_tried = BTreeSet::new();
        places
            .clone()
            .filter_map(|place| self.with_its_gang(place, places.clone(), &mut gangs_tried))
            .find(|launches| self.may_use(&room_of(launches), cluster))
    }

    fn next_worker(&self, hold: &Hold, cluster: &Cluster) -> Option<Vec<Launch>> {
        let spare = self.booking.spare.as_ref()?;
        // A default that has shrunk to nothing would otherwise let every replica in at once.
        if self.booking.shrunk.is_some() && spare.runs_a_worker {
            return None;
        }
        for worker in &hold.workers {
            let places = worker.iter().map(|(task, spot)| Launch {
                task: *task,
                spot: spot.clone(),
                helper_spot: None,
            });
            let mut gangs_tried = BTreeSet::new();
            for place in places.clone() {
                let Some(task) = self.runnable.first(Some(self.plan.shape(place.task))) else {
                    continue;
                };
                let Some(launches) =
                    self.with_its_gang(Launch { task, ..place }, places.clone(), &mut gangs_tried)
                else {
                    continue;
                };
                // The spot was chosen with no sibling in mind.
                if self.plan.placement(task).depends_on_siblings()
                    && self.tasks[task.at()].presence.allocations > 0
                {
                    continue;
                }
                // What goes beyond the charge waits in the queue, where ceilings apply.
                let room = room_of(&launches);
                if spare.for_workers.covers(&room)
                    && spare.prepaid_for_workers.covers(&room.total())
                    && self.may_use(&room, cluster)
                {
                    return Some(launches);
                }
            }
        }
        None
    }

    /// The launch alone, or its whole gang out of `places` if that is forming. A gang that does
    /// not run gives the same for each member, so it is tried only once: `tried` has the first task
    /// of each.
    fn with_its_gang(
        &self,
        launch: Launch,
        places: impl Iterator<Item = Launch>,
        tried: &mut BTreeSet<TaskIx>,
    ) -> Option<Vec<Launch>> {
        if !self.tasks[launch.task.at()].derived.runnable {
            return None;
        }
        let Some(members) = self.plan.gang(launch.task) else { return Some(vec![launch]) };
        if tried.contains(&members[0]) {
            return None;
        }
        let state = self.gang_state(members);
        if state == GangState::Running {
            return Some(vec![launch]);
        }
        tried.insert(members[0]);
        let GangState::Forming(quorums) = state else { return None };
        let mut places_by_task = BTreeMap::<_, Vec<_>>::new();
        for place in places {
            places_by_task.entry(place.task).or_default().push(place);
        }
        let mut launches = Vec::new();
        for (member, count) in quorums {
            launches.extend_from_slice(places_by_task.get(&member)?.get(..count as usize)?);
        }
        Some(launches)
    }
}
