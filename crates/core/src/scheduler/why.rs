//! Why work waits. It is worked out when someone asks, so that waiting itself costs nothing.

use std::collections::BTreeSet;

use ganger_spec::{JobId, Role, TaskIx};

use super::line::{Request, Ticket};
use crate::{Cause, Core, Dimension, Job, Time, task::Truth};

const HOLDERS_NAMED: usize = 5;

impl Core {
    /// Why a live job is not running; `None` if it is.
    pub fn why_job(&self, job: &Job, now: Time) -> Option<Cause> {
        let run = &job.record.run;
        if let Some((_, cause)) = &run.verdict {
            return Some(cause.clone());
        }
        if !job.slots.is_empty() {
            return run.suspended.then_some(Cause::Suspending);
        }
        let in_line = job.booking.tickets.iter().map(|(_, ticket)| ticket.task).min();
        let in_backoff =
            job.backoffs.iter().map(|(_, task, _)| *task).find(|it| job.may_start(*it));
        let runnable = || job.runnable.values().find_map(|tasks| tasks.first().copied());
        let task = in_line.or_else(runnable).or(in_backoff);
        job.held_back().or_else(|| self.why_task(job, task?, now))
    }

    /// Why the task's waiting replicas are not running; `None` if it has none.
    pub fn why_task(&self, job: &Job, task: TaskIx, now: Time) -> Option<Cause> {
        let (state, spec) = (&job.tasks[task.at()], job.plan.task(task));
        if state.waiting() == 0 {
            return None;
        }
        if let (_, Some(cause)) = job.leftover(task) {
            return Some(cause);
        }
        if spec.role() == Role::Finally && job.record.run.clean_up_from.is_none() {
            return Some(Cause::AwaitsRest);
        }
        if let Some(cause) = job.held_back().filter(|_| spec.role() != Role::Finally) {
            return Some(cause);
        }
        if let Some(edge) = job.dependency(task, Truth::NotYet) {
            let task = job.plan.task_name(edge.task).clone();
            return Some(Cause::AwaitsTask { task, condition: edge.condition });
        }
        if state.startable() == 0 {
            let (due, ..) = job.backoffs.iter().find(|(_, other, _)| *other == task)?;
            return Some(Cause::Backoff(due.since(now)));
        }
        if !state.derived.runnable {
            return spec.parallelism.map(Cause::Parallelism);
        }
        let own = Request::Replica(job.booking.requests[job.plan.shape(task).0].clone());
        Some(match job.booking.tickets.first() {
            Some((hold @ Request::Hold(..), ticket)) => self.why_in_line(job, *ticket, hold),
            _ => self.why_in_line(job, job.ticket(task), &own),
        })
    }

    fn why_in_line(&self, job: &Job, ticket: Ticket, request: &Request) -> Cause {
        let Some(lack) = self.lack(ticket, request) else {
            let contends = |other: &Request| {
                other.amounts().iter().any(|(dimension, _)| request.amounts().get(dimension) > 0)
            };
            let mut earlier = self.line.heads(None).take_while(|(head, _)| **head < ticket);
            let blocks = |head, other| {
                contends(other) && self.lack(head, other).is_some_and(|it| it.passing)
            };
            let ahead = earlier.find(|(head, other)| blocks(**head, other));
            return ahead.map_or(Cause::AwaitsNode, |(head, _)| Cause::AwaitsTurn(head.job));
        };
        match (&job.booking.unfit, lack.shortages.into_iter().next()) {
            (Some(unfit), _) if !lack.passing => unfit.clone(),
            (_, Some(shortage)) => {
                Cause::AwaitsRoom { holders: self.holders(&shortage.dimension), shortage }
            }
            (_, None) => Cause::AwaitsNode,
        }
    }

    fn holders(&self, dimension: &Dimension) -> Vec<JobId> {
        let mut holders = BTreeSet::new();
        for slot in self.slots.values().filter(|slot| slot.spot.amounts.get(dimension) > 0) {
            holders.insert(slot.job);
            if holders.len() == HOLDERS_NAMED {
                break;
            }
        }
        holders.into_iter().collect()
    }
}

impl Job {
    /// What keeps the whole job from starting anything.
    fn held_back(&self) -> Option<Cause> {
        let run = &self.record.run;
        if run.suspended {
            return Some(Cause::Suspended);
        }
        let awaited = run.after.iter().find(|awaited| awaited.verdict.is_none())?;
        let (job, name, condition) = (awaited.job, awaited.name.clone(), awaited.condition);
        Some(Cause::AwaitsJob { job, name, condition })
    }
}
