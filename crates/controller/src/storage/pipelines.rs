//! Reads what a job stores for its tasks that follow others, or fan out over what others found.

use std::collections::BTreeMap;

use ganger_core::{MarkedRange, Plan, Submission, TaskKey};
use ganger_spec::{JobId, TaskIx, WrittenItems};
use ganger_store::{Read, StoreError};

use super::read::{chunked, collect};
use crate::{keys, schema::decode};

type Result<T> = std::result::Result<T, StoreError>;

/// Gives the submission the items of each source that is complete, and returns those of the rest.
pub fn add_items(
    store: &impl Read,
    job: JobId,
    submission: &mut Submission,
) -> Result<BTreeMap<TaskIx, WrittenItems>> {
    let mut written = BTreeMap::<_, WrittenItems>::new();
    if submission.spec.tasks.values().all(|task| task.source().is_none()) {
        return Ok(written);
    }
    for [task, index] in collect(store, keys::item_writers(job), |key, _| Ok(keys::last_u32s(key)))?
    {
        let items = chunked(store, keys::items(job, TaskIx(task), index))?;
        written.entry(TaskIx(task)).or_default().add(index, items);
    }
    submission.spec.take_items(&mut written);
    Ok(written)
}

/// Each task's marks: those with which the run began, and then its own.
pub fn marks(
    store: &impl Read,
    job: JobId,
    run: u32,
    plan: &Plan,
) -> Result<BTreeMap<TaskIx, Vec<MarkedRange>>> {
    let mut all = BTreeMap::new();
    for task in plan.tasks().filter(|task| plan.has_marks(*task)) {
        let key = TaskKey { job, run, task };
        let mut marks: Vec<MarkedRange> =
            if run > 1 { chunked(store, keys::carried_marks(key))? } else { Vec::new() };
        marks.extend(collect(store, keys::marks(key), decode)?);
        all.insert(task, marks);
    }
    Ok(all)
}
