//! Makes room by stopping work, where its queue allows that.
//!
//! Evictions cannot go round in circles. Within a queue only lower priority is evicted. Between
//! queues, work is evicted only for a queue whose share is then no larger than its victim's was.
//! The room goes to the job that evicted.

use std::collections::BTreeMap;

use ganger_spec::{JobId, Name};

use super::{
    layout::Trial,
    request::{Capacity, Request},
    wait_queue::Ticket,
};
use crate::{Allocation, AllocationId, Amounts, Core, EventKind, Job, StopCause, Time};

/// How many nodes are searched for victims, beyond one for each replica asked for.
const NODES_SEARCHED: usize = 64;

/// What can only be stopped as a whole: an allocation, a gang, or a job with a hold.
pub(super) struct Unit {
    job: JobId,
    allocations: Vec<AllocationId>,
}

/// A unit that could be evicted, with what that would free and what it would waste.
struct Victim<'a> {
    unit: Unit,
    job: &'a Job,
    room: Capacity,
    /// What its queue is charged with.
    amounts: Amounts,
    /// Its share of the cluster, times how long it has run.
    work: u128,
}

/// What to do for a request that does not fit.
pub(super) enum Eviction {
    /// Evict these units. There are none if what is already stopping is enough.
    Of(Vec<Unit>),
    /// Nothing would help now. The time is when a minimum run time ends that stood in the way.
    NotUntil(Option<Time>),
}

/// The work that is in the way of a request.
struct Candidates<'a> {
    /// What is stopping already.
    leaving: Vec<Victim<'a>>,
    evictable: Vec<Victim<'a>>,
    /// When more becomes evictable, as a minimum run time ends.
    retry_at: Option<Time>,
}

impl Core {
    pub(super) fn unit_of(&self, allocation: &Allocation) -> Unit {
        let job = &self.jobs[&allocation.job];
        let allocations = match job.plan.gang(allocation.task) {
            _ if job.hold.is_some() => job.allocations.iter().copied().collect(),
            Some(members) => self
                .allocations_of(job)
                .filter(|other| members.contains(&other.task))
                .map(|other| other.id)
                .collect(),
            None => vec![allocation.id],
        };
        Unit { job: allocation.job, allocations }
    }

    pub(super) fn stop_unit(&mut self, unit: &Unit, cause: StopCause) {
        if self.jobs[&unit.job].hold.is_some() {
            self.set_hold(unit.job, None);
        }
        for allocation in &unit.allocations {
            self.stop_in_allocation(*allocation, cause, None, |_, _| true);
        }
    }

    pub(super) fn evict(&mut self, units: &[Unit], claimant: Ticket) {
        for unit in units {
            let event =
                EventKind::Preempted { by: claimant.job, attempts: unit.allocations.len() as u32 };
            self.emit(unit.job, Some(self.allocations[&unit.allocations[0]].task), event);
            self.stop_unit(unit, StopCause::Preempted);
            self.job_mut(claimant.job).record.run.claim = Some(claimant.task);
        }
        self.settle();
    }

    /// The allocations on the nodes that are searched for the request.
    pub(super) fn allocations_in_the_way<'a>(&'a self, request: &Request) -> Vec<&'a Allocation> {
        let replicas: u32 = request.all_portions().map(|portion| portion.count).sum();
        let nodes = self.cluster.promising(request).take(NODES_SEARCHED + replicas as usize);
        let allocations = nodes
            .flat_map(|node| &self.cluster.nodes[node].allocations)
            .map(|id| &self.allocations[id]);
        allocations.filter(|allocation| allocation.live().next().is_some()).collect()
    }

    /// The least work whose going lets the request fit.
    pub(super) fn find_victims(&self, ticket: Ticket, request: &Request) -> Eviction {
        let claimant = &self.jobs[&ticket.job];
        let Candidates { leaving, evictable: mut candidates, retry_at } =
            self.candidates(claimant, request);
        let fits = |gone: &[&Victim]| self.fits_without(claimant, request, gone);
        let leaving: Vec<_> = leaving.iter().collect();
        if fits(&leaving) {
            return Eviction::Of(Vec::new());
        }
        candidates.sort_by_key(|victim| (victim.job.record.priority, victim.work));

        let mut gone = leaving.clone();
        for victim in &candidates {
            if self.may_evict(claimant, &request.charge(), victim, &gone) {
                gone.push(victim);
                if fits(&gone) {
                    break;
                }
            }
        }
        if !fits(&gone) {
            return Eviction::NotUntil(retry_at);
        }
        // Spare those that turn out not to be needed, the dearest first.
        for at in (leaving.len()..gone.len()).rev() {
            let spared = gone.remove(at);
            if !fits(&gone) {
                gone.insert(at, spared);
            }
        }
        let mut chosen = gone.split_off(leaving.len());
        // One larger victim may have done less than several small ones.
        let highest_priority = chosen.iter().map(|victim| victim.job.record.priority).max();
        let total_work = chosen.iter().map(|victim| victim.work).sum();
        let is_enough = |victim: &&Victim| {
            Some(victim.job.record.priority) <= highest_priority
                && victim.work < total_work
                && self.may_evict(claimant, &request.charge(), victim, &leaving)
                && fits(&[&leaving[..], &[victim]].concat())
        };
        if let Some(one) = candidates.iter().find(is_enough) {
            chosen = vec![one];
        }
        let units = chosen.iter().map(|victim| Unit {
            job: victim.unit.job,
            allocations: victim.unit.allocations.clone(),
        });
        Eviction::Of(units.collect())
    }

    fn candidates(&self, claimant: &Job, request: &Request) -> Candidates<'_> {
        let mut leaving = Vec::new();
        let mut evictable = Vec::new();
        let mut retry_at = None;
        let mut seen = std::collections::BTreeSet::new();
        for allocation in self.allocations_in_the_way(request) {
            let job = &self.jobs[&allocation.job];
            if allocation.is_leaving() {
                // A hold keeps the room of an allocation that ends.
                if job.hold.is_none() {
                    leaving.push(
                        self.victim(Unit { job: allocation.job, allocations: vec![allocation.id] }),
                    );
                }
                continue;
            }
            let queue = &self.queues.0[&job.record.queue].spec;
            let has_opted_out = queue.allow_opt_out && job.plan.refuses_eviction;
            let is_peer = queue.name == claimant.record.queue
                && job.record.priority >= claimant.record.priority;
            if !queue.preemption
                || has_opted_out
                || is_peer
                || job.record.run.verdict.is_some()
                || seen.contains(&allocation.id)
            {
                continue;
            }
            let mut unit = self.unit_of(allocation);
            seen.extend(unit.allocations.iter().copied());
            unit.allocations.retain(|allocation| {
                job.hold.is_some() || !self.allocations[allocation].is_leaving()
            });
            let youngest = unit
                .allocations
                .iter()
                .map(|allocation| self.allocations[allocation].running_since())
                .max();
            match youngest.map(|since| since + queue.min_run()).filter(|at| *at > self.now) {
                Some(at) => retry_at = retry_at.into_iter().chain([at]).min(),
                None => evictable.push(self.victim(unit)),
            }
        }
        Candidates { leaving, evictable, retry_at }
    }

    fn victim(&self, unit: Unit) -> Victim<'_> {
        let job = &*self.jobs[&unit.job];
        let total = &self.cluster.capacity.total;
        let mut room = job.booking.spare.clone();
        let mut work = 0;
        let mut amounts = job.booking.prepaid.clone();
        for allocation in unit.allocations.iter().map(|allocation| &self.allocations[allocation]) {
            amounts.add(&allocation.spot.amounts);
            room.on(&allocation.spot.node).add(&allocation.spot.amounts);
            let ran = self.now.since(allocation.running_since()).as_micros() + 1;
            work += u128::from(allocation.spot.amounts.dominant_share(total)) * u128::from(ran);
        }
        Victim { amounts, unit, job, room, work }
    }

    fn used_without(&self, queue: &Name, gone: &[&Victim]) -> Amounts {
        let mut used = self.queues.0[queue].used.clone();
        let is_within = |victim: &&&Victim| {
            self.queues
                .lineage(&victim.job.record.queue)
                .any(|ancestor| ancestor.spec.name == *queue)
        };
        for victim in gone.iter().filter(is_within) {
            used.subtract(&victim.amounts);
        }
        used
    }

    fn fits_without(&self, claimant: &Job, request: &Request, gone: &[&Victim]) -> bool {
        let mut trial = Trial::new(&self.cluster, &self.cluster.free);
        for (node, amounts) in gone.iter().flat_map(|victim| &victim.room.0) {
            trial.release(node, amounts);
        }
        let mut lineage = self.queues.lineage(&claimant.record.queue);
        lineage.all(|queue| {
            queue
                .over_ceiling(&self.used_without(&queue.spec.name, gone), &request.charge())
                .is_none()
        }) && trial.lay_out(request).is_some()
    }

    /// Whether the claimant's queue may take room from the victim's. Two queues are compared where
    /// their branches of the tree part.
    fn may_evict(
        &self,
        claimant: &Job,
        charge: &Amounts,
        victim: &Victim,
        gone: &[&Victim],
    ) -> bool {
        let by_parent = |job: &Job| -> BTreeMap<_, _> {
            self.queues
                .lineage(&job.record.queue)
                .map(|queue| (queue.spec.parent.as_ref(), queue))
                .collect()
        };
        let theirs = by_parent(victim.job);
        let mut ours = self.queues.lineage(&claimant.record.queue);
        let Some((own, other)) =
            ours.find_map(|own| Some((own, *theirs.get(&own.spec.parent.as_ref())?)))
        else {
            return false;
        };
        if own.spec.name == other.spec.name {
            return true;
        }
        let total = &self.cluster.capacity.total;
        let own_after = own.used.plus(charge);
        let before = self.used_without(&other.spec.name, gone);
        let mut below = self
            .queues
            .lineage(&victim.job.record.queue)
            .take_while(|queue| Some(&queue.spec.name) != other.spec.parent.as_ref());
        if below.any(|queue| {
            queue.guarantees(&victim.amounts, &self.used_without(&queue.spec.name, gone))
        }) {
            return false;
        }
        let mut after = before.clone();
        after.subtract(&victim.amounts);
        let siblings = self.queues.0.values().filter(|queue| {
            queue.spec.parent == own.spec.parent
                && (!queue.used.is_empty() || queue.spec.name == own.spec.name)
        });
        let weights: u64 = siblings.map(|queue| u64::from(queue.spec.weight())).sum();
        let parent =
            own.spec.parent.as_ref().map(|parent| self.queues.0[parent].used.dominant_share(total));
        let fair = parent.unwrap_or(Amounts::WHOLE) / weights.max(1);
        let ours = own.weighted_share(&own_after, total);
        let before = other.weighted_share(&before, total);
        let after = other.weighted_share(&after, total);
        own.guarantees(charge, &own_after)
            || (ours < before && (ours <= after || (ours <= fair && fair < before)))
    }
}
