//! A service. Each of its instances is a job of one attempt.
//!
//! Nothing here waits for an event. For each index the state says which instance is wanted;
//! `converge` makes that so, and `operation` moves a deploy or a bounce on when it is so.

mod balance;
mod commands;
mod converge;
mod health;
mod operation;

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc};

pub use balance::{Action, Call, Listing};
use ganger_core::{Submission, Time};
use ganger_spec::{Balancer, Deploy, JobId, Name, Span};
pub use health::Trouble;
pub use operation::{Aim, Gate, Operation, Outcome};
use serde::{Deserialize, Serialize};

use crate::{Brake, Identity, Kind, Reconciliation, Suspension};

/// One revision's settings. They never change.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Definition {
    /// Of one instance.
    pub submission: Submission,
    pub replicas: u32,
    pub deploy: Deploy,
    pub balancer: Option<Balancer>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    pub number: u32,
    /// Revisions that differ only in their count or strategy share it, and so their instances.
    pub shape: u32,
    pub created: Time,
    pub by: Option<Name>,
    /// The revision that a rollback copied.
    pub copy_of: Option<u32>,
    /// Of its deploy.
    pub outcome: Option<Outcome>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Instance {
    pub job: JobId,
    pub index: u32,
    pub revision: u32,
    pub launched: Time,
    pub ready_since: Option<Time>,
    pub listing: Listing,
    /// It is on its way out: off the balancer, then stopped.
    pub is_retiring: bool,
    /// Its old instance was stopped to make room for it.
    pub was_given_room: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scale {
    pub replicas: u32,
    /// When it is undone, and to what. `None` there is the revision's own count.
    pub undo: Option<(Time, Option<u32>)>,
    /// A later revision with another count of its own. If its deploy fails, the scale stands.
    pub yields_to: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub identity: Identity,
    /// Oldest first.
    pub revisions: Vec<Revision>,
    /// The revision that runs, but for a deploy under way.
    pub active: u32,
    pub scale: Option<Scale>,
    pub suspension: Suspension,
    pub is_leaving: bool,
    /// The last few, oldest first. Only the last can be under way.
    pub operations: Vec<Operation>,
    /// In order of launch.
    pub instances: Vec<Instance>,
    pub troubles: Vec<Trouble>,
    /// A crash loop has been reported, and its end has not.
    pub is_looping: bool,
}

#[derive(Debug)]
pub struct Service {
    pub record: Record,
    /// One for each of the record's revisions.
    pub definitions: BTreeMap<u32, Arc<Definition>>,
    line: balance::Line,
}

/// What is so of an instance at this moment.
#[derive(Debug, Clone, Default)]
pub struct Condition {
    pub has_ended: bool,
    /// It has been ready for long enough.
    pub is_sound: bool,
    /// It is sound, staying, and in the balancer if there is one.
    pub serves: bool,
    pub sighting: Option<ganger_core::SoleAttempt>,
}

impl Condition {
    fn address(&self) -> Option<SocketAddr> {
        self.sighting.as_ref()?.address
    }

    /// Whether another instance may go because of it.
    fn can_be_relied_on(&self) -> bool {
        self.serves && self.sighting.as_ref().is_some_and(|it| it.is_reachable)
    }
}

impl Revision {
    fn has_failed(&self) -> bool {
        self.outcome.is_some_and(|outcome| outcome != Outcome::Succeeded)
    }
}

impl Definition {
    fn min_ready(&self) -> Span {
        let usual =
            if self.submission.spec.tasks[0].has_probe() { Span::ZERO } else { Span::secs(2) };
        self.deploy.min_ready.unwrap_or(usual)
    }
}

impl Service {
    const REVISIONS_KEPT: usize = 10;

    pub fn restore(record: Record, definitions: BTreeMap<u32, Arc<Definition>>) -> Self {
        Self { record, definitions, line: balance::Line::default() }
    }

    pub fn active(&self) -> &Arc<Definition> {
        &self.definitions[&self.record.active]
    }

    pub fn revision(&self, number: u32) -> Option<&Revision> {
        self.record.revisions.iter().find(|revision| revision.number == number)
    }

    fn shape(&self, revision: u32) -> u32 {
        self.revision(revision).map_or(revision, |it| it.shape)
    }

    /// How many instances a revision has, when it is the only one.
    fn replicas_of(&self, revision: u32) -> u32 {
        let scaled =
            self.record.scale.filter(|it| it.yields_to != Some(revision)).map(|it| it.replicas);
        let is_off = self.record.suspension.is_on || self.record.is_leaving;
        if is_off { 0 } else { scaled.unwrap_or(self.definitions[&revision].replicas) }
    }

    /// How many indexes are wanted now.
    pub fn replicas(&self) -> u32 {
        let deployed =
            self.deploying().map(|(revision, reached)| self.replicas_of(revision).min(reached));
        self.replicas_of(self.record.active).max(deployed.unwrap_or(0))
    }

    /// Nothing is left of it, and its record can go.
    pub fn is_gone(&self) -> bool {
        self.record.is_leaving && self.record.instances.is_empty() && self.operation().is_none()
    }

    pub fn condition(&self, core: &ganger_core::Core, now: Time, instance: &Instance) -> Condition {
        let definition = &self.definitions[&instance.revision];
        let is_sound = instance.ready_since.is_some_and(|at| at + definition.min_ready() <= now);
        let is_listed = definition.balancer.is_none() || matches!(instance.listing, Listing::In(_));
        Condition {
            has_ended: core.job(instance.job).is_none_or(|job| job.record().run.ended.is_some()),
            is_sound,
            serves: is_sound && is_listed && !instance.is_retiring,
            sighting: core.sighting(instance.job),
        }
    }

    /// Makes every move that the state calls for. Returns the balancer's next call, if one is due.
    pub fn tend(&mut self, pass: &mut Reconciliation, brake: &mut Brake) -> Option<Call> {
        if let Some(is_on) = self.record.suspension.due(pass) {
            self.set_suspended(pass, is_on, None);
        }
        if let Some((_, back)) =
            self.record.scale.and_then(|it| it.undo).filter(|it| pass.has_come(it.0))
        {
            let scale = self.record.scale.zip(back);
            self.record.scale =
                scale.map(|(scale, replicas)| Scale { replicas, undo: None, ..scale });
            pass.note(Kind::Scaled, format!("scaled back to {}", self.replicas()));
        }
        self.watch_instances(pass);
        loop {
            self.follow_listings(pass);
            while self.advance(pass) {}
            // A deploy's deadline is earlier than its instances', however late both are noticed.
            if !self.blame_unready(pass) && !self.converge(pass, brake) {
                break;
            }
        }
        self.report_crash_loop(pass);
        self.redeem_revision(pass);
        self.forget_revisions();
        self.next_call(pass)
    }

    fn forget_revisions(&mut self) {
        let Record { revisions, active, instances, .. } = &mut self.record;
        let old = revisions.len().saturating_sub(Self::REVISIONS_KEPT);
        let is_used =
            |number| number == *active || instances.iter().any(|it| it.revision == number);
        let unused = revisions.extract_if(..old, |revision| !is_used(revision.number));
        unused.for_each(|revision| drop(self.definitions.remove(&revision.number)));
    }
}
