//! Reads jobs and the rest of the core's state back from the store.

use std::{collections::BTreeMap, ops::ControlFlow, sync::Arc};

use ganger_core::{
    Allocation, AttemptRecord, Awaited, Checkpoint, Dates, Event, JobRecord, Packer, Plan,
    SavedJob, SavedState, TaskKey, TaskRecord,
};
use ganger_spec::{JobId, Name, TaskIx, WrittenItems};
use ganger_store::{Order, Read, StoreError};

use super::{
    Pieces, pipelines,
    read::{chunked, collect, first, get, under, visit},
};
use crate::{
    keys,
    schema::{self, TokenRecord, damaged, decode},
};

type Result<T> = std::result::Result<T, StoreError>;

pub fn record(store: &impl Read, id: JobId) -> Result<Option<JobRecord>> {
    get(store, keys::job(id))
}

/// A job's plan, without its environment if that is shared.
pub fn plan(store: &impl Read, id: JobId) -> Result<Arc<Plan>> {
    Ok(plan_and_items(store, id)?.0)
}

/// A job's plan, and the items that are not in it yet.
fn plan_and_items(
    store: &impl Read,
    id: JobId,
) -> Result<(Arc<Plan>, BTreeMap<TaskIx, WrittenItems>)> {
    let mut submission = chunked(store, keys::submission(id))?;
    let written = pipelines::add_items(store, id, &mut submission)?;
    Ok((Arc::new(Plan::new(submission)), written))
}

/// The job's current run, with all that its tasks need to start.
pub(crate) fn job_to_run(
    store: &impl Read,
    record: JobRecord,
    pieces: &mut Pieces,
) -> Result<SavedJob> {
    let mut job = job(store, record)?;
    if let Some(digest) = job.record.environment {
        let plan = Arc::get_mut(&mut job.plan).expect("a plan that was just read");
        plan.submission.captured = pieces.load(store, digest)?;
    }
    Ok(job)
}

/// The jobs that the current run waits for, with what it knows of their verdicts.
pub(crate) fn awaited(store: &impl Read, record: &JobRecord) -> Result<Vec<Awaited>> {
    let job = record.id;
    let run = record.run.number;
    if record.run.awaits == 0 {
        return Ok(Vec::new());
    }
    // A job that had finished before the migration to schema 2 still has the list in its record.
    let key = keys::job(job).0;
    if let Some(stored) = store.get(&key)?
        && let Some(all) = schema::field_of_first_schema(&key, &stored, &["run", "after"])?
    {
        return Ok(all);
    }
    let mut all: Vec<Awaited> = chunked(store, keys::awaited(job, run))?;
    visit(store, under(keys::awaited_updates(job, run)), Order::Ascending, |key, value| {
        let [position] = keys::last_u32s(key);
        let entry = all
            .get_mut(position as usize)
            .ok_or_else(|| damaged(key, "is past the end of its list"))?;
        *entry = decode(key, value)?;
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(all)
}

/// The job's current run, for looking at. A shared environment is not read.
pub fn job(store: &impl Read, record: JobRecord) -> Result<SavedJob> {
    let job = record.id;
    let run = record.run.number;
    let (plan, written) = plan_and_items(store, job)?;
    let marks = pipelines::marks(store, job, run, &plan)?;
    let tasks: Vec<(_, TaskRecord)> = collect(store, keys::tasks(job, run), |key, value| {
        let [task] = keys::last_u32s(key);
        Ok((TaskIx(task), decode(key, value)?))
    })?;
    let parked = collect(store, keys::parked(job, run), |key, value| {
        let [task, index] = keys::last_u32s(key);
        Ok((TaskIx(task), index, decode(key, value)?))
    })?;
    let has_held = record.run.ended.is_none() && store.get(&keys::hold(job).u32(0).0)?.is_some();
    let hold = if has_held { chunked(store, keys::hold(job))? } else { None };
    let mut pending = Vec::new();
    for (task, task_record) in &tasks {
        // A first run does every replica in order of index, which needs no list.
        if run > 1 || task_record.is_reordered {
            let key = keys::pending_replicas(TaskKey { job, run, task: *task });
            pending.push((*task, chunked(store, key)?));
        }
    }
    let members = match plan.team() {
        Some(_) => collect(store, keys::team_members(job, run), |key, value| {
            let [member] = keys::last_u32s(key);
            Ok((member, decode(key, value)?))
        })?,
        None => Vec::new(),
    };
    let after = awaited(store, &record)?;
    Ok(SavedJob { record, plan, tasks, parked, hold, pending, after, members, marks, written })
}

pub fn checkpoint(store: &impl Read, id: JobId, member: u32) -> Result<Option<Checkpoint>> {
    get(store, keys::checkpoint(id, member))
}

pub fn allocations(store: &impl Read) -> Result<Vec<Allocation>> {
    collect(store, keys::allocations(), decode)
}

/// All that the core is restored from. Only live jobs are read, so this takes as long with a
/// million finished jobs as with none.
pub(crate) fn live_state(store: &impl Read, pieces: &mut Pieces) -> Result<SavedState> {
    // Each plan is packed as it is read, or a restart would need many times the usual memory.
    let mut packer = Packer::default();
    let jobs = collect(store, keys::live(), |key, _| {
        let record = record(store, keys::indexed_job(key))?;
        let record = record.ok_or_else(|| damaged(key, "names a job that is missing"))?;
        let mut job = job_to_run(store, record, pieces)?;
        packer.pack(&mut job.plan);
        Ok(job)
    })?;
    Ok(SavedState {
        counters: super::installation::counters(store)?,
        jobs,
        allocations: allocations(store)?,
        freeze: get(store, keys::freeze())?,
        dates: dates(store)?,
        queues: collect(store, keys::queues(), decode)?,
        nodes: collect(store, keys::nodes(), decode)?,
        usage: collect(store, keys::usages(), decode)?,
        estimates: collect(store, keys::duration_estimates(), |key, value| {
            Ok((keys::last_u64(key, 0), decode(key, value)?))
        })?,
    })
}

pub fn attempt(
    store: &impl Read,
    id: JobId,
    task: TaskIx,
    index: u32,
    number: u32,
) -> Result<Option<AttemptRecord>> {
    get(store, keys::attempts_of(id, task, index).u32(number))
}

/// A replica's latest attempt that is over, with its number.
pub fn latest_attempt(
    store: &impl Read,
    id: JobId,
    task: TaskIx,
    index: u32,
) -> Result<Option<(u32, AttemptRecord)>> {
    let Some((key, value)) = first(store, keys::attempts_of(id, task, index), Order::Descending)?
    else {
        return Ok(None);
    };
    let [number] = keys::last_u32s(&key);
    Ok(Some((number, decode(&key, &value)?)))
}

/// One replica's latest attempt that is over.
pub struct Latest {
    pub task: TaskIx,
    pub index: u32,
    pub number: u32,
    pub record: AttemptRecord,
}

/// Visits each replica that has had an attempt, in order, from the given one on.
pub fn visit_latest(
    store: &impl Read,
    id: JobId,
    (task, index): (TaskIx, u32),
    mut visitor: impl FnMut(Latest) -> ControlFlow<()>,
) -> Result<()> {
    let range = (keys::attempts_of(id, task, index).0, keys::attempts(id).end());
    // An attempt is known to be its replica's latest only once the next record has been seen.
    let mut previous: Option<Latest> = None;
    visit(store, range, Order::Ascending, |key, value| {
        let [task, index, number] = keys::last_u32s(key);
        let attempt = Latest { task: TaskIx(task), index, number, record: decode(key, value)? };
        if let Some(latest) = previous.take()
            && (latest.task != attempt.task || latest.index != attempt.index)
            && visitor(latest).is_break()
        {
            return Ok(ControlFlow::Break(()));
        }
        previous = Some(attempt);
        Ok(ControlFlow::Continue(()))
    })?;
    if let Some(latest) = previous {
        let _ = visitor(latest);
    }
    Ok(())
}

/// All of a job's events at once, which suits only a job that has few.
pub fn events(store: &impl Read, id: JobId) -> Result<Vec<Event>> {
    collect(store, keys::events(id), decode)
}

pub fn dates(store: &impl Read) -> Result<Dates> {
    Ok(get(store, keys::dates())?.unwrap_or_default())
}

pub(crate) fn tokens(store: &impl Read) -> Result<BTreeMap<Name, TokenRecord>> {
    let records: Vec<TokenRecord> = collect(store, keys::tokens(), decode)?;
    Ok(records.into_iter().map(|record| (record.token.name.clone(), record)).collect())
}
