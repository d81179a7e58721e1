//! Makes a consistent store out of the records that were salvaged from a damaged one.

use std::{collections::BTreeSet, ops::ControlFlow};

use ganger_core::{Command, Counters, JobRecord, JobSnapshot, Slot, Time};
use ganger_spec::JobId;
use ganger_store::{Batch, MemoryStore, Op, Order, Read, Store, StoreError};

use crate::{
    Controller,
    encode::{self, Writes},
    keys::{self, Key},
    load,
    standing::Standing,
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
}

/// `last_job` is the highest id that is known to have been given out.
pub fn repair(salvaged: &MemoryStore, last_job: JobId, now: Time) -> Result<Repaired, StoreError> {
    let stored: Option<Counters> = load::get(salvaged, keys::counters()).unwrap_or_default();
    let mut counters = stored.unwrap_or_default();
    let slots =
        load::collect(salvaged, keys::slots(), |key, value| Ok(load::decode(key, value).ok()))?;
    let mut slots: Vec<Slot> = slots.into_iter().flatten().collect();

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
    for &id in &known {
        let job =
            load::record(salvaged, id).ok().flatten().and_then(|it| load::job(salvaged, it).ok());
        match job.filter(|job| job.is_whole(&slots)) {
            Some(JobSnapshot { record, .. }) => {
                copy_job(salvaged, &record, &mut writes)?;
                live.extend(record.run.ended.is_none().then_some(record));
            }
            None => lost.push(id),
        }
    }
    crate::snapshots::Reviews::repair(salvaged, &mut writes, now)?;
    let of_server = [
        keys::installation(),
        keys::tokens(),
        keys::webhooks(),
        keys::all_notices(),
        keys::freeze(),
        keys::disabled(),
    ];
    let of_cluster =
        [keys::queues(), keys::definitions(), keys::nodes(), keys::learned(), keys::bills()];
    let standing =
        load::collect(salvaged, keys::standing_ids(), |key, _| Ok(keys::indexed_job(key)))?;
    let (standing, broken): (Vec<_>, _) =
        standing.into_iter().partition(|id| Standing::is_whole(salvaged, *id));
    standing.iter().for_each(|id| writes.mark(keys::standing_ids().u64(id.0)));
    let of_standing = standing.iter().map(|id| keys::standing(*id));
    for table in of_server.into_iter().chain(of_cluster).chain(of_standing) {
        let copy =
            |key: &[u8], value: &[u8]| Ok(Op::Put { key: key.to_vec(), value: value.to_vec() });
        writes.published.extend(load::collect(salvaged, table, copy)?);
    }
    slots.retain(|slot| live.iter().any(|record| record.id == slot.job));
    slots.iter().for_each(|slot| writes.put(keys::slot(slot.id), slot));
    let live_ids: BTreeSet<_> = live.iter().map(|record| record.id).collect();
    for record in &mut live {
        // Nobody would ever tell it how a job ended that is no longer live.
        let open = record.run.after.iter_mut().filter(|awaited| awaited.verdict.is_none());
        for awaited in open.filter(|awaited| !live_ids.contains(&awaited.job)) {
            awaited.verdict = Some(ganger_core::Verdict::Cancelled);
        }
        writes.put(keys::job(record.id), record);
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
    })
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
