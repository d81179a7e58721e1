//! One scheduling pass.

use std::collections::BTreeSet;

use ganger_spec::{JobId, TaskIx};

use super::{
    Hold, Spot,
    line::{Request, Ticket},
    placement::Room,
};
use crate::{Core, Dimension, Job, Shortage};

/// Bounds a step, and so the size of a commit and the delay to other inputs.
const LAUNCHES_PER_STEP: usize = 256;

enum Grant {
    Spot(Spot),
    Hold(Hold),
}

/// What a waiter lacks now, and whether waiting can help.
pub(super) struct Lack {
    pub shortages: Vec<Shortage>,
    pub passing: bool,
}

impl Core {
    pub(crate) fn schedule(&mut self) {
        let mut budget = LAUNCHES_PER_STEP;
        let mut holders = std::mem::take(&mut self.holders_in_arrears);
        holders
            .extend(self.unsaved_jobs.iter().filter(|id| self.jobs[id].record.run.hold.is_some()));
        for id in holders {
            self.launch_in_hold(id, &mut budget);
        }

        // What an earlier waiter lacks is kept for it: later ones pass only with other resources.
        let mut kept = BTreeSet::<Dimension>::new();
        let (mut passed, mut first_unserved) = (None, None);
        while budget > 0 {
            let uncontested = |(_, request): &(&Ticket, &Request)| {
                !request.amounts().iter().any(|(dimension, _)| kept.contains(dimension))
            };
            let Some((&ticket, request)) = self.line.heads(passed).find(uncontested) else { break };
            match self.try_for(ticket, request) {
                Ok(Grant::Spot(spot)) => {
                    self.launch(ticket.job, ticket.task, spot, None);
                    self.settle();
                    budget -= 1;
                }
                Ok(Grant::Hold(hold)) => {
                    self.job_mut(ticket.job).record.run.hold = Some(hold);
                    self.settle();
                    self.launch_in_hold(ticket.job, &mut budget);
                }
                Err(lack) => {
                    if lack.passing {
                        kept.extend(lack.shortages.into_iter().map(|short| short.dimension));
                        first_unserved.get_or_insert(ticket);
                    }
                    passed = Some(ticket);
                }
            }
        }
        self.in_arrears = budget == 0;
        if !self.in_arrears {
            self.start_ahead(first_unserved);
        }
    }

    fn try_for(&self, ticket: Ticket, request: &Request) -> Result<Grant, Lack> {
        let job = &self.jobs[&ticket.job];
        let find = |room: &Room, reusable: &Room| match request {
            Request::Replica(amounts) => room.place(amounts).map(Grant::Spot),
            Request::Hold(..) => {
                job.plan_hold(&job.booking.requests, room, reusable).map(Grant::Hold)
            }
        };
        // Servers of a hold that was given up must be gone first: their seats no longer exist.
        let is_hold = matches!(request, Request::Hold(..));
        if is_hold && self.slots_of(job).any(|slot| slot.seat.is_some()) {
            return Err(Lack { shortages: Vec::new(), passing: false });
        }
        let reusable = if is_hold { self.used_by_steps(job) } else { Room::default() };
        find(&self.cluster.free(&job.booking.spare_for_steps), &reusable).map_err(|shortages| {
            Lack { shortages, passing: find(&self.cluster.attainable(), &Room::default()).is_ok() }
        })
    }

    pub(super) fn lack(&self, ticket: Ticket, request: &Request) -> Option<Lack> {
        self.try_for(ticket, request).err()
    }

    /// Room in a hold is the job's own, so it is used without standing in line.
    fn launch_in_hold(&mut self, id: JobId, budget: &mut usize) {
        while let Some((task, spot, seat)) = self.job(id).and_then(|job| self.next_in_hold(job)) {
            if *budget == 0 {
                self.holders_in_arrears.insert(id);
                return;
            }
            self.launch(id, task, spot, seat);
            self.settle();
            *budget -= 1;
        }
    }

    fn next_in_hold(&self, job: &Job) -> Option<(TaskIx, Spot, Option<usize>)> {
        let (hold, booking) = (job.record.run.hold.as_ref()?, &job.booking);
        // The room is set aside, but its node may be out of reach or hold a stuck process.
        let usable = self.cluster.free(&booking.spare);
        let server = booking.empty_seats.iter().find_map(|&seat| {
            let (task, spot) = &hold.seats[seat];
            let can_start = job.tasks[task.at()].derived.runnable && usable.covers(spot);
            can_start.then(|| (*task, spot.clone(), Some(seat)))
        });
        server.or_else(|| {
            hold.steps.iter().find_map(|(shape, spot)| {
                let task = job.runnable.get(&Some(*shape))?.first()?;
                let fits = booking.spare_for_steps.covers(spot) && usable.covers(spot);
                fits.then(|| (*task, spot.clone(), None))
            })
        })
    }
}
