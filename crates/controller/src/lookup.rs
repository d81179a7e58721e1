//! Finds what a request names, or says that there is no such thing.

use ganger_api::Error;
use ganger_core::{Job, JobRecord, Part, Plan, Time};
use ganger_spec::{JobId, JobRef, Name, closest};
use ganger_store::{Store, StoreError};

use crate::{Controller, history, load, unavailable, view};

impl<S: Store> Controller<S> {
    /// The job as it stands, uncommitted changes included.
    pub fn find(&self, namespace: &Name, job: &JobRef) -> Result<JobRecord, Error> {
        let id = match job.id() {
            Some(id) => Some(id),
            None => {
                let stored =
                    history::newest(&self.store, namespace, job.name()).map_err(unavailable)?;
                let in_memory = self.core.jobs_named(namespace, job.name()).last();
                stored.max(in_memory.map(|job| job.record().id))
            }
        };
        let record = match id.filter(|id| !self.janitor.is_removing(*id)) {
            Some(id) => self.record(id).map_err(unavailable)?,
            None => None,
        };
        record.ok_or_else(|| history::no_such_job(job))
    }

    pub(crate) fn record(&self, id: JobId) -> Result<Option<JobRecord>, StoreError> {
        match self.core.job(id) {
            Some(job) => Ok(Some(job.record().clone())),
            None => load::record(&self.store, id),
        }
    }

    /// Like [`find`](Self::find), for commands that stop or remove: they never guess.
    pub fn find_one(&self, namespace: &Name, job: &JobRef) -> Result<JobRecord, Error> {
        let live = self.core.jobs_named(namespace, job.name()).map(Job::record);
        let live: Vec<_> = live.filter(|record| record.run.ended.is_none()).take(11).collect();
        if live.len() > 1 {
            let mut ids: Vec<_> =
                live.iter().take(10).map(|record| record.id.to_string()).collect();
            ids.extend((live.len() > 10).then(|| "...".to_owned()));
            let ids = ids.join(", ");
            return Err(Error::conflict(format!(
                "several live jobs are named {job} ({ids}); give an id"
            )));
        }
        let newest = self.find(namespace, job)?;
        match live.first().filter(|older| older.id != newest.id && older.run.verdict.is_none()) {
            Some(older) => Err(Error::conflict(format!(
                "the newest job named {job} ({}) has ended, and an older one ({}) has not; give an id",
                newest.id, older.id
            ))),
            None => Ok(newest),
        }
    }

    /// The job as a client sees it.
    pub fn summary(&self, now: Time, id: JobId) -> Result<ganger_api::Job, Error> {
        if let Some(job) = self.core.job(id) {
            return Ok(view::summary(
                self.core.dates(),
                job.record(),
                &job.record().run,
                self.core.why_job(job, now),
            ));
        }
        let record = load::record(&self.store, id).map_err(unavailable)?;
        let record = record.ok_or_else(|| history::no_such_job(&id.into()))?;
        Ok(view::summary(self.core.dates(), &record, &record.run, None))
    }
}

/// The part of a job that a request names, if it names one.
pub fn find_part(
    plan: &Plan,
    name: Option<&Name>,
    index: Option<u32>,
) -> Result<Option<Part>, Error> {
    let spec = plan.spec();
    let name = match (name, index) {
        (Some(name), _) => name,
        (None, None) => return Ok(None),
        (None, Some(_)) => return Err(Error::invalid("an index needs a task")),
    };
    let task = plan.find_task(name).ok_or_else(|| {
        let meant = closest(name.as_str(), spec.tasks.keys().map(Name::as_str));
        let hint = meant.map(|meant| format!("; did you mean `{meant}`?")).unwrap_or_default();
        Error::not_found(format!("job {} has no task `{name}`{hint}", spec.name))
    })?;
    let replicas = plan.task(task).replica_count();
    match index {
        Some(index) if u64::from(index) >= replicas => Err(Error::not_found(format!(
            "{name} has no replica {index}; its indexes are 0 to {}",
            replicas - 1
        ))),
        _ => Ok(Some(Part { task, index })),
    }
}

pub(crate) fn named<T>(
    kind: &str,
    name: &Name,
    mut all: Vec<T>,
    of: fn(&T) -> &Name,
) -> Result<T, Error> {
    match all.iter().position(|one| of(one) == name) {
        Some(at) => Ok(all.swap_remove(at)),
        None => Err(no_such(kind, name, all.iter().map(of))),
    }
}

pub(crate) fn no_such<'a>(kind: &str, name: &Name, known: impl Iterator<Item = &'a Name>) -> Error {
    Error::not_found(match closest(name.as_str(), known.map(Name::as_str)) {
        Some(meant) => format!("there is no {kind} `{name}`; did you mean `{meant}`?"),
        None => format!("there is no {kind} `{name}`; `ganger {kind} ls` lists them"),
    })
}
