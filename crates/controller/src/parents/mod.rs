//! The services and stored jobs that the controller holds, and which of them need attention.

mod storage;

use std::collections::{BTreeMap, BTreeSet};

use ganger_core::Time;
use ganger_services::{
    Identity,
    service::{Call, ReplacementLimiter, Service},
    template::Template,
};
use ganger_spec::{JobId, JobRef, Name};

use self::storage::Saved;

/// Something that stays until it is removed, and makes jobs.
pub enum Parent {
    Service(Service),
    Template(Template),
}

/// All parents. Each is in memory from its creation to its removal.
///
/// A parent can be changed only through [`Self::edit`], which marks it to be reconciled in the next
/// step and saved by the next commit. Parents that nothing has happened to cost a step nothing.
#[derive(Default)]
pub struct Parents {
    entries: BTreeMap<JobId, Entry>,
    /// The ids by namespace and name.
    names: BTreeMap<(Name, Name), JobId>,
    /// The parents to reconcile in the next step.
    stale: BTreeSet<JobId>,
    deadlines: BTreeSet<(Time, JobId)>,
    unsaved: BTreeSet<JobId>,
    limiter: ReplacementLimiter,
    /// The calls to balancers that the next commit lets out.
    calls: Vec<Call>,
}

struct Entry {
    parent: Parent,
    deadline: Option<Time>,
    saved: Saved,
    /// Whether this is a stored job that was removed, and that the next commit deletes. A service
    /// keeps that in its own record, since it must stop its instances first.
    is_removed: bool,
}

impl Parent {
    pub fn identity(&self) -> &Identity {
        match self {
            Self::Service(service) => &service.record.identity,
            Self::Template(template) => &template.record.identity,
        }
    }
}

impl Parents {
    pub fn create(&mut self, parent: Parent) {
        self.insert(parent, Saved::default());
    }

    fn insert(&mut self, parent: Parent, saved: Saved) {
        let Identity { id, name, namespace, .. } = parent.identity().clone();
        self.names.insert((namespace, name), id);
        self.stale.insert(id);
        self.entries.insert(id, Entry { parent, deadline: None, saved, is_removed: false });
    }

    /// A parent by its id, even if its removal is about to be committed.
    pub fn get(&self, id: JobId) -> Option<&Parent> {
        Some(&self.entries.get(&id)?.parent)
    }

    /// The parent that a user means.
    pub fn find(&self, namespace: &Name, what: &JobRef) -> Option<&Parent> {
        let id = match what.id() {
            Some(id) => id,
            None => *self.names.get(&(namespace.clone(), what.name().clone()))?,
        };
        Some(&self.entries.get(&id).filter(|entry| !entry.is_removed)?.parent)
    }

    pub fn ids(&self) -> impl ExactSizeIterator<Item = JobId> {
        self.entries.keys().copied()
    }

    /// Lends a parent to be changed, with the limiter that all services share.
    pub fn edit(&mut self, id: JobId) -> Option<(&mut Parent, &mut ReplacementLimiter)> {
        let entry = self.entries.get_mut(&id).filter(|entry| !entry.is_removed)?;
        self.stale.insert(id);
        self.unsaved.insert(id);
        Some((&mut entry.parent, &mut self.limiter))
    }

    /// Hides a stored job, which has just been edited, until the next commit deletes it.
    pub fn remove_template(&mut self, id: JobId) {
        if let Some(entry @ Entry { parent: Parent::Template(_), .. }) = self.entries.get_mut(&id) {
            entry.is_removed = true;
        }
    }

    pub fn next_deadline(&self) -> Option<Time> {
        if !self.stale.is_empty() {
            return Some(Time(0));
        }
        self.deadlines.first().map(|(deadline, _)| *deadline)
    }

    pub fn deadline_count(&self) -> usize {
        self.deadlines.len()
    }

    /// Marks parents to be reconciled after a change that concerns none of their jobs in
    /// particular.
    pub fn mark_stale(&mut self, is_affected: impl Fn(&Parent) -> bool) {
        for (id, entry) in &self.entries {
            if is_affected(&entry.parent) {
                self.stale.insert(*id);
            }
        }
    }

    /// Marks the parents whose deadlines have come to be reconciled.
    pub fn mark_due(&mut self, now: Time) {
        let due = self.deadlines.range(..=(now, JobId(u64::MAX)));
        self.stale.extend(due.map(|(_, id)| *id));
    }

    pub fn pop_stale(&mut self) -> Option<JobId> {
        self.stale.pop_first()
    }

    /// Notes that a parent needs nothing more until `deadline`, or until something changes.
    pub fn mark_reconciled(&mut self, id: JobId, deadline: Option<Time>) {
        self.stale.remove(&id);
        let Some(entry) = self.entries.get_mut(&id) else { return };
        if let Some(old) = std::mem::replace(&mut entry.deadline, deadline) {
            self.deadlines.remove(&(old, id));
        }
        if let Some(deadline) = deadline {
            self.deadlines.insert((deadline, id));
        }
    }

    pub fn queue_call(&mut self, call: Call) {
        self.calls.push(call);
    }

    pub fn take_calls(&mut self) -> Vec<Call> {
        std::mem::take(&mut self.calls)
    }
}
