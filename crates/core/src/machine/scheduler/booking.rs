//! What one job asks of the cluster, and what it has there.

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use ganger_spec::{JobId, Name, Role, Span, TaskIx};

use super::{
    gang::{GangState, GangStates},
    hold::Party,
    pass::Waiter,
    queues::Charge,
    request::{Capacity, Request},
    wait_queue::{Purpose, Ticket, Urgency},
};
use crate::{Amounts, Cause, Change, Core, Hold, Job, StopCause, Time, plan::ShapeIx};

/// How many of its shapes a job has tickets for at once. Those of later tasks follow as these are
/// served. Every change to a job renews its tickets, so without a bound a job whose tasks all
/// request different amounts would cost the square of its size.
pub(super) const MOST_TICKETS: usize = 128;

/// The scheduler's state for one job: what it requests, where it waits, and what it is charged. All
/// of it is derived.
#[derive(Debug, Default)]
pub(crate) struct Booking {
    /// The amounts of each shape, with defaults filled in: as part of a hold, and when requested on
    /// their own.
    pub(super) together: Vec<Amounts>,
    pub(super) alone: Vec<Amounts>,
    pub(super) has_shrunk: bool,
    pub(super) users_typical: Option<Span>,
    pub(super) handicap: Span,
    /// When it last started something and still wanted more. It then waits anew, or an old array
    /// would keep a newer job from ever having the whole cluster.
    pub(super) last_served: Time,
    pub(super) tickets: Vec<(Ticket, Arc<Request>)>,
    /// What its allocations take.
    pub used: Amounts,
    pub(super) charge: Charge,
    /// The part of its hold that no attempt is using, and the part of that which is for workers.
    pub(super) spare: Capacity,
    pub(super) spare_for_workers: Capacity,
    /// What its queue is charged for those two. Workers may have room on several nodes, but the
    /// hold was granted for one at a time, so it is charged for one.
    pub(super) prepaid: Amounts,
    pub(super) prepaid_for_workers: Amounts,
    pub(super) empty_helper_spots: Vec<usize>,
    pub(super) runs_a_worker: bool,
}

impl Job {
    pub(super) fn has_claim(&self, task: TaskIx) -> bool {
        self.record
            .run
            .claim
            .is_some_and(|claimed| self.plan.group(claimed) == self.plan.group(task))
    }

    /// Whether the task is a pipeline's next, as opposed to more of what the job already runs. Such
    /// a task is ordered by arrival alone, or one long branch would put the others behind every
    /// newer job.
    fn is_next_in_pipeline(&self, task: TaskIx) -> bool {
        let alike = self.runnable.get(&Some(self.plan.shape(task))).map_or(0, BTreeSet::len);
        alike <= 1 && self.tasks[task.at()].presence.allocations == 0
    }
}

impl Core {
    /// Brings the job's hold, its queue's use and its tickets up to date with its state.
    pub(crate) fn rebook(&mut self, id: JobId) {
        self.review_hold(id);
        self.count_spare(id);
        let job = self.jobs.get_mut(&id).expect("a live job");
        let run = &job.record.run;
        let booking = &mut job.booking;
        let charge = Charge {
            amounts: booking.used.plus(&booking.prepaid),
            is_live: run.ended.is_none(),
            has_yet_to_start: run.ended.is_none() && run.started.is_none(),
        };
        self.cluster.has_gained |= !charge.amounts.covers(&booking.charge.amounts);
        self.queues.recharge(&job.record, &booking.charge, &charge);
        booking.charge = charge;

        let mut tickets = self.tickets(&self.jobs[&id]);
        let job = self.jobs.get_mut(&id).expect("a live job");
        for (_, request) in &mut tickets {
            request.user = Some(job.record.owner.clone());
        }
        let old = &job.booking.tickets;
        if old.len() == tickets.len()
            && old.iter().zip(&tickets).all(|((old_ticket, old_request), (ticket, request))| {
                old_ticket == ticket && **old_request == *request
            })
        {
            return;
        }
        let queue = &job.record.queue;
        let wait_queue = self.queues.wait_queue_mut(queue);
        for (ticket, request) in job.booking.tickets.drain(..) {
            wait_queue.leave(&request, &ticket);
            self.pass_state.has_lost_a_waiter = true;
        }
        for (ticket, request) in tickets {
            let request = wait_queue.join(Arc::new(request), ticket);
            self.pass_state.newcomers.push(Waiter {
                queue: queue.clone(),
                ticket,
                request: Arc::clone(&request),
            });
            job.booking.tickets.push((ticket, request));
        }
    }

    /// Moves a job, with all that it holds, unless that would put the queue over a ceiling or
    /// leave the job unable ever to run.
    pub(crate) fn move_to_queue(&mut self, id: JobId, queue: Name) -> Result<(), Cause> {
        let before = self.jobs[&id].record.queue.clone();
        let holds = self.leave_queue(id);
        let over = self.queues.ceiling(&queue, &holds, false);
        let over =
            over.or_else(|| self.queues.user_ceiling(&queue, &self.jobs[&id].record.owner, &holds));
        let over =
            over.map(|(queue, shortage)| Cause::AwaitsCeiling { queue: queue.clone(), shortage });
        self.job_mut(id).record.queue = queue;
        let fault = over.or_else(|| {
            let unfit = self.size_up(id);
            // An orchestrator's nodes come and go, so there the job may yet fit.
            if self.cluster.has_shared_nodes { None } else { unfit }
        });
        if fault.is_some() {
            self.job_mut(id).record.queue = before;
            self.size_up(id);
        }
        self.settle();
        fault.map_or(Ok(()), Err)
    }

    /// Takes the job's charge and its tickets out of its queue. Returns what it was charged with.
    fn leave_queue(&mut self, id: JobId) -> Amounts {
        let job = self.jobs.get_mut(&id).expect("a live job");
        let charge = std::mem::take(&mut job.booking.charge);
        self.queues.recharge(&job.record, &charge, &Charge::default());
        let wait_queue = self.queues.wait_queue_mut(&job.record.queue);
        for (ticket, request) in job.booking.tickets.drain(..) {
            wait_queue.leave(&request, &ticket);
        }
        job.record.run.claim = None;
        self.pass_state.is_stale = true;
        charge.amounts
    }

    fn tickets(&self, job: &Job) -> Vec<(Ticket, Request)> {
        let run = &job.record.run;
        let booking = &job.booking;
        let ticket = |task: TaskIx, purpose, is_held_up: bool| Ticket {
            urgency: match job.plan.role(task) {
                Role::Finally => Urgency::CleanUp,
                _ if is_held_up || job.has_claim(task) => Urgency::Claim,
                _ => Urgency::Ordinary,
            },
            priority: Reverse(job.record.priority),
            share: if job.is_next_in_pipeline(task) {
                0
            } else {
                booking.charge.amounts.dominant_share(&self.cluster.capacity.total)
            },
            due: run.opened.max(booking.last_served) + booking.handicap,
            job: job.record.id,
            path: Reverse(job.tasks[task.at()].path),
            task,
            purpose,
        };
        if job.hold.is_none()
            && let Some(&(_, helper)) = job.runnable.get(&None).and_then(BTreeSet::first)
        {
            // The helpers of an earlier hold must be gone first: their spots no longer exist.
            if self.allocations_of(job).any(|allocation| allocation.helper_spot.is_some()) {
                return Vec::new();
            }
            // The job's workers wait too: they may count on a sidecar without saying so.
            let request = job.hold_request(
                &job.stages().next().unwrap_or_default(),
                &booking.together,
                self.used_by_workers(job),
            );
            return vec![(ticket(helper, Purpose::Hold, false), request)];
        }
        let mut gangs = GangStates::new(job);
        let mut ticket_for = |task| {
            let (party, ticket) = match gangs.of(task) {
                None => (vec![(task, 1)], ticket(task, Purpose::Replica, false)),
                Some(GangState::Running) => {
                    (vec![(task, 1)], ticket(task, Purpose::Replica, job.is_short(task)))
                }
                Some(GangState::Forming(party)) if party[0].0 == task => {
                    (party.clone(), ticket(task, Purpose::Gang, false))
                }
                Some(_) => return None,
            };
            Some((ticket, self.request(job, &party)))
        };
        let shapes = job.runnable.range(Some(ShapeIx::default())..);
        let firsts = shapes.filter_map(|(_, tasks)| tasks.first()).map(|(_, task)| *task);
        let mut tickets: Vec<_> = firsts.filter_map(&mut ticket_for).take(MOST_TICKETS).collect();
        if let Some((last, _)) = tickets.get(MOST_TICKETS - 1) {
            let urgent = self.urgent_tasks_after(job, job.plan.shape(last.task));
            tickets.extend(urgent.into_iter().filter_map(ticket_for));
        }
        tickets
    }

    /// The runnable tasks of later shapes that cannot wait their turn: one that room is being
    /// cleared for, and those that a running gang lacks. The earlier ones may need that gang's
    /// room.
    fn urgent_tasks_after(&self, job: &Job, last: ShapeIx) -> BTreeSet<TaskIx> {
        let mut candidates = Vec::from_iter(job.record.run.claim);
        let mut gangs_seen = BTreeSet::new();
        for members in
            self.allocations_of(job).filter_map(|allocation| job.plan.gang(allocation.task))
        {
            if gangs_seen.insert(members[0]) {
                candidates.extend(members.iter().filter(|member| job.is_short(**member)));
            }
        }
        let shapes = candidates.into_iter().filter_map(|task| job.plan.group(task));
        let later = shapes.filter(|shape| *shape > last);
        later.filter_map(|shape| Some(job.runnable.get(&Some(shape))?.first()?.1)).collect()
    }

    pub(super) fn request(&self, job: &Job, party: &Party) -> Request {
        let mut portions = job.portions(party, &job.booking.alone);
        for (portion, (task, _)) in portions.iter_mut().zip(party) {
            if !portion.placement.depends_on_siblings() {
                continue;
            }
            let siblings = self.allocations_of(job).filter(|allocation| allocation.task == *task);
            portion.siblings = siblings.map(|allocation| allocation.spot.node.clone()).collect();
        }
        let request = Request::new(portions, Vec::new(), job.booking.spare_for_workers.clone());
        Request { prepaid: job.booking.prepaid_for_workers.clone(), ..request }
    }

    fn used_by_workers(&self, job: &Job) -> Capacity {
        self.allocations_of(job)
            .filter(|allocation| allocation.helper_spot.is_none())
            .map(|allocation| &allocation.spot)
            .collect()
    }

    /// Works out which part of the job's hold is unused, and keeps that from other jobs.
    fn count_spare(&mut self, id: JobId) {
        let job = &self.jobs[&id];
        if job.hold.is_none() && job.booking.spare.0.is_empty() {
            return;
        }
        let mut for_workers = job.worker_room();
        let used = self.used_by_workers(job);
        for (node, used) in &used.0 {
            if let Some(room) = for_workers.0.get_mut(node) {
                room.subtract(used);
            }
        }
        let mut prepaid_for_workers = job.largest_worker();
        prepaid_for_workers.subtract(&used.total());
        let mut prepaid = prepaid_for_workers.clone();
        let taken: BTreeSet<_> =
            self.allocations_of(job).filter_map(|allocation| allocation.helper_spot).collect();
        let mut spare = for_workers.clone();
        let mut empty_helper_spots = Vec::new();
        for (position, (_, spot)) in
            job.open_helper_spots().filter(|(position, _)| !taken.contains(position))
        {
            spare.on(&spot.node).add(&spot.amounts);
            prepaid.add(&spot.amounts);
            empty_helper_spots.push(position);
        }
        let booking = &mut self.jobs.get_mut(&id).expect("a live job").booking;
        self.cluster.set_aside(&booking.spare, &spare, self.now);
        booking.spare = spare;
        booking.spare_for_workers = for_workers;
        booking.prepaid = prepaid;
        booking.prepaid_for_workers = prepaid_for_workers;
        booking.empty_helper_spots = empty_helper_spots;
        booking.runs_a_worker = !used.0.is_empty();
    }

    /// Gives up a hold that is no longer needed, or whose room is gone.
    fn review_hold(&mut self, id: JobId) {
        let job = &self.jobs[&id];
        if job.hold.is_none() {
            return;
        }
        let mut held = job.worker_room();
        for (_, (_, spot)) in job.open_helper_spots() {
            held.on(&spot.node).add(&spot.amounts);
        }
        let run = &job.record.run;
        if run.verdict.is_some() || run.suspended || job.open_helper_spots().next().is_none() {
            self.set_hold(id, None);
        } else if held.0.iter().any(|(node, amounts)| self.cluster.has_lost(node, amounts)) {
            self.displace(id);
            self.job_mut(id).derive();
        } else {
            self.pass_state.holders_to_serve.insert(id);
        }
    }

    /// Gives up a hold whose room is gone. Helpers may not run without one, so they are requeued,
    /// and so are the workers.
    pub(crate) fn displace(&mut self, id: JobId) {
        self.set_hold(id, None);
        self.stop_attempts(id, StopCause::Displaced, None, |_, _| true);
    }

    pub(super) fn set_hold(&mut self, id: JobId, hold: Option<Hold>) {
        if hold.is_some() {
            self.pass_state.holders.insert(id);
        } else {
            self.pass_state.holders.remove(&id);
        }
        self.output.changes.push(Change::Hold(id, hold.clone()));
        self.job_mut(id).hold = hold;
    }

    /// Has every hold looked at again, after a change to a node that may have broken one or made it
    /// usable.
    pub(crate) fn revisit_holds(&mut self) {
        self.unsettled.extend(&self.pass_state.holders);
    }
}
