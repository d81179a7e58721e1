//! Reads records back.

use std::{ops::ControlFlow, sync::Arc};

use ganger_core::{
    Allocation, AttemptRecord, Awaited, JobRecord, Plan, SavedJob, SavedState, TaskKey,
};
use ganger_spec::{JobId, TaskIx};
use ganger_store::{MAX_VALUE_BYTES, Order, Read, StoreError};

use crate::{
    environments::Pieces,
    keys::{self, Key},
    schema::{self, Stored, Unreadable},
};

type Result<T> = std::result::Result<T, StoreError>;

pub(crate) fn damaged(key: &[u8], what: impl std::fmt::Display) -> StoreError {
    let key = key.escape_ascii();
    StoreError::Damaged(format!("the record at {key} {what}; run `ganger server repair`"))
}

pub(crate) fn decode<T: Stored>(key: &[u8], value: &[u8]) -> Result<T> {
    schema::decode(value).map_err(|unreadable| match unreadable {
        Unreadable::Newer(found) => schema::newer(found),
        Unreadable::Malformed(error) => damaged(key, format!("is unreadable: {error}")),
    })
}

pub(crate) fn get<T: Stored>(store: &impl Read, key: Key) -> Result<Option<T>> {
    store.get(&key.0)?.map(|value| decode(&key.0, &value)).transpose()
}

/// Visits `from..to` a page at a time. Pages start small, as most visits stop early.
pub(crate) fn visit(
    store: &impl Read,
    (mut from, mut to): (Vec<u8>, Vec<u8>),
    order: Order,
    mut visitor: impl FnMut(&[u8], &[u8]) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let mut limit = 16;
    loop {
        let mut page = store.scan(&from, &to, order, limit)?;
        for (key, value) in &page {
            if visitor(key, value)?.is_break() {
                return Ok(());
            }
        }
        let was_full = page.len() == limit;
        match (page.pop().filter(|_| was_full), order) {
            (None, _) => return Ok(()),
            (Some((last, _)), Order::Ascending) => from = [last, vec![0]].concat(),
            (Some((last, _)), Order::Descending) => to = last,
        }
        limit = (limit * 4).min(1024);
    }
}

pub(crate) fn under(prefix: Key) -> (Vec<u8>, Vec<u8>) {
    let end = prefix.end();
    (prefix.0, end)
}

pub(crate) fn collect<T>(
    store: &impl Read,
    prefix: Key,
    mut read: impl FnMut(&[u8], &[u8]) -> Result<T>,
) -> Result<Vec<T>> {
    let mut all = Vec::new();
    visit(store, under(prefix), Order::Ascending, |key, value| {
        all.push(read(key, value)?);
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(all)
}

pub(crate) fn first(
    store: &impl Read,
    prefix: Key,
    order: Order,
) -> Result<Option<ganger_store::Entry>> {
    Ok(store.scan(&prefix.0, &prefix.end(), order, 1)?.pop())
}

pub(crate) fn chunked<T: Stored>(store: &impl Read, key: Key) -> Result<T> {
    let mut bytes = Vec::new();
    for number in 0.. {
        let key = key.clone().u32(number).0;
        let chunk = store.get(&key)?.ok_or_else(|| damaged(&key, "is missing"))?;
        bytes.extend(&chunk);
        if chunk.len() < MAX_VALUE_BYTES {
            break;
        }
    }
    decode(&key.0, &bytes)
}

pub fn record(store: &impl Read, id: JobId) -> Result<Option<JobRecord>> {
    get(store, keys::job(id))
}

/// Without its environment, if that is shared.
pub fn plan(store: &impl Read, id: JobId) -> Result<Arc<Plan>> {
    Ok(Arc::new(Plan::new(chunked(store, keys::submission(id))?)))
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

/// The jobs that the current run waits for, with what it has heard of them.
pub(crate) fn awaited(store: &impl Read, record: &JobRecord) -> Result<Vec<Awaited>> {
    let (job, run) = (record.id, record.run.number);
    if record.run.awaits == 0 {
        return Ok(Vec::new());
    }
    if let Some(all) = schema::awaited_within_record(store, job)? {
        return Ok(all);
    }
    let mut all: Vec<Awaited> = chunked(store, keys::awaited(job, run))?;
    visit(store, under(keys::heard(job, run)), Order::Ascending, |key, value| {
        let [position] = keys::last_u32s(key);
        let entry = all.get_mut(position as usize).ok_or_else(|| damaged(key, "is astray"))?;
        *entry = decode(key, value)?;
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(all)
}

/// The job's current run, to be looked at: a shared environment is not read.
pub fn job(store: &impl Read, record: JobRecord) -> Result<SavedJob> {
    let (job, run) = (record.id, record.run.number);
    let plan = plan(store, job)?;
    let tasks: Vec<(_, ganger_core::TaskRecord)> =
        collect(store, keys::tasks(job, run), |key, value| {
            Ok((TaskIx(keys::last_u32s::<1>(key)[0]), decode(key, value)?))
        })?;
    let parked = collect(store, keys::parked(job, run), |key, value| {
        let [task, index] = keys::last_u32s(key);
        Ok((TaskIx(task), index, decode(key, value)?))
    })?;
    let has_held = record.run.ended.is_none() && store.get(&keys::hold(job).u32(0).0)?.is_some();
    let hold = if has_held { chunked(store, keys::hold(job))? } else { None };
    // A first run does every replica in order of index, which needs no record.
    let todos =
        tasks.iter().filter(|(_, record)| run > 1 || record.is_reordered).map(|(task, _)| *task);
    let todos =
        todos.map(|task| Ok((task, chunked(store, keys::todo(TaskKey { job, run, task }))?)));
    let seat = |key: &[u8], value: &[u8]| Ok((keys::last_u32s::<1>(key)[0], decode(key, value)?));
    let seats = plan
        .team()
        .map(|_| collect(store, keys::seats(job, run), seat))
        .transpose()?
        .unwrap_or_default();
    Ok(SavedJob {
        todos: todos.collect::<Result<_>>()?,
        after: awaited(store, &record)?,
        record,
        plan,
        tasks,
        parked,
        hold,
        seats,
    })
}

pub fn checkpoint(
    store: &impl Read,
    id: JobId,
    member: u32,
) -> Result<Option<ganger_core::Checkpoint>> {
    get(store, keys::checkpoint(id, member))
}

pub fn allocations(store: &impl Read) -> Result<Vec<Allocation>> {
    collect(store, keys::allocations(), decode)
}

/// Reads only what is live, so it takes as long with a million finished jobs as with none.
pub(crate) fn snapshot(store: &impl Read, pieces: &mut Pieces) -> Result<SavedState> {
    let jobs = collect(store, keys::live(), |key, _| {
        let record = record(store, keys::indexed_job(key))?;
        let record = record.ok_or_else(|| damaged(key, "names a job that is missing"))?;
        job_to_run(store, record, pieces)
    })?;
    Ok(SavedState {
        counters: get(store, keys::counters())?.unwrap_or_default(),
        jobs,
        allocations: allocations(store)?,
        freeze: get(store, keys::freeze())?,
        dates: dates(store)?,
        queues: collect(store, keys::queues(), decode)?,
        nodes: collect(store, keys::nodes(), decode)?,
        bills: collect(store, keys::bills(), decode)?,
        learned: collect(store, keys::learned(), |key, value| {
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
    let found = first(store, keys::attempts_of(id, task, index), Order::Descending)?;
    found.map(|(key, value)| Ok((keys::last_u32s::<1>(&key)[0], decode(&key, &value)?))).transpose()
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
    let mut held: Option<Latest> = None;
    visit(store, range, Order::Ascending, |key, value| {
        let [task, index, number] = keys::last_u32s(key);
        let latest = Latest { task: TaskIx(task), index, number, record: decode(key, value)? };
        let done = held.replace(latest).filter(|it| (it.task.0, it.index) != (task, index));
        let flow = done.map_or(ControlFlow::Continue(()), &mut visitor);
        held.take_if(|_| flow.is_break());
        Ok(flow)
    })?;
    let _ = held.map(visitor);
    Ok(())
}

/// All of a job's events at once, so only for one that has few.
pub fn events(store: &impl Read, id: JobId) -> Result<Vec<ganger_core::Event>> {
    collect(store, keys::events(id), decode)
}

pub fn dates(store: &impl Read) -> Result<ganger_core::Dates> {
    Ok(get(store, keys::dates())?.unwrap_or_default())
}
