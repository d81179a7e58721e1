//! What users ask of a service. A request only changes what is wanted, and reconciliation does the
//! rest.

use std::{collections::BTreeMap, sync::Arc};

use ganger_core::QueueTerms;
use ganger_spec::{Rollout, Span};

use super::{
    Definition, Gate, OperationKind, Outcome, Record, Revision, Scale, Service,
    operation::ALL_INDEXES,
};
use crate::{
    parent::{EventKind, Identity, Refusal, refuse, run_alike},
    reconciliation::Reconciliation,
    suspension::Suspension,
};

const BOUNCE_TIMEOUT: Span = Span::secs(3600);

impl Definition {
    fn has_shape_of(&self, other: &Self) -> bool {
        run_alike(&self.submission, &other.submission) && self.balancer == other.balancer
    }
}

impl Service {
    /// Makes a service and begins its first deploy. With no revision to go back to, the service
    /// keeps trying this one even if the deploy fails.
    pub fn create(cx: &mut Reconciliation, identity: Identity, definition: Definition) -> Self {
        let record = Record {
            identity,
            revisions: Vec::new(),
            active: 1,
            scale: None,
            suspension: Suspension::default(),
            is_being_removed: false,
            operations: Vec::new(),
            instances: Vec::new(),
            backoffs: Vec::new(),
            is_crash_looping: false,
        };
        let mut service = Self::restore(record, BTreeMap::new());
        service.deploy(cx, definition.into(), None);
        service
    }

    fn check_not_being_removed(&self) -> Result<(), Refusal> {
        if self.record.is_being_removed { refuse("it is being removed") } else { Ok(()) }
    }

    /// A queue's limits may have changed since the definition was applied. What runs goes on, but
    /// the service gets no more of that queue.
    fn check_queue_allows(
        &self,
        cx: &Reconciliation,
        definition: &Definition,
    ) -> Result<(), Refusal> {
        let mut terms = QueueTerms::from(&definition.submission);
        terms.is_service = true;
        cx.core
            .check_limits(&self.record.identity.owner, &terms, &[])
            .or_else(|error| refuse(error.to_string()))
    }

    /// Whether applying `new` would change nothing.
    pub fn is_same_as(&self, new: &Definition) -> bool {
        let old = &self.definitions[&self.target()];
        !self.revision(self.target()).is_some_and(Revision::has_failed)
            && old.has_shape_of(new)
            && old.replicas == new.replicas
            && old.deploy == new.deploy
            && old.submission.groups == new.submission.groups
    }

    /// Begins the deploy of a new revision, which supersedes any operation under way. Returns the
    /// new operation's number.
    pub fn deploy(
        &mut self,
        cx: &mut Reconciliation,
        definition: Arc<Definition>,
        copy_of: Option<u32>,
    ) -> u32 {
        let number = self.record.revisions.last().map_or(1, |last| last.number + 1);
        if number > 1 {
            let target = self.target();
            let is_new_count =
                |revision: u32| self.definitions[&revision].replicas != definition.replicas;
            if let Some(scale) = &mut self.record.scale {
                let set_under =
                    if scale.yields_to == Some(target) { self.record.active } else { target };
                scale.yields_to = is_new_count(set_under).then_some(number);
            }
            self.decide(cx.now, Outcome::Superseded, format!("gave way to revision {number}"));
            self.end(cx);
        }
        let alike = self
            .record
            .revisions
            .iter()
            .find(|revision| self.definitions[&revision.number].has_shape_of(&definition));
        let shape = alike.map_or(number, |revision| revision.shape);

        self.record.revisions.push(Revision {
            number,
            shape,
            created: cx.now,
            by: cx.by.clone(),
            copy_of,
            outcome: None,
        });
        self.definitions.insert(number, Arc::clone(&definition));
        self.record.backoffs.retain(|backoff| backoff.shape != shape);

        let deploy = &definition.deploy;
        let serves = |instance| self.status(cx.core, cx.now, instance).serves;
        let is_new = shape != self.shape(self.record.active);
        let (gate, reached) = match deploy.strategy {
            Rollout::Canary if is_new && copy_of.is_none() => {
                (Gate::Closed, deploy.canaries.unwrap_or(1))
            }
            // With no instance that serves, going a few at a time would protect nothing.
            _ if !self.record.instances.iter().any(serves) => (Gate::Open, ALL_INDEXES),
            Rollout::AllAtOnce => (Gate::Open, ALL_INDEXES),
            _ => (Gate::Open, deploy.step()),
        };
        self.begin(
            cx,
            OperationKind::Deploy { revision: number, gate, failures: 0 },
            reached,
            deploy.timeout(),
        )
    }

    /// Begins an operation, unless a request with the same key already has. Returns its number.
    pub fn begin_once(
        &mut self,
        key: Option<String>,
        begin: impl FnOnce(&mut Self) -> Result<u32, Refusal>,
    ) -> Result<u32, Refusal> {
        if key.is_some()
            && let Some(earlier) =
                self.record.operations.iter().find(|operation| operation.key == key)
        {
            return Ok(earlier.number);
        }
        let number = begin(self)?;
        if let Some(operation) = self.record.operations.last_mut() {
            operation.key = key;
        }
        Ok(number)
    }

    /// Deploys a copy of revision `to`. Without `to`, it undoes the deploy under way, or else the
    /// last one that succeeded.
    pub fn roll_back(&mut self, cx: &mut Reconciliation, to: Option<u32>) -> Result<u32, Refusal> {
        self.check_not_being_removed()?;
        let active = self.record.active;
        let is_earlier = |revision: &&Revision| {
            revision.number < active && revision.outcome == Some(Outcome::Succeeded)
        };
        let number = match to {
            Some(number) => number,
            None if self.target() != active => active,
            None => match self.record.revisions.iter().rfind(is_earlier) {
                Some(earlier) => earlier.number,
                None => return refuse("no earlier revision has run"),
            },
        };
        match self.definitions.get(&number) {
            Some(definition) => {
                self.check_queue_allows(cx, definition)?;
                Ok(self.deploy(cx, Arc::clone(definition), Some(number)))
            }
            None => refuse(format!("it has no revision {number}; `ganger revisions` lists them")),
        }
    }

    /// Replaces every instance, or `only` that of one index. Unless the bounce is incremental, no
    /// old instance is stopped until every new one serves.
    pub fn bounce(
        &mut self,
        cx: &mut Reconciliation,
        only: Option<u32>,
        is_incremental: bool,
        limit: Option<Span>,
    ) -> Result<u32, Refusal> {
        self.check_not_being_removed()?;
        if let Some(operation) = self.operation() {
            let title = operation.title();
            let left = operation.deadline.since(cx.now).rough();
            return refuse(format!(
                "{title} is under way, and its next deadline is in {left}; wait for it, or cancel it"
            ));
        }
        if self.record.suspension.is_on {
            return refuse("it is suspended");
        }
        if let Some(index) = only
            && index >= self.replicas()
        {
            return refuse(format!("it has no instance {index}"));
        }
        self.record.backoffs.retain(|backoff| only.is_some_and(|index| index != backoff.index));
        let reached = if is_incremental && only.is_none() {
            self.active().deploy.step()
        } else {
            ALL_INDEXES
        };
        let kind = OperationKind::Bounce { up_to: cx.core.counters().job, only };
        Ok(self.begin(cx, kind, reached, limit.unwrap_or(BOUNCE_TIMEOUT)))
    }

    /// Cancels the deploy or bounce under way, and returns its number.
    pub fn cancel(&mut self, cx: &mut Reconciliation) -> Result<u32, Refusal> {
        self.decide(cx.now, Outcome::Cancelled, "was cancelled");
        match self.operation() {
            Some(operation) => Ok(operation.number),
            None => refuse("no deploy or bounce is under way; `suspend` or `rm` stops a service"),
        }
    }

    /// Lets a deploy go on past its canaries, and returns its number.
    pub fn promote(&mut self, cx: &mut Reconciliation) -> Result<u32, Refusal> {
        match self.undecided().map(|operation| (operation.kind, operation.number)) {
            Some((OperationKind::Deploy { gate: Gate::Closed | Gate::Holding, .. }, number)) => {
                self.open_gate(cx);
                Ok(number)
            }
            _ => refuse("no canary is waiting"),
        }
    }

    /// Sets the number of instances. With a `span`, the service afterwards goes back to the last
    /// scale that had none.
    pub fn scale(
        &mut self,
        cx: &mut Reconciliation,
        replicas: u32,
        span: Option<Span>,
    ) -> Result<(), Refusal> {
        self.check_not_being_removed()?;
        if replicas > self.replicas() {
            self.check_queue_allows(cx, &self.definitions[&self.target()])?;
        }
        let permanent = self.record.scale.and_then(|scale| match scale.undo {
            Some((_, earlier)) => earlier,
            None => Some(scale.replicas),
        });
        self.record.scale = Some(Scale {
            replicas,
            undo: span.map(|span| (cx.now + span, permanent)),
            yields_to: None,
        });
        let limit = span.map(|span| format!(" for {span}")).unwrap_or_default();
        cx.record_event(EventKind::Scaled, format!("scaled to {replicas}{limit}"));
        Ok(())
    }

    pub fn set_suspended(&mut self, cx: &mut Reconciliation, is_on: bool, span: Option<Span>) {
        if is_on {
            self.decide(cx.now, Outcome::Cancelled, "was cancelled by a suspend");
        }
        self.record.suspension.set(cx, is_on, span);
    }

    /// Forgets all failures, so that what is missing starts at once.
    pub fn clear_backoff(&mut self) {
        self.record.backoffs.clear();
    }

    pub fn remove(&mut self, cx: &mut Reconciliation) {
        self.decide(cx.now, Outcome::Cancelled, "was cancelled by the service's removal");
        if !self.record.is_being_removed {
            self.record.is_being_removed = true;
            cx.record_event(EventKind::Removed, "it is being removed");
        }
    }
}
