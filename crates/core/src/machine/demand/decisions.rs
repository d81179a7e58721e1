//! Runs a scheduling pass, and carries out its decisions.

use ganger_spec::JobId;

use super::{
    gang::GangState,
    hold::{Launch, pair},
};
use crate::{
    Core, StopCause,
    scheduler::{Decision, Layout, PassEnd, Purpose, Ticket, Unit},
};

/// Bounds a step, and so the size of a commit and the delay to other inputs.
const LAUNCHES_PER_STEP: usize = 256;

impl Core {
    pub(crate) fn schedule(&mut self) {
        self.follow_resize();
        let mut launches = self.serve_holders(LAUNCHES_PER_STEP);
        let mut pass = self.scheduler.begin_pass(self.now);
        while launches < LAUNCHES_PER_STEP
            && let Some(decision) = self.scheduler.next_decision(&mut pass)
        {
            launches += self.carry_out(decision);
            self.settle();
            launches += self.serve_holders(LAUNCHES_PER_STEP.saturating_sub(launches));
        }
        if launches < LAUNCHES_PER_STEP {
            self.start_ahead();
            self.scheduler.end_pass(pass, PassEnd::Complete);
        } else {
            self.scheduler.end_pass(pass, PassEnd::CutShort);
        }
    }

    /// Returns how many launches the decision counts as.
    fn carry_out(&mut self, decision: Decision) -> usize {
        match decision {
            Decision::Place { ticket, layout } => {
                let launches = layout.spots.len();
                self.place(ticket, layout);
                self.note_served(ticket);
                launches
            }
            Decision::Hold { ticket, layout } => {
                let hold = self.jobs[&ticket.job].hold_from(layout);
                self.set_hold(ticket.job, Some(hold));
                self.note_served(ticket);
                1
            }
            Decision::Evict { ticket, units } => {
                self.evict(&units, ticket);
                0
            }
            Decision::Admit { ticket } => {
                unreachable!(
                    "{ticket:?} is a job's, and jobs leave the choice of nodes to the scheduler"
                )
            }
        }
    }

    fn place(&mut self, Ticket { job: id, task, purpose, .. }: Ticket, layout: Layout) {
        let job = &self.jobs[&id];
        let gang = job.plan.gang(task).map(|members| job.gang_state(members));
        let party = match (purpose, &gang) {
            (Purpose::Gang, Some(GangState::Forming(party))) => &party[..],
            _ => &[(task, 1)],
        };
        for (task, spot) in pair(party, layout.spots) {
            self.launch(id, task, spot, None);
        }
    }

    fn note_served(&mut self, ticket: Ticket) {
        let now = self.now;
        let job = self.job_mut(ticket.job);
        if job.has_claim(ticket.task) {
            job.record.run.claim = None;
        }
        job.derive();
        if job.runnable.first(Some(job.plan.shape(ticket.task))).is_some() {
            job.booking.last_served = now;
        }
    }

    pub(super) fn stop_unit(&mut self, unit: &Unit, cause: StopCause) {
        if self.jobs[&unit.job].hold.is_some() {
            self.set_hold(unit.job, None);
        }
        for allocation in &unit.allocations {
            self.stop_in_allocation(*allocation, cause, None, |_, _| true);
        }
    }

    /// Starts what fits in the jobs' holds, until `most` are started. That room is their own, so
    /// they use it without waiting in a queue. Returns how many it started.
    fn serve_holders(&mut self, most: usize) -> usize {
        let mut started = 0;
        while started < most
            && let Some(id) = self.next_holder_to_serve()
        {
            let launches = self.job(id).and_then(|job| job.next_in_hold(self.cluster()));
            for Launch { task, spot, helper_spot } in launches.unwrap_or_default() {
                self.launch(id, task, spot, helper_spot);
                started += 1;
            }
            self.settle();
        }
        started
    }

    fn next_holder_to_serve(&mut self) -> Option<JobId> {
        if self.scheduler.take_relief() {
            self.holders_to_serve.extend(&self.holders);
        }
        self.holders_to_serve.pop_first()
    }
}
