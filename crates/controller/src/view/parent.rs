//! Services and stored jobs as clients see them.

use std::collections::BTreeSet;

use ganger_api::{self as api, Counts, Error, InstanceState, JobState, Reason};
use ganger_core::{Core, Date, Dates, Submission, Time};
use ganger_services::{
    Identity, Suspension,
    service::{Backoff, Gate, Instance, Operation, OperationKind, Outcome, Service},
    template::Template,
};

use super::reason::reason;

/// How many of a schedule's coming runs are shown.
const NEXT_RUNS: usize = 5;

/// Describes a service, with the given `operation` in place of its latest.
pub fn service(
    service: &Service,
    core: &Core,
    now: Time,
    operation: Option<u32>,
) -> Result<api::Parent, Error> {
    ServiceView { service, core, now }.describe(operation)
}

/// The fields that all parents have. The state is that of one that is suspended.
fn common(
    dates: &Dates,
    identity: &Identity,
    submission: &Submission,
    kind: api::Kind,
    suspension: Suspension,
) -> api::Parent {
    let Identity { id, name, namespace, owner, created } = identity.clone();
    let spec = &submission.spec;
    let job = api::Job {
        id,
        name,
        kind,
        made_by: None,
        notification: None,
        notifies_of: None,
        namespace,
        owner,
        labels: spec.labels.clone(),
        queue: spec.queue(),
        priority: spec.priority.unwrap_or(0),
        state: JobState::Suspended,
        why: reason("suspended", "it is suspended"),
        verdict: None,
        run: 1,
        replicas: Counts::default(),
        submitted_at: dates.timestamp(created),
        started_at: None,
        ended_at: None,
        expires_at: None,
        cancelled_by: None,
    };
    api::Parent {
        job,
        revision: 0,
        state_until: suspension.until.map(|until| dates.timestamp(until)),
        service: None,
        template: None,
    }
}

pub fn template(template: &Template, core: &Core, now: Time) -> api::Parent {
    let record = &template.record;
    let schedule = template.definition.schedule.as_ref();
    let kind = if schedule.is_some() { api::Kind::Schedule } else { api::Kind::Template };
    let mut parent = common(
        core.dates(),
        &record.identity,
        &template.definition.submission,
        kind,
        record.suspension,
    );
    let live_runs: Vec<_> = template.live_runs(core).iter().map(|run| run.id).collect();
    let next_runs: Vec<_> =
        template.upcoming(now, core.dates()).take(NEXT_RUNS).map(Date::timestamp).collect();
    if !record.suspension.is_on {
        parent.job.state = if live_runs.is_empty() { JobState::Pending } else { JobState::Running };
        parent.job.why = match next_runs.first() {
            Some(next) => reason("scheduled", format!("its next run is due at {next}")),
            None => reason("trigger", "it runs when it is triggered"),
        };
    }
    let live = live_runs.len() as u64;
    parent.job.replicas = Counts { total: live, running: live, ..Counts::default() };
    let detail = api::Template {
        cron: schedule.map(|schedule| schedule.cron.clone()),
        time_zone: schedule.and_then(|schedule| schedule.time_zone.clone()),
        overlap: schedule.map(|schedule| schedule.overlap),
        max_runs: template.max_runs(),
        next_runs,
        live_runs,
        last_run: record.last_run,
    };
    api::Parent { revision: record.revision, template: Some(detail), ..parent }
}

fn outcome(outcome: Outcome) -> api::Outcome {
    match outcome {
        Outcome::Succeeded => api::Outcome::Succeeded,
        Outcome::Failed => api::Outcome::Failed,
        Outcome::Overdue => api::Outcome::Overdue,
        Outcome::Cancelled => api::Outcome::Cancelled,
        Outcome::Superseded => api::Outcome::Superseded,
    }
}

fn reason_code(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Succeeded => "completed",
        Outcome::Failed => "max_failures",
        Outcome::Overdue => "timeout",
        Outcome::Cancelled => "cancelled",
        Outcome::Superseded => "superseded",
    }
}

struct ServiceView<'a> {
    service: &'a Service,
    core: &'a Core,
    now: Time,
}

impl ServiceView<'_> {
    fn describe(&self, operation: Option<u32>) -> Result<api::Parent, Error> {
        let service = self.service;
        let record = &service.record;
        let mut parent = common(
            self.core.dates(),
            &record.identity,
            &service.active().submission,
            api::Kind::Service,
            record.suspension,
        );
        let mut instances: Vec<_> =
            record.instances.iter().map(|instance| self.instance(instance)).collect();
        instances.sort_by_key(|instance| instance.index);
        parent.job.replicas = self.counts(&instances);
        let is_suspended = record.suspension.is_on;
        if record.is_being_removed {
            parent.job.state = JobState::Finishing;
            parent.job.why = reason("removing", "it is being removed");
        } else if !is_suspended {
            let is_pending = service.replicas() > 0
                && instances.iter().all(|instance| instance.started_at.is_none());
            parent.job.state = if is_pending { JobState::Pending } else { JobState::Running };
            parent.job.why = self.why();
        } else if !instances.is_empty() {
            parent.job.state = JobState::Running;
            parent.job.why = reason("suspending", "its instances are being stopped");
        }
        let shown = record
            .operations
            .iter()
            .rfind(|candidate| operation.is_none_or(|number| number == candidate.number));
        if let (None, Some(number)) = (shown, operation) {
            return Err(Error::not_found(format!(
                "{} has no operation {number}",
                record.identity.name
            )));
        }
        let revisions = record.revisions.iter().map(|revision| api::Revision {
            number: revision.number,
            outcome: revision.outcome.map(outcome),
            copy_of: revision.copy_of,
            by: revision.by.clone(),
            created_at: self.core.dates().timestamp(revision.created),
        });
        let failures = record.backoffs.iter().map(|backoff| api::InstanceFailure {
            index: backoff.index,
            job: backoff.job,
            in_a_row: backoff.failures,
            message: backoff.last.clone(),
        });
        let detail = api::Service {
            instances,
            operation: shown.map(|operation| self.operation(operation)),
            revisions: revisions.collect(),
            failures: failures.collect(),
            scaled_until: record
                .scale
                .and_then(|scale| scale.undo)
                .map(|(at, _)| self.core.dates().timestamp(at)),
        };
        Ok(api::Parent { revision: record.active, service: Some(detail), ..parent })
    }

    /// Counts the indexes, of which those with an instance that serves are running.
    fn counts(&self, instances: &[api::Instance]) -> Counts {
        let replicas = self.service.replicas();
        let serving: BTreeSet<_> = instances
            .iter()
            .filter(|instance| instance.state == InstanceState::Ready && instance.index < replicas)
            .map(|instance| instance.index)
            .collect();
        let total = u64::from(replicas);
        let running = serving.len() as u64;
        Counts { total, running, pending: total - running, ..Counts::default() }
    }

    fn why(&self) -> Reason {
        if let Some(Backoff { index, failures, last, .. }) = self.service.crash_loop() {
            return reason(
                "crash_loop",
                format!("instance {index} has failed {failures} times in a row; it last {last}"),
            );
        }
        match self.service.operation() {
            Some(operation) => self.operation(operation).why,
            None => self.waiting().map(|(code, why)| reason(code, why)).unwrap_or_default(),
        }
    }

    fn waiting(&self) -> Option<(&'static str, String)> {
        (0..self.service.replicas())
            .find_map(|index| self.service.why_waiting(self.core, self.now, index))
    }

    fn instance(&self, instance: &Instance) -> api::Instance {
        let status = self.service.status(self.core, self.now, instance);
        let attempt = status.attempt.as_ref();
        let started = attempt.and_then(|attempt| attempt.started);
        let state = if instance.is_retiring {
            InstanceState::Stopping
        } else if status.serves {
            InstanceState::Ready
        } else if started.is_some() {
            InstanceState::Starting
        } else {
            InstanceState::Pending
        };
        api::Instance {
            index: instance.index,
            job: instance.job,
            revision: instance.revision,
            state,
            node: attempt.map(|attempt| attempt.node.clone()),
            address: attempt.and_then(|attempt| attempt.address).map(|address| address.to_string()),
            started_at: started.map(|started| self.core.dates().start_timestamp(started, None)),
        }
    }

    fn operation(&self, operation: &Operation) -> api::Operation {
        let title = operation.title();
        let left = operation.deadline.since(self.now).rough();
        let (revision, code) = match operation.kind {
            OperationKind::Deploy { revision, .. } => (Some(revision), "deploying"),
            OperationKind::Bounce { .. } => (None, "bouncing"),
        };
        let why = match (&operation.outcome, operation.kind) {
            (Some((ended, message)), _) if operation.ended.is_some() => {
                reason(reason_code(*ended), message)
            }
            (Some((Outcome::Succeeded, _)), _) => {
                reason(code, format!("{title}: the last old instances are stopping"))
            }
            (Some((_, why)), _) => {
                reason("rolling_back", format!("{title} {why}, and is being undone"))
            }
            (None, OperationKind::Deploy { gate: Gate::Holding, .. }) => reason(
                "canary",
                format!("{title} is held at its canaries, for at most {left} more"),
            ),
            (None, _) => match self.waiting() {
                Some((own @ "no_room", why)) => reason(own, format!("{title}: {why}")),
                Some((_, why)) => reason(code, format!("{title}: {why}")),
                None => reason(code, format!("{title} is under way")),
            },
        };
        api::Operation {
            number: operation.number,
            revision,
            outcome: operation
                .ended
                .and(operation.outcome.as_ref())
                .map(|(decided, _)| outcome(*decided)),
            why,
            by: operation.by.clone(),
            started_at: self.core.dates().start_timestamp(operation.began, operation.ended),
            deadline: match operation.ended {
                Some(_) => None,
                None => Some(self.core.dates().timestamp(operation.deadline)),
            },
            ended_at: operation.ended.map(|ended| self.core.dates().timestamp(ended)),
        }
    }
}
