//! Why work waits. It is worked out when someone asks, so that waiting itself costs nothing.

use std::collections::{BTreeMap, BTreeSet};

use ganger_spec::{JobId, Name, Role, Span, TaskIx};

use super::{
    booking::MOST_TICKETS,
    gang::{GangState, GangStates},
    layout::Trial,
    request::Request,
    wait_queue::{Purpose, Ticket, Urgency},
};
use crate::{Amounts, Cause, Core, Dimension, Job, Time, machine::job::Truth};

const HOLDERS_NAMED: usize = 5;

/// What many of a job's tasks have in common, and is slow to work out for a large gang.
struct SharedReasons<'a> {
    gangs: GangStates<'a>,
    in_queue: BTreeMap<Ticket, Cause>,
}

/// Where a waiting job is in its queue, and when it may start.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct QueuePosition {
    /// The job's place in its queue, counted from 1.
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
            if run.suspended {
                return Some(Cause::Suspending);
            }
            return self.obstacle(job, None).or_else(|| job.why_team(now));
        }
        let in_queue =
            job.booking.tickets.iter().map(|(ticket, _)| *ticket).min().map(|ticket| ticket.task);
        let in_backoff =
            job.backoffs.iter().map(|(_, task, _)| *task).find(|task| job.may_start(*task));
        let runnable = || job.runnable.values().find_map(|tasks| Some(tasks.first()?.1));
        let task = in_queue.or(in_backoff).or_else(runnable);
        job.held_back()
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
        if state.waiting() == 0 {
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
        // A helper has no ticket: its spot is on a node that cannot be used for now.
        let Some((ticket, request)) = waiter else { return Some(self.awaits_node()) };
        let cause = shared.in_queue.entry(*ticket);
        Some(cause.or_insert_with(|| self.why_in_queue(job, *ticket, request)).clone())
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

    fn why_in_queue(&self, job: &Job, ticket: Ticket, request: &Request) -> Cause {
        let cluster = &self.cluster;
        let queue = &job.record.queue;
        if ticket.urgency != Urgency::CleanUp
            && let Some(cause) = self.why_queue(queue, request)
        {
            return cause;
        }
        let free = Trial::new(cluster, &cluster.free);
        if free.clone().lay_out(request).is_some() {
            let contends = |other: &Request| {
                other.total.iter().any(|(dimension, _)| request.total.get(dimension) > 0)
            };
            // A job that waits under a ceiling holds back only those under the same.
            let binds = |theirs: &Name, other: &Request| {
                let under = self.queues.ceiling(theirs, &other.charge(), false);
                let is_at_own =
                    |user| self.queues.user_ceiling(theirs, user, &other.charge()).is_some();
                (other.user == request.user || !other.user.as_ref().is_some_and(is_at_own))
                    && under.is_none_or(|(under, _)| {
                        self.queues.lineage(queue).any(|ancestor| ancestor.spec.name == *under)
                    })
            };
            let ahead = self.pass_state.blocked.iter().find(|other| {
                other.ticket != ticket
                    && contends(&other.request)
                    && binds(&other.queue, &other.request)
            });
            return Cause::AwaitsTurn(ahead.map(|other| other.ticket.job));
        }
        if Trial::new(cluster, &cluster.attainable).lay_out(request).is_none() {
            if request.portions.iter().all(|portion| portion.siblings.is_empty())
                && let Some(unfit) = self.unfit(job, ticket.task, request)
            {
                return unfit;
            }
            if cluster.attainable.len() < cluster.capacity.len().max(1) {
                return self.awaits_node();
            }
        }
        match free.shortages(request).into_iter().next() {
            Some(shortage) => {
                let used_outside = if shortage.dimension == Dimension::Gpu {
                    cluster
                        .nodes
                        .values()
                        .filter_map(|node| Some(node.info.as_ref()?.busy_gpus.len()))
                        .sum()
                } else {
                    0
                };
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

    fn why_queue(&self, queue: &Name, request: &Request) -> Option<Cause> {
        if let Some((queue, shortage)) = self.queues.ceiling(queue, &request.total, true) {
            return Some(Cause::OverCeiling { queue: queue.clone(), shortage });
        }
        if let Some(paused) = self.queues.paused(queue) {
            return Some(Cause::QueuePaused(paused.clone()));
        }
        let own = request
            .user
            .as_ref()
            .and_then(|user| self.queues.user_ceiling(queue, user, &request.charge()));
        if let Some((queue, shortage)) = own {
            return Some(Cause::AwaitsUserCeiling { queue: queue.clone(), shortage });
        }
        let (queue, shortage) = self.queues.ceiling(queue, &request.charge(), false)?;
        Some(Cause::AwaitsCeiling { queue: queue.clone(), shortage })
    }

    /// Where a waiting job is in its queue. This takes time in proportion to the queue's length.
    pub fn queue_position(&self, job: &Job, now: Time) -> Option<QueuePosition> {
        let (ticket, request) = job.booking.tickets.iter().min_by_key(|(ticket, _)| *ticket)?;
        let queue = &job.record.queue;
        if self.queues.ceiling(queue, &request.total, true).is_some()
            || self.unfit(job, ticket.task, request).is_some()
        {
            return None;
        }
        let wait_queue = &self.queues.0[queue].wait_queue;
        let before = || {
            wait_queue
                .before(*ticket)
                .filter(|(_, request)| self.queues.ceiling(queue, &request.total, true).is_none())
        };
        let place = before().map(|(earlier, _)| earlier.job).collect::<BTreeSet<_>>().len() + 1;
        let start = || {
            if self.why_queue(queue, request).is_some() {
                return None;
            }
            let room_at = self.reserve(request, now)?.start?;
            // The jobs ahead go first. Their expected work counts as if it filled the cluster
            // evenly.
            let mut ahead = 0;
            for (earlier, request) in before() {
                // Between equals, an array yields after each replica.
                let is_whole_array =
                    earlier.priority != ticket.priority && earlier.purpose == Purpose::Replica;
                let replicas = if is_whole_array {
                    self.jobs[&earlier.job].tasks[earlier.task.at()].waiting()
                } else {
                    1
                };
                let share = u128::from(
                    request.total.dominant_share(&self.cluster.capacity.total).min(Amounts::WHOLE),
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
        for job in in_allocations.chain(self.pass_state.holders.iter().copied().filter(keeps_some))
        {
            holders.insert(job);
            if holders.len() == HOLDERS_NAMED {
                break;
            }
        }
        holders.into_iter().collect()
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
        let awaited = self.first_awaited()?;
        Some(Cause::AwaitsJob {
            job: awaited.job,
            name: awaited.name.clone(),
            condition: awaited.condition,
        })
    }
}
