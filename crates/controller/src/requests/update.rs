//! The request that changes a job's settings.

use ganger_api::{Error, JobUpdate};
use ganger_core::{Amendment, Date, JobRecord, Refusal, Time, Update, UpdateError};
use ganger_spec::{JobSpec, Name, Span, validate_settings};
use ganger_store::Store;

use super::jobs::check_not_instance;
use crate::{
    controller::Controller,
    error::{queue_refusal, refused},
    keys,
    queries::find_part,
    storage::indexes,
};

/// A job with no tasks, which has those of the request's settings that a job file has rules for. If
/// any label changes, it has all that `record` is to have. Fails if they break the rules.
fn settings_after(record: &JobRecord, request: &JobUpdate) -> Result<JobSpec, Error> {
    let mut settings = JobSpec {
        concurrency: request.concurrency.clone(),
        after: request.after.clone().unwrap_or_default(),
        after_any: request.after_any.clone().unwrap_or_default(),
        ..JobSpec::new(record.name.clone(), Default::default())
    };
    if !request.labels.is_empty() {
        settings.labels.clone_from(&record.labels);
    }
    for (name, value) in &request.labels {
        match value {
            Some(value) => settings.labels.insert(name.clone(), value.clone()),
            None => settings.labels.remove(name),
        };
    }
    match validate_settings(&settings).into_iter().next() {
        Some(problem) => Err(Error::invalid(problem)),
        None => Ok(settings),
    }
}

impl<S: Store> Controller<S> {
    /// Makes all of the changes or none. `amendment` is what a [`ResourceChange`](crate::ResourceChange)
    /// has made of the request's resources, and `groups` are those that the job's owner is in now,
    /// if they are known. The request names other jobs as `namespace` does.
    pub fn update(
        &mut self,
        now: Time,
        namespace: &Name,
        record: &JobRecord,
        request: JobUpdate,
        amendment: Option<Amendment>,
        groups: Option<Vec<String>>,
    ) -> Result<(), Error> {
        if request == (JobUpdate { task: request.task.clone(), ..JobUpdate::default() }) {
            return Err(Error::invalid("there is nothing to change"));
        }
        let is_only_ttl = request == JobUpdate { ttl: request.ttl, ..JobUpdate::default() };
        let changes_after = request.after.is_some() || request.after_any.is_some();
        let changes_labels = !request.labels.is_empty();
        let settings = settings_after(record, &request)?;
        let JobUpdate { priority, timeout, parallelism, task, queue, ttl, concurrency, at, .. } =
            request;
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
        let changes_wait = changes_after || at.is_some() || concurrency.is_some();
        if timeout.is_some()
            || queue.is_some()
            || amendment.is_some()
            || changes_wait
            || changes_labels
        {
            check_not_instance("change", record)?;
        }
        let after =
            if changes_after { Some(self.find_awaited(namespace, &settings)?) } else { None };
        let update = Update {
            priority,
            timeout: timeout.map(|limit| (only, limit)),
            parallelism: parallelism.map(|most| (only, most)),
            queue,
            groups,
            ttl,
            resources: amendment,
            concurrency,
            at: at.map(Date::from),
            after,
            labels: changes_labels.then_some(settings.labels),
        };
        self.core.update(now, record.id, update).map_err(|error| match error {
            UpdateError::Queue(error) => queue_refusal(error),
            other => refused("update", record, other),
        })?;
        if changes_labels {
            self.index_labels_anew(record);
        }
        Ok(())
    }

    fn index_labels_anew(&mut self, old: &JobRecord) {
        let job = self.core.job(old.id).expect("a job stays in memory until the commit");
        for index in indexes::by_label(old) {
            self.writes.delete(index.u64(old.id.0));
        }
        for index in indexes::by_label(job.record()) {
            self.writes.mark(index.u64(old.id.0));
        }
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
