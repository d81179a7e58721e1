//! The migrations that move data between keys. One that is released never changes.

use ganger_core::{Counters, Submission};
use ganger_spec::JobId;
use ganger_store::{Read, StoreError};

use super::{Pieces, Uses, Writes, load, read};
use crate::keys;

pub const ALL: &[Move] = &[Move {
    to_version: 2,
    begin: note_unindexed_jobs,
    live_job: move_awaited_jobs_and_environment,
}];

/// What must be written for a store to have a new schema.
///
/// Both functions read and write records through today's types. They must do no harm to what is
/// already in the new form, as a repaired store goes through every migration again.
pub struct Move {
    pub to_version: u32,
    /// Runs once, in the migration's first batch.
    pub begin: fn(&mut MigrationBatch) -> Result<(), StoreError>,
    /// Runs for each job that has not ended.
    pub live_job: fn(&mut MigrationBatch, JobId) -> Result<(), StoreError>,
}

/// One batch of a migration. `store` does not show what the batch itself writes.
pub struct MigrationBatch<'a> {
    pub store: &'a dyn Read,
    pub writes: Writes,
    pub pieces: Pieces,
    pub uses: Uses,
}

/// Existing jobs are not added to the new indexes. Lists scan them until they have expired.
fn note_unindexed_jobs(batch: &mut MigrationBatch) -> Result<(), StoreError> {
    if batch.store.get(&keys::last_unindexed_job().0)?.is_none() {
        let counters: Counters = read::get(&batch.store, keys::counters())?.unwrap_or_default();
        batch.writes.put(keys::last_unindexed_job(), &counters.job);
    }
    Ok(())
}

fn move_awaited_jobs_and_environment(
    batch: &mut MigrationBatch,
    id: JobId,
) -> Result<(), StoreError> {
    let Some(mut record) = load::record(&batch.store, id)? else { return Ok(()) };
    if record.run.awaits > 0 {
        let all = load::awaited(&batch.store, &record)?;
        batch.writes.put_in_chunks(keys::awaited(id, record.run.number), &all);
    }
    let mut submission: Submission = read::chunked(&batch.store, keys::submission(id))?;
    submission.captured = batch.pieces.share(&submission.captured);
    if let Some(digest) = submission.captured.digest() {
        record.environment = Some(digest);
        batch.uses.add(&batch.store, &mut batch.writes, &submission.captured)?;
        batch.writes.put_in_chunks(keys::submission(id), &submission);
    }
    batch.writes.put(keys::job(id), &record);
    Ok(())
}
