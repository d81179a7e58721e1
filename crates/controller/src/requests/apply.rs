//! The request that creates or changes queues, definitions, services and stored jobs.

use std::{collections::BTreeSet, sync::Arc};

use ganger_api::{Applied, AppliedKind, Apply, ApplyOutcome, Error, RestrictedAction};
use ganger_core::{Plan, QueueTerms, Submission, Time};
use ganger_services::{
    Identity, Reconciliation,
    service::{self, Service},
    template::{self, Template},
};
use ganger_spec::{JobId, Name, QueueSpec};
use ganger_store::Store;

use crate::{
    controller::Controller,
    error::{queue_refusal, unavailable},
    keys,
    parents::Parent,
};

/// The settings of a service or a stored job, which are valid and have been admitted by the engine.
#[derive(Debug, Clone)]
pub enum ParentDefinition {
    Service(service::Definition),
    Template(template::Definition),
}

/// The services and stored jobs of one apply.
#[derive(Debug, Clone)]
pub struct Admitted {
    /// The user who applies them, whose name is also their namespace.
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

    fn kind(&self) -> AppliedKind {
        match self {
            Self::Service(_) => AppliedKind::Service,
            Self::Template(definition) if definition.schedule.is_some() => AppliedKind::Schedule,
            Self::Template(_) => AppliedKind::Template,
        }
    }

    fn is_same_as(&self, parent: &Parent) -> bool {
        match (parent, self) {
            (Parent::Service(old), Self::Service(new)) => old.is_same_as(new),
            (Parent::Template(old), Self::Template(new)) => old.is_same_as(new),
            _ => false,
        }
    }
}

impl<S: Store> Controller<S> {
    /// Applies all of the request or none of it. Its services and templates are taken from
    /// `admitted`.
    pub fn apply(
        &mut self,
        now: Time,
        request: Apply,
        admitted: Admitted,
    ) -> Result<Vec<Applied>, Error> {
        self.check_parents(&admitted, &request.queues)?;
        let definitions = self.check_definitions(&request.definitions)?;
        // This is the last check too, so it must be the first change.
        let mut applied = self.apply_queues(now, request.queues)?;
        for definition in &request.definitions {
            self.writes.put(keys::definition(&definition.kind, &definition.name), definition);
        }
        applied.extend(definitions);
        for definition in admitted.all {
            applied.push(self.apply_parent(now, &admitted.owner, definition));
        }
        Ok(applied)
    }

    /// Checks that the parents can be applied, given the `queues` that the same request brings.
    fn check_parents(&mut self, admitted: &Admitted, queues: &[QueueSpec]) -> Result<(), Error> {
        let owner = &admitted.owner;
        let mut seen = BTreeSet::new();
        for definition in &admitted.all {
            let spec = &definition.submission().spec;
            let name = &spec.name;
            if !seen.insert(name) {
                return Err(Error::invalid(format!("{name} is given twice")));
            }
            self.check_may_take_name(owner, definition)?;
            let existing = self.parents.find(owner, &name.clone().into());
            if existing.is_some_and(|parent| definition.is_same_as(parent)) {
                continue;
            }
            self.check_enabled(RestrictedAction::Deploy)?;
            self.store.check_room().map_err(unavailable)?;
            let mut terms = QueueTerms::from(definition.submission());
            terms.is_service = definition.kind() == AppliedKind::Service;
            self.core.check_limits(owner, &terms, queues).map_err(queue_refusal)?;
            if !queues.iter().any(|queue| queue.name == spec.queue()) {
                self.core.check_admission(owner, std::iter::once(terms)).map_err(queue_refusal)?;
            }
            let plan = Arc::new(Plan::new(definition.submission().clone()));
            self.core.check_fit(&plan, queues).map_err(|cause| {
                Error::invalid(format!("{name}: {}", cause.without_shrink_hint()))
            })?;
        }
        Ok(())
    }

    /// A parent's name must be free, or that of a parent of the same kind, which it then replaces.
    fn check_may_take_name(&self, namespace: &Name, new: &ParentDefinition) -> Result<(), Error> {
        let name = &new.submission().spec.name;
        let taken = |by: &str| Err(Error::conflict(format!("the name {name} belongs to {by}")));
        match (self.parents.find(namespace, &name.clone().into()), new) {
            (Some(Parent::Service(old)), _) if old.record.is_being_removed => {
                taken("a service that is being removed")
            }
            (Some(Parent::Service(_)), ParentDefinition::Template(_)) => taken("a service"),
            (Some(Parent::Template(_)), ParentDefinition::Service(_)) => {
                taken("a schedule or a template")
            }
            (Some(_), _) => Ok(()),
            (None, _) => {
                let mut jobs = self.core.jobs_named(namespace, name).map(|job| job.record());
                match jobs.find(|job| job.run.ended.is_none() && job.origin.is_none()) {
                    Some(job) => taken(&format!("job {}, which has not ended", job.id)),
                    None => Ok(()),
                }
            }
        }
    }

    fn apply_parent(&mut self, now: Time, owner: &Name, definition: ParentDefinition) -> Applied {
        let name = definition.submission().spec.name.clone();
        let kind = definition.kind();
        let (id, outcome) = match self.parents.find(owner, &name.clone().into()) {
            Some(existing) => {
                let id = existing.identity().id;
                (id, self.change_parent(now, owner, id, definition))
            }
            None => (self.create_parent(now, owner, definition), ApplyOutcome::Created),
        };
        let operation = self.parents.get(id).and_then(deploy_under_way);
        Applied { kind, name, outcome, id: Some(id), operation }
    }

    fn create_parent(&mut self, now: Time, owner: &Name, definition: ParentDefinition) -> JobId {
        let id = self.core.reserve_id();
        let identity = Identity {
            id,
            name: definition.submission().spec.name.clone(),
            namespace: owner.clone(),
            owner: owner.clone(),
            created: now,
        };
        let mut cx = Reconciliation::new(now, &mut self.core, Some(owner.clone()));
        let parent = match definition {
            ParentDefinition::Service(definition) => {
                Parent::Service(Service::create(&mut cx, identity, definition))
            }
            ParentDefinition::Template(definition) => {
                Parent::Template(Template::create(&mut cx, identity, definition))
            }
        };
        let events = cx.events;
        self.parents.create(parent);
        self.record_parent_events(id, events);
        id
    }

    fn change_parent(
        &mut self,
        now: Time,
        owner: &Name,
        id: JobId,
        definition: ParentDefinition,
    ) -> ApplyOutcome {
        let outcome = self.edit_parent(now, id, Some(owner.clone()), |parent, cx, _| {
            match (parent, definition) {
                (Parent::Service(old), ParentDefinition::Service(new)) if !old.is_same_as(&new) => {
                    old.deploy(cx, new.into(), None);
                }
                (Parent::Template(old), ParentDefinition::Template(new))
                    if !old.is_same_as(&new) =>
                {
                    old.replace(cx, new);
                }
                _ => return ApplyOutcome::Unchanged,
            }
            ApplyOutcome::Changed
        });
        outcome.expect("the parent was just found")
    }

    /// Checks that an ordinary job may have this name.
    pub(super) fn check_name_is_free(&self, namespace: &Name, name: &Name) -> Result<(), Error> {
        let hint = match self.parents.find(namespace, &name.clone().into()) {
            Some(Parent::Service(_)) => "a service; give the job another".into(),
            Some(Parent::Template(_)) => format!("a stored job; `ganger trigger {name}` runs that"),
            None => return Ok(()),
        };
        Err(Error::conflict(format!("the name {name} belongs to {hint}")))
    }
}

/// The number of the deploy that is under way, if there is one.
fn deploy_under_way(parent: &Parent) -> Option<u32> {
    let Parent::Service(service) = parent else { return None };
    let operation = service.operation()?;
    matches!(operation.kind, service::OperationKind::Deploy { .. }).then_some(operation.number)
}
