//! The commit loop's body: inputs gather in the core, one commit stores what they caused, and
//! only a commit that succeeded lets effects and replies out.

use std::collections::BTreeMap;

use ganger_core::{Change, ClockChange, Core, Effect, Report, Time};
use ganger_spec::{JobId, Name};
use ganger_store::{Batch, Op, Revision, Store, StoreError};

use crate::{
    TokenRecord,
    encode::Writes,
    environments::{Pieces, Uses},
    janitor::Janitor,
    keys, load, schema,
    standing::Parents,
    tokens,
    webhooks::Webhooks,
};

/// Staged writes beyond this go into batches of their own.
const BATCH_BYTES: usize = 1 << 20;

pub struct Controller<S> {
    pub(crate) store: S,
    pub(crate) core: Core,
    revision: Revision,
    /// Index entries and removals, which are no business of the core's.
    pub(crate) writes: Writes,
    /// Idempotency keys that are not yet in the store, with their jobs.
    pub(crate) requested: Vec<(Vec<u8>, JobId)>,
    pub(crate) janitor: Janitor,
    /// What the environments of live jobs are made of.
    pub(crate) pieces: Pieces,
    pub(crate) tokens: BTreeMap<Name, TokenRecord>,
    pub(crate) standing: Parents,
    pub(crate) webhooks: Webhooks,
    pub(crate) disabled: BTreeMap<ganger_api::RestrictedAction, String>,
}

/// What may happen now that a step is durable.
#[derive(Debug, Default)]
pub struct Committed {
    pub effects: Vec<Effect>,
    pub changes: Vec<Change>,
    /// Jobs that are removed. Their logs must be deleted before the next commit.
    pub removed: Vec<JobId>,
    /// Likewise for their files.
    pub unused_snapshots: Vec<ganger_spec::SnapshotId>,
    /// For balancers. The controller must hear how each went.
    pub calls: Vec<ganger_services::service::Call>,
    /// A service or a stored job may have changed.
    pub stirs_standing: bool,
    pub stirs_webhooks: bool,
}

impl<S: Store> Controller<S> {
    /// Brings a store of an older schema up to date, and refuses one of a newer.
    pub fn open(mut store: S, now: Time) -> Result<Self, StoreError> {
        schema::migrate(&mut store)?;
        let mut controller = Self {
            store,
            core: Core::default(),
            revision: Revision::default(),
            writes: Writes::default(),
            requested: Vec::new(),
            janitor: Janitor::default(),
            pieces: Pieces::default(),
            tokens: BTreeMap::new(),
            standing: Parents::default(),
            webhooks: Webhooks::default(),
            disabled: BTreeMap::new(),
        };
        controller.recover(now)?;
        Ok(controller)
    }

    /// Forgets all that is not stored. It is the same path as after a crash, and must succeed
    /// after a failed commit before anything else is called.
    pub fn recover(&mut self, now: Time) -> Result<(), StoreError> {
        self.revision = self.store.revision()?;
        self.core = Core::restore(now, load::snapshot(&self.store, &mut self.pieces)?);
        self.janitor = Janitor::restore(&self.store)?;
        self.tokens = tokens::load_all(&self.store)?;
        self.standing = Parents::restore(&self.store)?;
        self.webhooks = Webhooks::restore(&self.store)?;
        self.disabled = load::get(&self.store, keys::disabled())?.unwrap_or_default();
        self.writes = Writes::default();
        self.requested.clear();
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

    /// The events of what `request` asks for name `actor`.
    pub fn on_behalf_of<T>(&mut self, actor: Name, request: impl FnOnce(&mut Self) -> T) -> T {
        self.core.set_actor(Some(actor));
        let outcome = request(self);
        self.core.set_actor(None);
        outcome
    }

    pub fn report(&mut self, now: Time, report: Report) {
        if matches!(report, Report::Node(_) | Report::NodeRemoved(_)) {
            self.standing.stir(false);
        }
        self.core.report(now, report);
    }

    /// Schedules, and jobs that wait for a date, go by the new setting from here on.
    pub fn follow_clock(&mut self, now: Time, change: ClockChange) {
        self.core.follow_clock(now, change);
        self.standing.stir_templates();
    }

    /// When to commit again if no input comes first.
    pub fn next_deadline(&self) -> Option<Time> {
        [self.core.next_deadline(), self.janitor.next_deadline(), self.standing.next_deadline()]
            .into_iter()
            .flatten()
            .min()
    }

    /// Steps the core and stores the result. A job that `is_watched` does not expire yet.
    pub fn commit(
        &mut self,
        now: Time,
        is_watched: impl Fn(JobId) -> bool,
    ) -> Result<Committed, StoreError> {
        let in_use = |id| is_watched(id) || self.core.job(id).is_some();
        let mut uses = Uses::default();
        self.janitor.work(&self.store, &mut self.writes, &mut uses, now, in_use)?;
        let output = self.step(now)?;
        let unused_snapshots = self.janitor.reviews.work(&self.store, &mut self.writes, now)?;
        let (removed, calls) = (self.janitor.take_removed(), self.take_calls());
        let stirs_standing = self.save_standing()?;
        self.webhooks.announce_jobs(&mut self.writes, self.core.dates(), &output.changes);
        let stirs_webhooks = self.webhooks.save(&mut self.writes);
        let mut writes = std::mem::take(&mut self.writes);
        for change in &output.changes {
            writes.add(change);
            match change {
                Change::Job(record) => self.janitor.expect(record),
                Change::Submitted(_, plan) => {
                    uses.add(&self.store, &mut writes, &plan.submission.captured)?;
                }
                _ => {}
            }
        }
        uses.save(&mut writes);
        if self.core.job_count() == 0 {
            self.pieces = Pieces::default();
        }
        self.requested.clear();

        let (mut ops, mut bytes) = (Vec::new(), 0);
        for op in writes.staged {
            if let Op::Put { key, value } = &op {
                bytes += key.len() + value.len();
            }
            ops.push(op);
            if bytes >= BATCH_BYTES {
                self.write(std::mem::take(&mut ops))?;
                bytes = 0;
            }
        }
        ops.extend(writes.published);
        if !ops.is_empty() {
            self.write(ops)?;
        }
        Ok(Committed {
            effects: output.effects,
            changes: output.changes,
            removed,
            unused_snapshots,
            calls,
            stirs_standing,
            stirs_webhooks,
        })
    }

    fn write(&mut self, ops: Vec<Op>) -> Result<(), StoreError> {
        let batch = Batch { fence: self.revision, ops, watermark: self.core.counters().job.0 };
        self.revision = self.store.commit(&batch)?;
        Ok(())
    }
}
