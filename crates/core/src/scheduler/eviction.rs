//! Makes room by stopping work, where its queue allows that.
//!
//! Evictions cannot go round in circles. Within a queue only lower priority is evicted. Between
//! queues, work is evicted only for a queue whose share is then no larger than its victim's was.
//! The room goes to the job that evicted.

use std::collections::{BTreeMap, BTreeSet};

use ganger_spec::{JobId, Name, Span};

use super::{
    Scheduler,
    demand::Account,
    ids::QueueId,
    layout::Trial,
    leases::Work,
    request::{Capacity, Request},
    wait_queue::Ticket,
};
use crate::{AllocationId, Amounts, Time};

/// How many nodes are searched for victims, beyond one for each replica asked for.
const NODES_SEARCHED: usize = 64;
/// What doubles with each eviction in place of a shorter `min_run`, since zero would never grow.
const LEAST_PROTECTION: Span = Span::secs(1);

/// How long an orchestrator has to answer whether work may be evicted.
const ANSWER_TIMEOUT: Span = Span::secs(30);
/// How long work that an orchestrator has spared is left out of the search.
const SPARED_FOR: Span = Span::secs(10);

/// What an orchestrator's say in evictions rules out for now.
#[derive(Debug, Default)]
pub(super) struct Guards {
    /// Until when its answer is awaited. Nothing more is chosen meanwhile, so no two waiters count
    /// on the same room or the same budget.
    answer_due: Option<Time>,
    /// The leases that it has spared, and until when that holds.
    spared: BTreeMap<AllocationId, Time>,
}

/// What can only be stopped as a whole: an allocation, a gang, or a job with a hold.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Unit {
    pub job: JobId,
    pub allocations: Vec<AllocationId>,
}

/// A unit that could be evicted, with what that would free and what it would waste.
struct Victim<'a> {
    unit: Unit,
    account: &'a Account,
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
    /// Nothing would help now. The time is when a protection ends that stood in the way.
    NotUntil(Option<Time>),
}

/// The work that is in the way of a request.
struct Candidates<'a> {
    /// What is stopping already.
    leaving: Vec<Victim<'a>>,
    evictable: Vec<Victim<'a>>,
    /// When more becomes evictable, as a protection ends.
    retry_at: Option<Time>,
}

impl Work {
    /// When the work becomes evictable. Its time doubles with each eviction of its replica
    /// after the first, so work of any length gets to finish, and work that is seldom evicted stays
    /// easy to evict.
    fn protected_until(&self, min_run: Span) -> Time {
        let protection = match self.evictions {
            0 | 1 => min_run,
            evictions => min_run.max(LEAST_PROTECTION).times(2u64.saturating_pow(evictions - 1)),
        };
        self.running_since + protection
    }
}

impl Scheduler {
    /// Chooses no more victims until [`Self::resume_evictions`], or until that is overdue.
    pub fn pause_evictions(&mut self, now: Time) {
        self.guards.answer_due = Some(now + ANSWER_TIMEOUT);
    }

    /// Chooses victims again, but for a while none that has one of the `spared` leases.
    pub fn resume_evictions(&mut self, spared: impl Iterator<Item = AllocationId>, now: Time) {
        self.guards.answer_due = None;
        self.guards.spared.retain(|_, until| *until > now);
        self.guards.spared.extend(spared.map(|id| (id, now + SPARED_FOR)));
        self.reconsider();
    }

    /// All that must stop if this lease does.
    pub fn unit_of(&self, id: AllocationId) -> Unit {
        let lease = &self.leases[&id];
        let account = &self.accounts[&lease.job];
        let all = account.leases.iter().copied();
        let allocations = match lease.gang {
            _ if account.held.is_some() => all.collect(),
            Some(_) => all.filter(|other| self.leases[other].gang == lease.gang).collect(),
            None => vec![id],
        };
        Unit { job: lease.job, allocations }
    }

    /// The leases with work in them on the nodes that are searched for the request.
    pub(super) fn leases_in_the_way<'a>(
        &'a self,
        request: &'a Request,
    ) -> impl Iterator<Item = (&'a Name, AllocationId)> {
        let replicas: u32 = request.all_portions().map(|portion| portion.count).sum();
        let nodes = self.cluster.promising(request).take(NODES_SEARCHED + replicas as usize);
        nodes
            .flat_map(|node| self.cluster.nodes[node].allocations.iter().map(move |id| (node, *id)))
            .filter(|(_, id)| self.leases[id].occupancy.work.is_some())
    }

    /// The least work whose going lets the request fit.
    pub(super) fn find_victims(&self, ticket: Ticket, request: &Request, now: Time) -> Eviction {
        let claimant = &self.accounts[&ticket.job];
        if claimant.never_evicts {
            return Eviction::NotUntil(None);
        }
        let Candidates { leaving, evictable: mut candidates, retry_at } =
            self.candidates(claimant, request, now);
        let fits = |gone: &[&Victim]| self.fits_without(claimant, request, gone);
        let leaving: Vec<_> = leaving.iter().collect();
        if fits(&leaving) {
            return Eviction::Of(Vec::new());
        }
        if self.guards.answer_due.is_some_and(|due| due > now) {
            return Eviction::NotUntil(self.guards.answer_due);
        }
        candidates.sort_by_key(|victim| (victim.account.priority, victim.work));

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
        let highest_priority = chosen.iter().map(|victim| victim.account.priority).max();
        let total_work = chosen.iter().map(|victim| victim.work).sum();
        let is_enough = |victim: &&Victim| {
            Some(victim.account.priority) <= highest_priority
                && victim.work < total_work
                && self.may_evict(claimant, &request.charge(), victim, &leaving)
                && fits(&[&leaving[..], &[victim]].concat())
        };
        if let Some(one) = candidates.iter().find(is_enough) {
            chosen = vec![one];
        }
        Eviction::Of(chosen.iter().map(|victim| victim.unit.clone()).collect())
    }

    fn candidates(&self, claimant: &Account, request: &Request, now: Time) -> Candidates<'_> {
        let mut leaving = Vec::new();
        let mut evictable = Vec::new();
        let mut retry_at = None;
        let mut seen = BTreeSet::new();
        for (_, id) in self.leases_in_the_way(request) {
            let lease = &self.leases[&id];
            let account = &self.accounts[&lease.job];
            if lease.is_leaving() {
                // A hold keeps the room of an allocation that ends.
                if account.held.is_none() {
                    leaving.push(self.victim(Unit { job: lease.job, allocations: vec![id] }, now));
                }
                continue;
            }
            let queue = &self.queues[account.tenant.queue].spec;
            let has_opted_out = queue.allow_opt_out && account.refuses_eviction;
            let is_peer = account.tenant.queue == claimant.tenant.queue
                && account.priority >= claimant.priority;
            if !queue.preemption
                || has_opted_out
                || is_peer
                || account.is_winding_up
                || seen.contains(&id)
            {
                continue;
            }
            let mut unit = self.unit_of(id);
            seen.extend(unit.allocations.iter().copied());
            unit.allocations.retain(|id| account.held.is_some() || !self.leases[id].is_leaving());
            let works = unit.allocations.iter().filter_map(|id| self.leases[id].occupancy.work);
            let spared = unit.allocations.iter().filter_map(|id| self.guards.spared.get(id));
            let protected_until = works
                .map(|work| work.protected_until(queue.min_run()))
                .chain(spared.copied())
                .max();
            match protected_until.filter(|at| *at > now) {
                Some(at) => retry_at = retry_at.into_iter().chain([at]).min(),
                None => evictable.push(self.victim(unit, now)),
            }
        }
        Candidates { leaving, evictable, retry_at }
    }

    fn victim(&self, unit: Unit, now: Time) -> Victim<'_> {
        let account = &*self.accounts[&unit.job];
        let total = &self.cluster.capacity.total;
        let (mut room, mut amounts) = match &account.held {
            Some(held) => (held.room.clone(), held.charge.clone()),
            None => Default::default(),
        };
        let mut work = 0;
        for lease in unit.allocations.iter().map(|id| &self.leases[id]) {
            amounts.add(&lease.amounts);
            if let Some(node) = &lease.node {
                room.on(node).add(&lease.amounts);
            }
            let since = lease.occupancy.work.map_or(now, |work| work.running_since);
            let ran = now.since(since).as_micros() + 1;
            work += u128::from(lease.amounts.dominant_share(total)) * u128::from(ran);
        }
        Victim { amounts, unit, account, room, work }
    }

    fn used_without(&self, queue: QueueId, gone: &[&Victim]) -> Amounts {
        let mut used = self.queues[queue].used.clone();
        let is_within =
            |victim: &&&Victim| self.queues.is_within(victim.account.tenant.queue, queue);
        for victim in gone.iter().filter(is_within) {
            used.subtract(&victim.amounts);
        }
        used
    }

    fn fits_without(&self, claimant: &Account, request: &Request, gone: &[&Victim]) -> bool {
        let mut trial = Trial::new(&self.cluster, &self.cluster.free);
        for (node, amounts) in gone.iter().flat_map(|victim| &victim.room.0) {
            trial.release(node, amounts);
        }
        let mut lineage = self.queues.lineage(claimant.tenant.queue);
        lineage.all(|queue| {
            queue.over_ceiling(&self.used_without(queue.id, gone), &request.charge()).is_none()
        }) && trial.lay_out(request).is_some()
    }

    /// Whether the claimant's queue may take room from the victim's. Two queues are compared where
    /// their branches of the tree part.
    fn may_evict(
        &self,
        claimant: &Account,
        charge: &Amounts,
        victim: &Victim,
        gone: &[&Victim],
    ) -> bool {
        let by_parent = |account: &Account| -> BTreeMap<_, _> {
            self.queues.lineage(account.tenant.queue).map(|queue| (queue.parent, queue)).collect()
        };
        let theirs = by_parent(victim.account);
        let mut ours = self.queues.lineage(claimant.tenant.queue);
        let Some((own, other)) = ours.find_map(|own| Some((own, *theirs.get(&own.parent)?))) else {
            return false;
        };
        if own.id == other.id {
            return true;
        }
        let total = &self.cluster.capacity.total;
        let own_after = own.used.plus(charge);
        let before = self.used_without(other.id, gone);
        let mut below = self
            .queues
            .lineage(victim.account.tenant.queue)
            .take_while(|queue| Some(queue.id) != other.parent);
        if below.any(|queue| queue.guarantees(&victim.amounts, &self.used_without(queue.id, gone)))
        {
            return false;
        }
        let mut after = before.clone();
        after.subtract(&victim.amounts);
        let siblings = self.queues.all().filter(|queue| {
            queue.parent == own.parent && (!queue.used.is_empty() || queue.id == own.id)
        });
        let weights: u64 = siblings.map(|queue| u64::from(queue.spec.weight())).sum();
        let parent = own.parent.map(|parent| self.queues[parent].used.dominant_share(total));
        let fair = parent.unwrap_or(Amounts::WHOLE) / weights.max(1);
        let ours = own.weighted_share(&own_after, total);
        let before = other.weighted_share(&before, total);
        let after = other.weighted_share(&after, total);
        own.guarantees(charge, &own_after)
            || (ours < before && (ours <= after || (ours <= fair && fair < before)))
    }
}
