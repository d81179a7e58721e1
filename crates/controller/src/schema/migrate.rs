//! Runs the migrations that a store has yet to have.

use std::ops::ControlFlow;

use ganger_spec::JobId;
use ganger_store::{Batch, Op, Order, Read, Store, StoreError};

use super::{
    FIRST_VERSION, Progress, VERSION,
    migrations::{self, Migration},
};
use crate::{
    encode::Writes,
    environments::{Pieces, Uses},
    keys, load,
};

/// A batch ends with the job that takes it to either of these.
const JOBS_PER_BATCH: usize = 256;
const BYTES_PER_BATCH: usize = 1 << 20;

/// One batch of a migration. `store` does not show what the batch itself writes.
pub struct Step<'a> {
    pub store: &'a dyn Read,
    pub writes: Writes,
    pub pieces: Pieces,
    pub uses: Uses,
}

/// Writes nothing to a store that is up to date, or newer.
pub fn migrate(store: &mut impl Store) -> Result<(), StoreError> {
    let mut progress = Progress::of(store)?;
    while progress.version < VERSION || progress.next_job.is_some() {
        let fence = store.revision()?;
        let mut step = Step {
            store,
            writes: Writes::default(),
            pieces: Pieces::default(),
            uses: Uses::default(),
        };
        if progress.next_job.is_none() {
            progress.version += 1;
            (migration_to(progress.version)?.begin)(&mut step)?;
        }
        let migration = migration_to(progress.version)?;
        progress.next_job = step.do_live_jobs(migration, progress.next_job.unwrap_or_default())?;

        let Step { mut writes, uses, .. } = step;
        uses.save(&mut writes);
        writes.put(keys::schema(), &progress);
        writes.staged.append(&mut writes.published);
        store.commit(&Batch { fence, ops: writes.staged, watermark: 0 })?;
    }
    Ok(())
}

fn migration_to(version: u32) -> Result<&'static Migration, StoreError> {
    let position = version.checked_sub(FIRST_VERSION + 1);
    let migration = position.and_then(|position| migrations::ALL.get(position as usize));
    migration.ok_or_else(|| load::damaged(&keys::schema().0, "names no migration"))
}

impl Step<'_> {
    /// Fills the batch with jobs from `first` on. Returns the first that is left for the next.
    fn do_live_jobs(
        &mut self,
        migration: &Migration,
        first: JobId,
    ) -> Result<Option<JobId>, StoreError> {
        let (store, range) = (self.store, (keys::live().u64(first.0).0, keys::live().end()));
        let (mut jobs, mut bytes, mut left) = (0, 0, None);
        load::visit(&store, range, Order::Ascending, |key, _| {
            let id = keys::indexed_job(key);
            if jobs == JOBS_PER_BATCH || bytes >= BYTES_PER_BATCH {
                left = Some(id);
                return Ok(ControlFlow::Break(()));
            }
            let written = self.writes.published.len();
            (migration.live_job)(self, id)?;
            for op in self.writes.published.iter().skip(written) {
                if let Op::Put { value, .. } = op {
                    bytes += value.len();
                }
            }
            jobs += 1;
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(left)
    }
}
