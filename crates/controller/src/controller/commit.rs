//! The end of a step: storing all that it has changed.

use ganger_core::{Change, Effect, Time};
use ganger_services::service::Call;
use ganger_spec::{JobId, SnapshotId};
use ganger_store::{Batch, Op, Store, StoreError};
use tracing::{debug, debug_span};

use super::Controller;
use crate::storage::{Pieces, Uses, Writes};

/// Staged writes go into a batch of their own each time that they add up to this.
const BATCH_BYTES: usize = 1 << 20;

/// What may happen now that a step is durable.
#[derive(Debug, Default)]
pub struct Committed {
    /// The orders for the engine.
    pub effects: Vec<Effect>,
    pub changes: Vec<Change>,
    /// The jobs that were removed. Their logs must be deleted before the next commit.
    pub removed: Vec<JobId>,
    /// The snapshots that no job uses. Their files must be deleted before the next commit.
    pub unused_snapshots: Vec<SnapshotId>,
    /// The calls to make to balancers. The controller must be told the outcome of each.
    pub calls: Vec<Call>,
    /// Whether a service or a stored job may have changed.
    pub parents_changed: bool,
    /// Whether a webhook or its queue has changed.
    pub webhooks_changed: bool,
}

impl<S: Store> Controller<S> {
    /// Lets the core and the parents react to all inputs so far, and stores the result. A job that
    /// `is_watched` does not expire yet.
    pub fn commit(
        &mut self,
        now: Time,
        is_watched: impl Fn(JobId) -> bool,
    ) -> Result<Committed, StoreError> {
        let _span = debug_span!("commit").entered();
        let in_use =
            |id| is_watched(id) || self.core.job(id).is_some() || self.rewritten.contains_key(&id);
        let mut uses = Uses::default();
        self.gc.work(&self.store, &mut self.writes, &mut uses, now, in_use)?;
        // The collector has just read its next expiry from the store, which lacks these.
        for record in self.rewritten.values() {
            self.gc.job_changed(record);
        }
        let output = self.settle(now)?;
        let unused_snapshots = self.gc.reviews.work(&self.store, &mut self.writes, now)?;
        let removed = self.gc.take_removed();
        let calls = self.parents.take_calls();
        let parents_changed = self.parents.save(&self.store, &mut self.writes)?;
        self.webhooks.announce_jobs(&mut self.writes, self.core.dates(), &output.changes);
        let webhooks_changed = self.webhooks.save(&mut self.writes);

        let mut writes = std::mem::take(&mut self.writes);
        for change in &output.changes {
            writes.add(change);
            match change {
                Change::Job(record) => self.gc.job_changed(record),
                Change::Submitted(_, plan) => {
                    uses.add(&self.store, &mut writes, &plan.submission.captured)?;
                }
                Change::UsageRecord(key, _) => {
                    self.gc.usage.make_room(&self.store, &mut writes, key.hour_end)?;
                }
                _ => {}
            }
        }
        uses.save(&mut writes);
        if self.core.job_count() == 0 {
            self.pieces = Pieces::default();
        }
        self.requested.clear();
        self.rewritten.clear();
        self.write_all(writes)?;

        Ok(Committed {
            effects: output.effects,
            changes: output.changes,
            removed,
            unused_snapshots,
            calls,
            parents_changed,
            webhooks_changed,
        })
    }

    /// Stores the staged writes in as many batches as they need, and the published ones in the
    /// last.
    fn write_all(&mut self, writes: Writes) -> Result<(), StoreError> {
        let mut ops = Vec::new();
        let mut bytes = 0;
        for op in writes.staged {
            if let Op::Put { key, value } = &op {
                bytes += key.len() + value.len();
            }
            ops.push(op);
            if bytes >= BATCH_BYTES {
                self.write_batch(std::mem::take(&mut ops))?;
                bytes = 0;
            }
        }
        ops.extend(writes.published);
        if !ops.is_empty() {
            self.write_batch(ops)?;
        }
        Ok(())
    }

    fn write_batch(&mut self, ops: Vec<Op>) -> Result<(), StoreError> {
        debug!(keys = ops.len(), "writing a batch");
        let batch = Batch { fence: self.revision, ops, watermark: self.core.counters().job.0 };
        self.revision = self.store.commit(&batch)?;
        debug!(revision = self.revision.0, "the batch is durable");
        Ok(())
    }
}
