//! Makes a consistent store out of the records that were salvaged from a damaged one.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::ControlFlow,
};

use ganger_core::{Allocation, Command, Counters, JobRecord, SavedJob, Time, Verdict};
use ganger_spec::JobId;
use ganger_store::{Batch, MemoryStore, Op, Order, Read, Store, StoreError};

use crate::{
    Controller,
    encode::{self, Writes},
    environments::{Pieces, Uses},
    keys::{self, Key},
    load, schema,
    standing::Parents,
};

/// Far more attempts or events than lost commits can have held, so that no id is used twice.
const ID_MARGIN: u64 = 1 << 32;

#[derive(Debug)]
pub struct Repaired {
    pub store: MemoryStore,
    pub last_job: JobId,
    pub kept: usize,
    /// Jobs that the intact records do not account for.
    pub lost: Vec<JobId>,
    /// Unfinished jobs. Some of their progress may be lost, so they wait for a user's word.
    pub suspended: Vec<JobId>,
    /// Jobs that are kept, though the variables that were captured for them are lost.
    pub without_environment: Vec<JobId>,
}

/// `last_job` is the highest id that is known to have been given out.
pub fn repair(salvaged: &MemoryStore, last_job: JobId, now: Time) -> Result<Repaired, StoreError> {
    schema::refuse_newer(salvaged)?;
    let stored: Option<Counters> = if_intact(load::get(salvaged, keys::counters()))?.flatten();
    let mut counters = stored.unwrap_or_default();
    let allocations = load::collect(salvaged, keys::allocations(), |key, value| {
        Ok(load::decode(key, value).ok())
    })?;
    let mut allocations: Vec<Allocation> = allocations.into_iter().flatten().collect();

    let mut known = BTreeSet::from_iter(jobs_with_data(salvaged)?);
    known.extend(load::collect(salvaged, keys::jobs(), |key, _| Ok(keys::indexed_job(key)))?);
    known.extend(load::collect(salvaged, keys::live(), |key, _| Ok(keys::indexed_job(key)))?);
    known.extend(load::collect(salvaged, keys::expiries(), |key, _| Ok(keys::indexed_job(key)))?);
    let last_stored = known.last().copied().unwrap_or_default().max(counters.job);
    known.extend((last_stored.0 + 1..=last_job.0).map(JobId));
    for removed in load::collect(salvaged, keys::trash(), |key, _| Ok(keys::indexed_job(key)))? {
        known.remove(&removed);
    }

    let (mut writes, mut lost, mut live) = (Writes::default(), Vec::new(), Vec::new());
    // The uses of environments are counted anew, from those of the jobs that are kept.
    let (mut pieces, mut uses) = (Pieces::default(), Uses::default());
    let (mut environments, mut without_environment) = (BTreeMap::new(), Vec::new());
    for &id in &known {
        let job = match if_intact(load::record(salvaged, id))?.flatten() {
            Some(record) => if_intact(load::job(salvaged, record))?,
            None => None,
        };
        let Some(SavedJob { mut record, after, .. }) = job.filter(|job| job.is_whole(&allocations))
        else {
            lost.push(id);
            continue;
        };
        if let Some(digest) = record.environment {
            match if_intact(pieces.load(salvaged, digest))? {
                Some(environment) => {
                    uses.add(&MemoryStore::default(), &mut writes, &environment)?;
                    // Held, so that the next job need not read it again.
                    environments.insert(digest, environment);
                }
                None => {
                    record.environment = None;
                    without_environment.push(id);
                }
            }
        }
        copy_job(salvaged, &record, &mut writes)?;
        if !after.is_empty() {
            writes.put_in_chunks(keys::awaited(id, record.run.number), &after);
        }
        if record.run.ended.is_none() {
            live.push((record, after));
        }
    }
    uses.save(&mut writes);
    writes.put(keys::last_unindexed_job(), &JobId(0));
    crate::snapshots::Reviews::repair(salvaged, &mut writes, now)?;
    let of_server = [
        keys::installation(),
        keys::tokens(),
        keys::webhooks(),
        keys::all_notices(),
        keys::freeze(),
        keys::dates(),
        keys::disabled(),
    ];
    let of_cluster =
        [keys::queues(), keys::definitions(), keys::nodes(), keys::learned(), keys::bills()];
    let standing =
        load::collect(salvaged, keys::standing_ids(), |key, _| Ok(keys::indexed_job(key)))?;
    let (standing, broken): (Vec<_>, _) =
        standing.into_iter().partition(|id| Parents::is_whole(salvaged, *id));
    standing.iter().for_each(|id| writes.mark(keys::standing_ids().u64(id.0)));
    let of_standing = standing.iter().map(|id| keys::standing(*id));
    for table in of_server.into_iter().chain(of_cluster).chain(of_standing) {
        let copy =
            |key: &[u8], value: &[u8]| Ok(Op::Put { key: key.to_vec(), value: value.to_vec() });
        writes.published.extend(load::collect(salvaged, table, copy)?);
    }
    let live_ids: BTreeSet<_> = live.iter().map(|(record, _)| record.id).collect();
    allocations.retain(|allocation| live_ids.contains(&allocation.job));
    allocations
        .iter()
        .for_each(|allocation| writes.put(keys::allocation(allocation.id), allocation));
    for (record, after) in live {
        for (position, mut awaited) in (0..).zip(after) {
            // Nobody would ever tell it how a job ended that is no longer live.
            if awaited.verdict.is_none() && !live_ids.contains(&awaited.job) {
                awaited.verdict = Some(Verdict::Cancelled);
                writes.put(keys::heard(record.id, record.run.number).u32(position), &awaited);
            }
        }
    }
    // Without the counters, a microsecond clock is above any id given out before.
    let floor = if stored.is_some() { 0 } else { now.0 };
    counters.job = last_stored.max(last_job).max(standing.last().copied().unwrap_or_default());
    counters.attempt.0 = counters.attempt.0.max(floor) + ID_MARGIN;
    counters.event = counters.event.max(floor) + ID_MARGIN;
    writes.put(keys::counters(), &counters);

    let mut store = MemoryStore::default();
    store.commit(&Batch { ops: writes.published, ..Batch::default() })?;
    let mut controller = Controller::open(store, now)?;
    let mut suspended = Vec::new();
    for id in live_ids {
        let origin = controller.core.job(id).and_then(|job| job.record().origin);
        // A service's record may be older than its instances, so it begins afresh.
        if origin.is_some_and(|origin| origin.is_instance()) {
            let _ = controller.core.command(now, id, Command::Cancel { part: None, force: false });
        } else if controller.core.command(now, id, Command::Suspend).is_ok() {
            suspended.push(id);
        }
    }
    controller.commit(now, |_| true)?;
    Ok(Repaired {
        store: controller.into_store(),
        last_job: counters.job,
        kept: known.len() - lost.len(),
        lost: [lost, broken].concat(),
        suspended,
        without_environment,
    })
}

/// `None` for what is damaged. A record of a newer schema is not that, and stops the repair.
fn if_intact<T>(read: Result<T, StoreError>) -> Result<Option<T>, StoreError> {
    match read {
        Err(StoreError::Damaged(_)) => Ok(None),
        other => other.map(Some),
    }
}

fn jobs_with_data(store: &impl Read) -> Result<Vec<JobId>, StoreError> {
    let (mut from, to) = load::under(keys::all_data());
    let mut jobs = Vec::new();
    while let Some((key, _)) = store.scan(&from, &to, Order::Ascending, 1)?.pop() {
        let id = keys::indexed_job(&key[..key.len().min(9)]);
        jobs.push(id);
        from = keys::data(id).end().max([key, vec![0]].concat());
    }
    Ok(jobs)
}

/// Copies the job's data, and builds its indexes anew.
fn copy_job(store: &impl Read, record: &JobRecord, writes: &mut Writes) -> Result<(), StoreError> {
    writes.put(keys::job(record.id), record);
    encode::indexes(record).for_each(|key| writes.mark(key));
    let Key(events) = keys::events(record.id);
    load::visit(store, load::under(keys::data(record.id)), Order::Ascending, |key, value| {
        if key.starts_with(&events) {
            writes.put(keys::feed().u64(keys::last_u64(key, 0)), &record.id);
        }
        writes.published.push(Op::Put { key: key.to_vec(), value: value.to_vec() });
        Ok(ControlFlow::Continue(()))
    })
}
