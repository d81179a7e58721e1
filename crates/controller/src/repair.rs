//! Makes a consistent store out of the records that were salvaged from a damaged one.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::ControlFlow,
};

use ganger_core::{
    Allocation, Awaited, Command, Counters, Environment, JobRecord, SavedJob, Time, Verdict,
};
use ganger_spec::{Digest, JobId};
use ganger_store::{Batch, MemoryStore, Op, Order, Read, Store, StoreError};

use crate::{
    controller::Controller,
    gc::SnapshotReviews,
    keys::{self, Key},
    parents::Parents,
    schema,
    storage::{Pieces, Uses, Writes, indexes, load, read},
};

/// Far more attempts or events than lost commits can have held, so that no id is used twice.
const ID_MARGIN: u64 = 1 << 32;

/// A consistent store, and an account of what could not be saved.
#[derive(Debug)]
pub struct Repaired {
    pub store: MemoryStore,
    pub last_job: JobId,
    /// How many jobs were kept.
    pub kept: usize,
    /// The jobs and parents that the intact records do not account for.
    pub lost: Vec<JobId>,
    /// The unfinished jobs. Some of their progress may be lost, so they wait for a user to resume
    /// them.
    pub suspended: Vec<JobId>,
    /// Jobs that are kept, though the variables that were captured for them are lost.
    pub without_environment: Vec<JobId>,
}

/// Builds a store from salvaged records. `last_job` is the highest id that is known to have been
/// given out.
///
/// A job or a parent is kept only if all of its records are intact. Indexes and use counts are not
/// trusted, and are made anew from what is kept.
pub fn repair(salvaged: &MemoryStore, last_job: JobId, now: Time) -> Result<Repaired, StoreError> {
    schema::refuse_newer(salvaged)?;
    let stored_counters: Option<Counters> =
        if_intact(read::get(salvaged, keys::counters()))?.flatten();
    let mut counters = stored_counters.unwrap_or_default();

    let mut jobs = jobs_with_traces(salvaged)?;
    let last_stored = jobs.last().copied().unwrap_or_default().max(counters.job);
    jobs.extend((last_stored.0 + 1..=last_job.0).map(JobId));
    for removed in read::indexed_jobs(salvaged, keys::trash())? {
        jobs.remove(&removed);
    }

    let mut copier = JobCopier::new(salvaged)?;
    for &id in &jobs {
        copier.copy(id)?;
    }
    copier.reconnect_live_jobs();
    let JobCopier { mut writes, uses, live, mut lost, without_environment, .. } = copier;
    let kept = jobs.len() - lost.len();
    uses.save(&mut writes);
    writes.put(keys::last_unindexed_job(), &JobId(0));
    SnapshotReviews::repair(salvaged, &mut writes, now)?;
    for table in independent_tables() {
        copy_all(salvaged, table, &mut writes)?;
    }

    counters.job = last_stored.max(last_job);
    for id in read::indexed_jobs(salvaged, keys::parent_ids())? {
        if Parents::is_whole(salvaged, id) {
            writes.mark(keys::parent_ids().u64(id.0));
            copy_all(salvaged, keys::parent_data(id), &mut writes)?;
            counters.job = counters.job.max(id);
        } else {
            lost.push(id);
        }
    }
    // Without the counters, a microsecond clock is above any id given out before.
    let floor = if stored_counters.is_some() { 0 } else { now.0 };
    counters.attempt.0 = counters.attempt.0.max(floor) + ID_MARGIN;
    counters.event = counters.event.max(floor) + ID_MARGIN;
    writes.put(keys::counters(), &counters);

    let mut store = MemoryStore::default();
    store.commit(&Batch { ops: writes.published, ..Batch::default() })?;
    let mut controller = Controller::open(store, now)?;
    let suspended = stop_live_jobs(&mut controller, live.into_keys(), now);
    controller.commit(now, |_| true)?;
    Ok(Repaired {
        store: controller.into_store(),
        last_job: counters.job,
        kept,
        lost,
        suspended,
        without_environment,
    })
}

/// The tables whose records depend on no other, so that whatever was salvaged of them can be kept.
fn independent_tables() -> Vec<Key> {
    vec![
        keys::installation(),
        keys::succession(),
        keys::tokens(),
        keys::webhooks(),
        keys::all_notifications(),
        keys::freeze(),
        keys::dates(),
        keys::disabled_actions(),
        keys::queues(),
        keys::definitions(),
        keys::nodes(),
        keys::duration_estimates(),
        keys::usages(),
        keys::usage_records(),
    ]
}

/// Copies the jobs that are whole, and notes those that are not.
struct JobCopier<'a> {
    salvaged: &'a MemoryStore,
    allocations: Vec<Allocation>,
    writes: Writes,
    pieces: Pieces,
    uses: Uses,
    /// The environments read so far. Holding them spares the next job from reading them again.
    environments: BTreeMap<Digest, Environment>,
    live: BTreeMap<JobId, LiveJob>,
    lost: Vec<JobId>,
    without_environment: Vec<JobId>,
}

struct LiveJob {
    run: u32,
    awaited: Vec<Awaited>,
}

impl<'a> JobCopier<'a> {
    fn new(salvaged: &'a MemoryStore) -> Result<Self, StoreError> {
        let allocations = read::collect(salvaged, keys::allocations(), |key, value| {
            Ok(schema::decode(key, value).ok())
        })?;
        Ok(Self {
            salvaged,
            allocations: allocations.into_iter().flatten().collect(),
            writes: Writes::default(),
            pieces: Pieces::default(),
            uses: Uses::default(),
            environments: BTreeMap::new(),
            live: BTreeMap::new(),
            lost: Vec::new(),
            without_environment: Vec::new(),
        })
    }

    fn copy(&mut self, id: JobId) -> Result<(), StoreError> {
        let Some(SavedJob { mut record, after, .. }) = self.read_whole(id)? else {
            self.lost.push(id);
            return Ok(());
        };
        if let Some(digest) = record.environment {
            if let Some(environment) = if_intact(self.pieces.load(self.salvaged, digest))? {
                self.uses.add(&MemoryStore::default(), &mut self.writes, &environment)?;
                self.environments.insert(digest, environment);
            } else {
                record.environment = None;
                self.without_environment.push(id);
            }
        }
        copy_job(self.salvaged, &record, &mut self.writes)?;
        let run = record.run.number;
        if !after.is_empty() {
            self.writes.put_in_chunks(keys::awaited(id, run), &after);
        }
        if record.run.ended.is_none() {
            self.live.insert(id, LiveJob { run, awaited: after });
        }
        Ok(())
    }

    fn read_whole(&self, id: JobId) -> Result<Option<SavedJob>, StoreError> {
        let Some(record) = if_intact(load::record(self.salvaged, id))?.flatten() else {
            return Ok(None);
        };
        let job = if_intact(load::job(self.salvaged, record))?;
        Ok(job.filter(|job| job.is_whole(&self.allocations)))
    }

    /// Gives the live jobs their allocations, and ends their waits for jobs that are no longer
    /// live, since nothing would ever report how those ended.
    fn reconnect_live_jobs(&mut self) {
        for allocation in &self.allocations {
            if self.live.contains_key(&allocation.job) {
                self.writes.put(keys::allocation(allocation.id), allocation);
            }
        }
        for (&id, job) in &self.live {
            for (position, awaited) in (0..).zip(&job.awaited) {
                if !awaited.is_decided() && !self.live.contains_key(&awaited.job) {
                    let cancelled =
                        Awaited { verdict: Some(Verdict::Cancelled), ..awaited.clone() };
                    self.writes.put(keys::awaited_updates(id, job.run).u32(position), &cancelled);
                }
            }
        }
    }
}

/// Suspends live jobs, and returns those that it did. Instances are cancelled instead: a service's
/// record may be older than they are, so it begins afresh.
fn stop_live_jobs(
    controller: &mut Controller<MemoryStore>,
    live: impl Iterator<Item = JobId>,
    now: Time,
) -> Vec<JobId> {
    let core = &mut controller.core;
    let mut suspended = Vec::new();
    for id in live {
        let origin = core.job(id).and_then(|job| *job.record().origin);
        if origin.is_some_and(|origin| origin.is_instance()) {
            let _ = core.command(now, id, Command::Cancel { part: None, force: false });
        } else if core.command(now, id, Command::Suspend).is_ok() {
            suspended.push(id);
        }
    }
    suspended
}

/// Turns damage into `None`. A record of a newer schema is not damage, and stops the repair.
fn if_intact<T>(read: Result<T, StoreError>) -> Result<Option<T>, StoreError> {
    match read {
        Err(StoreError::Damaged(_)) => Ok(None),
        other => other.map(Some),
    }
}

/// Every job of which some record or index entry is left.
fn jobs_with_traces(store: &impl Read) -> Result<BTreeSet<JobId>, StoreError> {
    let mut jobs = BTreeSet::new();
    for table in [keys::jobs(), keys::live(), keys::expiries()] {
        jobs.extend(read::indexed_jobs(store, table)?);
    }
    let prefix_bytes = keys::data(JobId(0)).0.len();
    let (mut from, to) = read::under(keys::all_data());
    while let Some((key, _)) = store.scan(&from, &to, Order::Ascending, 1)?.pop() {
        let id = keys::indexed_job(&key[..key.len().min(prefix_bytes)]);
        jobs.insert(id);
        from = keys::data(id).end().max([key, vec![0]].concat());
    }
    Ok(jobs)
}

fn copy_all(store: &impl Read, prefix: Key, writes: &mut Writes) -> Result<(), StoreError> {
    let put = |key: &[u8], value: &[u8]| Ok(Op::Put { key: key.to_vec(), value: value.to_vec() });
    writes.published.extend(read::collect(store, prefix, put)?);
    Ok(())
}

/// Copies the job's data, and builds its indexes anew.
fn copy_job(store: &impl Read, record: &JobRecord, writes: &mut Writes) -> Result<(), StoreError> {
    writes.put(keys::job(record.id), record);
    for entry in indexes::of(record) {
        writes.mark(entry);
    }
    let Key(events) = keys::events(record.id);
    read::visit(store, read::under(keys::data(record.id)), Order::Ascending, |key, value| {
        if key.starts_with(&events) {
            writes.put(keys::event_feed().u64(keys::last_u64(key, 0)), &record.id);
        }
        writes.published.push(Op::Put { key: key.to_vec(), value: value.to_vec() });
        Ok(ControlFlow::Continue(()))
    })
}
