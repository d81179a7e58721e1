//! Lets the core and the parents react to each other within one step.

use ganger_core::{Change, Origin, Output, Time};
use ganger_services::{
    Event, Reconciliation,
    service::{Call, ReplacementLimiter},
};
use ganger_spec::{JobId, Name};
use ganger_store::{Store, StoreError};

use super::Controller;
use crate::parents::Parent;

/// What came of reconciling one parent.
struct Reconciled {
    call: Option<Call>,
    /// The finished runs that are over a schedule's history limit.
    surplus_runs: Vec<JobId>,
    next_deadline: Option<Time>,
    has_changed_core: bool,
}

impl<S: Store> Controller<S> {
    /// Runs the core and reconciles parents by turns, until neither has a move left.
    pub(super) fn settle(&mut self, now: Time) -> Result<Output, StoreError> {
        let mut output = self.core.step(now);
        let mut changes_seen = 0;
        self.parents.mark_due(now);
        loop {
            for change in &output.changes[changes_seen..] {
                self.notify_parents(now, change);
            }
            changes_seen = output.changes.len();
            let mut has_changed_core = false;
            while let Some(id) = self.parents.pop_stale() {
                has_changed_core |= self.reconcile(now, id)?;
            }
            if !has_changed_core {
                return Ok(output);
            }
            let Output { changes, effects } = self.core.step(now);
            output.changes.extend(changes);
            output.effects.extend(effects);
        }
    }

    fn notify_parents(&mut self, now: Time, change: &Change) {
        match change {
            Change::Job(record) => {
                let Some(parent) = record.origin.and_then(Origin::parent) else { return };
                self.edit_parent(now, parent, None, |parent, cx, _| match parent {
                    Parent::Service(service) => service.job_changed(cx, record),
                    Parent::Template(template) => template.job_changed(record),
                });
            }
            Change::Node(..) | Change::Queue(..) | Change::Freeze(_) => {
                self.parents.mark_stale(|parent| matches!(parent, Parent::Service(_)));
            }
            _ => {}
        }
    }

    /// Reconciles one parent, and returns whether that gave the core something to do.
    fn reconcile(&mut self, now: Time, id: JobId) -> Result<bool, StoreError> {
        let reconciled = self.edit_parent(now, id, None, |parent, cx, limiter| {
            let (call, surplus_runs) = match parent {
                Parent::Service(service) => (service.reconcile(cx, limiter), Vec::new()),
                Parent::Template(template) => (None, template.reconcile(cx)),
            };
            Reconciled {
                call,
                surplus_runs,
                next_deadline: cx.next_deadline,
                has_changed_core: cx.has_changed_core,
            }
        });
        let Some(reconciled) = reconciled else { return Ok(false) };
        self.parents.mark_reconciled(id, reconciled.next_deadline);
        if let Some(call) = reconciled.call {
            self.parents.queue_call(call);
        }
        for job in reconciled.surplus_runs {
            if self.core.job(job).is_none()
                && !self.gc.is_removing(job)
                && let Some(record) = self.record(job)?
                && record.run.ended.is_some()
            {
                self.gc.remove(&mut self.writes, &record);
            }
        }
        Ok(reconciled.has_changed_core)
    }

    /// Changes a parent on behalf of `by`, and stores the jobs and events that come of it. Returns
    /// `None` if the parent has been removed.
    pub(crate) fn edit_parent<T>(
        &mut self,
        now: Time,
        id: JobId,
        by: Option<Name>,
        edit: impl FnOnce(&mut Parent, &mut Reconciliation, &mut ReplacementLimiter) -> T,
    ) -> Option<T> {
        let (parent, limiter) = self.parents.edit(id)?;
        let mut cx = Reconciliation::new(now, &mut self.core, by);
        let outcome = edit(parent, &mut cx, limiter);
        let Reconciliation { events, submitted, .. } = cx;
        for job in submitted {
            self.index(job);
        }
        self.record_parent_events(id, events);
        Some(outcome)
    }

    pub(crate) fn record_parent_events(&mut self, id: JobId, events: Vec<Event>) {
        self.parents.record_events(
            id,
            events,
            self.core.dates(),
            &mut self.writes,
            &mut self.webhooks,
        );
    }

    /// Takes the outcome of a call to a balancer that a commit has let out.
    pub fn report_balancer_call(&mut self, now: Time, call: &Call, outcome: Result<(), String>) {
        self.edit_parent(now, call.service.id, None, |parent, cx, _| {
            if let Parent::Service(service) = parent {
                service.balancer_replied(cx, call, outcome);
            }
        });
    }

    /// How many parents are in memory, and how many deadlines for them. Tests look here for leaks.
    pub fn parent_footprint(&self) -> (usize, usize) {
        (self.parents.ids().len(), self.parents.deadline_count())
    }
}
