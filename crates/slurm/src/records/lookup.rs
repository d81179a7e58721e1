//! Finding the jobs that Slurm's ids and filters mean.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{StreamExt, TryStreamExt, stream};
use ganger_api::ListQuery;
use ganger_client::Client;
use ganger_spec::JobId;
use jiff::Timestamp;

use super::Record;
use crate::{
    error::Result,
    job::{Labels, Origin},
    values::JobName,
};

/// Ganger's states in which a job has not ended.
pub const LIVE_STATES: &str = "pending,running,suspended,finishing";

/// Ids that are this close are asked for in one request, with the jobs between them.
const LARGEST_GAP: u64 = 32;

/// A list that has more jobs than this is asked for in parts.
const PAGE: usize = 500;
/// How many further parts are asked for after a full page, and how many of those at once.
const PARTS: u64 = 32;
const PARTS_AT_ONCE: usize = 3;

/// Every job that passes the query, in the order of their ids.
///
/// After a full page, the next stretches of as many ids are likely to be full too. They are asked
/// for together, so that the server writes one while this process reads another.
pub async fn list(client: &Client, mut query: ListQuery) -> Result<Vec<Record>> {
    // The server would search its events afresh for each part.
    if query.since.is_some() {
        return Ok(shown(newest(client, query, usize::MAX).await?));
    }
    let floor = query.after.map_or(0, |after| after.0) + 1;
    let mut records = Vec::new();
    loop {
        let page = newest(client, query.clone(), PAGE).await?;
        let ends =
            page.first().zip(page.get(PAGE - 1)).map(|(high, low)| (high.id().0, low.id().0));
        records.extend(page);
        let Some((high, low)) = ends else { return Ok(shown(records)) };

        let edge = |part: u64| low.saturating_sub(part * (high - low + 1)).max(floor);
        let parts = (0..PARTS).take_while(|part| edge(*part) > floor).map(|part| {
            let (before, after) = (Some(JobId(edge(part))), Some(JobId(edge(part + 1) - 1)));
            newest(client, ListQuery { before, after, ..query.clone() }, usize::MAX)
        });
        let parts: Vec<_> = stream::iter(parts).buffered(PARTS_AT_ONCE).try_collect().await?;
        records.extend(parts.into_iter().flatten());
        query.before = Some(JobId(edge(PARTS)));
    }
}

async fn newest(client: &Client, query: ListQuery, count: usize) -> Result<Vec<Record>> {
    Ok(client.newest_briefs(query, count).await?.into_iter().map(Record::new).collect())
}

/// Turns the newest first into the oldest first, and leaves gates out.
fn shown(mut records: Vec<Record>) -> Vec<Record> {
    records.retain(|record| record.job.labels.origin() != Some(Origin::Gate));
    records.reverse();
    records
}

/// The jobs that one name means, in the order of their ids. There are none if it is unknown.
pub async fn find_one(client: &Client, name: &JobName) -> Result<Vec<Record>> {
    Ok(find(client, std::slice::from_ref(name)).await?.of(name).cloned().collect())
}

/// The job that has this id, and not the array that may have it too.
pub async fn find_exactly(client: &Client, id: JobId) -> Result<Option<Record>> {
    Ok(between(client, id, id).await?.pop())
}

/// Looks up many names in few requests.
pub async fn find(client: &Client, names: &[JobName]) -> Result<Found> {
    let mut found = Found::default();
    let ids: BTreeSet<_> = names.iter().map(|name| name.id).collect();
    let ids = Vec::from_iter(ids);
    for run in ids.chunk_by(|a, b| b.0 - a.0 <= LARGEST_GAP) {
        found.add(between(client, run[0], run[run.len() - 1]).await?);
    }
    for id in ids {
        if !found.records.contains_key(&id) {
            // An array outlives the element that has its id, if that one is removed first.
            let query = ListQuery { before: Some(id), ..ListQuery::default() };
            found.add(shown(newest(client, query, 1).await?));
        }
        if let Some(first) = found.first_element(id).filter(|first| *first < id) {
            found.add(between(client, first, id).await?);
        }
    }
    Ok(found)
}

async fn between(client: &Client, first: JobId, last: JobId) -> Result<Vec<Record>> {
    let (after, before) = (JobId(first.0.saturating_sub(1)), JobId(last.0 + 1));
    list(client, ListQuery { after: Some(after), before: Some(before), ..ListQuery::default() })
        .await
}

/// The jobs that some names mean, and maybe a few of their neighbours.
#[derive(Default)]
pub struct Found {
    records: BTreeMap<JobId, Record>,
    /// The elements of each array, by their indexes.
    arrays: BTreeMap<ArrayKey, BTreeMap<u32, JobId>>,
}

/// An array's id, and when it was submitted. A copy of an element that is submitted anew has labels
/// that point at an unrelated job, and the time tells it from that job's own elements.
type ArrayKey = (JobId, Timestamp);

impl Found {
    fn add(&mut self, records: Vec<Record>) {
        for record in records {
            if let Some(element) = record.element {
                let key = (record.array(), record.job.submitted_at);
                self.arrays.entry(key).or_default().insert(element.index, record.id());
            }
            self.records.insert(record.id(), record);
        }
    }

    /// The elements of the array that has this id, if there is one.
    fn elements(&self, id: JobId) -> Option<&BTreeMap<u32, JobId>> {
        let times = match self.records.get(&id) {
            Some(record) => (record.job.submitted_at, record.job.submitted_at),
            None => (Timestamp::MIN, Timestamp::MAX),
        };
        self.arrays.range((id, times.0)..=(id, times.1)).next().map(|(_, elements)| elements)
    }

    fn first_element(&self, array: JobId) -> Option<JobId> {
        let record = self.records.get(self.elements(array)?.values().next()?)?;
        Some(record.element?.first(record.id()))
    }

    pub fn is_array(&self, id: JobId) -> bool {
        self.elements(id).is_some()
    }

    /// The jobs that a name means, in the order of their ids.
    pub fn of(&self, name: &JobName) -> impl Iterator<Item = &Record> {
        let ids: Vec<JobId> = match (self.elements(name.id), &name.indexes) {
            (Some(elements), Some(indexes)) => {
                indexes.iter().filter_map(|index| elements.get(index)).copied().collect()
            }
            (Some(elements), None) => elements.values().copied().collect(),
            (None, Some(_)) => Vec::new(),
            (None, None) => vec![name.id],
        };
        ids.into_iter().filter_map(|id| self.records.get(&id))
    }

    /// The jobs that any of the names means, each once.
    pub fn of_any(mut self, names: &[JobName]) -> Vec<Record> {
        let meant: BTreeSet<_> =
            names.iter().flat_map(|name| self.of(name)).map(Record::id).collect();
        meant.iter().filter_map(|id| self.records.remove(id)).collect()
    }
}
