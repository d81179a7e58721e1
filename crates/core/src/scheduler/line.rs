//! Who waits for room, in order. Waiters with the same request form a class, and a pass looks
//! only at the head of each: if that one does not fit, none behind it does.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
};

use ganger_spec::{JobId, TaskIx};

use crate::Amounts;

/// A place in line; the lowest goes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket {
    /// Zero for `finally` tasks, which have a deadline to meet; otherwise the order of arrival.
    pub arrival: u64,
    pub job: JobId,
    pub task: TaskIx,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Request {
    Replica(Amounts),
    /// Holds of one size can differ in how they divide, so each is a class of its own.
    Hold(Amounts, JobId),
}

impl Request {
    pub fn amounts(&self) -> &Amounts {
        match self {
            Self::Replica(amounts) | Self::Hold(amounts, _) => amounts,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Line {
    classes: BTreeMap<Request, BTreeSet<Ticket>>,
    heads: BTreeMap<Ticket, Request>,
}

impl Line {
    pub(super) fn set(&mut self, request: &Request, ticket: Ticket, waiting: bool) {
        let class = self.classes.entry(request.clone()).or_default();
        if let Some(head) = class.first() {
            self.heads.remove(head);
        }
        if waiting {
            class.insert(ticket)
        } else {
            class.remove(&ticket)
        };
        match class.first() {
            Some(head) => drop(self.heads.insert(*head, request.clone())),
            None => drop(self.classes.remove(request)),
        }
    }

    /// The heads of the classes, in order, from the one behind `after`.
    pub(super) fn heads(&self, after: Option<Ticket>) -> impl Iterator<Item = (&Ticket, &Request)> {
        self.heads.range((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded))
    }

    pub fn len(&self) -> usize {
        self.classes.values().map(BTreeSet::len).sum()
    }
}
