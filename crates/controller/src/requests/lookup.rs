//! Finds the job that a request names. Unlike a query, this sees changes that are not committed
//! yet.

use ganger_api::Error;
use ganger_core::{Job, JobRecord, Time};
use ganger_spec::{JobId, JobRef, Name};
use ganger_store::Store;

use crate::{
    controller::Controller,
    error::{no_such_job, unavailable},
    queries::history,
    storage::load,
    view,
};

/// How many ids an error lists for a name that several live jobs have.
const MAX_IDS_SHOWN: usize = 10;

impl<S: Store> Controller<S> {
    /// The job with an id, or the newest one with a name.
    pub fn find(&self, namespace: &Name, job: &JobRef) -> Result<JobRecord, Error> {
        let id = match job.id() {
            Some(id) => Some(id),
            None => {
                let stored =
                    history::newest(&self.store, namespace, job.name()).map_err(unavailable)?;
                let in_memory = self.core.jobs_named(namespace, job.name()).next_back();
                stored.max(in_memory.map(|job| job.record().id))
            }
        };
        let record = match id.filter(|id| !self.gc.is_removing(*id)) {
            Some(id) => self.record(id).map_err(unavailable)?,
            None => None,
        };
        record.ok_or_else(|| no_such_job(job))
    }

    /// Finds a job to stop or remove. Unlike [`find`](Self::find), this refuses a name that could
    /// mean more than one job.
    pub fn find_one(&self, namespace: &Name, job: &JobRef) -> Result<JobRecord, Error> {
        let live = self.core.jobs_named(namespace, job.name()).map(Job::record);
        let live: Vec<_> =
            live.filter(|record| record.run.ended.is_none()).take(MAX_IDS_SHOWN + 1).collect();
        if live.len() > 1 {
            let mut ids: Vec<_> =
                live.iter().take(MAX_IDS_SHOWN).map(|record| record.id.to_string()).collect();
            if live.len() > MAX_IDS_SHOWN {
                ids.push("...".to_owned());
            }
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
        let record = record.ok_or_else(|| no_such_job(&id.into()))?;
        Ok(view::summary(self.core.dates(), &record, &record.run, None))
    }
}
