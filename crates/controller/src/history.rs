//! Questions that the store alone answers, on any thread.

use std::ops::ControlFlow;

use ganger_api::{self as api, Error, ListQuery};
use ganger_core::{Event, JobRecord, Time};
use ganger_spec::{JobId, JobRef, Name};
use ganger_store::{Order, Read, StoreError};

use crate::{keys, listing, load, unavailable, view};

const DEFAULT_PAGE: usize = 100;
const LARGEST_PAGE: usize = 10_000;

pub(crate) fn page_size(asked: Option<usize>) -> usize {
    asked.unwrap_or(DEFAULT_PAGE).clamp(1, LARGEST_PAGE)
}

fn stop_if(enough: bool) -> ControlFlow<()> {
    if enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

pub fn no_such_job(job: &JobRef) -> Error {
    Error::not_found(match job.id() {
        Some(id) => format!("there is no job {id}; it may have expired or been removed"),
        None => format!("there is no job named {job}"),
    })
}

pub(crate) fn newest(
    store: &impl Read,
    namespace: &Name,
    name: &Name,
) -> Result<Option<JobId>, StoreError> {
    let found = load::first(store, keys::named(namespace, name), Order::Descending)?;
    Ok(found.map(|(key, _)| keys::indexed_job(&key)))
}

/// The first job that was submitted with an idempotency key, for as long as it is kept.
pub fn requested(store: &impl Read, owner: &Name, key: &str) -> Result<Option<JobId>, StoreError> {
    let found = load::first(store, keys::requested(owner, key), Order::Ascending)?;
    Ok(found.map(|(key, _)| keys::indexed_job(&key)))
}

pub fn find(store: &impl Read, namespace: &Name, job: &JobRef) -> Result<JobRecord, Error> {
    let id = job.id().map_or_else(|| newest(store, namespace, job.name()), |id| Ok(Some(id)));
    let record = id.and_then(|id| id.map_or(Ok(None), |id| load::record(store, id)));
    record.map_err(unavailable)?.ok_or_else(|| no_such_job(job))
}

/// The newest jobs first, without the reasons that only the core knows.
pub fn list(
    store: &impl Read,
    namespace: &Name,
    query: &ListQuery,
) -> Result<Vec<api::Job>, Error> {
    let states = query.state.iter().flat_map(|states| states.split(',')).map(|state| {
        serde_json::from_value::<api::JobState>(state.into())
            .map_err(|error| Error::invalid(format!("state: {error}")))
    });
    let states = states.collect::<Result<Vec<_>, _>>()?;
    let (mut jobs, limit) = (Vec::new(), page_size(query.limit));
    let dates = load::dates(store).map_err(unavailable)?;
    let visited = listing::visit_candidates(store, namespace, query, &states, |record| {
        let job = view::summary(&dates, &record, &record.run, None);
        if query.admits(&job) {
            jobs.push(job);
        }
        stop_if(jobs.len() == limit)
    });
    visited.map(|()| jobs).map_err(unavailable)
}

/// Up to `limit` events after `seq`, of one job or of all.
pub fn events(
    store: &impl Read,
    job: Option<JobId>,
    seq: u64,
    limit: usize,
) -> Result<Vec<api::Event>, StoreError> {
    let prefix = job.map_or_else(keys::feed, keys::events);
    let range = (prefix.clone().u64(seq.saturating_add(1)).0, prefix.end());
    let (mut events, dates) = (Vec::new(), load::dates(store)?);
    load::visit(store, range, Order::Ascending, |key, value| {
        let event: Option<Event> = match job {
            Some(_) => Some(load::decode(key, value)?),
            None => load::get(
                store,
                keys::events(load::decode(key, value)?).u64(keys::last_u64(key, 0)),
            )?,
        };
        events.extend(event.map(|event| view::event(&dates, &event)));
        Ok(stop_if(events.len() == limit))
    })?;
    Ok(events)
}

/// The `seq` after which the last page of all jobs' events lies.
pub fn recent_events_after(store: &impl Read) -> Result<u64, StoreError> {
    let (from, to) = load::under(keys::feed());
    let recent = store.scan(&from, &to, Order::Descending, DEFAULT_PAGE)?;
    Ok(recent.last().map_or(0, |(key, _)| keys::last_u64(key, 0) - 1))
}

/// When the latest event happened. The store's timeline must never go back before that.
pub fn latest_time(store: &impl Read) -> Result<Option<Time>, StoreError> {
    let Some((key, value)) = load::first(store, keys::feed(), Order::Descending)? else {
        return Ok(None);
    };
    let event_key = keys::events(load::decode(&key, &value)?).u64(keys::last_u64(&key, 0));
    Ok(load::get::<Event>(store, event_key)?.map(|event| event.at))
}
