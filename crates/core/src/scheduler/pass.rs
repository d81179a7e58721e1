//! One scheduling pass.

use std::{cell::Cell, collections::BTreeSet, ops::Bound, sync::Arc};

use ganger_spec::JobId;
use rustc_hash::FxHashMap;

use super::{
    Scheduler,
    agenda::{Agenda, Waiter},
    demand::{Length, Waiting},
    eviction::{Eviction, Unit},
    ids::{QueueId, Tenant, UserId},
    layout::{Layout, Trial},
    pruning::Bounds,
    queues::{Queues, Rank},
    request::{Placer, Request, RequestId},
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

/// A pass that is under way.
#[derive(Default)]
pub(crate) struct Pass {
    /// Who has yet to be looked at, by queue.
    candidates: FxHashMap<QueueId, Candidates>,
    /// The waiter that was granted last. Its class goes on once that has been carried out.
    granted: Option<Waiter>,
    /// The owner of each hand from which heads may have been pruned.
    pruned: Vec<Tenant>,
    /// Requests for one replica that fit nowhere. That stays so until room appears.
    unfit: FxHashMap<RequestId, Arc<Request>>,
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
    pub has_evicted_for: BTreeSet<QueueId>,
    has_stopped_work: bool,
}

/// A resource that an earlier waiter gets first, under a queue's ceiling or one user's in it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct KeptUnderCeiling {
    queue: QueueId,
    user: Option<UserId>,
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

    fn hand_mut(&mut self, Tenant { queue, user }: Tenant) -> &mut Hand {
        let candidates = self.candidates.entry(queue).or_default();
        candidates.place = None;
        candidates.turns.hand_mut(user)
    }

    /// Takes back the pruning of heads that lie ahead, since its grounds have changed. A waiter that
    /// lacked nothing new before a grant may do so after it.
    fn undo_pruning(&mut self) {
        while let Some(tenant) = self.pruned.pop() {
            self.hand_mut(tenant).read_again();
        }
    }

    fn consider(&mut self, Waiter { tenant, ticket, request }: Waiter) {
        self.hand_mut(tenant).add(ticket, request);
    }
}

impl Progress {
    /// Whether the charge has a resource in it that is kept for an earlier waiter.
    pub fn is_kept(&self, queues: &Queues, tenant: Tenant, charge: &Amounts) -> bool {
        self.kept.iter().any(|kept| {
            charge.get(&kept.dimension) > 0
                && kept.user.is_none_or(|user| user == tenant.user)
                && queues.is_within(tenant.queue, kept.queue)
        })
    }
}

impl Scheduler {
    pub fn begin_pass(&mut self, now: Time) -> Pass {
        let mut pass = Pass {
            progress: Progress { now, heads_read: HEADS_READ, ..Progress::default() },
            ..Pass::default()
        };
        let agenda = &mut self.agenda;
        if agenda.calls_for_all(now) || self.cluster.has_gained {
            *agenda = Agenda::default();
            for queue in self.queues.all() {
                for user in queue.wait_queue.users() {
                    pass.hand_mut(Tenant { queue: queue.id, user }).unread = Unread::All;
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
        if std::mem::take(&mut self.cluster.has_gained) {
            pass.unfit.clear();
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
        self.agenda.close(has_work_left);
        self.cluster.has_gained = false;
    }

    /// The first waiter of the user with the lowest share, in the queue with the lowest.
    fn next_waiter(&self, pass: &mut Pass) -> Option<Waiter> {
        let Pass { candidates, progress, pruned, .. } = pass;
        for (&queue, Candidates { turns, place }) in candidates.iter_mut() {
            if place.is_some() {
                continue;
            }
            turns.rank(|hand| {
                let tenant = Tenant { queue, user: hand.user };
                if hand.must_read() {
                    if matches!(hand.unread, Unread::After(_)) {
                        pruned.push(tenant);
                    }
                    self.read_heads(progress, tenant, hand);
                }
                self.user_share(tenant, progress.now)
            });
            *place = turns.first().map(|(ticket, request)| {
                let rank = self.queues.rank(queue, &request.total, &self.cluster.capacity.total);
                (ticket.urgency, rank, ticket.due, ticket.job)
            });
        }
        let waiting = candidates.iter_mut().filter(|(_, candidates)| candidates.place.is_some());
        let (&queue, first) = waiting.min_by(|(_, one), (_, other)| one.place.cmp(&other.place))?;
        first.place = None;
        let (user, ticket, request) = first.turns.take_first()?;
        Some(Waiter { tenant: Tenant { queue, user }, ticket, request })
    }

    fn read_heads(&self, progress: &Progress, tenant: Tenant, hand: &mut Hand) {
        let Tenant { queue, user } = tenant;
        let after = if let Unread::After(last) = hand.unread { Some(last) } else { None };
        let wait_queue = &self.queues[queue].wait_queue;
        let tests = Cell::new(hand.pruning_tests);
        let may_matter = |heads: &Bounds| {
            tests.set(tests.get() + 1);
            self.may_matter(progress, tenant, heads)
        };
        // The first heads are read before the pass knows anything that would rule them out.
        let prunes =
            after.is_some() && tests.get() < PRUNING_TESTS_PER_CLASS * wait_queue.class_count(user);
        let filter = prunes.then_some(&may_matter as &dyn Fn(&Bounds) -> bool);
        let mut count = 0;
        let is_at_end = wait_queue.heads(user, after.as_ref(), filter, |ticket, request| {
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
        let Tenant { queue, user } = waiter.tenant;
        self.queues.get(queue)?.wait_queue.next(user, &waiter.request, from)
    }

    /// The waiter's entry in its account, unless it has been given up since the pass took note of it.
    fn still_waiting(&self, waiter: &Waiter) -> Option<&Waiting> {
        let account = self.accounts.get(&waiter.ticket.job)?;
        let waiting = account.waiting_with(waiter.ticket)?;
        (account.tenant == waiter.tenant && waiting.request == waiter.request).then_some(waiting)
    }

    fn serve(&mut self, pass: &mut Pass, waiter: Waiter) -> Option<Decision> {
        let ticket = waiter.ticket;
        // Most waiters are passed over, so an account is looked up only where it must be.
        if self.agenda.has_left(ticket.job) && self.still_waiting(&waiter).is_none() {
            self.go_on(pass, Bound::Excluded(ticket), waiter);
            return None;
        }
        if ticket.urgency != Urgency::CleanUp
            && self.queues.has_limits(waiter.tenant.queue)
            && let Err(instead) = self.check_queue(&mut pass.progress, &waiter)
        {
            return instead;
        }
        if waiter.request.placer == Placer::External {
            pass.granted = Some(waiter);
            return Some(Decision::Admit { ticket });
        }
        let Some(layout) = self.lay_out_now(pass, &waiter.request) else {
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

    fn lay_out_now(&self, pass: &mut Pass, request: &Arc<Request>) -> Option<Layout> {
        let id = RequestId::of(request);
        if pass.unfit.contains_key(&id) {
            return None;
        }
        let layout = Trial::new(&self.cluster, &self.cluster.free).lay_out(request);
        // Several replicas are laid out greedily, and so may come to fit in less room.
        if layout.is_none() && request.sole_replica().is_some() && request.credit.0.is_empty() {
            pass.unfit.insert(id, Arc::clone(request));
        }
        layout
    }

    /// Fails if the waiter's queue does not let it start, with what to do for it instead.
    fn check_queue(
        &mut self,
        pass: &mut Progress,
        waiter: &Waiter,
    ) -> Result<(), Option<Decision>> {
        let Waiter { tenant, ticket, ref request } = *waiter;
        if self.queues.bars(tenant.queue, &request.total) {
            return Err(None);
        }
        let charge = request.charge();
        if pass.is_kept(&self.queues, tenant, &charge) {
            self.agenda.note_contender(ticket.job);
            return Err(None);
        }
        let own = self.queues.user_ceiling(tenant, &charge);
        let is_at_own = own.is_some();
        let Some((under, shortage)) = own.or_else(|| self.queues.ceiling(tenant.queue, &charge))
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
            queue: under.id,
            user: is_at_own.then_some(tenant.user),
            dimension: shortage.dimension,
        });
        self.agenda.note_contender(ticket.job);
        self.agenda.blocked.push(waiter.clone());
        // Evicting others would bring a user no further below their own ceiling.
        if is_at_own || is_external {
            return Err(None);
        }
        let units = self.victims_for(pass, waiter);
        Err(units.and_then(|units| pass.evict(ticket, units)))
    }

    /// Reserves for a waiter that does not fit, unless an earlier one lacks the same.
    fn help(&mut self, pass: &mut Progress, waiter: &Waiter) -> Option<Decision> {
        let Waiter { tenant: Tenant { queue, .. }, ticket, request } = waiter;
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
        pass.has_evicted_for.insert(*queue);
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
                self.agenda.evict_again_by(at);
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
        let snapshot = self.accounts[&ticket.job].snapshot.as_deref();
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
