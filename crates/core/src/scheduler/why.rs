//! Why work waits. It is worked out when someone asks, so that waiting itself costs nothing.

use std::collections::{BTreeMap, BTreeSet};

use ganger_spec::{JobId, Name, Role, Span, TaskIx};

use super::{
    ask::Ask,
    booking::MOST_TICKETS,
    gang::{GangState, GangStates},
    layout::Trial,
    line::{Purpose, Ticket, Urgency},
};
use crate::{Amounts, Cause, Core, Dimension, Job, Time, task::Truth};

const HOLDERS_NAMED: usize = 5;

/// What many of a job's tasks have in common, and is slow to work out for a large gang.
struct SharedReasons<'a> {
    gangs: GangStates<'a>,
    in_line: BTreeMap<Ticket, Cause>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct QueuePosition {
    /// From 1, in its queue.
    pub place: usize,
    /// A rough guess, if enough is known of the work that runs and waits ahead of it.
    pub start: Option<Time>,
}

impl Core {
    /// Why a live job is not running; `None` if it is.
    pub fn why_job(&self, job: &Job, now: Time) -> Option<Cause> {
        let run = &job.record.run;
        if let Some((_, cause)) = &run.verdict {
            return Some(cause.clone());
        }
        if !job.allocations.is_empty() {
            return run
                .suspended
                .then_some(Cause::Suspending)
                .or_else(|| self.obstacle(job, None))
                .or_else(|| job.why_team(now));
        }
        let in_line =
            job.booking.tickets.iter().map(|(ticket, _)| *ticket).min().map(|ticket| ticket.task);
        let in_backoff =
            job.backoffs.iter().map(|(_, task, _)| *task).find(|it| job.may_start(*it));
        let runnable = || job.runnable.values().find_map(|tasks| Some(tasks.first()?.1));
        let task = in_line.or(in_backoff).or_else(runnable);
        let setback = || {
            Some(Cause::HeldUp(run.setback.as_ref().filter(|_| job.is_paused())?.obstacle.clone()))
        };
        let policy = || match job.steering().restarting.is_empty() {
            true => Some(Cause::AwaitsPolicy(job.steering_deadline()?.since(now))),
            false => Some(Cause::Restarting),
        };
        job.held_back().or_else(setback).or_else(|| self.why_tasks(job, now)(task?)).or_else(policy)
    }

    /// Gives, for any of the job's tasks, why its waiting replicas are not running; `None` if it
    /// has none.
    pub fn why_tasks(&self, job: &Job, now: Time) -> impl FnMut(TaskIx) -> Option<Cause> {
        let mut shared = SharedReasons { gangs: GangStates::new(job), in_line: BTreeMap::new() };
        move |task| self.why_task(job, task, now, &mut shared)
    }

    fn why_task(
        &self,
        job: &Job,
        task: TaskIx,
        now: Time,
        shared: &mut SharedReasons,
    ) -> Option<Cause> {
        let (state, spec) = (&job.tasks[task.at()], job.plan.task(task));
        if let Some(cause) = self.obstacle(job, Some(task)) {
            return Some(cause);
        }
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
        if spec.role() == Role::Main && job.is_restarting(task) {
            return Some(Cause::Restarting);
        }
        if spec.role() == Role::Main && job.met_rule_waits().is_some() {
            return Some(Cause::NotNeeded);
        }
        if let Some(edge) = job.dependency(task, Truth::NotYet) {
            let task = job.plan.task_name(edge.task).clone();
            return Some(Cause::AwaitsTask { task, condition: edge.condition });
        }
        let is_set_back =
            job.is_paused() || (state.derived.runnable && job.shunned(task).next().is_some());
        if let Some(setback) = job.record.run.setback.as_ref().filter(|_| is_set_back) {
            return Some(Cause::HeldUp(setback.obstacle.clone()));
        }
        if state.startable() == 0 {
            let (due, ..) = job.backoffs.iter().find(|(_, other, _)| *other == task)?;
            return Some(Cause::Backoff(due.since(now)));
        }
        if !state.derived.runnable {
            return job.parallelism(task).map(Cause::Parallelism);
        }
        if shared.gangs.of(task) == Some(&GangState::NotYet) {
            return Some(Cause::AwaitsGang);
        }
        let gang_of = |task| job.plan.gang(task).map(|members| members[0]);
        let is_for_it = |(ticket, _): &&(Ticket, _)| match ticket.purpose {
            Purpose::Hold => true,
            Purpose::Gang => gang_of(ticket.task) == gang_of(task),
            Purpose::Replica => job.plan.shape(ticket.task) == job.plan.shape(task),
        };
        let tickets = &job.booking.tickets;
        // A task that is behind the job's last ticket waits for what that one does.
        let waiter = tickets.iter().find(is_for_it).or(tickets.get(MOST_TICKETS - 1));
        // A server has no ticket: its seat is on a node that cannot be used for now.
        let Some((ticket, ask)) = waiter else { return Some(self.awaits_node()) };
        let cause = shared.in_line.entry(*ticket);
        Some(cause.or_insert_with(|| self.why_in_line(job, *ticket, ask)).clone())
    }

    /// What holds up an attempt that has its room. While the job keeps being refused, each new
    /// try is held up by what the last one was.
    fn obstacle(&self, job: &Job, task: Option<TaskIx>) -> Option<Cause> {
        let are_all_running = job.record.run.counts.running as usize == job.allocations.len();
        if are_all_running && job.record.run.leftovers.is_none() {
            return None;
        }
        let allocations = self
            .allocations_of(job)
            .filter(|allocation| task.is_none_or(|task| task == allocation.task));
        let mut unstarted =
            allocations.flat_map(|allocation| allocation.live()).filter(|it| it.started.is_none());
        let last =
            job.record.run.setback.as_ref().filter(|_| !job.record.run.ran).map(|it| &it.obstacle);
        unstarted.find_map(|it| it.obstacle.as_deref().or(last)).cloned().map(Cause::HeldUp)
    }

    fn why_in_line(&self, job: &Job, ticket: Ticket, ask: &Ask) -> Cause {
        let (cluster, queue) = (&self.cluster, &job.record.queue);
        if let Some(cause) =
            self.why_queue(queue, ask).filter(|_| ticket.urgency != Urgency::CleanUp)
        {
            return cause;
        }
        let free = Trial::new(cluster, &cluster.free);
        if free.clone().lay_out(ask).is_some() {
            let contends = |other: &Ask| other.total.iter().any(|(it, _)| ask.total.get(it) > 0);
            // One that waits under a ceiling holds back only those under the same.
            let binds = |theirs: &Name, other: &Ask| {
                let under = self.queues.ceiling(theirs, &other.charge(), false);
                let is_at_own =
                    |user| self.queues.user_ceiling(theirs, user, &other.charge()).is_some();
                (other.user == ask.user || !other.user.as_ref().is_some_and(is_at_own))
                    && under.is_none_or(|(under, _)| {
                        self.queues.lineage(queue).any(|it| it.spec.name == *under)
                    })
            };
            let ahead = self.agenda.blocked.iter().find(|(theirs, other, ask)| {
                *other != ticket && contends(ask) && binds(theirs, ask)
            });
            return Cause::AwaitsTurn(ahead.map(|(_, ticket, _)| ticket.job));
        }
        if Trial::new(cluster, &cluster.attainable).lay_out(ask).is_none() {
            if let Some(unfit) = self
                .unfit(job, ticket.task, ask)
                .filter(|_| ask.portions.iter().all(|it| it.siblings.is_empty()))
            {
                return unfit;
            }
            if cluster.attainable.len() < cluster.capacity.len().max(1) {
                return self.awaits_node();
            }
        }
        match free.shortages(ask).into_iter().next() {
            Some(shortage) => {
                let nodes = cluster.nodes.values().filter(|_| shortage.dimension == Dimension::Gpu);
                let used_outside =
                    nodes.filter_map(|node| Some(node.info.as_ref()?.busy_gpus.len())).sum();
                Cause::AwaitsRoom {
                    holders: self.holders(&shortage.dimension),
                    shortage,
                    used_outside,
                }
            }
            None => Cause::AwaitsPlacement,
        }
    }

    fn awaits_node(&self) -> Cause {
        let closed = self
            .cluster
            .nodes
            .iter()
            .filter(|(_, node)| !node.takes_work())
            .min_by_key(|(name, _)| *name);
        Cause::AwaitsNode(
            closed.map(|(name, node)| (name.clone(), node.state().as_str().to_owned())),
        )
    }

    fn why_queue(&self, queue: &Name, ask: &Ask) -> Option<Cause> {
        if let Some((queue, shortage)) = self.queues.ceiling(queue, &ask.total, true) {
            return Some(Cause::OverCeiling { queue: queue.clone(), shortage });
        }
        if let Some(paused) = self.queues.paused(queue) {
            return Some(Cause::QueuePaused(paused.clone()));
        }
        let own =
            ask.user.as_ref().and_then(|user| self.queues.user_ceiling(queue, user, &ask.charge()));
        if let Some((queue, shortage)) = own {
            return Some(Cause::AwaitsUserCeiling { queue: queue.clone(), shortage });
        }
        let (queue, shortage) = self.queues.ceiling(queue, &ask.charge(), false)?;
        Some(Cause::AwaitsCeiling { queue: queue.clone(), shortage })
    }

    /// Where a job stands that waits in line. It takes time in proportion to the line.
    pub fn prospect(&self, job: &Job, now: Time) -> Option<QueuePosition> {
        let (ticket, ask) = job.booking.tickets.iter().min_by_key(|(ticket, _)| *ticket)?;
        let queue = &job.record.queue;
        if self.queues.ceiling(queue, &ask.total, true).is_some()
            || self.unfit(job, ticket.task, ask).is_some()
        {
            return None;
        }
        let line = &self.queues.0[queue].line;
        let before = || {
            line.before(*ticket)
                .filter(|(_, ask)| self.queues.ceiling(queue, &ask.total, true).is_none())
        };
        let place = before().map(|(it, _)| it.job).collect::<BTreeSet<_>>().len() + 1;
        let start = || {
            let room_at =
                self.reserve(ask, now).filter(|_| self.why_queue(queue, ask).is_none())?.start?;
            // Those ahead go first: their expected work, as if it filled the cluster evenly.
            let mut ahead = 0;
            for (earlier, ask) in before() {
                // Between equals, an array yields after each replica.
                let is_whole_array =
                    earlier.priority != ticket.priority && earlier.purpose == Purpose::Replica;
                let replicas = if is_whole_array {
                    self.jobs[&earlier.job].tasks[earlier.task.at()].waiting()
                } else {
                    1
                };
                let share = u128::from(
                    ask.total.dominant_share(&self.cluster.capacity.total).min(Amounts::WHOLE),
                ) * u128::from(replicas);
                ahead +=
                    u128::from(self.jobs[&earlier.job].expected(earlier.task)?.as_micros()) * share;
            }
            Some(
                room_at
                    + Span::micros(
                        (ahead / u128::from(Amounts::WHOLE)).min(Span::MAX.as_micros().into())
                            as u64,
                    ),
            )
        };
        Some(QueuePosition { place, start: start() })
    }

    fn holders(&self, dimension: &Dimension) -> Vec<JobId> {
        let in_allocations = self
            .allocations
            .values()
            .filter(|allocation| allocation.spot.amounts.get(dimension) > 0)
            .map(|allocation| allocation.job);
        let keeps_some = |job: &JobId| self.jobs[job].booking.spare.total().get(dimension) > 0;
        let mut holders = BTreeSet::new();
        for job in in_allocations.chain(self.agenda.holders.iter().copied().filter(keeps_some)) {
            holders.insert(job);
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
            let by_policy = run.steering.suspended_for.clone().map(Cause::SuspendedByPolicy);
            return by_policy.or(Some(Cause::Suspended));
        }
        if let Some(time) = run.not_before {
            return Some(Cause::AwaitsTime(time));
        }
        if let Some(freeze) = &self.freeze {
            return Some(Cause::Frozen(crate::Freeze::clone(freeze)));
        }
        let awaited = self.first_awaited()?;
        let (job, name, condition) = (awaited.job, awaited.name.clone(), awaited.condition);
        Some(Cause::AwaitsJob { job, name, condition })
    }
}
