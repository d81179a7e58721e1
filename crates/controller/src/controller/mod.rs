//! The controller: inputs gather in the core, one commit stores what they caused, and only a commit
//! that has succeeded lets effects and replies out.

mod commit;
mod reconcile;

use std::collections::BTreeMap;

pub use commit::Committed;
use ganger_api::RestrictedAction;
use ganger_core::{ClockChange, Core, JobRecord, Report, Time};
use ganger_spec::{JobId, Name};
use ganger_store::{Revision, Store, StoreError};
use tracing::{debug, debug_span};

use crate::{
    gc::GarbageCollector,
    keys,
    parents::{Parent, Parents},
    schema::TokenRecord,
    storage::{self, Pieces, Writes, indexes, load, read},
    webhooks::Webhooks,
};

/// The live state of all jobs and parents, kept in step with a store.
///
/// The caller drives it in *steps*. It hands over requests and the engine's reports, which change
/// only memory, and then calls [`commit`](Self::commit). That lets the core and the parents react,
/// stores all that has changed atomically, and returns what may now be done. No request may be
/// acknowledged before then. With no input, the next step is due at
/// [`next_deadline`](Self::next_deadline).
///
/// If a commit fails, memory is ahead of the store, and the caller must [`recover`](Self::recover).
/// That is the same path as after a crash, and there is no other.
pub struct Controller<S> {
    pub(crate) store: S,
    pub(crate) core: Core,
    /// The store's revision after our last batch, which fences the next.
    revision: Revision,
    /// The writes for the next commit that do not come from the core, such as index entries.
    pub(crate) writes: Writes,
    /// Idempotency keys that are not yet in the store, with their jobs.
    pub(crate) requested: Vec<(Vec<u8>, JobId)>,
    /// The records of finished jobs that have been changed, and are not yet in the store.
    pub(crate) rewritten: BTreeMap<JobId, JobRecord>,
    pub(crate) gc: GarbageCollector,
    /// What the environments of live jobs are made of.
    pub(crate) pieces: Pieces,
    pub(crate) tokens: BTreeMap<Name, TokenRecord>,
    pub(crate) parents: Parents,
    pub(crate) webhooks: Webhooks,
    /// The actions that an admin has disabled, each with its message.
    pub(crate) disabled: BTreeMap<RestrictedAction, String>,
}

impl<S: Store> Controller<S> {
    /// Restores a controller from a store. A store of an older schema is migrated first, and one of
    /// a newer schema is refused.
    pub fn open(mut store: S, now: Time) -> Result<Self, StoreError> {
        storage::migrate(&mut store)?;
        let mut controller = Self {
            store,
            core: Core::default(),
            revision: Revision::default(),
            writes: Writes::default(),
            requested: Vec::new(),
            rewritten: BTreeMap::new(),
            gc: GarbageCollector::default(),
            pieces: Pieces::default(),
            tokens: BTreeMap::new(),
            parents: Parents::default(),
            webhooks: Webhooks::default(),
            disabled: BTreeMap::new(),
        };
        controller.recover(now)?;
        Ok(controller)
    }

    /// Forgets all that is not stored. After a failed commit this must succeed before anything else
    /// is called.
    pub fn recover(&mut self, now: Time) -> Result<(), StoreError> {
        let _span = debug_span!("recovery").entered();
        debug!("reading the live state");
        self.revision = self.store.revision()?;
        self.core = Core::restore(now, load::live_state(&self.store, &mut self.pieces)?);
        self.gc = GarbageCollector::restore(&self.store)?;
        self.tokens = load::tokens(&self.store)?;
        self.parents = Parents::restore(&self.store)?;
        self.webhooks = Webhooks::restore(&self.store)?;
        self.disabled = read::get(&self.store, keys::disabled_actions())?.unwrap_or_default();
        self.writes = Writes::default();
        self.requested.clear();
        self.rewritten.clear();
        debug!(
            revision = self.revision.0,
            jobs = self.core.job_count(),
            parents = self.parents.ids().len(),
            "recovered"
        );
        Ok(())
    }

    pub fn core(&self) -> &Core {
        &self.core
    }

    pub fn store(&mut self) -> &mut S {
        &mut self.store
    }

    pub fn into_store(self) -> S {
        self.store
    }

    /// Runs a request so that the events that it causes name `actor`.
    pub fn on_behalf_of<T>(&mut self, actor: Name, request: impl FnOnce(&mut Self) -> T) -> T {
        self.core.set_actor(Some(actor));
        let outcome = request(self);
        self.core.set_actor(None);
        outcome
    }

    /// Takes a report from the engine.
    pub fn report(&mut self, now: Time, report: Report) {
        if matches!(report, Report::Node(_) | Report::NodeRemoved(_)) {
            self.parents.mark_stale(
                |parent| matches!(parent, Parent::Service(service) if service.is_in_flux()),
            );
        }
        self.core.report(now, report);
    }

    /// Takes a change of the system's clock. Schedules, and jobs that wait for a date, go by the
    /// new setting from here on.
    pub fn follow_clock(&mut self, now: Time, change: ClockChange) {
        self.core.follow_clock(now, change);
        self.parents.mark_stale(|parent| matches!(parent, Parent::Template(_)));
    }

    /// When to commit again if no input comes first.
    pub fn next_deadline(&self) -> Option<Time> {
        [self.core.next_deadline(), self.gc.next_deadline(), self.parents.next_deadline()]
            .into_iter()
            .flatten()
            .min()
    }

    /// A job's record, with any changes that are not committed yet.
    pub(crate) fn record(&self, id: JobId) -> Result<Option<JobRecord>, StoreError> {
        match self.core.job(id).map(|job| job.record()).or(self.rewritten.get(&id)) {
            Some(record) => Ok(Some(record.clone())),
            None => load::record(&self.store, id),
        }
    }

    /// Enters a job that was just submitted or retried into its indexes.
    pub(crate) fn index(&mut self, id: JobId) {
        let job = self.core.job(id).expect("a job stays in memory until the commit");
        for entry in indexes::of(job.record()) {
            self.writes.mark(entry);
        }
    }
}
