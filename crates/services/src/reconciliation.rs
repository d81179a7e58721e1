//! What a parent may do while it is reconciled or handles a request.

use std::sync::Arc;

use ganger_core::{Awaited, Command, Core, Date, NewJob, Plan, Submission, Time};
use ganger_spec::{JobId, Name};

use crate::parent::{Event, EventKind, Identity};

/// A parent's access to the core for one reconciliation or one request.
///
/// It also collects what comes of that: the events to store, the jobs to index and the next
/// deadline. The controller makes one each time, and reads those fields afterwards.
pub struct Reconciliation<'a> {
    pub now: Time,
    pub core: &'a mut Core,
    /// The user whose request is being handled, if there is one.
    pub by: Option<Name>,
    pub events: Vec<Event>,
    pub submitted: Vec<JobId>,
    /// Whether a job was submitted or cancelled, so that the core must step again.
    pub has_changed_core: bool,
    /// When to reconcile the parent again if nothing else happens.
    pub next_deadline: Option<Time>,
}

impl<'a> Reconciliation<'a> {
    pub fn new(now: Time, core: &'a mut Core, by: Option<Name>) -> Self {
        Self {
            now,
            core,
            by,
            events: Vec::new(),
            submitted: Vec::new(),
            has_changed_core: false,
            next_deadline: None,
        }
    }

    /// What the system's clock says now.
    pub(crate) fn date(&self) -> Date {
        self.core.dates().skew().date(self.now)
    }

    /// Whether `time` has come. If it has not, the parent is reconciled again then, so no deadline
    /// that a parent asks about can be forgotten.
    pub(crate) fn is_due(&mut self, time: Time) -> bool {
        if time > self.now {
            self.wake_at(time);
        }

        time <= self.now
    }

    /// Has the parent reconciled again at `time`, or earlier.
    pub(crate) fn wake_at(&mut self, time: Time) {
        self.next_deadline = Some(self.next_deadline.map_or(time, |deadline| deadline.min(time)));
    }

    /// Adds an event to the parent's history.
    pub fn record_event(&mut self, kind: EventKind, message: impl Into<String>) {
        self.events.push(Event {
            at: self.now,
            kind,
            message: message.into(),
            by: self.by.clone(),
        });
    }

    pub(crate) fn submit(
        &mut self,
        parent: &Identity,
        submission: Submission,
        key: Option<String>,
        after: Vec<Awaited>,
    ) -> JobId {
        let new = NewJob {
            plan: Arc::new(Plan::new(submission)),
            namespace: parent.namespace.clone(),
            owner: parent.owner.clone(),
            key,
            after,
        };
        let job = self.core.submit(self.now, new);
        self.core.supersede(&[job]);
        self.submitted.push(job);
        self.has_changed_core = true;
        job
    }

    /// Cancels a job, unless it already has its verdict.
    pub(crate) fn cancel(&mut self, job: JobId) {
        if self.core.job(job).is_some_and(|job| job.record().run.verdict.is_none()) {
            let cancel = Command::Cancel { part: None, force: false };
            self.has_changed_core |= self.core.command(self.now, job, cancel).is_ok();
        }
    }
}
