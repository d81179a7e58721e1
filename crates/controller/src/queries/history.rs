//! Finds jobs and lists their events, whether the jobs are live or finished.

use ganger_api::{self as api, Error};
use ganger_core::{Event, JobRecord, Time};
use ganger_spec::{JobId, JobRef, Name};
use ganger_store::{Order, Read, StoreError};

use super::paging::{DEFAULT_PAGE, stop_if};
use crate::{
    error::{no_such_job, unavailable},
    keys, schema,
    storage::{load, read},
    view,
};

pub(crate) fn newest(
    store: &impl Read,
    namespace: &Name,
    name: &Name,
) -> Result<Option<JobId>, StoreError> {
    let found = read::first(store, keys::named(namespace, name), Order::Descending)?;
    Ok(found.map(|(key, _)| keys::indexed_job(&key)))
}

/// The first job that was submitted with an idempotency key, for as long as it is kept.
pub fn requested(store: &impl Read, owner: &Name, key: &str) -> Result<Option<JobId>, StoreError> {
    let found = read::first(store, keys::requested(owner, key), Order::Ascending)?;
    Ok(found.map(|(key, _)| keys::indexed_job(&key)))
}

/// The job with an id, or the newest one with a name.
pub fn find(store: &impl Read, namespace: &Name, job: &JobRef) -> Result<JobRecord, Error> {
    let id = match job.id() {
        Some(id) => id,
        None => newest(store, namespace, job.name())
            .map_err(unavailable)?
            .ok_or_else(|| no_such_job(job))?,
    };
    load::record(store, id).map_err(unavailable)?.ok_or_else(|| no_such_job(job))
}

/// Up to `limit` events after `seq`, of one job or of all.
pub fn events(
    store: &impl Read,
    job: Option<JobId>,
    seq: u64,
    limit: usize,
) -> Result<Vec<api::Event>, StoreError> {
    let prefix = job.map_or_else(keys::event_feed, keys::events);
    let range = (prefix.clone().u64(seq.saturating_add(1)).0, prefix.end());
    let dates = load::dates(store)?;
    let mut events = Vec::new();
    read::visit(store, range, Order::Ascending, |key, value| {
        let event: Option<Event> = match job {
            Some(_) => Some(schema::decode(key, value)?),
            None => follow_feed_entry(store, key, value)?,
        };
        events.extend(event.map(|event| view::event(&dates, &event)));
        Ok(stop_if(events.len() == limit))
    })?;
    Ok(events)
}

/// The `seq` after which the last page of all jobs' events lies.
pub fn recent_events_after(store: &impl Read) -> Result<u64, StoreError> {
    let (from, to) = read::under(keys::event_feed());
    let recent = store.scan(&from, &to, Order::Descending, DEFAULT_PAGE)?;
    Ok(recent.last().map_or(0, |(key, _)| keys::last_u64(key, 0) - 1))
}

/// When the latest event happened. The store's timeline must never go back before that.
pub fn latest_time(store: &impl Read) -> Result<Option<Time>, StoreError> {
    let Some((key, value)) = read::first(store, keys::event_feed(), Order::Descending)? else {
        return Ok(None);
    };
    Ok(follow_feed_entry(store, &key, &value)?.map(|event| event.at))
}

/// Reads the event that an entry of the feed points to.
fn follow_feed_entry(
    store: &impl Read,
    key: &[u8],
    value: &[u8],
) -> Result<Option<Event>, StoreError> {
    let job = schema::decode(key, value)?;
    read::get(store, keys::events(job).u64(keys::last_u64(key, 0)))
}

/// The events of a service or a stored job whose `seq` is greater than `after`.
pub fn parent_events(
    store: &impl Read,
    id: JobId,
    after: u64,
) -> Result<Vec<api::ParentEvent>, Error> {
    let mut events: Vec<api::ParentEvent> =
        read::collect(store, keys::parent_events(id), schema::decode).map_err(unavailable)?;
    events.retain(|event| event.seq > after);
    Ok(events)
}
