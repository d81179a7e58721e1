//! Room that a job with servers keeps for itself.
//!
//! A server runs until its clients are done. If servers could fill the machine, no client would
//! ever start. So before its first server starts, a job takes, all at once, a seat for each
//! server replica and enough further room to run any one replica of its other tasks: its steps.
//! From then on it can finish without anyone else's leaving.

use ganger_spec::TaskIx;
use serde::{Deserialize, Serialize};

use super::placement::{Room, Spot};
use crate::{Amounts, Job, Shortage, plan::ShapeIx};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Hold {
    pub seats: Vec<(TaskIx, Spot)>,
    /// Where a step of each shape can run. These overlap, as one at a time is enough.
    pub steps: Vec<(ShapeIx, Spot)>,
}

/// More server replicas than this cannot be seated, however little each one asks for.
const MOST_SEATS: u64 = 10_000;

impl Job {
    /// Each unsettled server, and how many of its replicas run at once.
    fn seats_needed(&self) -> impl Iterator<Item = (TaskIx, u32)> {
        let unsettled = |task: &&TaskIx| !self.tasks[task.at()].derived.settled;
        self.plan.servers().iter().filter(unsettled).map(|&task| {
            let replicas = self.task_record(task).replicas;
            (task, self.plan.task(task).parallelism.map_or(replicas, |most| most.min(replicas)))
        })
    }

    fn step_shapes(&self) -> impl Iterator<Item = ShapeIx> {
        let shapes = self.unsettled_steps.iter().enumerate();
        shapes.filter(|(_, tasks)| **tasks > 0).map(|(shape, _)| ShapeIx(shape))
    }

    pub(super) fn needs_hold(&self) -> bool {
        let run = &self.record.run;
        run.verdict.is_none() && !run.suspended && self.seats_needed().next().is_some()
    }

    /// The size of the hold, were it all on one node.
    pub(super) fn hold_size(&self, requests: &[Amounts]) -> Amounts {
        let mut size = Amounts::default();
        self.step_shapes().for_each(|shape| size.raise_to(&requests[shape.0]));
        for (task, count) in self.seats_needed() {
            let each = requests[self.plan.shape(task).0].iter();
            size.add(
                &each
                    .map(|(it, amount)| (it.clone(), amount.saturating_mul(count.into())))
                    .collect(),
            );
        }
        size
    }

    /// Lays a hold out in `room`. Steps may also count on `reusable`, which steps now use.
    pub(super) fn plan_hold(
        &self,
        requests: &[Amounts],
        room: &Room,
        reusable: &Room,
    ) -> Result<Hold, Vec<Shortage>> {
        // Says what the whole lacks, rather than whichever part came last.
        let whole = |part| room.place(&self.hold_size(requests)).err().unwrap_or(part);
        let needed: u64 = self.seats_needed().map(|(_, count)| u64::from(count)).sum();
        if needed > MOST_SEATS {
            let dimension = crate::Dimension::Named(ganger_spec::Name::resembling("servers"));
            return Err(vec![Shortage {
                dimension,
                needed: needed * 1000,
                available: MOST_SEATS * 1000,
            }]);
        }
        let mut left = room.clone();
        let mut seats = Vec::new();
        for (task, count) in self.seats_needed() {
            for _ in 0..count {
                let spot = left.place(&requests[self.plan.shape(task).0]).map_err(whole)?;
                left.on(&spot.node).subtract(&spot.amounts);
                seats.push((task, spot));
            }
        }
        left.extend_by(reusable);
        let steps = self.step_shapes().map(|shape| Ok((shape, left.place(&requests[shape.0])?)));
        Ok(Hold { seats, steps: steps.collect::<Result<_, _>>().map_err(whole)? })
    }
}

impl Hold {
    /// The room kept for the job's steps that have yet to end.
    pub(super) fn step_room(&self, job: &Job) -> Room {
        let mut room = Room::default();
        for (_, spot) in self.steps.iter().filter(|(shape, _)| job.unsettled_steps[shape.0] > 0) {
            room.on(&spot.node).raise_to(&spot.amounts);
        }
        room
    }

    /// The seats of the servers that have yet to end, by position.
    pub(super) fn open_seats<'a>(
        &'a self,
        job: &'a Job,
    ) -> impl Iterator<Item = (usize, &'a (TaskIx, Spot))> {
        self.seats.iter().enumerate().filter(|(_, (task, _))| !job.tasks[task.at()].derived.settled)
    }
}
