//! What one job asks of the cluster, and what it has there.

use std::{collections::BTreeSet, sync::Arc};

use ganger_spec::{JobId, Name, Role, Span, TaskIx};
use smallvec::{SmallVec, smallvec};

use super::{
    gang::{GangState, GangStates},
    hold::Party,
    inheritance::Loan,
};
use crate::{
    Amounts, Cause, Change, Core, Hold, Job, StopCause, Time,
    invariant::{Checked, same},
    plan::ShapeIx,
    scheduler::{Capacity, Demand, Held, Length, Purpose, Request, Stage, Terms, Urgency, Want},
};

/// How many of its shapes a job has tickets for at once. Those of later tasks follow as these are
/// served. Every change to a job renews its tickets, so without a bound a job whose tasks all
/// request different amounts would cost the square of its size.
pub(super) const MOST_TICKETS: usize = 128;

/// The amounts of each of a job's shapes, with defaults filled in.
pub(super) type ByShape = SmallVec<[Amounts; 1]>;

/// What a job's demand is made from, besides its tasks. All of it is derived.
#[derive(Debug, Default)]
pub(crate) struct Booking {
    /// The amounts as part of a hold or a gang.
    pub(super) together: ByShape,
    pub(super) shrunk: Option<Box<Shrunk>>,
    pub(super) users_typical: Option<Span>,
    pub(super) order_delay: Span,
    /// The highest priority that is lent to it, and what it lends to the jobs that it waits for.
    pub(super) inherited: Option<i32>,
    pub(super) loan: Option<Box<Loan>>,
    /// When it last started something and still wanted more. It then waits anew, or an old array
    /// would keep a newer job from ever having the whole cluster.
    pub(super) last_served: Time,
    pub(super) spare: Option<Box<Spare>>,
}

/// What a job has in addition if its default cpu had to shrink.
#[derive(Debug)]
pub(super) struct Shrunk {
    /// The amounts of a replica that is requested on its own.
    pub alone: ByShape,
}

/// The part of a job's hold that no attempt is using.
#[derive(Debug, PartialEq)]
pub(super) struct Spare {
    pub for_workers: Capacity,
    /// What its queue is charged for that. Workers may have room on several nodes, but the hold
    /// was granted for one at a time, so it is charged for one.
    pub prepaid_for_workers: Amounts,
    pub empty_helper_spots: Vec<usize>,
    pub runs_a_worker: bool,
    /// A helper was bound to another node than its spot's, and may have taken the hold's own room.
    pub has_strayed: bool,
    /// A replica that a resize has made a helper is on its way out, from a node that it may not
    /// share with a sibling. It has no spot, so a sibling's may be on that node.
    pub awaits_sibling: bool,
}

impl Booking {
    pub(super) fn alone(&self) -> &[Amounts] {
        self.shrunk.as_ref().map_or(&self.together, |shrunk| &shrunk.alone)
    }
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
        !self.runnable.has_several(Some(self.plan.shape(task)))
            && self.tasks[task.at()].presence.allocations == 0
    }

    pub(crate) fn terms(&self) -> Terms {
        Terms {
            queue: self.record.queue.clone(),
            user: self.record.owner.clone(),
            snapshot: self.record.snapshot.clone(),
            refuses_eviction: self.plan.refuses_eviction,
            never_evicts: self.plan.never_evicts,
        }
    }

    /// What the job wants for a party, which `task` names. A hold has no party.
    fn want(&self, task: TaskIx, purpose: Purpose, party: &Party, request: Arc<Request>) -> Want {
        let state = &self.tasks[task.at()];
        let has_claim = self.has_claim(task);
        let is_missed =
            purpose == Purpose::Replica && self.plan.gang(task).is_some() && self.is_short(task);
        let lengths = party.iter().map(|(task, _)| self.length(*task));
        Want {
            task,
            purpose,
            request,
            urgency: match self.plan.role(task) {
                Role::Finally => Urgency::CleanUp,
                _ if is_missed || has_claim => Urgency::Claim,
                _ => Urgency::Ordinary,
            },
            has_claim,
            is_more_of_the_same: !self.is_next_in_pipeline(task),
            due: self.record.run.opened.max(self.booking.last_served) + self.booking.order_delay,
            path: state.path,
            length: lengths.reduce(Length::longer).unwrap_or_default(),
            expected: self.expected(task),
            repeats: if purpose == Purpose::Replica {
                state.waiting() - state.blocked()
            } else {
                1
            },
        }
    }
}

impl Core {
    /// Brings the job's hold up to date with its state, and tells the scheduler its demand.
    pub(crate) fn rebook(&mut self, id: JobId) {
        self.review_inheritance(id);
        self.trim_hold(id);
        self.review_hold(id);
        let (spare, held) = self.count_spare(&self.jobs[&id]).unzip();
        self.jobs.get_mut(&id).expect("a live job").booking.spare = spare;
        let demand = self.demand(&self.jobs[&id], held);
        self.scheduler.set_demand(id, demand, self.now);
    }

    fn demand(&self, job: &Job, held: Option<Box<Held>>) -> Demand {
        let run = &job.record.run;
        Demand {
            priority: job.effective_priority(),
            stage: match (run.started, run.ended) {
                (_, Some(_)) => Stage::Ended,
                (Some(_), None) => Stage::Started,
                (None, None) => Stage::Unstarted,
            },
            is_winding_up: run.verdict.is_some(),
            held,
            wants: self.wants(job),
        }
    }

    /// Checks that the scheduler has been told what the job wants now.
    pub(crate) fn check_booking(&self, job: &Job) -> Checked {
        let (spare, held) = self.count_spare(job).unzip();
        same("its spare room", &job.booking.spare, &spare)?;
        self.scheduler.check_demand(job.record.id, &job.terms(), self.demand(job, held))
    }

    /// Moves a job, with all that it holds, unless that would put the queue over a ceiling or
    /// leave the job unable ever to run.
    pub(crate) fn move_to_queue(&mut self, id: JobId, queue: Name) -> Result<(), Cause> {
        let over = self.scheduler.transfer(id, &queue);
        let record = &mut self.job_mut(id).record;
        record.run.claim = None;
        let before = std::mem::replace(&mut record.queue, queue);
        let fault = over.or_else(|| {
            let unfit = self.size_up(id);
            // An orchestrator's nodes come and go, so there the job may yet fit.
            if self.cluster().has_shared_nodes() { None } else { unfit }
        });
        if fault.is_some() {
            self.scheduler.transfer(id, &before);
            self.job_mut(id).record.queue = before;
            self.size_up(id);
        }
        self.settle();
        fault.map_or(Ok(()), Err)
    }

    fn wants(&self, job: &Job) -> SmallVec<[Want; 1]> {
        let booking = &job.booking;
        if self.awaits_larger_hold(job) {
            return SmallVec::new();
        }
        if job.hold.is_none()
            && let Some(helper) = job.runnable.first(None)
        {
            // The helpers of an earlier hold must be gone first: their spots no longer exist.
            if self.allocations_of(job).any(|allocation| allocation.helper_spot.is_some()) {
                return SmallVec::new();
            }
            // The job's workers wait too: they may count on a sidecar without saying so.
            let request = job.hold_request(
                &job.stages().next().unwrap_or_default(),
                &booking.together,
                self.used_by_workers(job),
            );
            return smallvec![job.want(helper, Purpose::Hold, &[], Arc::new(request))];
        }
        let mut gangs = GangStates::new(job);
        let mut want_for = |task| {
            let alone = [(task, 1)];
            let (purpose, party) = match gangs.of(task) {
                None | Some(GangState::Running) => (Purpose::Replica, &alone[..]),
                Some(GangState::Forming(party)) if party[0].0 == task => {
                    (Purpose::Gang, &party[..])
                }
                Some(_) => return None,
            };
            Some(job.want(task, purpose, party, self.request(job, party)))
        };
        let firsts = job.runnable.firsts(Some(ShapeIx::default()));
        let mut wants: SmallVec<[_; 1]> =
            firsts.filter_map(&mut want_for).take(MOST_TICKETS).collect();
        if let Some(last) = wants.get(MOST_TICKETS - 1) {
            let urgent = self.urgent_tasks_after(job, job.plan.shape(last.task));
            wants.extend(urgent.into_iter().filter_map(want_for));
        }
        job.apply_precedence(&mut wants);
        if let Some((helper, request)) = job.request_to_extend_hold() {
            wants.push(job.want(helper, Purpose::Hold, &[], Arc::new(request)));
        }
        wants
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
        later.filter_map(|shape| job.runnable.first(Some(shape))).collect()
    }

    /// The request with which the job waits already, if that is still what one replica needs.
    /// An array asks again after each start, so this saves most of the requests that are made.
    fn standing_request(&self, job: &Job, task: TaskIx) -> Option<Arc<Request>> {
        let placement = job.plan.placement(task);
        if placement.depends_on_siblings()
            || job.hold.is_some()
            || job.grown_memory(task).is_some()
            || job.learned_size(task).is_some_and(|size| !size.tolerate.is_empty())
            || job.avoided_nodes(task).next().is_some()
        {
            return None;
        }
        let each = &job.booking.alone()[job.plan.shape(task).0];
        let request = &self.scheduler.waiting(job.record.id).first()?.request;
        request.is_just(each, placement).then(|| Arc::clone(request))
    }

    fn request(&self, job: &Job, party: &Party) -> Arc<Request> {
        if let [(task, 1)] = party
            && let Some(request) = self.standing_request(job, *task)
        {
            return request;
        }
        let mut portions = job.portions(party, job.booking.alone());
        for (portion, (task, _)) in portions.iter_mut().zip(party) {
            job.add_growth_of_replica(*task, &mut portion.each);
            if !portion.placement.depends_on_siblings() {
                continue;
            }
            let siblings = self.allocations_of(job).filter(|allocation| allocation.task == *task);
            portion.siblings = siblings.map(|allocation| allocation.spot.node.clone()).collect();
        }
        Arc::new(match &job.booking.spare {
            Some(spare) => Request {
                prepaid: spare.prepaid_for_workers.clone(),
                ..Request::new(portions, Vec::new(), spare.for_workers.clone())
            },
            None => Request::new(portions, Vec::new(), Capacity::default()),
        })
    }

    fn used_by_workers(&self, job: &Job) -> Capacity {
        self.allocations_of(job)
            .filter(|allocation| allocation.helper_spot.is_none())
            .map(|allocation| &allocation.spot)
            .collect()
    }

    /// Whether an orchestrator has bound one of the job's helpers to another node than its spot's.
    pub(crate) fn has_strayed(&self, job: &Job) -> bool {
        let Some(hold) = &job.hold else { return false };
        self.allocations_of(job).any(|allocation| {
            let spot = allocation.helper_spot.and_then(|position| hold.helpers.get(position));
            spot.is_some_and(|(_, spot)| spot.node != allocation.spot.node)
        })
    }

    /// Which part of the job's hold is unused, and so must be kept from other jobs.
    fn count_spare(&self, job: &Job) -> Option<(Box<Spare>, Box<Held>)> {
        job.hold.as_ref()?;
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
        let runs_a_worker = !used.0.is_empty();
        let has_strayed = self.has_strayed(job);
        let awaits_sibling = self.allocations_of(job).any(|each| {
            job.plan.is_helper(each.task)
                && each.helper_spot.is_none()
                && each.is_leaving()
                && job.plan.placement(each.task).one_per_node
        });
        let own = Spare {
            for_workers,
            prepaid_for_workers,
            empty_helper_spots,
            runs_a_worker,
            has_strayed,
            awaits_sibling,
        };
        Some((Box::new(own), Box::new(Held { room: spare, charge: prepaid })))
    }

    /// Gives up a hold that is no longer needed, or whose room is gone.
    fn review_hold(&mut self, id: JobId) {
        let job = &self.jobs[&id];
        let Some(hold) = &job.hold else { return };
        let held = job.room_of_hold(hold);
        let run = &job.record.run;
        let is_stopped = run.verdict.is_some() || run.suspended || job.lacks_turn;
        if is_stopped || job.open_helper_spots().next().is_none() {
            self.set_hold(id, None);
        } else if held.0.iter().any(|(node, amounts)| self.cluster().has_lost(node, amounts)) {
            self.displace(id);
            self.job_mut(id).derive();
        } else if job.allocations.is_empty() && self.is_crowded_out(&held) {
            self.set_hold(id, None);
        } else {
            self.holders_to_serve.insert(id);
        }
    }

    /// Whether an orchestrator has put others in this room. They may be another job's helpers, which
    /// stay until that job has had its turn.
    fn is_crowded_out(&self, room: &Capacity) -> bool {
        let cluster = self.cluster();
        room.0.keys().all(|node| cluster.is_shared(node) && cluster.is_reachable(node))
            && !cluster.honours(room)
    }

    /// Gives up a hold whose room is gone. Helpers may not run without one, so they are requeued,
    /// and so are the workers.
    pub(crate) fn displace(&mut self, id: JobId) {
        self.set_hold(id, None);
        self.stop_attempts(id, StopCause::Displaced, None, |_, _| true);
    }

    pub(crate) fn set_hold(&mut self, id: JobId, hold: Option<Hold>) {
        if hold.is_some() {
            self.holders.insert(id);
        } else {
            self.holders.remove(&id);
        }
        self.output.changes.push(Change::Hold(id, hold.clone()));
        self.job_mut(id).hold = hold.map(Box::new);
    }

    /// Has every hold looked at again, after a change to a node that may have broken one or made it
    /// usable.
    pub(crate) fn revisit_holds(&mut self) {
        self.unsettled.extend(&self.holders);
    }
}
