//! Creating and changing services and stored jobs.

use std::{collections::BTreeSet, sync::Arc};

use ganger_api::{Applied, AppliedKind, ApplyOutcome, Error, RestrictedAction};
use ganger_core::{Plan, Submission, Time};
use ganger_services::{
    Identity, Reconciliation,
    service::{self, Service},
    template::{self, Template},
};
use ganger_spec::{Name, QueueSpec};
use ganger_store::Store;

use super::Body;
use crate::{Controller, queues::queue_refusal, unavailable};

/// A valid service or stored job, fitted to the engine.
#[derive(Debug, Clone)]
pub enum ParentDefinition {
    Service(service::Definition),
    Template(template::Definition),
}

#[derive(Debug, Clone)]
pub struct Admitted {
    /// Also the namespace.
    pub owner: Name,
    pub all: Vec<ParentDefinition>,
}

impl ParentDefinition {
    pub fn submission(&self) -> &Submission {
        match self {
            Self::Service(definition) => &definition.submission,
            Self::Template(definition) => &definition.submission,
        }
    }
}

impl<S: Store> Controller<S> {
    /// Changes nothing. `queues` are those that the same request brings.
    pub(crate) fn check_lasting(
        &mut self,
        admitted: &Admitted,
        queues: &[QueueSpec],
    ) -> Result<(), Error> {
        let mut seen = BTreeSet::new();
        for lasting in &admitted.all {
            let spec = &lasting.submission().spec;
            let (name, taken) = (&spec.name, |by: &str| {
                Err(Error::conflict(format!("the name {} belongs to {by}", spec.name)))
            });
            if !seen.insert(name) {
                return Err(Error::invalid(format!("{name} is given twice")));
            }
            let existing = self.standing.find(&admitted.owner, &name.clone().into());
            match (existing.map(|member| &member.body), lasting) {
                (Some(Body::Service(old)), _) if old.record.is_leaving => {
                    return taken("a service that is being removed");
                }
                (Some(Body::Service(old)), ParentDefinition::Service(new)) if old.is_as(new) => {
                    continue;
                }
                (Some(Body::Template(old)), ParentDefinition::Template(new)) if old.is_as(new) => {
                    continue;
                }
                (Some(Body::Service(_)), ParentDefinition::Template(_)) => {
                    return taken("a service");
                }
                (Some(Body::Template(_)), ParentDefinition::Service(_)) => {
                    return taken("a schedule or a template");
                }
                (Some(_), _) => {}
                (None, _) => {
                    let mut jobs =
                        self.core.jobs_named(&admitted.owner, name).map(|job| job.record());
                    if let Some(job) =
                        jobs.find(|job| job.run.ended.is_none() && job.origin.is_none())
                    {
                        return taken(&format!("job {}, which has not ended", job.id));
                    }
                }
            }
            self.check_enabled(RestrictedAction::Deploy)?;
            self.store.check_room().map_err(unavailable)?;
            if !queues.iter().any(|queue| queue.name == spec.queue()) {
                self.core
                    .check_admission(&admitted.owner, std::iter::once(spec))
                    .map_err(queue_refusal)?;
            }
            let plan = Arc::new(Plan::new(lasting.submission().clone()));
            self.core.check_fit(&plan, queues).map_err(|cause| {
                Error::invalid(format!("{name}: {}", cause.without_shrink_hint()))
            })?;
        }
        Ok(())
    }

    /// It must have passed [`check_lasting`](Self::check_lasting).
    pub(crate) fn apply_lasting(
        &mut self,
        now: Time,
        owner: &Name,
        lasting: ParentDefinition,
    ) -> Applied {
        let name = lasting.submission().spec.name.clone();
        let kind = match &lasting {
            ParentDefinition::Service(_) => AppliedKind::Service,
            ParentDefinition::Template(definition) if definition.schedule.is_some() => {
                AppliedKind::Schedule
            }
            ParentDefinition::Template(_) => AppliedKind::Template,
        };
        let existing =
            self.standing.find(owner, &name.clone().into()).map(|it| it.body.identity().id);
        let Some(id) = existing else {
            let id = self.core.reserve_id();
            let identity = Identity {
                id,
                name: name.clone(),
                namespace: owner.clone(),
                owner: owner.clone(),
                created: now,
            };
            let mut pass = Reconciliation::new(now, &mut self.core, Some(owner.clone()));
            let body = match lasting {
                ParentDefinition::Service(definition) => {
                    Body::Service(Service::create(&mut pass, identity, definition))
                }
                ParentDefinition::Template(definition) => {
                    Body::Template(Template::create(&mut pass, identity, definition))
                }
            };
            let (entries, operation) = (pass.entries, operation_of(&body));
            self.standing.insert(body, <_>::default());
            self.note(id, entries);
            return Applied { kind, name, outcome: ApplyOutcome::Created, id: Some(id), operation };
        };
        let changed = self.turn(now, id, Some(owner.clone()), |body, pass, _| {
            match (&mut *body, lasting) {
                (Body::Service(old), ParentDefinition::Service(new)) if !old.is_as(&new) => {
                    _ = old.deploy(pass, new.into(), None)
                }
                (Body::Template(old), ParentDefinition::Template(new)) if !old.is_as(&new) => {
                    old.replace(pass, new)
                }
                _ => return (ApplyOutcome::Unchanged, operation_of(body)),
            }
            (ApplyOutcome::Changed, operation_of(body))
        });
        let (outcome, operation) = changed.expect("it was just found");
        Applied { kind, name, outcome, id: Some(id), operation }
    }

    pub(crate) fn check_name_is_free(&self, namespace: &Name, name: &Name) -> Result<(), Error> {
        let hint = match self.standing.find(namespace, &name.clone().into()).map(|it| &it.body) {
            Some(Body::Service(_)) => "a service; give the job another".into(),
            Some(Body::Template(_)) => format!("a stored job; `ganger trigger {name}` runs that"),
            None => return Ok(()),
        };
        Err(Error::conflict(format!("the name {name} belongs to {hint}")))
    }
}

/// The deploy that is under way.
fn operation_of(body: &Body) -> Option<u32> {
    let Body::Service(service) = body else { return None };
    service
        .operation()
        .filter(|it| matches!(it.aim, service::Aim::Deploy { .. }))
        .map(|it| it.number)
}
