//! One scheduling pass.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
    sync::Arc,
};

use ganger_spec::{JobId, Name};

use super::{
    ask::Ask,
    eviction::Eviction,
    gang::GangState,
    hold::{Party, pair},
    layout::{Layout, Trial},
    line::{Purpose, Ticket, Urgency},
    reservation::Reservation,
    turns::Turns,
};
use crate::{Core, Dimension, Job, Time, timers::Owner};

/// Bounds a step, and so the size of a commit and the delay to other inputs.
const LAUNCHES_PER_STEP: usize = 256;
/// How many waiters that fit now are looked at in vain before only heads of classes are.
const BACKFILL_DEPTH: usize = 100;
/// For how many waiters that do not fit a pass tries to reserve, and to evict.
const WAITERS_HELPED: usize = 8;

type Waiter = (Name, Ticket, Arc<Ask>);

/// What one pass leaves for the next.
#[derive(Debug, Default)]
pub(crate) struct Agenda {
    /// Those who have joined a line since. If no room has appeared, nobody else can start.
    pub(super) newcomers: Vec<Waiter>,
    pub(super) has_lost_a_waiter: bool,
    /// Those whom the last pass reserved for, or kept room under a ceiling for.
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

#[derive(Default)]
struct Pass {
    /// Who has yet to be looked at, by queue.
    candidates: BTreeMap<Name, Turns>,
    /// Each with whether its waiter is past the time that it was due.
    reservations: Vec<(Reservation, bool)>,
    reserved_for_lack_of: BTreeSet<Dimension>,
    /// Under these queues' ceilings, or those of a user in them, an earlier waiter gets this resource first.
    kept: BTreeSet<(Name, Option<Name>, Dimension)>,
    launches: usize,
    turned_down: usize,
    helped: usize,
    has_evicted_for: BTreeSet<Name>,
}

impl Pass {
    fn consider(&mut self, (queue, ticket, ask): Waiter) {
        self.candidates.entry(queue).or_default().add(ticket, ask);
    }
}

impl Core {
    pub(crate) fn schedule(&mut self) {
        if self.cluster.has_resized {
            self.size_up_all();
        }
        let mut pass = Pass::default();
        self.serve_holders(&mut pass);
        let agenda = &mut self.agenda;
        if self.cluster.has_gained || agenda.has_lost_a_waiter || agenda.is_stale {
            (agenda.newcomers, agenda.blocked, agenda.contenders, agenda.evict_again_at) =
                <_>::default();
            for (name, queue) in &self.queues.0 {
                queue.line.heads().for_each(|(ticket, ask)| {
                    pass.consider((name.clone(), ticket, Arc::clone(ask)))
                });
            }
        } else if !agenda.newcomers.is_empty() {
            agenda.blocked.drain(..).for_each(|waiter| pass.consider(waiter));
        }
        while pass.launches < LAUNCHES_PER_STEP {
            self.agenda.newcomers.drain(..).for_each(|waiter| pass.consider(waiter));
            let Some(waiter) = self.next_waiter(&mut pass) else { break };
            self.serve(&mut pass, waiter);
            self.serve_holders(&mut pass);
        }
        self.in_arrears = pass.launches >= LAUNCHES_PER_STEP;
        self.timers.set(Owner::Scheduler, self.agenda.evict_again_at);
        if !self.in_arrears {
            self.start_ahead();
        }
        // Its own launches free nothing, but an eviction frees the spare room of a hold at once.
        self.in_arrears |= std::mem::take(&mut self.agenda.has_evicted);
        self.agenda.is_stale = self.in_arrears;
        (self.cluster.has_gained, self.agenda.has_lost_a_waiter) = (false, false);
    }

    /// The first waiter of the user who stands lowest, in the queue that does.
    fn next_waiter(&self, pass: &mut Pass) -> Option<Waiter> {
        pass.candidates.retain(|queue, turns| {
            turns.rank(|user| self.user_standing(queue, user));
            turns.first().is_some()
        });
        let is_contested = pass.candidates.len() > 1;
        let (queue, turns) = pass.candidates.iter_mut().min_by_key(|(queue, turns)| {
            let (ticket, ask) = turns.first().filter(|_| is_contested)?;
            let rank = self.queues.rank(queue, &ask.total, &self.cluster.capacity.total);
            Some((ticket.urgency, rank, ticket.due, ticket.job))
        })?;
        turns.take_first().map(|(ticket, ask)| (queue.clone(), ticket, ask))
    }

    fn serve(&mut self, pass: &mut Pass, waiter: Waiter) {
        let (queue, ticket, ask) = waiter.clone();
        let next = |core: &Self, from| core.queues.0.get(&queue)?.line.next(&ask, from);
        let go_on = |core: &Self, pass: &mut Pass, from| {
            next(core, from)
                .into_iter()
                .for_each(|next| pass.consider((queue.clone(), next, Arc::clone(&ask))));
        };
        if next(self, Bound::Included(ticket)) != Some(ticket) {
            return go_on(self, pass, Bound::Excluded(ticket));
        }
        if ticket.urgency != Urgency::CleanUp && !self.queue_allows(pass, &waiter) {
            return;
        }
        let Some(layout) = Trial::new(&self.cluster, &self.cluster.free).lay_out(&ask) else {
            return self.help(pass, waiter);
        };
        let party = self.jobs[&ticket.job].party(ticket);
        let Some(layout) = self.around_reservations(pass, ticket, &party, &ask, layout) else {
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
        let (queue, ticket, ask) = waiter;
        let charge = ask.charge();
        if self.queues.paused(queue).is_some()
            || self.queues.ceiling(queue, &ask.total, true).is_some()
        {
            return false;
        }
        let is_kept = |(under, user, dimension): &(Name, Option<Name>, Dimension)| {
            charge.get(dimension) > 0
                && (user.is_none() || *user == ask.user)
                && self.queues.lineage(queue).any(|it| it.spec.name == *under)
        };
        if pass.kept.iter().any(is_kept) {
            self.note_contender(ticket.job);
            return false;
        }
        let own = ask.user.as_ref().and_then(|user| self.queues.user_ceiling(queue, user, &charge));
        let user = ask.user.clone().filter(|_| own.is_some());
        let Some((under, shortage)) = own.or_else(|| self.queues.ceiling(queue, &charge, false))
        else {
            return true;
        };
        let under = under.clone();
        if Trial::new(&self.cluster, &self.cluster.attainable).lay_out(ask).is_some() {
            pass.kept.insert((under, user.clone(), shortage.dimension));
            self.note_contender(ticket.job);
            self.agenda.blocked.push(waiter.clone());
            // Evicting others would bring a user no further below their own ceiling.
            if user.is_none() {
                self.evict_for(*ticket, ask);
            }
        }
        false
    }

    /// Reserves for a waiter that does not fit, unless an earlier one lacks the same.
    fn help(&mut self, pass: &mut Pass, waiter: Waiter) {
        let (queue, ticket, ask) = &waiter;
        let (cluster, now) = (&self.cluster, self.now);
        let mut lacks: BTreeSet<_> = ask
            .total
            .iter()
            .filter(|(it, needed)| cluster.free.total.get(it) < *needed)
            .map(|(it, _)| it.clone())
            .collect();
        if lacks.is_empty() {
            lacks.extend(ask.total.iter().map(|(dimension, _)| dimension.clone()));
        }
        let has_claim = self.jobs[&ticket.job].has_claim(ticket.task);
        let is_first = has_claim
            || (lacks.is_disjoint(&pass.reserved_for_lack_of)
                && pass.reservations.len() < WAITERS_HELPED);
        if is_first {
            let claimed = has_claim.then(|| self.reserve_claimed(ask)).flatten();
            let Some(reservation) = claimed.or_else(|| self.reserve(ask, now)) else { return };
            pass.reservations.push((reservation, ticket.due <= now));
            pass.reserved_for_lack_of.extend(lacks);
            self.agenda.blocked.push(waiter.clone());
        }
        self.note_contender(ticket.job);
        // In a queue, the first in line evicts first.
        if (is_first || !pass.has_evicted_for.contains(queue)) && pass.helped < WAITERS_HELPED {
            pass.helped += 1;
            pass.has_evicted_for.extend(self.evict_for(*ticket, ask).then(|| queue.clone()));
        }
    }

    /// Returns whether room is on its way.
    fn evict_for(&mut self, ticket: Ticket, ask: &Ask) -> bool {
        if !self.queues.0.values().any(|queue| queue.spec.preemption) {
            return false;
        }
        match self.find_victims(ticket, ask) {
            Eviction::Of(units) => {
                self.agenda.has_evicted |= !units.is_empty();
                self.evict(&units, ticket);
                true
            }
            Eviction::NotUntil(at) => {
                self.agenda.evict_again_at = self.agenda.evict_again_at.into_iter().chain(at).min();
                false
            }
        }
    }

    fn note_contender(&mut self, job: JobId) {
        let contenders = &mut self.agenda.contenders;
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
        ask: &Ask,
        layout: Layout,
    ) -> Option<Layout> {
        let job = &self.jobs[&ticket.job];
        let ends_by = |start: Time, overdue| {
            let is_over = |(task, _): &(_, u32)| {
                job.promised(*task, overdue).is_some_and(|it| self.now + it <= start)
            };
            ticket.purpose != Purpose::Hold && party.iter().all(is_over)
        };
        let outlasted = pass
            .reservations
            .iter_mut()
            .filter(|(it, overdue)| !it.start.is_some_and(|at| ends_by(at, *overdue)));
        let mut outlasted: Vec<_> =
            outlasted.map(|(reservation, _)| &mut reservation.spare).collect();
        let mut trial = Trial::new(&self.cluster, &self.cluster.free);
        if outlasted.is_empty() {
            return self.lay_out_warm(job, &trial, ask).or(Some(layout));
        }
        for (node, spare) in outlasted.iter().flat_map(|spare| &spare.0) {
            trial.suppose(node, |room| room.lower_to(spare));
        }
        let layout = self.lay_out_warm(job, &trial, ask).or_else(|| trial.lay_out(ask))?;
        for (node, taken) in &layout.room().0 {
            outlasted
                .iter_mut()
                .filter_map(|spare| spare.0.get_mut(node))
                .for_each(|it| it.subtract(taken));
        }
        Some(layout)
    }

    fn grant(&mut self, ticket: Ticket, party: &Party, layout: Layout) {
        let (id, now) = (ticket.job, self.now);
        if ticket.purpose == Purpose::Hold {
            let hold = self.jobs[&id].hold_from(layout);
            self.set_hold(id, Some(hold));
        } else {
            pair(party, layout.spots).for_each(|(task, spot)| self.launch(id, task, spot, None));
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

    /// Room in a hold is the job's own, so it is used without standing in line.
    fn serve_holders(&mut self, pass: &mut Pass) {
        while pass.launches < LAUNCHES_PER_STEP {
            let Some(id) = self.agenda.holders_to_serve.pop_first() else { break };
            let launches = self.job(id).and_then(|job| job.next_in_hold(&self.cluster));
            for (task, spot, seat) in launches.into_iter().flatten() {
                self.launch(id, task, spot, seat);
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
