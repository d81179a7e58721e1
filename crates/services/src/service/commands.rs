//! What users ask of a service. Each changes what is wanted, and tending does the rest.

use std::sync::Arc;

use ganger_spec::{Rollout, Span};

use super::{Aim, Definition, Gate, Outcome, Record, Revision, Scale, Service, operation::ALL};
use crate::{Identity, Kind, Reconciliation, Refusal, is_same, refuse};

const BOUNCE_LIMIT: Span = Span::secs(3600);

impl Definition {
    fn has_shape_of(&self, other: &Self) -> bool {
        is_same(&self.submission, &other.submission) && self.balancer == other.balancer
    }
}

impl Service {
    /// Its first deploy begins. It has nothing to go back to, so it is kept trying even if that fails.
    pub fn create(pass: &mut Reconciliation, identity: Identity, definition: Definition) -> Self {
        let (revisions, operations, instances, troubles, suspension) = Default::default();
        let (active, scale, is_leaving, is_looping) = (1, None, false, false);
        let record = Record {
            identity,
            revisions,
            active,
            scale,
            suspension,
            is_leaving,
            operations,
            instances,
            troubles,
            is_looping,
        };
        let mut service = Self::restore(record, <_>::default());
        service.deploy(pass, definition.into(), None);
        service
    }

    fn check_stays(&self) -> Result<(), Refusal> {
        if self.record.is_leaving { refuse("it is being removed") } else { Ok(()) }
    }

    /// Whether applying this would change nothing.
    pub fn is_as(&self, new: &Definition) -> bool {
        let (target, old) = (self.revision(self.target()), &self.definitions[&self.target()]);
        !target.is_some_and(Revision::has_failed)
            && old.has_shape_of(new)
            && (old.replicas, &old.deploy) == (new.replicas, &new.deploy)
    }

    /// It takes over from any operation under way. Returns the number of its own.
    pub fn deploy(
        &mut self,
        pass: &mut Reconciliation,
        definition: Arc<Definition>,
        copy_of: Option<u32>,
    ) -> u32 {
        let number = self.record.revisions.last().map_or(1, |last| last.number + 1);
        if number > 1 {
            let (target, count) = (self.target(), definition.replicas);
            let is_new_count = |revision: u32| self.definitions[&revision].replicas != count;
            if let Some(scale) = &mut self.record.scale {
                let set_under =
                    if scale.yields_to == Some(target) { self.record.active } else { target };
                scale.yields_to = is_new_count(set_under).then_some(number);
            }
            self.decide(pass.now, Outcome::Superseded, format!("gave way to revision {number}"));
            self.end(pass);
        }
        let alike = self
            .record
            .revisions
            .iter()
            .find(|it| self.definitions[&it.number].has_shape_of(&definition));
        let shape = alike.map_or(number, |revision| revision.shape);
        let (created, by) = (pass.now, pass.by.clone());
        self.record.revisions.push(Revision { number, shape, created, by, copy_of, outcome: None });
        self.definitions.insert(number, Arc::clone(&definition));
        self.record.troubles.retain(|trouble| trouble.shape != shape);

        let deploy = &definition.deploy;
        let serves = |instance| self.condition(pass.core, pass.now, instance).serves;
        let is_new = shape != self.shape(self.record.active);
        let (gate, reached) = match deploy.strategy {
            Rollout::Canary if is_new && copy_of.is_none() => {
                (Gate::Closed, deploy.canaries.unwrap_or(1))
            }
            // Going by steps protects only what serves.
            _ if !self.record.instances.iter().any(serves) => (Gate::Open, ALL),
            Rollout::AllAtOnce => (Gate::Open, ALL),
            _ => (Gate::Open, deploy.step()),
        };
        self.begin(
            pass,
            Aim::Deploy { revision: number, gate, failures: 0 },
            reached,
            deploy.timeout(),
        )
    }

    /// Begins an operation, unless a request with this key has done so.
    pub fn once(
        &mut self,
        key: Option<String>,
        begin: impl FnOnce(&mut Self) -> Result<u32, Refusal>,
    ) -> Result<u32, Refusal> {
        if let Some(earlier) =
            self.record.operations.iter().find(|it| key.is_some() && it.key == key)
        {
            return Ok(earlier.number);
        }
        let number = begin(self)?;
        self.record.operations.last_mut().into_iter().for_each(|it| it.key = key.clone());
        Ok(number)
    }

    /// Without `to`, it undoes the deploy under way, or else the last one that succeeded.
    pub fn roll_back(
        &mut self,
        pass: &mut Reconciliation,
        to: Option<u32>,
    ) -> Result<u32, Refusal> {
        self.check_stays()?;
        let active = self.record.active;
        let is_earlier =
            |it: &&Revision| it.number < active && it.outcome == Some(Outcome::Succeeded);
        let number = match to {
            Some(number) => number,
            None if self.target() != active => active,
            None => match self.record.revisions.iter().rfind(is_earlier) {
                Some(earlier) => earlier.number,
                None => return refuse("no earlier revision has run"),
            },
        };
        match self.definitions.get(&number) {
            Some(definition) => Ok(self.deploy(pass, Arc::clone(definition), Some(number))),
            None => refuse(format!("it has no revision {number}; `ganger revisions` lists them")),
        }
    }

    /// A bounce of all at once stops no old instance until every new one serves.
    pub fn bounce(
        &mut self,
        pass: &mut Reconciliation,
        only: Option<u32>,
        is_incremental: bool,
        limit: Option<Span>,
    ) -> Result<u32, Refusal> {
        self.check_stays()?;
        if let Some(operation) = self.operation() {
            let (title, left) = (operation.title(), operation.deadline.since(pass.now).rough());
            return refuse(format!(
                "{title} is under way, and its next deadline is in {left}; wait for it, or cancel it"
            ));
        }
        match (only, self.replicas()) {
            _ if self.record.suspension.is_on => return refuse("it is suspended"),
            (Some(index), count) if index >= count => {
                return refuse(format!("it has no instance {index}"));
            }
            _ => {}
        }
        self.record.troubles.retain(|trouble| only.is_some_and(|index| index != trouble.index));
        let reached =
            if is_incremental && only.is_none() { self.active().deploy.step() } else { ALL };
        let aim = Aim::Bounce { up_to: pass.core.counters().job, only };
        Ok(self.begin(pass, aim, reached, limit.unwrap_or(BOUNCE_LIMIT)))
    }

    /// Returns the number of the operation that it cancels.
    pub fn cancel(&mut self, pass: &mut Reconciliation) -> Result<u32, Refusal> {
        self.decide(pass.now, Outcome::Cancelled, "was cancelled");
        match self.operation() {
            Some(operation) => Ok(operation.number),
            None => refuse("no deploy or bounce is under way; `suspend` or `rm` stops a service"),
        }
    }

    pub fn promote(&mut self, pass: &mut Reconciliation) -> Result<u32, Refusal> {
        match self.moving().map(|operation| (operation.aim, operation.number)) {
            Some((Aim::Deploy { gate: Gate::Closed | Gate::Holding, .. }, number)) => {
                self.open_gate(pass);
                Ok(number)
            }
            _ => refuse("no canary is waiting"),
        }
    }

    /// A scale that is to be undone goes back to the last one that was not.
    pub fn scale(
        &mut self,
        pass: &mut Reconciliation,
        replicas: u32,
        span: Option<Span>,
    ) -> Result<(), Refusal> {
        self.check_stays()?;
        let lasting =
            self.record.scale.and_then(|it| it.undo.map_or(Some(it.replicas), |(_, back)| back));
        self.record.scale = Some(Scale {
            replicas,
            undo: span.map(|span| (pass.now + span, lasting)),
            yields_to: None,
        });
        let limit = span.map(|span| format!(" for {span}")).unwrap_or_default();
        pass.note(Kind::Scaled, format!("scaled to {replicas}{limit}"));
        Ok(())
    }

    pub fn set_suspended(&mut self, pass: &mut Reconciliation, is_on: bool, span: Option<Span>) {
        if is_on {
            self.decide(pass.now, Outcome::Cancelled, "was cancelled by a suspend");
        }
        self.record.suspension.set(pass, is_on, span);
    }

    /// Forgets all failures, so that what is missing starts at once.
    pub fn clear_backoff(&mut self) {
        self.record.troubles.clear();
    }

    pub fn remove(&mut self, pass: &mut Reconciliation) {
        self.decide(pass.now, Outcome::Cancelled, "was cancelled by the service's removal");
        if !std::mem::replace(&mut self.record.is_leaving, true) {
            pass.note(Kind::Removed, "it is being removed");
        }
    }
}
