//! Why work waits. It is worked out when someone asks, so that waiting itself costs nothing.

use std::collections::BTreeMap;

use ganger_spec::{Condition, Role, TaskIx};

use super::{
    booking::MOST_TICKETS,
    gang::{GangState, GangStates},
};
use crate::{
    Cause, Core, Job, QueuePosition, Time,
    machine::job::Truth,
    scheduler::{Purpose, Ticket, Waiting},
};

/// What many of a job's tasks have in common, and is slow to work out for a large gang.
struct SharedReasons<'a> {
    gangs: GangStates<'a>,
    in_queue: BTreeMap<Ticket, Cause>,
}

impl Core {
    /// Why a live job is not running; `None` if it is.
    pub fn why_job(&self, job: &Job, now: Time) -> Option<Cause> {
        let run = &job.record.run;
        if let Some((_, cause)) = run.verdict.as_deref() {
            return Some(cause.clone());
        }
        if !job.allocations.is_empty() {
            if run.suspended {
                return Some(Cause::Suspending);
            }
            if self.is_requeuing(job) {
                return Some(Cause::Requeuing);
            }
            let is_empty = || job.plan.is_empty().then_some(Cause::NoReplicas);
            let for_gang = || self.is_forming(job).then_some(Cause::AwaitsGang);
            let held_up = self.obstacle(job, None).or_else(for_gang);
            return held_up.or_else(|| job.why_team(now)).or_else(is_empty);
        }
        let in_queue = self.first_waiting(job).map(|waiting| waiting.ticket.task);
        let in_backoff =
            job.backoffs.iter().map(|(_, task, _)| *task).find(|task| job.may_start(*task));
        let runnable = || job.runnable.firsts(None).next();
        let task = in_queue.or(in_backoff).or_else(runnable);
        job.held_back()
            .or_else(|| job.plan.is_empty().then_some(Cause::NoReplicas))
            .or_else(|| job.why_paused())
            .or_else(|| self.why_tasks(job, now)(task?))
            .or_else(|| job.why_policy(now))
    }

    /// Gives, for any of the job's tasks, why its waiting replicas are not running; `None` if it
    /// has none.
    pub fn why_tasks(&self, job: &Job, now: Time) -> impl FnMut(TaskIx) -> Option<Cause> {
        let mut shared = SharedReasons { gangs: GangStates::new(job), in_queue: BTreeMap::new() };
        move |task| self.why_task(job, task, now, &mut shared)
    }

    fn why_task(
        &self,
        job: &Job,
        task: TaskIx,
        now: Time,
        shared: &mut SharedReasons,
    ) -> Option<Cause> {
        let state = &job.tasks[task.at()];
        let role = job.plan.role(task);
        if let Some(cause) = self.obstacle(job, Some(task)) {
            return Some(cause);
        }
        if !state.has_work_left() {
            return None;
        }
        if let (_, Some(cause)) = job.leftover(task) {
            return Some(cause);
        }
        if role == Role::Finally && job.record.run.clean_up_from.is_none() {
            return Some(Cause::AwaitsRest);
        }
        if let Some(cause) = job.held_back()
            && role != Role::Finally
        {
            return Some(cause);
        }
        if role == Role::Main && job.is_restarting(task) {
            return Some(Cause::Restarting);
        }
        if role == Role::Main && job.has_met_quota() {
            return Some(Cause::NotNeeded);
        }
        if let Some(edge) = job.dependency(task, Truth::NotYet) {
            let task = job.plan.task_name(edge.task).clone();
            return Some(Cause::AwaitsTask { task, condition: edge.condition });
        }
        let was_refused =
            job.is_paused() || (state.derived.runnable && job.avoided_nodes(task).next().is_some());
        if was_refused && let Some(backoff) = &job.record.run.start_backoff {
            return Some(Cause::HeldUp(backoff.obstacle.clone()));
        }
        if state.startable() == 0 {
            let backoff = job.backoffs.iter().find(|(_, other, _)| *other == task);
            let backoff = backoff.map(|(due, ..)| Cause::Backoff(due.since(now)));
            return backoff.or_else(|| job.why_blocked(task));
        }
        if !state.derived.runnable {
            return job.parallelism(task).map(Cause::Parallelism);
        }
        if shared.gangs.of(task) == Some(&GangState::NotYet) {
            return Some(Cause::AwaitsGang);
        }
        let gang_of = |task| job.plan.gang(task).map(|members| members[0]);
        let is_for_it = |Waiting { ticket, .. }: &&Waiting| match ticket.purpose {
            Purpose::Hold => true,
            Purpose::Gang => gang_of(ticket.task) == gang_of(task),
            Purpose::Replica => job.plan.shape(ticket.task) == job.plan.shape(task),
        };
        let tickets = self.scheduler.waiting(job.record.id);
        // A task that is behind the job's last ticket waits for what that one does.
        let waiter = tickets.iter().find(is_for_it).or(tickets.get(MOST_TICKETS - 1));
        if waiter.is_none()
            && let Some(ahead) = job.task_ahead_of(task)
        {
            let task = job.plan.task_name(ahead).clone();
            return Some(Cause::AwaitsTask { task, condition: Condition::Started });
        }
        // A helper has no ticket: its spot is on a node that cannot be used for now.
        let Some(waiting) = waiter else { return Some(self.scheduler.awaits_node()) };
        let unfit = || self.unfit(job, waiting.ticket.task, &waiting.request);
        let cause = shared.in_queue.entry(waiting.ticket);
        Some(cause.or_insert_with(|| self.scheduler.why(waiting, unfit)).clone())
    }

    /// What holds up an attempt that has its room. While the job keeps being refused, each new
    /// try is held up by what the last one was.
    fn obstacle(&self, job: &Job, task: Option<TaskIx>) -> Option<Cause> {
        let are_all_running = job.record.run.counts.running as usize == job.allocations.len();
        if are_all_running && job.record.run.release.is_none() {
            return None;
        }
        let allocations = self
            .allocations_of(job)
            .filter(|allocation| task.is_none_or(|task| task == allocation.task));
        let mut unstarted = allocations
            .flat_map(|allocation| allocation.live())
            .filter(|attempt| attempt.started.is_none());
        let last = match &job.record.run.start_backoff {
            Some(backoff) if !job.record.run.ran => Some(&backoff.obstacle),
            _ => None,
        };
        unstarted
            .find_map(|attempt| attempt.obstacle.as_deref().or(last))
            .cloned()
            .map(Cause::HeldUp)
    }

    /// Where a waiting job is in its queue.
    pub fn queue_position(&self, job: &Job, now: Time) -> Option<QueuePosition> {
        let first = self.first_waiting(job)?;
        if self.unfit(job, first.ticket.task, &first.request).is_some() {
            return None;
        }
        self.scheduler.position(first, now)
    }

    fn first_waiting(&self, job: &Job) -> Option<&Waiting> {
        self.scheduler.waiting(job.record.id).iter().min_by_key(|waiting| waiting.ticket)
    }
}

impl Job {
    fn why_paused(&self) -> Option<Cause> {
        let backoff = self.record.run.start_backoff.as_ref()?;
        self.is_paused().then(|| Cause::HeldUp(backoff.obstacle.clone()))
    }

    fn why_policy(&self, now: Time) -> Option<Cause> {
        if self.policy_state().restarting.is_empty() {
            Some(Cause::AwaitsPolicy(self.policy_deadline()?.since(now)))
        } else {
            Some(Cause::Restarting)
        }
    }

    /// What keeps the whole job from starting anything.
    fn held_back(&self) -> Option<Cause> {
        let run = &self.record.run;
        if run.suspended {
            let by_policy = run.policy_state.suspended_for.clone().map(Cause::SuspendedByPolicy);
            return by_policy.or(Some(Cause::Suspended));
        }
        if let Some(time) = run.not_before {
            return Some(Cause::AwaitsTime(time));
        }
        if let Some(freeze) = &self.freeze {
            return Some(Cause::Frozen(crate::Freeze::clone(freeze)));
        }
        if let Some(awaited) = self.first_awaited() {
            return Some(Cause::AwaitsJob {
                job: awaited.job,
                name: awaited.name.clone(),
                condition: awaited.condition,
                alternatives: self.awaiting.alternatives_to_first(),
            });
        }
        if self.lacks_turn {
            (*self.record.concurrency).clone().map(Cause::Concurrency)
        } else {
            None
        }
    }
}
