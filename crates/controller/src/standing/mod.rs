//! Keeps services and stored jobs beside the core: tends them when they may have moved, and
//! stores them in the same commit.

mod apply;
mod requests;
mod storage;
mod view;

use std::collections::{BTreeMap, BTreeSet};

pub use apply::{Admitted, ParentDefinition};
use ganger_core::{Change, Output, Time};
use ganger_services::{
    Brake, Identity, Reconciliation,
    service::{Call, Service},
    template::Template,
};
use ganger_spec::{JobId, JobRef, Name};
use ganger_store::{Store, StoreError};
pub use requests::Order;
pub(crate) use storage::Record;
pub use storage::events;

use crate::{Controller, load};

#[derive(Default)]
pub(crate) struct Parents {
    members: BTreeMap<JobId, Member>,
    /// By namespace and name.
    names: BTreeMap<(Name, Name), JobId>,
    untended: BTreeSet<JobId>,
    wakes: BTreeSet<(Time, JobId)>,
    unsaved: BTreeSet<JobId>,
    brake: Brake,
    calls: Vec<Call>,
}

struct Member {
    body: Body,
    wake: Option<Time>,
    saved: storage::Saved,
    /// It is forgotten at the next commit.
    is_removed: bool,
}

enum Body {
    Service(Service),
    Template(Template),
}

impl Body {
    fn identity(&self) -> &Identity {
        match self {
            Self::Service(service) => &service.record.identity,
            Self::Template(template) => &template.record.identity,
        }
    }
}

impl Parents {
    fn insert(&mut self, body: Body, saved: storage::Saved) {
        let Identity { id, name, namespace, .. } = body.identity().clone();
        self.names.insert((namespace, name), id);
        self.untended.insert(id);
        self.members.insert(id, Member { body, wake: None, saved, is_removed: false });
    }

    fn find(&self, namespace: &Name, what: &JobRef) -> Option<&Member> {
        let named = || self.names.get(&(namespace.clone(), what.name().clone())).copied();
        self.members.get(&what.id().or_else(named)?).filter(|member| !member.is_removed)
    }

    pub fn next_deadline(&self) -> Option<Time> {
        let at_once = (!self.untended.is_empty()).then_some(Time(0));
        at_once.or(self.wakes.first().map(|(wake, _)| *wake))
    }

    /// After a change to the cluster, which bears on no job in particular.
    pub fn stir(&mut self, is_all: bool) {
        let is_restless = |it: &Service| {
            it.operation().is_some()
                || !it.record.troubles.is_empty()
                || it.record.instances.len() != it.replicas() as usize
        };
        let stirred = self
            .members
            .iter()
            .filter(|(_, it)| matches!(&it.body, Body::Service(it) if is_all || is_restless(it)));
        self.untended.extend(stirred.map(|(id, _)| *id));
    }

    pub fn stir_templates(&mut self) {
        for (id, member) in &self.members {
            if let Body::Template(_) = member.body {
                self.untended.insert(*id);
            }
        }
    }

    fn set_wake(&mut self, id: JobId, wake: Option<Time>) {
        let Some(member) = self.members.get_mut(&id) else { return };
        if let Some(old) = std::mem::replace(&mut member.wake, wake) {
            self.wakes.remove(&(old, id));
        }
        self.wakes.extend(wake.map(|wake| (wake, id)));
    }
}

impl<S: Store> Controller<S> {
    /// Steps the core, and what makes jobs in it, until neither has a move left.
    pub(crate) fn step(&mut self, now: Time) -> Result<Output, StoreError> {
        let (mut output, mut heard) = (self.core.step(now), 0);
        let due = self.standing.wakes.range(..=(now, JobId(u64::MAX)));
        self.standing.untended.extend(due.map(|(_, id)| *id));
        loop {
            output.changes[heard..].iter().for_each(|change| self.hear(now, change));
            heard = output.changes.len();
            let mut has_acted = false;
            while let Some(id) = self.standing.untended.pop_first() {
                has_acted |= self.tend(now, id)?;
            }
            if !has_acted {
                return Ok(output);
            }
            let Output { changes, effects } = self.core.step(now);
            output.changes.extend(changes);
            output.effects.extend(effects);
        }
    }

    fn hear(&mut self, now: Time, change: &Change) {
        match change {
            Change::Job(record) => {
                let Some(origin) = record.origin else { return };
                self.turn(now, origin.maker(), None, |body, pass, _| match body {
                    Body::Service(service) => service.hear(pass, record),
                    Body::Template(template) => template.hear(record),
                });
            }
            Change::Node(..) | Change::Queue(..) | Change::Freeze(_) => self.standing.stir(true),
            _ => {}
        }
    }

    /// Says whether it gave the core something to do.
    fn tend(&mut self, now: Time, id: JobId) -> Result<bool, StoreError> {
        let tended = self.turn(now, id, None, |body, pass, brake| {
            let (call, surplus) = match body {
                Body::Service(service) => (service.tend(pass, brake), Vec::new()),
                Body::Template(template) => (None, template.tend(pass)),
            };
            (call, surplus, pass.wake, pass.has_acted)
        });
        let Some((call, surplus, wake, has_acted)) = tended else { return Ok(false) };
        self.standing.untended.remove(&id);
        self.standing.set_wake(id, wake);
        self.standing.calls.extend(call);
        for job in surplus {
            let is_idle = self.core.job(job).is_none() && !self.janitor.is_removing(job);
            if let Some(record) =
                load::record(&self.store, job)?.filter(|it| is_idle && it.run.ended.is_some())
            {
                self.janitor.remove(&mut self.writes, &record);
            }
        }
        Ok(has_acted)
    }

    /// Every change to a service or a stored job goes through here, so that none is left
    /// untended or unsaved.
    fn turn<T>(
        &mut self,
        now: Time,
        id: JobId,
        by: Option<Name>,
        change: impl FnOnce(&mut Body, &mut Reconciliation, &mut Brake) -> T,
    ) -> Option<T> {
        let member = self.standing.members.get_mut(&id).filter(|member| !member.is_removed)?;
        let mut pass = Reconciliation::new(now, &mut self.core, by);
        let outcome = change(&mut member.body, &mut pass, &mut self.standing.brake);
        let Reconciliation { entries, submitted, .. } = pass;
        submitted.into_iter().for_each(|job| self.index(job));
        self.note(id, entries);
        self.standing.untended.insert(id);
        self.standing.unsaved.insert(id);
        Some(outcome)
    }

    /// How a call that a commit let out has gone.
    pub fn hear_balancer(&mut self, now: Time, call: &Call, outcome: Result<(), String>) {
        self.turn(now, call.service.id, None, |body, pass, _| {
            if let Body::Service(service) = body {
                service.hear_balancer(pass, call, outcome);
            }
        });
    }

    /// How many services and stored jobs it holds, and how many timers for them.
    pub fn standing_footprint(&self) -> (usize, usize) {
        (self.standing.members.len(), self.standing.wakes.len())
    }

    pub(crate) fn take_calls(&mut self) -> Vec<Call> {
        std::mem::take(&mut self.standing.calls)
    }
}
