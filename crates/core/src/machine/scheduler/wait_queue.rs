//! Who waits in one queue, in order.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
    sync::Arc,
};

use ganger_spec::{JobId, Span, TaskIx};

use super::request::Request;
use crate::Time;

/// A place in a wait queue. The fields are compared in order, and the lowest ticket goes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket {
    pub urgency: Urgency,
    pub priority: Reverse<i32>,
    /// The job's dominant share of the cluster.
    pub share: u64,
    /// The time since which the job waits, plus its handicap.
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
pub(super) enum Urgency {
    /// A `finally` task has a deadline to meet.
    CleanUp,
    /// Work has been evicted for it, or the rest of its gang runs and is held up.
    Claim,
    Ordinary,
}

/// What a ticket is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Purpose {
    Replica,
    Gang,
    Hold,
}

/// The tickets of one queue. Waiters with equal requests form a class: if its head does not fit,
/// none behind it does, so a pass looks at classes rather than at waiters.
#[derive(Debug, Default)]
pub(super) struct WaitQueue(BTreeMap<Arc<Request>, BTreeSet<Ticket>>);

impl WaitQueue {
    /// Returns the class's own copy of the request, so that its members share one.
    pub fn join(&mut self, request: Arc<Request>, ticket: Ticket) -> Arc<Request> {
        let class = self.0.entry(request);
        let request = Arc::clone(class.key());
        class.or_default().insert(ticket);
        request
    }

    pub fn leave(&mut self, request: &Request, ticket: &Ticket) {
        if self.0.get_mut(request).is_some_and(|class| class.remove(ticket) && class.is_empty()) {
            self.0.remove(request);
        }
    }

    pub fn heads(&self) -> impl Iterator<Item = (Ticket, &Arc<Request>)> {
        self.0.iter().filter_map(|(request, class)| Some((*class.first()?, request)))
    }

    /// The first of the class from this place on.
    pub fn next(&self, request: &Request, from: Bound<Ticket>) -> Option<Ticket> {
        self.0.get(request)?.range((from, Bound::Unbounded)).next().copied()
    }

    /// Other jobs' tickets that come first.
    pub fn before(&self, ticket: Ticket) -> impl Iterator<Item = (&Ticket, &Arc<Request>)> {
        let earlier = self.0.iter().flat_map(move |(request, class)| {
            class.range(..ticket).map(move |other| (other, request))
        });
        earlier.filter(move |(other, _)| other.job != ticket.job)
    }

    pub fn len(&self) -> usize {
        self.0.values().map(BTreeSet::len).sum()
    }
}
