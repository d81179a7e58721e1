//! Room that a job with servers keeps for itself.
//!
//! A server runs until its clients are done. If servers could fill the machine, no client would
//! ever start. So before its first server starts, a job takes, all at once, a seat for each
//! server replica and enough further room to run any one of its steps: a replica, or a gang, of
//! its other tasks. From then on it can finish without anyone else's leaving.

use std::collections::{BTreeMap, BTreeSet};

use ganger_spec::TaskIx;
use serde::{Deserialize, Serialize};

use super::{
    ask::{Room, Spot},
    gang::GangState,
    layout::Layout,
};
use crate::{Amounts, Cluster, Job};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub(crate) seats: Vec<(TaskIx, Spot)>,
    /// Where each step can run, with a task standing for all of its shape. Steps overlap, as
    /// one at a time is enough.
    pub(crate) steps: Vec<Vec<(TaskIx, Spot)>>,
}

/// So many replicas of each task.
pub(super) type Party = Vec<(TaskIx, u32)>;
/// A replica to start, where, and in which seat.
pub(super) type Launch = (TaskIx, Spot, Option<usize>);

pub(super) fn pair(party: &Party, spots: Vec<Spot>) -> impl Iterator<Item = (TaskIx, Spot)> {
    party.iter().flat_map(|&(task, count)| std::iter::repeat_n(task, count as usize)).zip(spots)
}

impl Job {
    fn is_open(&self, task: TaskIx) -> bool {
        !self.tasks[task.at()].derived.settled
    }

    /// The unsettled servers of each stage, with how many replicas of each run at once.
    pub(super) fn stages(&self) -> impl Iterator<Item = Party> {
        let seats = |&task: &TaskIx| {
            let replicas = self.task_record(task).replicas;
            (task, self.plan.task(task).parallelism.map_or(replicas, |most| most.min(replicas)))
        };
        let open = move |stage: &Vec<TaskIx>| {
            stage.iter().filter(|it| self.is_open(**it)).map(seats).collect::<Party>()
        };
        self.plan.stages().iter().map(open).filter(|party| !party.is_empty())
    }

    /// One replica of each shape that has work left, or its gang.
    pub(super) fn steps(&self) -> Vec<Party> {
        let mut steps = BTreeMap::new();
        for task in self.plan.shapes().filter(|task| self.is_step(*task)) {
            let gang = self.plan.gang(task);
            let party = || gang.map_or(vec![(task, 1)], |members| self.quorums(members));
            steps.entry(gang.map_or(task, |members| members[0])).or_insert_with(party);
        }
        steps.into_values().collect()
    }

    fn is_step(&self, task: TaskIx) -> bool {
        self.unsettled_steps[self.plan.shape(task).0] > 0
    }

    pub(super) fn hold_from(&self, layout: Layout) -> Hold {
        let seats = self.stages().next().unwrap_or_default();
        let steps = self.steps().into_iter().zip(layout.steps);
        Hold {
            seats: pair(&seats, layout.spots).collect(),
            steps: steps.map(|(party, spots)| pair(&party, spots).collect()).collect(),
        }
    }

    /// The seats of the servers that have yet to end, by position.
    pub(super) fn open_seats(&self) -> impl Iterator<Item = (usize, &(TaskIx, Spot))> {
        let seats = self.hold.iter().flat_map(|hold| &hold.seats);
        seats.enumerate().filter(|(_, (task, _))| self.is_open(*task))
    }

    /// The room of each step, as far as it has yet to end.
    fn open_steps(&self) -> impl Iterator<Item = Room> {
        self.hold.iter().flat_map(|hold| &hold.steps).map(|step| {
            step.iter().filter(|(task, _)| self.is_step(*task)).map(|(_, spot)| spot).collect()
        })
    }

    /// The most that any one step takes of each resource.
    pub(super) fn largest_step(&self) -> Amounts {
        let mut largest = Amounts::default();
        self.open_steps().for_each(|step| largest.raise_to(&step.total()));
        largest
    }

    /// The room kept for the steps that have yet to end.
    pub(super) fn step_room(&self) -> Room {
        Room::for_any(self.open_steps())
    }

    /// What can start in the hold now: one replica, or a gang.
    pub(super) fn next_in_hold(&self, cluster: &Cluster) -> Option<Vec<Launch>> {
        let (hold, booking) = (self.hold.as_ref()?, &self.booking);
        let room_of =
            |launches: &[Launch]| Room::from_iter(launches.iter().map(|(_, spot, _)| spot));
        let seats = booking
            .empty_seats
            .iter()
            .map(|&seat| (hold.seats[seat].0, hold.seats[seat].1.clone(), Some(seat)));
        let mut gangs_tried = BTreeSet::new();
        let in_seats = seats.clone().find_map(|seat| {
            Some(self.with_its_gang(seat, seats.clone(), &mut gangs_tried)?)
                .filter(|launches| cluster.honours(&room_of(launches)))
        });
        in_seats.or_else(|| {
            // Otherwise a default that has shrunk to nothing would let every replica in at once.
            if booking.has_shrunk && booking.runs_a_step {
                return None;
            }
            hold.steps.iter().find_map(|step| {
                let places = step.iter().map(|(task, spot)| (*task, spot.clone(), None));
                let mut gangs_tried = BTreeSet::new();
                places.clone().find_map(|(stands_for, spot, _)| {
                    let (_, task) =
                        *self.runnable.get(&Some(self.plan.shape(stands_for)))?.first()?;
                    // Its spot was chosen with no sibling in mind.
                    let minds = self.plan.task(task).placement.minds_siblings()
                        && self.tasks[task.at()].presence.allocations > 0;
                    let launches = self
                        .with_its_gang((task, spot, None), places.clone(), &mut gangs_tried)
                        .filter(|_| !minds)?;
                    let room = room_of(&launches);
                    // What goes beyond the charge stands in line, where ceilings apply.
                    let is_own = booking.spare_for_steps.covers(&room)
                        && booking.prepaid_for_steps.covers(&room.total());
                    (is_own && cluster.honours(&room)).then_some(launches)
                })
            })
        })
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
        let task = Some(launch.0).filter(|task| self.tasks[task.at()].derived.runnable)?;
        let Some(members) = self.plan.gang(task) else { return Some(vec![launch]) };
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
            places_by_task.entry(place.0).or_default().push(place);
        }
        let mut launches = Vec::new();
        for (member, count) in quorums {
            launches.extend_from_slice(places_by_task.get(&member)?.get(..count as usize)?);
        }
        Some(launches)
    }
}
