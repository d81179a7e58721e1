//! One scheduling pass.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
    sync::Arc,
};

use ganger_spec::{JobId, Name};

use super::{
    eviction::Eviction,
    gang::GangState,
    hold::{Launch, Party, pair},
    layout::{Layout, Trial},
    request::Request,
    reservation::Reservation,
    turns::Turns,
    wait_queue::{Purpose, Ticket, Urgency},
};
use crate::{Core, Dimension, Job, Time, machine::timers::Owner};

/// Bounds a step, and so the size of a commit and the delay to other inputs.
const LAUNCHES_PER_STEP: usize = 256;
/// How many waiters that fit now are looked at in vain before only heads of classes are.
const BACKFILL_DEPTH: usize = 100;
/// The most waiters that do not fit for which one pass tries to reserve, and to evict.
const WAITERS_HELPED: usize = 8;

/// A ticket, with the queue that it waits in and what it requests.
#[derive(Debug, Clone)]
pub(super) struct Waiter {
    pub queue: Name,
    pub ticket: Ticket,
    pub request: Arc<Request>,
}

/// What one pass leaves for the next.
#[derive(Debug, Default)]
pub(crate) struct PassState {
    /// The waiters that have joined a queue since. If no room has appeared, nobody else can start.
    pub(super) newcomers: Vec<Waiter>,
    pub(super) has_lost_a_waiter: bool,
    /// The waiters for which the last pass reserved room, on nodes or under a queue's ceiling.
    pub(super) blocked: Vec<Waiter>,
    pub(super) holders_to_serve: BTreeSet<JobId>,
    pub holders: BTreeSet<JobId>,
    pub(super) draining: BTreeSet<Name>,
    /// Set when a minimum run time has ended, or a pass stopped early.
    pub is_stale: bool,
    evict_again_at: Option<Time>,
    has_evicted: bool,
    /// Up to two of the jobs that wait for room which they could get.
    pub(super) contenders: Vec<JobId>,
}

/// The state of one scheduling pass.
#[derive(Default)]
struct Pass {
    /// Who has yet to be looked at, by queue.
    candidates: BTreeMap<Name, Turns>,
    /// The reservations so far, each with whether its waiter is past the time that it was due.
    reservations: Vec<(Reservation, bool)>,
    reserved_for_lack_of: BTreeSet<Dimension>,
    kept: BTreeSet<KeptUnderCeiling>,
    launches: usize,
    turned_down: usize,
    helped: usize,
    has_evicted_for: BTreeSet<Name>,
}

/// A resource that an earlier waiter gets first, under a queue's ceiling or one user's in it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct KeptUnderCeiling {
    queue: Name,
    user: Option<Name>,
    dimension: Dimension,
}

impl Pass {
    fn consider(&mut self, Waiter { queue, ticket, request }: Waiter) {
        self.candidates.entry(queue).or_default().add(ticket, request);
    }
}

impl Core {
    pub(crate) fn schedule(&mut self) {
        if self.cluster.has_resized {
            self.size_up_all();
        }
        let mut pass = Pass::default();
        self.serve_holders(&mut pass);
        let pass_state = &mut self.pass_state;
        if self.cluster.has_gained || pass_state.has_lost_a_waiter || pass_state.is_stale {
            pass_state.newcomers = Vec::new();
            pass_state.blocked = Vec::new();
            pass_state.contenders.clear();
            pass_state.evict_again_at = None;
            for (name, queue) in &self.queues.0 {
                for (ticket, request) in queue.wait_queue.heads() {
                    pass.consider(Waiter {
                        queue: name.clone(),
                        ticket,
                        request: Arc::clone(request),
                    });
                }
            }
        } else if !pass_state.newcomers.is_empty() {
            for waiter in pass_state.blocked.drain(..) {
                pass.consider(waiter);
            }
        }
        while pass.launches < LAUNCHES_PER_STEP {
            for waiter in self.pass_state.newcomers.drain(..) {
                pass.consider(waiter);
            }
            let Some(waiter) = self.next_waiter(&mut pass) else { break };
            self.serve(&mut pass, waiter);
            self.serve_holders(&mut pass);
        }
        self.has_work_left = pass.launches >= LAUNCHES_PER_STEP;
        self.timers.set(Owner::Scheduler, self.pass_state.evict_again_at);
        if !self.has_work_left {
            self.start_ahead();
        }
        // A pass's own launches free nothing, but an eviction frees the spare room of a hold at
        // once.
        self.has_work_left |= std::mem::take(&mut self.pass_state.has_evicted);
        self.pass_state.is_stale = self.has_work_left;
        self.cluster.has_gained = false;
        self.pass_state.has_lost_a_waiter = false;
    }

    /// The first waiter of the user with the lowest share, in the queue with the lowest.
    fn next_waiter(&self, pass: &mut Pass) -> Option<Waiter> {
        pass.candidates.retain(|queue, turns| {
            turns.rank(|user| self.user_share(queue, user));
            turns.first().is_some()
        });
        let is_contested = pass.candidates.len() > 1;
        let (queue, turns) = pass.candidates.iter_mut().min_by_key(|(queue, turns)| {
            // Ranking a lone queue would be wasted work.
            if !is_contested {
                return None;
            }
            let (ticket, request) = turns.first()?;
            let rank = self.queues.rank(queue, &request.total, &self.cluster.capacity.total);
            Some((ticket.urgency, rank, ticket.due, ticket.job))
        })?;
        turns.take_first().map(|(ticket, request)| Waiter { queue: queue.clone(), ticket, request })
    }

    fn serve(&mut self, pass: &mut Pass, waiter: Waiter) {
        let Waiter { queue, ticket, request } = waiter.clone();
        let next = |core: &Self, from| core.queues.0.get(&queue)?.wait_queue.next(&request, from);
        let go_on = |core: &Self, pass: &mut Pass, from| {
            if let Some(ticket) = next(core, from) {
                pass.consider(Waiter {
                    queue: queue.clone(),
                    ticket,
                    request: Arc::clone(&request),
                });
            }
        };
        if next(self, Bound::Included(ticket)) != Some(ticket) {
            return go_on(self, pass, Bound::Excluded(ticket));
        }
        if ticket.urgency != Urgency::CleanUp && !self.queue_allows(pass, &waiter) {
            return;
        }
        let Some(layout) = Trial::new(&self.cluster, &self.cluster.free).lay_out(&request) else {
            return self.help(pass, waiter);
        };
        let party = self.jobs[&ticket.job].party(ticket);
        let Some(layout) = self.around_reservations(pass, ticket, &party, &request, layout) else {
            self.note_contender(ticket.job);
            pass.turned_down += 1;
            if pass.turned_down < BACKFILL_DEPTH {
                go_on(self, pass, Bound::Excluded(ticket));
            }
            return;
        };
        self.grant(ticket, &party, layout);
        pass.launches += party.iter().map(|(_, count)| *count as usize).sum::<usize>().max(1);
        go_on(self, pass, Bound::Included(ticket));
    }

    fn queue_allows(&mut self, pass: &mut Pass, waiter: &Waiter) -> bool {
        let Waiter { queue, ticket, request } = waiter;
        let charge = request.charge();
        if self.queues.paused(queue).is_some()
            || self.queues.ceiling(queue, &request.total, true).is_some()
        {
            return false;
        }
        let is_kept = |KeptUnderCeiling { queue: under, user, dimension }: &KeptUnderCeiling| {
            charge.get(dimension) > 0
                && (user.is_none() || *user == request.user)
                && self.queues.lineage(queue).any(|ancestor| ancestor.spec.name == *under)
        };
        if pass.kept.iter().any(is_kept) {
            self.note_contender(ticket.job);
            return false;
        }
        let own =
            request.user.as_ref().and_then(|user| self.queues.user_ceiling(queue, user, &charge));
        let user = if own.is_some() { request.user.clone() } else { None };
        let Some((under, shortage)) = own.or_else(|| self.queues.ceiling(queue, &charge, false))
        else {
            return true;
        };
        let under = under.clone();
        if Trial::new(&self.cluster, &self.cluster.attainable).lay_out(request).is_some() {
            pass.kept.insert(KeptUnderCeiling {
                queue: under,
                user: user.clone(),
                dimension: shortage.dimension,
            });
            self.note_contender(ticket.job);
            self.pass_state.blocked.push(waiter.clone());
            // Evicting others would bring a user no further below their own ceiling.
            if user.is_none() {
                self.evict_for(*ticket, request);
            }
        }
        false
    }

    /// Reserves for a waiter that does not fit, unless an earlier one lacks the same.
    fn help(&mut self, pass: &mut Pass, waiter: Waiter) {
        let Waiter { queue, ticket, request } = &waiter;
        let cluster = &self.cluster;
        let now = self.now;
        let mut lacks: BTreeSet<_> = request
            .total
            .iter()
            .filter(|(dimension, needed)| cluster.free.total.get(dimension) < *needed)
            .map(|(dimension, _)| dimension.clone())
            .collect();
        if lacks.is_empty() {
            lacks.extend(request.total.iter().map(|(dimension, _)| dimension.clone()));
        }
        let has_claim = self.jobs[&ticket.job].has_claim(ticket.task);
        let is_first = has_claim
            || (lacks.is_disjoint(&pass.reserved_for_lack_of)
                && pass.reservations.len() < WAITERS_HELPED);
        if is_first {
            let claimed = if has_claim { self.reserve_claimed(request) } else { None };
            let Some(reservation) = claimed.or_else(|| self.reserve(request, now)) else { return };
            pass.reservations.push((reservation, ticket.due <= now));
            pass.reserved_for_lack_of.extend(lacks);
            self.pass_state.blocked.push(waiter.clone());
        }
        self.note_contender(ticket.job);
        // Within a queue, the first waiter evicts first.
        if (is_first || !pass.has_evicted_for.contains(queue)) && pass.helped < WAITERS_HELPED {
            pass.helped += 1;
            if self.evict_for(*ticket, request) {
                pass.has_evicted_for.insert(queue.clone());
            }
        }
    }

    /// Evicts work for a waiter, where that is allowed. Returns whether room is on its way.
    fn evict_for(&mut self, ticket: Ticket, request: &Request) -> bool {
        if !self.queues.0.values().any(|queue| queue.spec.preemption) {
            return false;
        }
        match self.find_victims(ticket, request) {
            Eviction::Of(units) => {
                self.pass_state.has_evicted |= !units.is_empty();
                self.evict(&units, ticket);
                true
            }
            Eviction::NotUntil(at) => {
                self.pass_state.evict_again_at =
                    self.pass_state.evict_again_at.into_iter().chain(at).min();
                false
            }
        }
    }

    fn note_contender(&mut self, job: JobId) {
        let contenders = &mut self.pass_state.contenders;
        if contenders.len() < 2 && !contenders.contains(&job) {
            contenders.push(job);
        }
    }

    /// A layout that delays no reservation: it ends before one begins, or uses only what that
    /// leaves spare.
    fn around_reservations(
        &self,
        pass: &mut Pass,
        ticket: Ticket,
        party: &Party,
        request: &Request,
        layout: Layout,
    ) -> Option<Layout> {
        let job = &self.jobs[&ticket.job];
        let ends_by = |start: Time, overdue| {
            let is_over = |(task, _): &(_, u32)| {
                job.promised(*task, overdue).is_some_and(|length| self.now + length <= start)
            };
            ticket.purpose != Purpose::Hold && party.iter().all(is_over)
        };
        let outlasted = pass.reservations.iter_mut().filter(|(reservation, overdue)| {
            !reservation.start.is_some_and(|at| ends_by(at, *overdue))
        });
        let mut outlasted: Vec<_> =
            outlasted.map(|(reservation, _)| &mut reservation.spare).collect();
        let mut trial = Trial::new(&self.cluster, &self.cluster.free);
        if outlasted.is_empty() {
            return self.lay_out_warm(job, &trial, request).or(Some(layout));
        }
        for (node, spare) in outlasted.iter().flat_map(|spare| &spare.0) {
            trial.suppose(node, |room| room.lower_to(spare));
        }
        let layout = self.lay_out_warm(job, &trial, request).or_else(|| trial.lay_out(request))?;
        for (node, taken) in &layout.room().0 {
            for spare in outlasted.iter_mut().filter_map(|spare| spare.0.get_mut(node)) {
                spare.subtract(taken);
            }
        }
        Some(layout)
    }

    fn grant(&mut self, ticket: Ticket, party: &Party, layout: Layout) {
        let id = ticket.job;
        let now = self.now;
        if ticket.purpose == Purpose::Hold {
            let hold = self.jobs[&id].hold_from(layout);
            self.set_hold(id, Some(hold));
        } else {
            for (task, spot) in pair(party, layout.spots) {
                self.launch(id, task, spot, None);
            }
        }
        let job = self.job_mut(id);
        if job.has_claim(ticket.task) {
            job.record.run.claim = None;
        }
        job.derive();
        if job.runnable.contains_key(&Some(job.plan.shape(ticket.task))) {
            job.booking.last_served = now;
        }
        self.settle();
    }

    /// Starts what fits in the jobs' holds. That room is their own, so they use it without waiting
    /// in a queue.
    fn serve_holders(&mut self, pass: &mut Pass) {
        while pass.launches < LAUNCHES_PER_STEP {
            let Some(id) = self.pass_state.holders_to_serve.pop_first() else { break };
            let launches = self.job(id).and_then(|job| job.next_in_hold(&self.cluster));
            for Launch { task, spot, helper_spot } in launches.unwrap_or_default() {
                self.launch(id, task, spot, helper_spot);
                pass.launches += 1;
            }
            self.settle();
        }
    }
}

impl Job {
    /// The replicas that granting the ticket starts.
    fn party(&self, ticket: Ticket) -> Party {
        let gang = self.plan.gang(ticket.task).map(|members| self.gang_state(members));
        match (ticket.purpose, gang) {
            (Purpose::Gang, Some(GangState::Forming(party))) => party,
            (Purpose::Hold, _) => Vec::new(),
            _ => vec![(ticket.task, 1)],
        }
    }
}
