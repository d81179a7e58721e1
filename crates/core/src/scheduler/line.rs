//! Who waits in one queue, in order. Waiters with the same ask form a class: if its head does
//! not fit, none behind it does.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
    sync::Arc,
};

use ganger_spec::{JobId, Span, TaskIx};

use super::ask::Ask;
use crate::Time;

/// A place in line; the lowest goes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket {
    pub urgency: Urgency,
    pub priority: Reverse<i32>,
    /// The job's dominant share of the cluster.
    pub share: u64,
    /// Since when it waits, plus its handicap.
    pub due: Time,
    pub job: JobId,
    /// The expected length of the longest path that begins with the task.
    pub path: Reverse<Span>,
    pub task: TaskIx,
    pub purpose: Purpose,
}

/// All but the last go ahead of every queue's standing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Urgency {
    /// A `finally` task has a deadline to meet.
    CleanUp,
    /// Work has been evicted for it, or the rest of its gang runs and is held up.
    Claim,
    Ordinary,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Purpose {
    Replica,
    Gang,
    Hold,
}

#[derive(Debug, Default)]
pub(super) struct Line(BTreeMap<Arc<Ask>, BTreeSet<Ticket>>);

impl Line {
    /// Returns the class's own copy of the ask, so that its members share one.
    pub fn join(&mut self, ask: Arc<Ask>, ticket: Ticket) -> Arc<Ask> {
        let class = self.0.entry(ask);
        let ask = Arc::clone(class.key());
        class.or_default().insert(ticket);
        ask
    }

    pub fn leave(&mut self, ask: &Ask, ticket: &Ticket) {
        if self.0.get_mut(ask).is_some_and(|class| class.remove(ticket) && class.is_empty()) {
            self.0.remove(ask);
        }
    }

    pub fn heads(&self) -> impl Iterator<Item = (Ticket, &Arc<Ask>)> {
        self.0.iter().filter_map(|(ask, class)| Some((*class.first()?, ask)))
    }

    /// The first of the class from this place on.
    pub fn next(&self, ask: &Ask, from: Bound<Ticket>) -> Option<Ticket> {
        self.0.get(ask)?.range((from, Bound::Unbounded)).next().copied()
    }

    /// Other jobs' tickets that come first.
    pub fn before(&self, ticket: Ticket) -> impl Iterator<Item = (&Ticket, &Arc<Ask>)> {
        let earlier = self
            .0
            .iter()
            .flat_map(move |(ask, class)| class.range(..ticket).map(move |it| (it, ask)));
        earlier.filter(move |(other, _)| other.job != ticket.job)
    }

    pub fn len(&self) -> usize {
        self.0.values().map(BTreeSet::len).sum()
    }
}
