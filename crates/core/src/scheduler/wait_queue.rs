//! Who waits in one queue, in order.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, hash_map::Entry},
    ops::Bound,
    sync::Arc,
};

use ganger_spec::{JobId, Span, TaskIx};
use rustc_hash::FxHashMap;

use super::{
    demand::{Length, Waiting},
    ids::UserId,
    pruning::{Bounds, Head},
    request::{Request, RequestId},
    summary_tree::{Filter, Summarize, SummaryTree},
};
use crate::{
    Time,
    collections::SmallSet,
    invariant::{Checked, same},
};

/// A place in a wait queue. The fields are compared in order, and the lowest ticket goes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket {
    pub urgency: Urgency,
    pub priority: Reverse<i32>,
    /// The job's dominant share of the cluster.
    pub share: u64,
    /// The time since which the job waits, plus its order delay.
    pub due: Time,
    pub job: JobId,
    /// The expected length of the longest path that begins with the task.
    pub path: Reverse<Span>,
    pub task: TaskIx,
    pub purpose: Purpose,
}

/// How soon a ticket must be served, most urgent first. All but the last go ahead of any queue's
/// share.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Urgency {
    /// A `finally` task has a deadline to meet.
    CleanUp,
    /// Work has been evicted for it, or the rest of its gang runs and is held up.
    Claim,
    Ordinary,
}

/// What a ticket is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Purpose {
    Replica,
    Gang,
    Hold,
}

/// What a ticket adds to the wait of those behind it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Weight {
    pub expected: Option<Span>,
    pub share: u64,
    pub repeats: u32,
    pub is_first_of_job: bool,
}

impl Weight {
    pub const NONE: Self =
        Self { expected: Some(Span::ZERO), share: 0, repeats: 0, is_first_of_job: false };
}

/// The sum of some tickets' weights. Work is a share of the cluster times microseconds.
#[derive(Debug, Clone, Default)]
pub(super) struct Backlog {
    pub jobs: usize,
    pub has_unknown_work: bool,
    /// The work if each ticket is served once, and if each is served until its job has enough.
    once: u128,
    in_full: u128,
}

impl Summarize for Weight {
    type Summary = Backlog;

    fn summary(&self) -> Backlog {
        let once =
            u128::from(self.expected.unwrap_or_default().as_micros()) * u128::from(self.share);
        Backlog {
            jobs: self.is_first_of_job.into(),
            has_unknown_work: self.expected.is_none(),
            once,
            in_full: once.saturating_mul(self.repeats.into()),
        }
    }

    fn merge(sum: &mut Backlog, other: &Backlog) {
        sum.jobs += other.jobs;
        sum.has_unknown_work |= other.has_unknown_work;
        sum.once = sum.once.saturating_add(other.once);
        sum.in_full = sum.in_full.saturating_add(other.in_full);
    }
}

/// The tickets of one queue.
///
/// A user's waiters with equal requests form a class. If its head does not fit, none behind it
/// does, so a pass looks at heads rather than at waiters.
#[derive(Debug, Default)]
pub(super) struct WaitQueue {
    users: FxHashMap<UserId, Classes>,
    /// Every ticket, for telling how much is ahead of one.
    line: SummaryTree<Ticket, Weight>,
}

/// One user's classes, by request and by the ticket of each one's head.
#[derive(Debug, Default)]
struct Classes {
    by_request: FxHashMap<RequestId, Class>,
    heads: SummaryTree<Ticket, Head>,
}

#[derive(Debug, Default)]
struct Class {
    tickets: SmallSet<Ticket>,
    /// No member has been shorter than this since the class was formed.
    shortest: Length,
}

impl WaitQueue {
    /// Adds a ticket, or renews its estimates.
    pub fn join(&mut self, user: UserId, waiting: &Waiting) {
        let ticket = waiting.ticket;
        self.line.insert(ticket, waiting.weight);
        let Classes { by_request, heads } = self.users.entry(user).or_default();
        let class = by_request.entry(RequestId::of(&waiting.request)).or_default();

        let old_head = class.tickets.first();
        let head = old_head.map_or(ticket, |old| old.min(ticket));
        let shortest = class.shortest.shorter(waiting.length);
        class.tickets.insert(ticket);
        if old_head != Some(head) || shortest != class.shortest {
            class.shortest = shortest;
            if let Some(old_head) = old_head {
                heads.remove(&old_head);
            }
            heads.insert(head, Head::new(head, &waiting.request, shortest));
        }
    }

    pub fn leave(&mut self, user: UserId, Waiting { ticket, request, .. }: &Waiting) {
        self.line.remove(ticket);
        let Classes { by_request, heads } = self.users.get_mut(&user).expect("a waiter's user");
        let Entry::Occupied(mut entry) = by_request.entry(RequestId::of(request)) else {
            unreachable!("a waiter has a class")
        };
        let class = entry.get_mut();
        let was_head = class.tickets.first() == Some(*ticket);
        class.tickets.remove(ticket);
        if was_head {
            heads.remove(ticket);
            match class.tickets.first() {
                Some(next) => heads.insert(next, Head::new(next, request, class.shortest)),
                None => drop(entry.remove()),
            }
        }
        if by_request.is_empty() {
            self.users.remove(&user);
        }
    }

    pub fn users(&self) -> impl Iterator<Item = UserId> {
        self.users.keys().copied()
    }

    pub fn class_count(&self, user: UserId) -> usize {
        self.users.get(&user).map_or(0, |classes| classes.by_request.len())
    }

    /// Offers `take` the heads of the user's classes after `after`, until it returns false. Those
    /// that `may_matter` turns down are left out. Returns whether it came to the end.
    pub fn heads(
        &self,
        user: UserId,
        after: Option<&Ticket>,
        may_matter: Option<Filter<Bounds>>,
        mut take: impl FnMut(Ticket, &Arc<Request>) -> bool,
    ) -> bool {
        let Some(classes) = self.users.get(&user) else { return true };
        classes.heads.search(after, may_matter, &mut |ticket, head| {
            may_matter.is_some_and(|may_matter| !may_matter(&head.summary()))
                || take(*ticket, &head.request)
        })
    }

    /// The first of the class from this place on.
    pub fn next(
        &self,
        user: UserId,
        request: &Arc<Request>,
        from: Bound<Ticket>,
    ) -> Option<Ticket> {
        let class = self.users.get(&user)?.by_request.get(&RequestId::of(request))?;
        class.tickets.first_from(from)
    }

    pub fn before(&self, ticket: Ticket) -> Backlog {
        self.line.sum_while(&|other| *other < ticket).unwrap_or_default()
    }

    /// The work that is served before the ticket. An array of another priority goes first in full,
    /// while between equals an array yields after each replica.
    pub fn work_before(&self, ticket: Ticket) -> u128 {
        let mut work = self.before(ticket).in_full;
        for urgency in [Urgency::CleanUp, Urgency::Claim, Urgency::Ordinary] {
            let equals = (urgency, ticket.priority);
            let repeated = |is_within: &dyn Fn(&Ticket) -> bool| {
                let sum = self.line.sum_while(&|other| *other < ticket && is_within(other));
                sum.map_or(0, |sum| sum.in_full.saturating_sub(sum.once))
            };
            let up_to_equals = repeated(&|other| (other.urgency, other.priority) < equals);
            let with_equals = repeated(&|other| (other.urgency, other.priority) <= equals);
            work = work.saturating_sub(with_equals.saturating_sub(up_to_equals));
        }
        work
    }

    pub fn len(&self) -> usize {
        let classes = self.users.values().flat_map(|classes| classes.by_request.values());
        classes.map(|class| class.tickets.len()).sum()
    }

    /// `all` has the waiters that the queue should have, each with its user.
    pub fn check_invariants(&self, all: &[(UserId, &Waiting)]) -> Checked {
        let mut line = BTreeMap::new();
        let mut classes = BTreeMap::<_, BTreeMap<_, _>>::new();
        for &(user, waiting) in all {
            line.insert(waiting.ticket, waiting.weight);
            let class = classes.entry((user, RequestId::of(&waiting.request))).or_default();
            class.insert(waiting.ticket, waiting);
        }
        same("its line", self.line.entries(), line.into_iter().collect())?;

        for (&user, kept) in &self.users {
            let mut heads = BTreeMap::new();
            for (&request, class) in &kept.by_request {
                let members = classes.remove(&(user, request)).ok_or("a class is empty")?;
                same("a class", Vec::from_iter(class.tickets.iter()), members.keys().collect())?;
                let lengths = members.values().map(|member| member.length);
                let shortest = lengths.fold(class.shortest, Length::shorter);
                same("a class's shortest member", class.shortest, shortest)?;
                let (&first, head) = members.first_key_value().expect("a class has a member");
                heads.insert(first, Head::new(first, &head.request, class.shortest));
            }
            same("its heads", kept.heads.entries(), heads.into_iter().collect())?;
        }
        same("a class that is missing", classes.keys().next(), None)
    }
}
