//! Deadlines. Each owner has at most one, derived from its state, so none can be left behind.

use std::collections::BTreeSet;

use ganger_spec::{JobId, Name};
use rustc_hash::FxHashMap;

use crate::{
    AllocationId, Time,
    invariant::{Checked, same},
};

/// What a deadline belongs to.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Owner {
    Node(Name),
    Allocation(AllocationId),
    Job(JobId),
}

#[derive(Debug, Default)]
pub(crate) struct Timers {
    by_time: BTreeSet<(Time, Owner)>,
    by_owner: FxHashMap<Owner, Time>,
}

impl Timers {
    pub fn set(&mut self, owner: Owner, deadline: Option<Time>) {
        if let Some(old) = self.by_owner.remove(&owner) {
            self.by_time.remove(&(old, owner.clone()));
        }
        if let Some(deadline) = deadline {
            self.by_owner.insert(owner.clone(), deadline);
            self.by_time.insert((deadline, owner));
        }
    }

    pub fn next(&self) -> Option<Time> {
        self.by_time.first().map(|(deadline, _)| *deadline)
    }

    pub fn pop_due(&mut self, now: Time) -> Option<Owner> {
        let (_, owner) = self.by_time.first().filter(|(deadline, _)| *deadline <= now)?.clone();
        self.set(owner.clone(), None);
        Some(owner)
    }

    pub fn get(&self, owner: &Owner) -> Option<Time> {
        self.by_owner.get(owner).copied()
    }

    pub fn owners(&self) -> impl Iterator<Item = &Owner> {
        self.by_owner.keys()
    }

    pub fn check_invariants(&self) -> Checked {
        let by_time = self.by_owner.iter().map(|(owner, deadline)| (*deadline, owner.clone()));
        same("the timers in order", &self.by_time, &by_time.collect())
    }

    pub fn len(&self) -> usize {
        self.by_owner.len()
    }
}
