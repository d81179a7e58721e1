//! What one job asks of the cluster, and what it has set aside there.

use std::collections::BTreeSet;

use ganger_spec::{JobId, Milli, Role, TaskIx, TaskSpec};

use super::{
    line::{Request, Ticket},
    placement::Room,
};
use crate::{Amounts, Cause, Core, Dimension, Job};

#[derive(Debug, Default)]
pub(crate) struct Booking {
    /// By shape, with the default cpu filled in.
    pub(super) requests: Vec<Amounts>,
    /// Why a task of it would not fit even with the cluster to itself.
    pub unfit: Option<Cause>,
    pub(super) tickets: Vec<(Request, Ticket)>,
    /// The part of its hold that no attempt is using, and the part of that which is for steps.
    pub(super) spare: Room,
    pub(super) spare_for_steps: Room,
    pub(super) empty_seats: Vec<usize>,
}

/// The default cpu is scaled in thousandths.
const FULL_SCALE: u64 = 1000;

fn request(task: &TaskSpec, scale: u64) -> Amounts {
    let resources = &task.resources;
    let default_cpu = if task.sidecar { Milli(100) } else { Milli::ONE };
    let plain = [
        (Dimension::Cpu, resources.cpu.map_or(default_cpu.0 * scale / FULL_SCALE, |cpu| cpu.0)),
        (Dimension::Memory, resources.memory.unwrap_or_default().0),
        (Dimension::Gpu, resources.gpu.unwrap_or_default().0),
    ];
    let named = resources.named.iter().map(|(name, it)| (Dimension::Named(name.clone()), it.0));
    plain.into_iter().chain(named).collect()
}

impl Job {
    fn requests_at(&self, scale: u64) -> Vec<Amounts> {
        self.plan.shapes().map(|task| request(task, scale)).collect()
    }

    fn unfit(&self, requests: &[Amounts], capacity: &Room) -> Option<Cause> {
        let unfit =
            |what, short: Vec<_>| Some(Cause::Unfit { what, shortage: short.into_iter().next()? });
        for (shape, request) in requests.iter().enumerate() {
            if let Err(short) = capacity.place(request) {
                let unsettled = |task: &TaskIx| !self.tasks[task.at()].derived.settled;
                let mut tasks = self.plan.tasks().filter(unsettled);
                if let Some(task) = tasks.find(|task| self.plan.shape(*task).0 == shape) {
                    return unfit(self.plan.task_name(task).to_string(), short);
                }
            }
        }
        let server = self.plan.task_name(*self.plan.servers().first()?);
        let short = self.plan_hold(requests, capacity, &Room::default()).err()?;
        unfit(format!("{server}, with the tasks that run beside it,"), short)
    }

    pub(super) fn ticket(&self, task: TaskIx) -> Ticket {
        let is_finally = self.plan.task(task).role() == Role::Finally;
        let arrival = if is_finally { 0 } else { self.record.run.events_after + 1 };
        Ticket { arrival, job: self.record.id, task }
    }

    fn tickets(&self) -> Vec<(Request, Ticket)> {
        let requests = &self.booking.requests;
        let first = |tasks: &BTreeSet<TaskIx>| tasks.first().map(|task| self.ticket(*task));
        if let Some(server) = self.runnable.get(&None).filter(|_| self.record.run.hold.is_none()) {
            // Its steps wait too: they may count on a sidecar without saying so.
            let hold = Request::Hold(self.hold_size(requests), self.record.id);
            return Vec::from_iter(first(server).map(|ticket| (hold, ticket)));
        }
        let steps = self.runnable.iter().filter_map(|(shape, tasks)| {
            Some((Request::Replica(requests[shape.as_ref()?.0].clone()), first(tasks)?))
        });
        steps.collect()
    }
}

impl Core {
    /// Fits the job's default cpu to the cluster: as much of it as lets the job run at all.
    pub(crate) fn size_up(&mut self, id: JobId) {
        let capacity = self.cluster.capacity();
        let job = self.job_mut(id);
        let unfit_at = |scale| job.unfit(&job.requests_at(scale), &capacity);
        let (scale, unfit) = match unfit_at(FULL_SCALE).map(|_| unfit_at(0)) {
            None => (FULL_SCALE, None),
            Some(None) => {
                let scales: Vec<_> = (1..FULL_SCALE).collect();
                (scales.partition_point(|scale| unfit_at(*scale).is_none()) as u64, None)
            }
            Some(unfit) => (FULL_SCALE, unfit),
        };
        job.booking.requests = job.requests_at(scale);
        job.booking.unfit = unfit;
    }

    /// Brings the job's hold and its places in line up to date with its state.
    pub(crate) fn rebook(&mut self, id: JobId) {
        let job = &self.jobs[&id];
        if job.record.run.hold.is_some() && (!job.needs_hold() || self.hold_is_broken(job)) {
            self.give_up_hold(id);
        }
        let job = &self.jobs[&id];
        let (mut spare_for_steps, mut empty_seats) = (Room::default(), Vec::new());
        let mut spare = Room::default();
        if let Some(hold) = &job.record.run.hold {
            spare_for_steps = hold.step_room(job);
            for (node, used) in &self.used_by_steps(job).0 {
                spare_for_steps.0.get_mut(node).into_iter().for_each(|room| room.subtract(used));
            }
            spare = spare_for_steps.clone();
            let taken: BTreeSet<_> = self.slots_of(job).filter_map(|slot| slot.seat).collect();
            for (seat, (_, spot)) in hold.open_seats(job).filter(|(seat, _)| !taken.contains(seat))
            {
                spare.on(&spot.node).add(&spot.amounts);
                empty_seats.push(seat);
            }
        }
        let tickets = job.tickets();
        let booking = &mut self.jobs.get_mut(&id).expect("a live job").booking;
        self.cluster.set_aside(&booking.spare, &spare, self.now);
        if booking.tickets != tickets {
            booking.tickets.iter().for_each(|(request, it)| self.line.set(request, *it, false));
            tickets.iter().for_each(|(request, it)| self.line.set(request, *it, true));
        }
        (booking.spare, booking.spare_for_steps) = (spare, spare_for_steps);
        (booking.empty_seats, booking.tickets) = (empty_seats, tickets);
    }

    pub(super) fn used_by_steps(&self, job: &Job) -> Room {
        let mut used = Room::default();
        for slot in self.slots_of(job).filter(|slot| slot.seat.is_none()) {
            used.on(&slot.spot.node).add(&slot.spot.amounts);
        }
        used
    }

    fn hold_is_broken(&self, job: &Job) -> bool {
        let Some(hold) = &job.record.run.hold else { return false };
        let mut held = hold.step_room(job);
        hold.open_seats(job).for_each(|(_, (_, spot))| held.on(&spot.node).add(&spot.amounts));
        held.0.iter().any(|(node, amounts)| self.cluster.has_lost(node, amounts))
    }

    /// Servers may not run without a hold, so any that do are requeued, with their clients.
    fn give_up_hold(&mut self, id: JobId) {
        let job = self.job_mut(id);
        job.record.run.hold = None;
        if job.needs_hold() {
            self.stop_attempts(id, crate::StopCause::Displaced, None, |_, _| true);
            self.job_mut(id).derive();
        }
    }
}
