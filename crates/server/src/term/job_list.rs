//! Putting a list of jobs together from the store and the core.

use std::{collections::HashMap, sync::Arc};

use ganger_api::{Error, ListQuery};
use ganger_controller::{
    job_list::{Entry, JobList, LatestAttempts, Listed, Look},
    load, unavailable,
};
use ganger_spec::JobId;

use super::Term;
use crate::{access::Caller, original};

/// A long list takes many short turns on the controller's thread, so that others get theirs.
const DESCRIBED_AT_ONCE: usize = 256;
/// Each page is twice as long as the last up to this, in case the filters leave out most live jobs.
const LONGEST_PAGE: usize = 16_384;

impl Term {
    /// Lists jobs, newest first.
    pub async fn list<T: Listed + Send + 'static>(
        self: &Arc<Self>,
        caller: &Caller,
        query: ListQuery,
    ) -> Result<Vec<T>, Error> {
        let mut before = query.before;
        let server = Arc::clone(&self.server);
        let pick_folder = Arc::new(move |folder| original::folder_on(&*server.engine, folder));
        let list = Arc::new(JobList::new(caller.name.clone(), query, pick_folder)?);
        let limit = list.limit();
        let mut jobs = Vec::new();
        let mut page_size = limit;
        loop {
            let (reader, missing) = (Arc::clone(&list), limit - jobs.len());
            let page = self.scan(move |_, store| reader.page(store, before, missing, page_size));
            let page = page.await?;
            let mut entries = page.entries.into_iter();
            while entries.len() > 0 && jobs.len() < limit {
                let batch = entries.by_ref().take(DESCRIBED_AT_ONCE).collect();
                jobs.extend(self.describe(&list, batch).await?);
            }
            if page.next.is_none() || jobs.len() >= limit {
                break;
            }
            before = page.next;
            page_size = (2 * page_size).min(LONGEST_PAGE);
        }
        jobs.truncate(limit);
        Ok(jobs)
    }

    /// Those of the entries that pass the list's filters.
    async fn describe<T: Listed + Send + 'static>(
        self: &Arc<Self>,
        list: &Arc<JobList<T>>,
        entries: Vec<Entry<T>>,
    ) -> Result<impl Iterator<Item = T>, Error> {
        let ids = entries.iter().filter_map(|entry| match entry {
            Entry::Live(id) => Some(*id),
            Entry::Ended(_) => None,
        });
        let mut live = self.describe_live(list, ids.collect()).await?;
        Ok(entries.into_iter().filter_map(move |entry| match entry {
            Entry::Live(id) => live.remove(&id),
            Entry::Ended(job) => Some(*job),
        }))
    }

    /// Most jobs take one look. One whose first replica has had an attempt takes a second.
    async fn describe_live<T: Listed + Send + 'static>(
        self: &Arc<Self>,
        list: &Arc<JobList<T>>,
        mut ids: Vec<JobId>,
    ) -> Result<HashMap<JobId, T>, Error> {
        let mut shown = HashMap::with_capacity(ids.len());
        let mut latest = LatestAttempts::new();
        while !ids.is_empty() {
            let looker = Arc::clone(list);
            let looks = self.controller.ask(move |thread| {
                let (core, now) = (thread.controller.core(), thread.clock.now());
                Ok(Vec::from_iter(
                    ids.into_iter().map(|id| (id, looker.look(core, now, id, &latest))),
                ))
            });
            let (mut ended, mut attempted) = (Vec::new(), Vec::new());
            for (id, look) in looks.await? {
                match look {
                    Look::Shown(job) => {
                        shown.insert(id, job);
                    }
                    Look::LeftOut => {}
                    Look::Ended => ended.push(id),
                    Look::NeedsAttempt(task) => attempted.push((id, task)),
                }
            }
            if ended.is_empty() && attempted.is_empty() {
                break;
            }
            let reader = Arc::clone(list);
            let read = self.read(move |_, store| {
                let mut stored = Vec::new();
                for id in ended {
                    stored.extend(
                        reader.stored(store, id).map_err(unavailable)?.map(|job| (id, job)),
                    );
                }
                let mut latest = LatestAttempts::new();
                for (id, task) in attempted {
                    latest
                        .insert(id, load::latest_attempt(store, id, task, 0).map_err(unavailable)?);
                }
                Ok((stored, latest))
            });
            let stored;
            (stored, latest) = read.await?;
            shown.extend(stored);
            ids = latest.keys().copied().collect();
        }
        Ok(shown)
    }
}
