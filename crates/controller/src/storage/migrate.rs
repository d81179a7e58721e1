//! Brings a store up to the present schema, a batch at a time. Each batch records how far the
//! migration has come, so after a crash the next one goes on from there.

use std::ops::ControlFlow;

use ganger_spec::JobId;
use ganger_store::{Batch, Op, Order, Store, StoreError};
use tracing::{debug, debug_span};

use super::{
    Pieces, Uses, Writes,
    moves::{self, MigrationBatch, Move},
    read,
};
use crate::{
    keys,
    schema::{self, FIRST_VERSION, VERSION},
};

/// A batch ends with the job that takes it to either of these.
const JOBS_PER_BATCH: usize = 256;
const BYTES_PER_BATCH: usize = 1 << 20;

/// Runs the migrations that the store has yet to have. A store that is up to date, or newer, is not
/// written to.
pub fn migrate(store: &mut impl Store) -> Result<(), StoreError> {
    let mut progress = schema::progress(store)?;
    while progress.version < VERSION || progress.next_job.is_some() {
        let is_first_batch = progress.next_job.is_none();
        if is_first_batch {
            progress.version += 1;
        }
        if progress.version <= FIRST_VERSION {
            return Err(schema::damaged(&keys::schema().0, "names no migration"));
        }
        let _span = debug_span!("migration", to_schema = progress.version).entered();

        let fence = store.revision()?;
        let mut batch = MigrationBatch {
            store,
            writes: Writes::default(),
            pieces: Pieces::default(),
            uses: Uses::default(),
        };
        let first_job = progress.next_job.take().unwrap_or_default();
        if let Some(data_move) =
            moves::ALL.iter().find(|candidate| candidate.to_version == progress.version)
        {
            if is_first_batch {
                (data_move.begin)(&mut batch)?;
            }
            progress.next_job = move_live_jobs(&mut batch, data_move, first_job)?;
        }

        let MigrationBatch { mut writes, uses, .. } = batch;
        uses.save(&mut writes);
        writes.put(keys::schema(), &progress);
        let mut ops = writes.staged;
        ops.extend(writes.published);
        debug!(keys = ops.len(), next_job = progress.next_job.map(|job| job.0), "writing a batch");
        store.commit(&Batch { fence, ops, watermark: 0 })?;
    }
    Ok(())
}

/// Fills the batch with jobs from `first` on. Returns the first job that is left for the next
/// batch.
fn move_live_jobs(
    batch: &mut MigrationBatch,
    data_move: &Move,
    first: JobId,
) -> Result<Option<JobId>, StoreError> {
    let store = batch.store;
    let range = (keys::live().u64(first.0).0, keys::live().end());
    let mut jobs = 0;
    let mut bytes = 0;
    let mut left = None;
    read::visit(&store, range, Order::Ascending, |key, _| {
        let id = keys::indexed_job(key);
        if jobs == JOBS_PER_BATCH || bytes >= BYTES_PER_BATCH {
            left = Some(id);
            return Ok(ControlFlow::Break(()));
        }
        let written = batch.writes.published.len();
        (data_move.live_job)(batch, id)?;
        for op in batch.writes.published.iter().skip(written) {
            if let Op::Put { value, .. } = op {
                bytes += value.len();
            }
        }
        jobs += 1;
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(left)
}
