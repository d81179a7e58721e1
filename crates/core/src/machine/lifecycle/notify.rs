//! A job's `notify`, which runs as a job of its own.
//!
//! That job is submitted in the step that ends the run, so one commit stores both, and a crash can
//! neither lose nor repeat it. From then on it is ordinary: it has a log, a timeout and a verdict,
//! and the job that it tells of does not wait for it.

use std::sync::Arc;

use ganger_spec::{JobCondition, JobId, Name};

use crate::{
    Awaited, Change, Core, EventKind, JobRecord, NewJob, Origin, SavedJob, plan::EndedRun,
};

/// A notification reserves nothing, so the scheduler would start thousands together. Instead each
/// waits for the one that is this far ahead of it, among those of its owner and queue.
const AT_ONCE: usize = 16;

impl JobRecord {
    /// The job's entry among the core's live notifications, if it is one.
    pub(crate) fn notification_entry(&self) -> Option<(Name, JobId)> {
        let is_notification = self.origin.is_some_and(Origin::is_notification);
        is_notification.then(|| (self.owner.clone(), self.id))
    }
}

impl Core {
    /// Submits the notification of a run that has just ended, if its job has `notify`. No queue
    /// refuses it, since the job was accepted with it.
    pub(super) fn notify(&mut self, id: JobId) {
        let job = &self.jobs[&id];
        let record = &job.record;
        if !job.plan.notifies {
            return;
        }
        let (verdict, cause) = record.run.verdict.as_deref().expect("the run has ended");
        let plan = job.plan.notification(EndedRun {
            job: id,
            run: record.run.number,
            queue: record.queue.clone(),
            priority: record.priority,
            ttl: record.ttl,
            verdict: verdict.as_str(),
            reason: cause.code(),
            message: cause.to_string(),
        });
        let new = NewJob {
            plan: Arc::new(plan.expect("the job has `notify`")),
            namespace: record.namespace.clone(),
            owner: record.owner.clone(),
            key: None,
            after: Vec::from_iter(self.notification_to_await(record)),
        };

        let notification = self.reserve_id();
        *self.job_mut(id).record.run.notification = Some(notification);
        let record = self.first_record(notification, &new);
        self.output.changes.push(Change::Submitted(notification, Arc::clone(&new.plan)));
        // Whoever has cancelled the job has not submitted this one.
        let actor = self.actor.take();
        self.enter_run(SavedJob::fresh(record, new.plan, new.after), EventKind::Submitted);
        self.actor = actor;
    }

    fn notification_to_await(&self, ended: &JobRecord) -> Option<Awaited> {
        let owner = || ended.owner.clone();
        let of_owner = self.notifications.range((owner(), JobId(0))..=(owner(), JobId(u64::MAX)));
        let records = of_owner.map(|(_, id)| &self.jobs[id].record);
        let ahead = records.filter(|other| other.queue == ended.queue).nth_back(AT_ONCE - 1)?;
        Some(Awaited::new(ahead, JobCondition::Ended))
    }
}
