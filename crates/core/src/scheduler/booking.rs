//! What one job asks of the cluster, and what it has there.

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use ganger_spec::{JobId, Name, Role, Span, TaskIx};

use super::{
    ask::{Ask, Room},
    gang::{GangState, GangStates},
    hold::{Hold, Party},
    line::{Purpose, Ticket, Urgency},
    queues::Charge,
};
use crate::{Amounts, Cause, Change, Core, Job, StopCause, Time, plan::ShapeIx};

/// For how many of its shapes a job stands in line at once; those of later tasks follow as these
/// are served. Every change to a job renews its tickets, so without a bound a job whose tasks all
/// ask for different amounts would cost the square of its size.
pub(super) const MOST_TICKETS: usize = 128;

#[derive(Debug, Default)]
pub(crate) struct Booking {
    /// Requests by shape, with defaults filled in: as part of a hold, and in line on their own.
    pub(super) together: Vec<Amounts>,
    pub(super) alone: Vec<Amounts>,
    pub(super) has_shrunk: bool,
    pub(super) users_typical: Option<Span>,
    pub(super) handicap: Span,
    /// When it last started something and still wanted more. It then waits anew, or an old array
    /// would keep a newer job from ever having the whole cluster.
    pub(super) last_served: Time,
    pub(super) tickets: Vec<(Ticket, Arc<Ask>)>,
    /// What its allocations take.
    pub used: Amounts,
    pub(super) charge: Charge,
    /// The part of its hold that no attempt is using, and the part of that which is for steps.
    pub(super) spare: Room,
    pub(super) spare_for_steps: Room,
    /// What its queue is charged for those two. Steps may have room on several nodes, but the
    /// hold was granted for one step, so it is charged for one.
    pub(super) prepaid: Amounts,
    pub(super) prepaid_for_steps: Amounts,
    pub(super) empty_seats: Vec<usize>,
    pub(super) runs_a_step: bool,
}

impl Job {
    pub(super) fn has_claim(&self, task: TaskIx) -> bool {
        self.record.run.claim.is_some_and(|it| self.plan.group(it) == self.plan.group(task))
    }

    /// A pipeline's next task, as opposed to more of what the job already runs. It goes by
    /// arrival alone, or one long branch would put the others behind every newer job.
    fn is_next_step(&self, task: TaskIx) -> bool {
        let alike = self.runnable.get(&Some(self.plan.shape(task))).map_or(0, BTreeSet::len);
        alike <= 1 && self.tasks[task.at()].presence.allocations == 0
    }
}

impl Core {
    /// Brings the job's hold, its queue's use and its places in line up to date with its state.
    pub(crate) fn rebook(&mut self, id: JobId) {
        self.review_hold(id);
        self.count_spare(id);
        let job = self.jobs.get_mut(&id).expect("a live job");
        let (run, booking) = (&job.record.run, &mut job.booking);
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
        tickets.iter_mut().for_each(|(_, ask)| ask.user = Some(job.record.owner.clone()));
        let old = &job.booking.tickets;
        if old.len() == tickets.len()
            && old.iter().zip(&tickets).all(|(a, b)| a.0 == b.0 && *a.1 == b.1)
        {
            return;
        }
        let (queue, line) = (&job.record.queue, self.queues.line_mut(&job.record.queue));
        for (ticket, ask) in job.booking.tickets.drain(..) {
            line.leave(&ask, &ticket);
            self.agenda.has_lost_a_waiter = true;
        }
        for (ticket, ask) in tickets {
            let ask = line.join(Arc::new(ask), ticket);
            self.agenda.newcomers.push((queue.clone(), ticket, Arc::clone(&ask)));
            job.booking.tickets.push((ticket, ask));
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
        let fault = over.or_else(|| self.size_up(id).filter(|_| !self.cluster.has_shared_nodes));
        if fault.is_some() {
            self.job_mut(id).record.queue = before;
            self.size_up(id);
        }
        self.settle();
        fault.map_or(Ok(()), Err)
    }

    /// Returns what the job was charged with.
    fn leave_queue(&mut self, id: JobId) -> Amounts {
        let job = self.jobs.get_mut(&id).expect("a live job");
        let charge = std::mem::take(&mut job.booking.charge);
        self.queues.recharge(&job.record, &charge, &Charge::default());
        let line = self.queues.line_mut(&job.record.queue);
        job.booking.tickets.drain(..).for_each(|(ticket, ask)| line.leave(&ask, &ticket));
        (job.record.run.claim, self.agenda.is_stale) = (None, true);
        charge.amounts
    }

    fn tickets(&self, job: &Job) -> Vec<(Ticket, Ask)> {
        let (run, booking) = (&job.record.run, &job.booking);
        let ticket = |task: TaskIx, purpose, is_held_up: bool| Ticket {
            urgency: match job.plan.task(task).role() {
                Role::Finally => Urgency::CleanUp,
                _ if is_held_up || job.has_claim(task) => Urgency::Claim,
                _ => Urgency::Ordinary,
            },
            priority: Reverse(job.record.priority),
            share: if job.is_next_step(task) {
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
        if let Some(&(_, server)) =
            job.runnable.get(&None).and_then(BTreeSet::first).filter(|_| job.hold.is_none())
        {
            // The servers of an earlier hold must be gone first: their seats no longer exist.
            if self.allocations_of(job).any(|allocation| allocation.seat.is_some()) {
                return Vec::new();
            }
            // Its steps wait too: they may count on a sidecar without saying so.
            let ask = job.hold_ask(
                &job.stages().next().unwrap_or_default(),
                &booking.together,
                self.used_by_steps(job),
            );
            return vec![(ticket(server, Purpose::Hold, false), ask)];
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
            Some((ticket, self.ask(job, &party)))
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
    /// cleared for, and those that a running gang lacks. The earlier ones may need that gang's room.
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

    pub(super) fn ask(&self, job: &Job, party: &Party) -> Ask {
        let mut portions = job.portions(party, &job.booking.alone);
        for (portion, (task, _)) in
            portions.iter_mut().zip(party).filter(|(it, _)| it.placement.minds_siblings())
        {
            let siblings = self.allocations_of(job).filter(|allocation| allocation.task == *task);
            portion.siblings = siblings.map(|allocation| allocation.spot.node.clone()).collect();
        }
        let ask = Ask::new(portions, Vec::new(), job.booking.spare_for_steps.clone());
        Ask { prepaid: job.booking.prepaid_for_steps.clone(), ..ask }
    }

    fn used_by_steps(&self, job: &Job) -> Room {
        self.allocations_of(job)
            .filter(|allocation| allocation.seat.is_none())
            .map(|allocation| &allocation.spot)
            .collect()
    }

    fn count_spare(&mut self, id: JobId) {
        let job = &self.jobs[&id];
        if job.hold.is_none() && job.booking.spare.0.is_empty() {
            return;
        }
        let (mut for_steps, used) = (job.step_room(), self.used_by_steps(job));
        for (node, used) in &used.0 {
            for_steps.0.get_mut(node).into_iter().for_each(|room| room.subtract(used));
        }
        let mut prepaid_for_steps = job.largest_step();
        prepaid_for_steps.subtract(&used.total());
        let mut prepaid = prepaid_for_steps.clone();
        let taken: BTreeSet<_> =
            self.allocations_of(job).filter_map(|allocation| allocation.seat).collect();
        let (mut spare, mut empty_seats) = (for_steps.clone(), Vec::new());
        for (seat, (_, spot)) in job.open_seats().filter(|(seat, _)| !taken.contains(seat)) {
            spare.on(&spot.node).add(&spot.amounts);
            prepaid.add(&spot.amounts);
            empty_seats.push(seat);
        }
        let booking = &mut self.jobs.get_mut(&id).expect("a live job").booking;
        self.cluster.set_aside(&booking.spare, &spare, self.now);
        (booking.spare, booking.spare_for_steps) = (spare, for_steps);
        (booking.prepaid, booking.prepaid_for_steps) = (prepaid, prepaid_for_steps);
        (booking.empty_seats, booking.runs_a_step) = (empty_seats, !used.0.is_empty());
    }

    fn review_hold(&mut self, id: JobId) {
        let job = &self.jobs[&id];
        if job.hold.is_none() {
            return;
        }
        let mut held = job.step_room();
        job.open_seats().for_each(|(_, (_, spot))| held.on(&spot.node).add(&spot.amounts));
        let run = &job.record.run;
        if run.verdict.is_some() || run.suspended || job.open_seats().next().is_none() {
            self.set_hold(id, None);
        } else if held.0.iter().any(|(node, amounts)| self.cluster.has_lost(node, amounts)) {
            self.displace(id);
            self.job_mut(id).derive();
        } else {
            self.agenda.holders_to_serve.insert(id);
        }
    }

    /// Gives up a hold whose room is gone. Servers may not run without one, so they are
    /// requeued, with their clients.
    pub(crate) fn displace(&mut self, id: JobId) {
        self.set_hold(id, None);
        self.stop_attempts(id, StopCause::Displaced, None, |_, _| true);
    }

    pub(super) fn set_hold(&mut self, id: JobId, hold: Option<Hold>) {
        if hold.is_some() {
            self.agenda.holders.insert(id)
        } else {
            self.agenda.holders.remove(&id)
        };
        self.output.changes.push(Change::Hold(id, hold.clone()));
        self.job_mut(id).hold = hold;
    }

    /// After a change to a node, which may have broken holds or made them usable again.
    pub(crate) fn revisit_holds(&mut self) {
        self.unsettled.extend(&self.agenda.holders);
    }
}
