//! One scheduling pass.

use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
    sync::Arc,
};

use ganger_spec::{JobId, Name};
use rustc_hash::FxHashSet;

use super::{
    Scheduler,
    demand::{Length, Waiting},
    eviction::{Eviction, Unit},
    layout::{Layout, Trial},
    pruning::Bounds,
    queues::{Queues, Rank},
    request::{Placer, Request},
    reservation::Reservation,
    turns::{Hand, Turns, Unread},
    wait_queue::{Purpose, Ticket, Urgency},
};
use crate::{Amounts, Dimension, Time};

/// How many waiters that fit now are looked at in vain before only heads of classes are.
pub(super) const BACKFILL_DEPTH: usize = 100;
/// The most waiters that do not fit for which one pass tries to reserve, and to evict.
pub(super) const WAITERS_HELPED: usize = 8;
/// A user with no more classes than this has none of them pruned.
const HEADS_READ: usize = 16;
/// Pruning starts afresh after each decision. Where it cannot rule out whole stretches, as when
/// neighbours lack different resources, that costs more than looking at every head once. So a
/// pass gives it up for a user after this many tests for each of their classes.
const PRUNING_TESTS_PER_CLASS: usize = 4;

/// What the scheduler wants done.
#[derive(Debug)]
pub(crate) enum Decision {
    /// Start the ticket's replicas in these spots.
    Place { ticket: Ticket, layout: Layout },
    /// Keep this room for the ticket's job.
    Hold { ticket: Ticket, layout: Layout },
    /// The ticket's turn has come, and its queue has the quota. Somebody else finds its nodes.
    Admit { ticket: Ticket },
    /// Stop this work, and give the ticket a claim to the room.
    Evict { ticket: Ticket, units: Vec<Unit> },
}

/// Whether the caller took all the decisions that a pass had to give.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum PassEnd {
    Complete,
    CutShort,
}

/// A ticket, with the queue that it waits in, its user and what it requests.
#[derive(Debug, Clone)]
pub(super) struct Waiter {
    pub queue: Name,
    pub user: Name,
    pub ticket: Ticket,
    pub request: Arc<Request>,
}

/// What one pass leaves for the next.
#[derive(Debug, Default)]
pub(super) struct Agenda {
    scope: Scope,
    newcomers: Vec<Waiter>,
    /// The jobs that have given up a ticket since all waiters were last read.
    leavers: FxHashSet<JobId>,
    /// The waiters for which the last pass reserved room, on nodes or under a queue's ceiling.
    pub blocked: Vec<Waiter>,
    /// When a minimum run time ends that stood in the way of an eviction.
    evict_again_at: Option<Time>,
    /// Up to two of the jobs that wait for room which they could get.
    contenders: Vec<JobId>,
}

/// Whom the next pass must look at.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Scope {
    /// No room has appeared and nobody has left, so only those who have joined since can start.
    #[default]
    Newcomers,
    All,
    /// The last pass left work undone, so the next must not wait for any input.
    AllAtOnce,
}

impl Agenda {
    pub fn review_all(&mut self) {
        self.scope = self.scope.max(Scope::All);
    }

    pub fn add_newcomer(&mut self, waiter: Waiter) {
        self.newcomers.push(waiter);
    }

    pub fn add_leaver(&mut self, job: JobId) {
        self.leavers.insert(job);
        self.review_all();
    }

    pub fn has_enough_contenders(&self) -> bool {
        self.contenders.len() == 2
    }

    fn note_contender(&mut self, job: JobId) {
        if !self.has_enough_contenders() && !self.contenders.contains(&job) {
            self.contenders.push(job);
        }
    }
}

/// A pass that is under way.
#[derive(Default)]
pub(crate) struct Pass {
    /// Who has yet to be looked at, by queue.
    candidates: BTreeMap<Name, Candidates>,
    /// The waiter that was granted last. Its class goes on once that has been carried out.
    granted: Option<Waiter>,
    /// The queue and the user of each hand from which heads may have been pruned.
    pruned: Vec<(Name, Name)>,
    progress: Progress,
    #[cfg(test)]
    turns_taken: usize,
}

/// One queue's waiters, with its place among the queues for as long as that is known to hold.
#[derive(Default)]
struct Candidates {
    turns: Turns,
    place: Option<(Urgency, Rank, Time, JobId)>,
}

/// What a pass has promised and tried so far.
#[derive(Default)]
pub(super) struct Progress {
    pub now: Time,
    /// How many of a user's heads are read at a time.
    heads_read: usize,
    pub reservations: Vec<Reservation>,
    pub reserved_for_lack_of: BTreeSet<Dimension>,
    pub kept: BTreeSet<KeptUnderCeiling>,
    pub turned_down: usize,
    pub helped: usize,
    /// The queues for whose waiters room is on its way.
    pub has_evicted_for: BTreeSet<Name>,
    has_stopped_work: bool,
}

/// A resource that an earlier waiter gets first, under a queue's ceiling or one user's in it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct KeptUnderCeiling {
    queue: Name,
    user: Option<Name>,
    dimension: Dimension,
}

impl Pass {
    #[cfg(test)]
    pub fn prune_nothing(&mut self) {
        self.progress.heads_read = usize::MAX;
    }

    #[cfg(test)]
    pub fn turns_taken(&self) -> usize {
        self.turns_taken
    }

    #[cfg(test)]
    pub fn pruning_tests(&self) -> usize {
        self.candidates.values().map(|candidates| candidates.turns.pruning_tests()).sum()
    }

    fn hand_mut(&mut self, queue: &Name, user: &Name) -> &mut Hand {
        let candidates = self.candidates.entry(queue.clone()).or_default();
        candidates.place = None;
        candidates.turns.hand_mut(user)
    }

    /// Takes back the pruning of heads that lie ahead, since its grounds have changed. A waiter that
    /// lacked nothing new before a grant may do so after it.
    fn undo_pruning(&mut self) {
        while let Some((queue, user)) = self.pruned.pop() {
            self.hand_mut(&queue, &user).read_again();
        }
    }

    fn consider(&mut self, Waiter { queue, user, ticket, request }: Waiter) {
        self.hand_mut(&queue, &user).add(ticket, request);
    }
}

impl Progress {
    /// Whether the charge has a resource in it that is kept for an earlier waiter.
    pub fn is_kept(&self, queues: &Queues, queue: &Name, user: &Name, charge: &Amounts) -> bool {
        self.kept.iter().any(|kept| {
            charge.get(&kept.dimension) > 0
                && kept.user.as_ref().is_none_or(|own| own == user)
                && queues.lineage(queue).any(|ancestor| ancestor.spec.name == kept.queue)
        })
    }
}

impl Scheduler {
    /// Has the next pass look at every waiter, after a user's change that may undo a reservation.
    pub fn reconsider(&mut self) {
        self.agenda.review_all();
    }

    /// When a pass is due even if nothing changes.
    pub fn next_pass(&self, now: Time) -> Option<Time> {
        if self.agenda.scope == Scope::AllAtOnce { Some(now) } else { self.agenda.evict_again_at }
    }

    /// Whether another job waits for room that it could get.
    pub fn has_rival(&self, job: JobId) -> bool {
        self.agenda.contenders.iter().any(|other| *other != job)
    }

    pub fn begin_pass(&mut self, now: Time) -> Pass {
        let mut pass = Pass {
            progress: Progress { now, heads_read: HEADS_READ, ..Progress::default() },
            ..Pass::default()
        };
        let agenda = &mut self.agenda;
        let may_evict_more = agenda.evict_again_at.is_some_and(|at| at <= now);
        if agenda.scope != Scope::Newcomers || self.cluster.has_gained || may_evict_more {
            *agenda = Agenda::default();
            for (name, queue) in &self.queues.0 {
                for user in queue.wait_queue.users() {
                    pass.hand_mut(name, user).unread = Unread::All;
                }
            }
        } else if !agenda.newcomers.is_empty() {
            for waiter in agenda.blocked.drain(..) {
                pass.consider(waiter);
            }
        }
        pass
    }

    /// The next thing to do; `None` once every waiter has been looked at.
    pub fn next_decision(&mut self, pass: &mut Pass) -> Option<Decision> {
        // The last decision may have changed any queue's share.
        for candidates in pass.candidates.values_mut() {
            candidates.place = None;
        }
        pass.undo_pruning();
        if let Some(granted) = pass.granted.take() {
            self.go_on(pass, Bound::Included(granted.ticket), granted);
        }
        for waiter in self.agenda.newcomers.drain(..) {
            pass.consider(waiter);
        }
        loop {
            let waiter = self.next_waiter(pass)?;
            #[cfg(test)]
            {
                pass.turns_taken += 1;
            }
            let blocked = self.agenda.blocked.len();
            if let Some(decision) = self.serve(pass, waiter) {
                return Some(decision);
            }
            if self.agenda.blocked.len() > blocked {
                pass.undo_pruning();
            }
        }
    }

    pub fn end_pass(&mut self, pass: Pass, end: PassEnd) {
        // A pass's own launches free nothing, but an eviction frees the spare room of a hold at
        // once.
        let has_work_left = end == PassEnd::CutShort || pass.progress.has_stopped_work;
        self.agenda.scope = if has_work_left { Scope::AllAtOnce } else { Scope::Newcomers };
        self.cluster.has_gained = false;
    }

    /// The first waiter of the user with the lowest share, in the queue with the lowest.
    fn next_waiter(&self, pass: &mut Pass) -> Option<Waiter> {
        let Pass { candidates, progress, pruned, .. } = pass;
        for (queue, Candidates { turns, place }) in candidates.iter_mut() {
            if place.is_some() {
                continue;
            }
            turns.rank(|hand| {
                if hand.must_read() {
                    if matches!(hand.unread, Unread::After(_)) {
                        pruned.push((queue.clone(), hand.user.clone()));
                    }
                    self.read_heads(progress, queue, hand);
                }
                self.user_share(queue, &hand.user, progress.now)
            });
            *place = turns.first().map(|(ticket, request)| {
                let rank = self.queues.rank(queue, &request.total, &self.cluster.capacity.total);
                (ticket.urgency, rank, ticket.due, ticket.job)
            });
        }
        let waiting = candidates.iter_mut().filter(|(_, candidates)| candidates.place.is_some());
        let (queue, first) = waiting.min_by(|(_, one), (_, other)| one.place.cmp(&other.place))?;
        first.place = None;
        let (user, ticket, request) = first.turns.take_first()?;
        Some(Waiter { queue: queue.clone(), user, ticket, request })
    }

    fn read_heads(&self, progress: &Progress, queue: &Name, hand: &mut Hand) {
        let user = hand.user.clone();
        let after = if let Unread::After(last) = hand.unread { Some(last) } else { None };
        let wait_queue = &self.queues.0[queue].wait_queue;
        let tests = Cell::new(hand.pruning_tests);
        let may_matter = |heads: &Bounds| {
            tests.set(tests.get() + 1);
            self.may_matter(progress, queue, &user, heads)
        };
        // The first heads are read before the pass knows anything that would rule them out.
        let prunes = after.is_some()
            && tests.get() < PRUNING_TESTS_PER_CLASS * wait_queue.class_count(&user);
        let filter = prunes.then_some(&may_matter as &dyn Fn(&Bounds) -> bool);
        let mut count = 0;
        let is_at_end = wait_queue.heads(&user, after.as_ref(), filter, |ticket, request| {
            hand.add(ticket, Arc::clone(request));
            hand.unread = Unread::After(ticket);
            count += 1;
            count < progress.heads_read
        });
        hand.pruning_tests = tests.get();
        if is_at_end {
            hand.unread = Unread::None;
        }
    }

    /// Gives a turn to the next of the waiter's class.
    fn go_on(&self, pass: &mut Pass, from: Bound<Ticket>, waiter: Waiter) {
        if let Some(ticket) = self.next_in_class(&waiter, from) {
            pass.consider(Waiter { ticket, ..waiter });
        }
    }

    fn next_in_class(&self, waiter: &Waiter, from: Bound<Ticket>) -> Option<Ticket> {
        self.queues.0.get(&waiter.queue)?.wait_queue.next(&waiter.user, &waiter.request, from)
    }

    /// The waiter's entry in its account, unless it has been given up since the pass took note of it.
    fn still_waiting(&self, waiter: &Waiter) -> Option<&Waiting> {
        let account = self.accounts.get(&waiter.ticket.job)?;
        let waiting = account.waiting_with(waiter.ticket)?;
        (account.terms.queue == waiter.queue && waiting.request == waiter.request)
            .then_some(waiting)
    }

    fn serve(&mut self, pass: &mut Pass, waiter: Waiter) -> Option<Decision> {
        let ticket = waiter.ticket;
        // Most waiters are passed over, so an account is looked up only where it must be.
        if self.agenda.leavers.contains(&ticket.job) && self.still_waiting(&waiter).is_none() {
            self.go_on(pass, Bound::Excluded(ticket), waiter);
            return None;
        }
        if ticket.urgency != Urgency::CleanUp
            && let Err(instead) = self.check_queue(&mut pass.progress, &waiter)
        {
            return instead;
        }
        if waiter.request.placer == Placer::External {
            pass.granted = Some(waiter);
            return Some(Decision::Admit { ticket });
        }
        let Some(layout) = Trial::new(&self.cluster, &self.cluster.free).lay_out(&waiter.request)
        else {
            return self.help(&mut pass.progress, &waiter);
        };
        let length = self.still_waiting(&waiter)?.length;
        let Some(layout) = self.around_reservations(&mut pass.progress, &waiter, length, layout)
        else {
            self.agenda.note_contender(ticket.job);
            pass.progress.turned_down += 1;
            if pass.progress.turned_down < BACKFILL_DEPTH {
                self.go_on(pass, Bound::Excluded(ticket), waiter);
            }
            return None;
        };
        pass.granted = Some(waiter);
        Some(match ticket.purpose {
            Purpose::Replica | Purpose::Gang => Decision::Place { ticket, layout },
            Purpose::Hold => Decision::Hold { ticket, layout },
        })
    }

    /// Fails if the waiter's queue does not let it start, with what to do for it instead.
    fn check_queue(
        &mut self,
        pass: &mut Progress,
        waiter: &Waiter,
    ) -> Result<(), Option<Decision>> {
        let Waiter { queue, user, ticket, request } = waiter;
        if self.queues.bars(queue, &request.total) {
            return Err(None);
        }
        let charge = request.charge();
        if pass.is_kept(&self.queues, queue, user, &charge) {
            self.agenda.note_contender(ticket.job);
            return Err(None);
        }
        let own = self.queues.user_ceiling(queue, user, &charge);
        let is_at_own = own.is_some();
        let Some((under, shortage)) = own.or_else(|| self.queues.ceiling(queue, &charge, false))
        else {
            return Ok(());
        };
        let is_external = request.placer == Placer::External;
        if !is_external
            && Trial::new(&self.cluster, &self.cluster.attainable).lay_out(request).is_none()
        {
            return Err(None);
        }
        pass.kept.insert(KeptUnderCeiling {
            queue: under.clone(),
            user: is_at_own.then(|| user.clone()),
            dimension: shortage.dimension,
        });
        self.agenda.note_contender(ticket.job);
        self.agenda.blocked.push(waiter.clone());
        // Evicting others would bring a user no further below their own ceiling.
        if is_at_own || is_external {
            return Err(None);
        }
        let units = self.victims_for(pass, waiter);
        Err(units.and_then(|units| pass.evict(*ticket, units)))
    }

    /// Reserves for a waiter that does not fit, unless an earlier one lacks the same.
    fn help(&mut self, pass: &mut Progress, waiter: &Waiter) -> Option<Decision> {
        let Waiter { queue, ticket, request, .. } = waiter;
        let free = &self.cluster.free.total;
        // A request that is short of no total lacks all of its resources on the right nodes.
        let is_scattered = free.covers(&request.total);
        let lacks = || {
            let lacked = request
                .total
                .iter()
                .filter(move |(dimension, needed)| is_scattered || free.get(dimension) < *needed);
            lacked.map(|(dimension, _)| dimension)
        };
        let has_claim =
            ticket.urgency != Urgency::Ordinary && self.still_waiting(waiter)?.has_claim;
        let is_first = has_claim
            || (pass.reservations.len() < WAITERS_HELPED
                && !lacks().any(|dimension| pass.reserved_for_lack_of.contains(dimension)));
        if is_first {
            let claimed = if has_claim { self.reserve_claimed(request) } else { None };
            let reservation = claimed.or_else(|| self.reserve(request, pass.now))?;
            pass.reservations
                .push(Reservation { is_overdue: ticket.due <= pass.now, ..reservation });
            pass.reserved_for_lack_of.extend(lacks().cloned());
            self.agenda.blocked.push(waiter.clone());
        }
        self.agenda.note_contender(ticket.job);
        // Within a queue, the first waiter evicts first.
        if pass.helped >= WAITERS_HELPED || (!is_first && pass.has_evicted_for.contains(queue)) {
            return None;
        }
        pass.helped += 1;
        let units = self.victims_for(pass, waiter)?;
        pass.has_evicted_for.insert(queue.clone());
        pass.evict(*ticket, units)
    }

    /// The work to evict for a waiter; `None` if no eviction that is allowed would help. There is
    /// none if what is stopping already is enough.
    fn victims_for(&mut self, pass: &Progress, waiter: &Waiter) -> Option<Vec<Unit>> {
        if !self.queues.allow_eviction() {
            return None;
        }
        match self.find_victims(waiter.ticket, &waiter.request, pass.now) {
            Eviction::Of(units) => Some(units),
            Eviction::NotUntil(at) => {
                self.agenda.evict_again_at = self.agenda.evict_again_at.into_iter().chain(at).min();
                None
            }
        }
    }

    /// A layout that delays no reservation: it ends before one begins, or uses only what that
    /// leaves spare.
    fn around_reservations(
        &self,
        pass: &mut Progress,
        Waiter { ticket, request, .. }: &Waiter,
        length: Length,
        layout: Layout,
    ) -> Option<Layout> {
        let now = pass.now;
        let snapshot = self.accounts[&ticket.job].terms.snapshot.as_deref();
        let is_outlasted = |reservation: &Reservation| reservation.is_outlasted(now, length);
        let mut trial = Trial::new(&self.cluster, &self.cluster.free);
        if !pass.reservations.iter().any(is_outlasted) {
            return self.lay_out_warm(snapshot, &trial, request).or(Some(layout));
        }
        for reservation in pass.reservations.iter().filter(|reservation| is_outlasted(reservation))
        {
            trial.keep_clear_of(reservation);
        }
        let layout =
            self.lay_out_warm(snapshot, &trial, request).or_else(|| trial.lay_out(request))?;
        for reservation in
            pass.reservations.iter_mut().filter(|reservation| is_outlasted(reservation))
        {
            reservation.lend(&layout);
        }
        Some(layout)
    }
}

impl Progress {
    fn evict(&mut self, ticket: Ticket, units: Vec<Unit>) -> Option<Decision> {
        self.has_stopped_work |= !units.is_empty();
        (!units.is_empty()).then_some(Decision::Evict { ticket, units })
    }
}
