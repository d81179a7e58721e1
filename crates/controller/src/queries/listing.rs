//! Finds the jobs that a list may show, reading as few others as the indexes allow.
//!
//! Every index is in order of id. So the jobs that pass several filters are found by letting each
//! filter in turn skip ahead to where the last one stopped.

use std::{
    collections::BTreeSet,
    ops::{ControlFlow, RangeInclusive},
};

use ganger_api::{JobState, ListQuery};
use ganger_core::{Date, Dates, Event, JobRecord, Verdict};
use ganger_spec::{JobId, Name};
use ganger_store::{Order, Read, StoreError};

use crate::{
    keys::{self, Key, Listed},
    schema,
    storage::{load, read},
};

type Result<T> = std::result::Result<T, StoreError>;

/// How many entries of an index are read at a time: few where most are skipped, and more and
/// more while none is.
const MIN_PAGE: usize = 4;
const MAX_PAGE: usize = 256;

/// A job that a list may show. The core knows more of a live job than its record says, so that is
/// not decoded.
#[expect(clippy::large_enum_variant, reason = "it is handed to a visitor, and never kept")]
pub enum Candidate {
    Live(JobId),
    Ended(JobRecord),
}

/// Visits, newest first, every job that `query` admits, and perhaps some that it does not.
/// `states` are those that it names.
pub fn visit_candidates(
    store: &impl Read,
    namespace: &Name,
    query: &ListQuery,
    states: &[JobState],
    mut visitor: impl FnMut(Candidate) -> ControlFlow<()>,
) -> Result<()> {
    let Some(since) = query.since.map(Date::from) else {
        return visit_by_indexes(store, namespace, query, states, visitor);
    };
    let dates = load::dates(store)?;
    let mut newest_earlier = None;
    visit_by_indexes(store, namespace, query, states, |candidate| match candidate {
        Candidate::Ended(record) if dates.date(record.submitted) < since => {
            newest_earlier = Some(record.id);
            ControlFlow::Break(())
        }
        _ => visitor(candidate),
    })?;
    // Of the jobs that were submitted earlier, only those count that are live or have ended since.
    let Some(newest_earlier) = newest_earlier else { return Ok(()) };
    let mut ids = jobs_with_events_since(store, &dates, since)?;
    ids.extend(read::indexed_jobs(store, keys::live())?);
    for id in ids.range(..=newest_earlier).rev() {
        let Some(record) = load::record(store, *id)? else { continue };
        if query.name.is_some() && record.namespace != *namespace {
            continue;
        }
        let has_ended = record.run.ended.is_some();
        let candidate = if has_ended { Candidate::Ended(record) } else { Candidate::Live(*id) };
        if visitor(candidate).is_break() {
            break;
        }
    }
    Ok(())
}

fn jobs_with_events_since(
    store: &impl Read,
    dates: &Dates,
    since: Date,
) -> Result<BTreeSet<JobId>> {
    let mut jobs = BTreeSet::new();
    read::visit(store, read::under(keys::event_feed()), Order::Descending, |key, value| {
        let job = schema::decode(key, value)?;
        if jobs.contains(&job) {
            return Ok(ControlFlow::Continue(()));
        }
        let event: Option<Event> = read::get(store, keys::events(job).u64(keys::last_u64(key, 0)))?;
        if event.is_some_and(|event| dates.date(event.at) < since) {
            return Ok(ControlFlow::Break(()));
        }
        jobs.insert(job);
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(jobs)
}

fn visit_by_indexes(
    store: &impl Read,
    namespace: &Name,
    query: &ListQuery,
    states: &[JobState],
    mut visitor: impl FnMut(Candidate) -> ControlFlow<()>,
) -> Result<()> {
    let first = query.after.map_or(0, |after| after.0.saturating_add(1));
    let last = query.before.map_or(u64::MAX, |before| before.0).saturating_sub(1);
    let JobId(unindexed) = read::get(store, keys::last_unindexed_job())?.unwrap_or_default();
    let by_name = || match &query.name {
        Some(name) => vec![Filter::any_of([keys::named(namespace, name)])],
        None => Vec::new(),
    };

    let mut filters = by_name();
    if let Some(label) = &query.label {
        filters.push(Filter::any_of([keys::labelled(label)]));
    }
    if let Some(owner) = &query.owner {
        filters.push(Filter::any_of([keys::owned_by(owner)]));
    }
    if let Some(queue) = &query.queue {
        filters.push(Filter::any_of([keys::live(), keys::ended_in(queue)]));
    }
    if !states.is_empty() || (query.name.is_none() && !filters.is_empty()) {
        filters.push(Filter::any_of(indexes_by_state(states, query.name.is_some())));
    }
    if visit(store, filters, first.max(unindexed + 1)..=last, &mut visitor)?.is_break() {
        return Ok(());
    }

    // Jobs from before the newer indexes are left to expire, rather than indexed at an upgrade.
    let mut filters = by_name();
    if !states.is_empty() && states.iter().all(|state| !state.is_final()) {
        filters.push(Filter::any_of([keys::live()]));
    }
    visit(store, filters, first.max(1)..=last.min(unindexed), &mut visitor).map(drop)
}

/// The indexes that hold the jobs in any of `states`, or all jobs if there are none.
fn indexes_by_state(states: &[JobState], with_instances: bool) -> Vec<Key> {
    let mut indexes = Vec::new();
    if states.is_empty() || states.iter().any(|state| !state.is_final()) {
        indexes.push(keys::live());
    }
    for (state, verdict) in [
        (JobState::Succeeded, Verdict::Succeeded),
        (JobState::Failed, Verdict::Failed),
        (JobState::Cancelled, Verdict::Cancelled),
    ] {
        if states.is_empty() || states.contains(&state) {
            indexes.push(keys::ended_as(verdict, Listed::Always));
            if with_instances {
                indexes.push(keys::ended_as(verdict, Listed::OnlyByName));
            }
        }
    }
    indexes
}

/// Visits the jobs with these ids, none of which is zero, that pass all `filters`.
fn visit(
    store: &impl Read,
    mut filters: Vec<Filter>,
    ids: RangeInclusive<u64>,
    visitor: &mut impl FnMut(Candidate) -> ControlFlow<()>,
) -> Result<ControlFlow<()>> {
    let (first, mut next) = ids.into_inner();
    let mut flow = ControlFlow::Continue(());
    let mut live = Filter::any_of([keys::live()]);
    let mut is_live = |id| Ok::<_, StoreError>(live.newest(store, first..=id)? == Some(id));
    if filters.is_empty() && first <= next {
        let range = (keys::jobs().u64(first).0, keys::jobs().u64(next + 1).0);
        read::visit(store, range, Order::Descending, |key, value| {
            let id = keys::indexed_job(key);
            flow = visitor(if is_live(id.0)? {
                Candidate::Live(id)
            } else {
                Candidate::Ended(schema::decode(key, value)?)
            });
            Ok(flow)
        })?;
        return Ok(flow);
    }
    'jobs: while first <= next && flow.is_continue() {
        for filter in &mut filters {
            match filter.newest(store, first..=next)? {
                None => break 'jobs,
                Some(id) if id < next => {
                    next = id;
                    continue 'jobs;
                }
                Some(_) => {}
            }
        }
        if is_live(next)? {
            flow = visitor(Candidate::Live(JobId(next)));
        } else if let Some(record) = load::record(store, JobId(next))? {
            flow = visitor(Candidate::Ended(record));
        }
        next -= 1;
    }
    Ok(flow)
}

/// A filter that admits the jobs that are in any of its indexes.
struct Filter(Vec<Cursor>);

impl Filter {
    fn any_of(indexes: impl IntoIterator<Item = Key>) -> Self {
        let cursor =
            |index| Cursor { index, page: Vec::new(), page_size: MIN_PAGE, has_more: true };
        Self(indexes.into_iter().map(cursor).collect())
    }

    /// The highest of `ids` that passes. From call to call, their end may only fall.
    fn newest(&mut self, store: &impl Read, ids: RangeInclusive<u64>) -> Result<Option<u64>> {
        let mut newest = None;
        for cursor in &mut self.0 {
            newest = newest.max(cursor.newest(store, ids.clone())?);
        }
        Ok(newest)
    }
}

/// A position in an index, which only moves towards older jobs.
struct Cursor {
    index: Key,
    /// The ids that have been read and not passed, lowest first.
    page: Vec<u64>,
    page_size: usize,
    has_more: bool,
}

impl Cursor {
    fn newest(&mut self, store: &impl Read, ids: RangeInclusive<u64>) -> Result<Option<u64>> {
        let (first, last) = ids.into_inner();
        let ahead = self.page.partition_point(|id| *id <= last);
        if self.page.len() - ahead > 1 {
            self.page_size = MIN_PAGE;
        }
        self.page.truncate(ahead);
        if self.page.is_empty() && self.has_more {
            let from = self.index.clone().u64(first).0;
            let to = self.index.clone().u64(last + 1).0;
            let entries = store.scan(&from, &to, Order::Descending, self.page_size)?;
            self.has_more = entries.len() == self.page_size;
            self.page_size = (2 * self.page_size).min(MAX_PAGE);
            self.page.extend(entries.iter().rev().map(|(key, _)| keys::indexed_job(key).0));
        }
        Ok(self.page.last().copied())
    }
}
