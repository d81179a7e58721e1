//! Services and stored jobs as clients see them.

use ganger_api::{self as api, Counts, Error, InstanceState, JobState, Reason};
use ganger_core::{Core, Date, Dates, Submission, Time};
use ganger_services::{
    Identity, Suspension,
    service::{Aim, Gate, Instance, Operation, Outcome, Service},
    template::Template,
};
use ganger_spec::JobId;
use ganger_store::Store;

use super::Body;
use crate::{Controller, view::reason};

impl<S: Store> Controller<S> {
    pub fn all_standing(&self, now: Time) -> Vec<api::Parent> {
        self.standing
            .members
            .keys()
            .filter_map(|id| self.describe_standing(now, *id, None).ok())
            .collect()
    }

    /// `operation` is shown in place of the latest.
    pub fn describe_standing(
        &self,
        now: Time,
        id: JobId,
        operation: Option<u32>,
    ) -> Result<api::Parent, Error> {
        match self.standing.members.get(&id).map(|member| &member.body) {
            Some(Body::Service(service)) => {
                ServiceView { service, core: &self.core, now }.whole(operation)
            }
            Some(Body::Template(template)) => Ok(of_template(template, &self.core, now)),
            None => {
                Err(Error::not_found(format!("the service or stored job {id} has been removed")))
            }
        }
    }
}

fn common(
    dates: &Dates,
    identity: &Identity,
    submission: &Submission,
    kind: api::Kind,
    suspension: Suspension,
) -> api::Parent {
    let (Identity { id, name, namespace, owner, created }, spec) =
        (identity.clone(), &submission.spec);
    let job = api::Job {
        id,
        name,
        kind,
        made_by: None,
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
    };
    api::Parent {
        job,
        revision: 0,
        state_until: suspension.until.map(|until| dates.timestamp(until)),
        service: None,
        template: None,
    }
}

fn of_template(template: &Template, core: &Core, now: Time) -> api::Parent {
    let (record, schedule) = (&template.record, template.definition.schedule.as_ref());
    let kind = if schedule.is_some() { api::Kind::Schedule } else { api::Kind::Template };
    let mut whole = common(
        core.dates(),
        &record.identity,
        &template.definition.submission,
        kind,
        record.suspension,
    );
    let live_runs: Vec<_> = template.live_runs(core).iter().map(|run| run.id).collect();
    let next_runs: Vec<_> =
        template.upcoming(now, core.dates()).take(5).map(Date::timestamp).collect();
    if !record.suspension.is_on {
        whole.job.state = if live_runs.is_empty() { JobState::Pending } else { JobState::Running };
        whole.job.why = match next_runs.first() {
            Some(next) => reason("scheduled", format!("its next run is due at {next}")),
            None => reason("trigger", "it runs when it is triggered"),
        };
    }
    let live = live_runs.len() as u64;
    whole.job.replicas = Counts { total: live, running: live, ..Counts::default() };
    let detail = api::Template {
        cron: schedule.map(|it| it.cron.clone()),
        time_zone: schedule.and_then(|it| it.time_zone.clone()),
        overlap: schedule.map(|it| it.overlap),
        max_runs: template.max_runs(),
        next_runs,
        live_runs,
        last_run: record.last_run,
    };
    api::Parent { revision: record.revision, template: Some(detail), ..whole }
}

fn outcome(outcome: Outcome) -> (api::Outcome, &'static str) {
    match outcome {
        Outcome::Succeeded => (api::Outcome::Succeeded, "completed"),
        Outcome::Failed => (api::Outcome::Failed, "max_failures"),
        Outcome::Overdue => (api::Outcome::Overdue, "timeout"),
        Outcome::Cancelled => (api::Outcome::Cancelled, "cancelled"),
        Outcome::Superseded => (api::Outcome::Superseded, "superseded"),
    }
}

struct ServiceView<'a> {
    service: &'a Service,
    core: &'a Core,
    now: Time,
}

impl ServiceView<'_> {
    fn whole(&self, operation: Option<u32>) -> Result<api::Parent, Error> {
        let (service, record) = (self.service, &self.service.record);
        let mut whole = common(
            self.core.dates(),
            &record.identity,
            &service.active().submission,
            api::Kind::Service,
            record.suspension,
        );
        let mut instances: Vec<_> = record.instances.iter().map(|it| self.instance(it)).collect();
        instances.sort_by_key(|instance| instance.index);
        let total = service.replicas();
        let ready =
            instances.iter().filter(|it| it.state == InstanceState::Ready && it.index < total);
        let running =
            ready.map(|it| it.index).collect::<std::collections::BTreeSet<_>>().len() as u64;
        let total = u64::from(total);
        whole.job.replicas =
            Counts { total, running, pending: total - running, ..Counts::default() };
        (whole.job.state, whole.job.why) = match () {
            () if record.is_leaving => {
                (JobState::Finishing, reason("removing", "it is being removed"))
            }
            () if record.suspension.is_on && instances.is_empty() => {
                (whole.job.state, whole.job.why)
            }
            () if record.suspension.is_on => {
                (JobState::Running, reason("suspending", "its instances are being stopped"))
            }
            () if total > 0 && instances.iter().all(|it| it.started_at.is_none()) => {
                (JobState::Pending, self.why())
            }
            () => (JobState::Running, self.why()),
        };
        let shown =
            record.operations.iter().rfind(|it| operation.is_none_or(|number| number == it.number));
        if let (None, Some(number)) = (shown, operation) {
            return Err(Error::not_found(format!(
                "{} has no operation {number}",
                record.identity.name
            )));
        }
        let revisions = record.revisions.iter().map(|it| api::Revision {
            number: it.number,
            outcome: it.outcome.map(|it| outcome(it).0),
            copy_of: it.copy_of,
            by: it.by.clone(),
            created_at: self.core.dates().timestamp(it.created),
        });
        let failures = record.troubles.iter().map(|it| api::InstanceFailure {
            index: it.index,
            job: it.job,
            in_a_row: it.failures,
            message: it.last.clone(),
        });
        let detail = api::Service {
            instances,
            operation: shown.map(|it| self.operation(it)),
            revisions: revisions.collect(),
            failures: failures.collect(),
            scaled_until: record
                .scale
                .and_then(|it| it.undo)
                .map(|(at, _)| self.core.dates().timestamp(at)),
        };
        Ok(api::Parent { revision: record.active, service: Some(detail), ..whole })
    }

    fn why(&self) -> Reason {
        if let Some(trouble) = self.service.crash_loop() {
            let (index, failures, last) = (trouble.index, trouble.failures, &trouble.last);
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
        let condition = self.service.condition(self.core, self.now, instance);
        let sighting = condition.sighting.as_ref();
        let started = sighting.and_then(|it| it.started);
        api::Instance {
            index: instance.index,
            job: instance.job,
            revision: instance.revision,
            state: match started {
                _ if instance.is_retiring => InstanceState::Stopping,
                _ if condition.serves => InstanceState::Ready,
                Some(_) => InstanceState::Starting,
                None => InstanceState::Pending,
            },
            node: sighting.map(|it| it.node.clone()),
            address: sighting.and_then(|it| it.address).map(|it| it.to_string()),
            started_at: started.map(|started| self.core.dates().start_timestamp(started, None)),
        }
    }

    fn operation(&self, operation: &Operation) -> api::Operation {
        let (title, left) = (operation.title(), operation.deadline.since(self.now).rough());
        let (revision, code) = match operation.aim {
            Aim::Deploy { revision, .. } => (Some(revision), "deploying"),
            Aim::Bounce { .. } => (None, "bouncing"),
        };
        let why = match (&operation.outcome, operation.aim) {
            (Some((ended, message)), _) if operation.ended.is_some() => {
                reason(outcome(*ended).1, message)
            }
            (Some((Outcome::Succeeded, _)), _) => {
                reason(code, format!("{title}: the last old instances are stopping"))
            }
            (Some((_, why)), _) => {
                reason("rolling_back", format!("{title} {why}, and is being undone"))
            }
            (None, Aim::Deploy { gate: Gate::Holding, .. }) => reason(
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
            outcome: operation.ended.and(operation.outcome.as_ref()).map(|(it, _)| outcome(*it).0),
            why,
            by: operation.by.clone(),
            started_at: self.core.dates().start_timestamp(operation.began, operation.ended),
            deadline: operation
                .ended
                .is_none()
                .then(|| self.core.dates().timestamp(operation.deadline)),
            ended_at: operation.ended.map(|ended| self.core.dates().timestamp(ended)),
        }
    }
}
