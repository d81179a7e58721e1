//! The request that changes a job's settings.

use ganger_api::{Error, JobUpdate};
use ganger_core::{Amendment, JobRecord, Refusal, Time, Update, UpdateError};
use ganger_spec::Span;
use ganger_store::Store;

use super::jobs::check_not_instance;
use crate::{
    controller::Controller,
    error::{queue_refusal, refused},
    keys,
    queries::find_part,
    storage::indexes,
};

impl<S: Store> Controller<S> {
    /// Makes all of the changes or none. `amendment` is what a [`ResourceChange`](crate::ResourceChange)
    /// has made of the request's resources, and `groups` are those that the job's owner is in now,
    /// if they are known.
    pub fn update(
        &mut self,
        now: Time,
        record: &JobRecord,
        request: JobUpdate,
        amendment: Option<Amendment>,
        groups: Option<Vec<String>>,
    ) -> Result<(), Error> {
        if request == (JobUpdate { task: request.task.clone(), ..JobUpdate::default() }) {
            return Err(Error::invalid("there is nothing to change"));
        }
        let is_only_ttl = request == JobUpdate { ttl: request.ttl, ..JobUpdate::default() };
        let JobUpdate { priority, timeout, parallelism, task, queue, ttl, .. } = request;
        let Some(job) = self.core.job(record.id) else {
            let (Some(ttl), true) = (ttl, is_only_ttl) else {
                return Err(refused("update", record, Refusal::Ended));
            };
            self.keep_for(record, ttl);
            return Ok(());
        };
        let only = find_part(job.plan(), task.as_ref(), None)?.map(|part| part.task);
        if timeout == Some(Span::ZERO) {
            return Err(Error::invalid("timeout: must be more than zero"));
        }
        if only.is_some() && parallelism.is_none() && timeout.is_none() && amendment.is_none() {
            return Err(Error::invalid(
                "only the timeout, the parallelism and the resources are set for one task",
            ));
        }
        if timeout.is_some() || queue.is_some() || amendment.is_some() {
            check_not_instance("change", record)?;
        }
        let update = Update {
            priority,
            timeout: timeout.map(|limit| (only, limit)),
            parallelism: parallelism.map(|most| (only, most)),
            queue,
            groups,
            ttl,
            resources: amendment,
        };
        self.core.update(now, record.id, update).map_err(|error| match error {
            UpdateError::Queue(error) => queue_refusal(error),
            other => refused("update", record, other),
        })
    }

    /// Sets the `ttl` of a job that is only in the store.
    fn keep_for(&mut self, old: &JobRecord, ttl: Span) {
        let record = JobRecord { ttl, ..old.clone() };
        if let Some((before, after)) = indexes::expiry(old).zip(indexes::expiry(&record)) {
            self.writes.delete(keys::expiring(before).u64(record.id.0));
            self.writes.mark(keys::expiring(after).u64(record.id.0));
        }
        self.writes.put(keys::job(record.id), &record);
        self.rewritten.insert(record.id, record);
    }
}
