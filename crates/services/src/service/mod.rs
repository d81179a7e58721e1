//! A service, which keeps one instance running at each of its indexes. An instance is a job of one
//! attempt.
//!
//! Nothing here waits for an event. For each index the record says which instance is wanted.
//! `converge` starts and retires instances to match, `operation` moves a deploy or a bounce on once
//! they do, `health` deals with failures, `balancer` registers instances, and `requests` changes
//! what is wanted.

mod balancer;
mod converge;
mod health;
mod operation;
mod requests;

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc};

pub use balancer::{Action, Call, Registration};
use ganger_core::{Submission, Time};
use ganger_spec::{Balancer, Deploy, JobId, Name, Span};
pub use health::{Backoff, ReplacementLimiter};
pub use operation::{Gate, Operation, OperationKind, Outcome};
use serde::{Deserialize, Serialize};

use crate::{
    parent::{EventKind, Identity},
    reconciliation::Reconciliation,
    suspension::Suspension,
};

/// The settings of one revision, which never change.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Definition {
    /// The job that each instance runs.
    pub submission: Submission,
    pub replicas: u32,
    pub deploy: Deploy,
    pub balancer: Option<Balancer>,
}

/// One version of a service, made by an apply or a rollback.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    pub number: u32,
    /// The first revision that runs the same job behind the same balancer. Revisions that differ
    /// only in their count or strategy have one shape, and share their instances.
    pub shape: u32,
    pub created: Time,
    pub by: Option<Name>,
    /// The revision that a rollback copied.
    pub copy_of: Option<u32>,
    /// How the revision's deploy ended.
    pub outcome: Option<Outcome>,
}

/// One job that a service has launched at one of its indexes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Instance {
    pub job: JobId,
    pub index: u32,
    pub revision: u32,
    pub launched: Time,
    pub ready_since: Option<Time>,
    #[serde(rename = "listing")]
    pub registration: Registration,
    /// Whether the instance is on its way out: it leaves the balancer, and is then stopped.
    pub is_retiring: bool,
    /// Whether its predecessor was stopped to make room for it.
    pub was_given_room: bool,
}

/// A number of instances that overrides the revision's own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scale {
    pub replicas: u32,
    /// When the scale expires, and the count to go back to. No count means the revision's own.
    pub undo: Option<(Time, Option<u32>)>,
    /// A later revision with another count of its own, which replaces the scale if its deploy
    /// succeeds.
    pub yields_to: Option<u32>,
}

/// All that is stored of a service, apart from its definitions. It is written whole at each change.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub identity: Identity,
    /// The last few revisions, oldest first.
    pub revisions: Vec<Revision>,
    /// The revision that runs wherever no deploy under way has reached.
    pub active: u32,
    pub scale: Option<Scale>,
    pub suspension: Suspension,
    #[serde(rename = "is_leaving")]
    pub is_being_removed: bool,
    /// The last few deploys and bounces, oldest first. Only the last can be under way.
    pub operations: Vec<Operation>,
    /// The instances in order of launch, including those that are retiring.
    pub instances: Vec<Instance>,
    #[serde(rename = "troubles")]
    pub backoffs: Vec<Backoff>,
    /// Whether a crash loop has been reported, and its end has not.
    #[serde(rename = "is_looping")]
    pub is_crash_looping: bool,
}

/// A service in memory.
///
/// Its record says all that is wanted and all that was decided, so a service that is restored after
/// a crash goes on where it was. Only the retry delays of balancer calls are forgotten.
#[derive(Debug)]
pub struct Service {
    pub record: Record,
    /// The definition of each of the record's revisions.
    pub definitions: BTreeMap<u32, Arc<Definition>>,
    calls: balancer::BalancerCalls,
}

/// An instance's state at one moment, derived from its record and its job.
#[derive(Debug, Clone, Default)]
pub struct InstanceStatus {
    pub has_ended: bool,
    /// Whether the instance has been ready for the deploy's `min_ready`.
    pub is_ready: bool,
    /// Whether the instance is ready, not retiring, and in the balancer if there is one.
    pub serves: bool,
    /// The instance's attempt, once it has been placed.
    pub attempt: Option<ganger_core::SoleAttempt>,
}

impl InstanceStatus {
    fn address(&self) -> Option<SocketAddr> {
        self.attempt.as_ref()?.address
    }

    /// Whether another instance may be stopped because this one serves.
    fn can_be_relied_on(&self) -> bool {
        self.serves && self.attempt.as_ref().is_some_and(|attempt| attempt.is_reachable)
    }
}

impl Revision {
    fn has_failed(&self) -> bool {
        self.outcome.is_some_and(|outcome| outcome != Outcome::Succeeded)
    }
}

impl Definition {
    fn min_ready(&self) -> Span {
        let default =
            if self.submission.spec.tasks[0].has_probe() { Span::ZERO } else { Span::secs(2) };
        self.deploy.min_ready.unwrap_or(default)
    }
}

impl Service {
    const REVISIONS_KEPT: usize = 10;

    pub fn restore(record: Record, definitions: BTreeMap<u32, Arc<Definition>>) -> Self {
        Self { record, definitions, calls: balancer::BalancerCalls::default() }
    }

    pub fn active(&self) -> &Arc<Definition> {
        &self.definitions[&self.record.active]
    }

    pub fn revision(&self, number: u32) -> Option<&Revision> {
        self.record.revisions.iter().find(|revision| revision.number == number)
    }

    fn revision_mut(&mut self, number: u32) -> Option<&mut Revision> {
        self.record.revisions.iter_mut().find(|revision| revision.number == number)
    }

    fn shape(&self, revision: u32) -> u32 {
        self.revision(revision).map_or(revision, |found| found.shape)
    }

    /// How many instances a revision has when it is the only one.
    fn replicas_of(&self, revision: u32) -> u32 {
        if self.record.suspension.is_on || self.record.is_being_removed {
            return 0;
        }
        match self.record.scale {
            Some(scale) if scale.yields_to != Some(revision) => scale.replicas,
            _ => self.definitions[&revision].replicas,
        }
    }

    /// How many indexes are wanted now.
    pub fn replicas(&self) -> u32 {
        let deployed =
            self.deploying().map(|(revision, reached)| self.replicas_of(revision).min(reached));
        self.replicas_of(self.record.active).max(deployed.unwrap_or(0))
    }

    /// Whether the service's removal is complete, so that its record can be deleted.
    pub fn is_gone(&self) -> bool {
        self.record.is_being_removed
            && self.record.instances.is_empty()
            && self.operation().is_none()
    }

    /// Whether the service is still on its way to what is wanted, so that news of a node may move
    /// it.
    pub fn is_in_flux(&self) -> bool {
        self.operation().is_some()
            || !self.record.backoffs.is_empty()
            || self.record.instances.len() != self.replicas() as usize
    }

    pub fn status(
        &self,
        core: &ganger_core::Core,
        now: Time,
        instance: &Instance,
    ) -> InstanceStatus {
        let definition = &self.definitions[&instance.revision];
        let is_ready =
            instance.ready_since.is_some_and(|since| since + definition.min_ready() <= now);
        let is_registered =
            definition.balancer.is_none() || matches!(instance.registration, Registration::In(_));
        InstanceStatus {
            has_ended: core.job(instance.job).is_none_or(|job| job.record().run.ended.is_some()),
            is_ready,
            serves: is_ready && is_registered && !instance.is_retiring,
            attempt: core.sole_attempt(instance.job),
        }
    }

    /// Makes every move that the state calls for. Returns the balancer's next call, if one is due.
    pub fn reconcile(
        &mut self,
        cx: &mut Reconciliation,
        limiter: &mut ReplacementLimiter,
    ) -> Option<Call> {
        if let Some(is_on) = self.record.suspension.due_change(cx) {
            self.set_suspended(cx, is_on, None);
        }
        self.undo_expired_scale(cx);
        self.track_readiness(cx);
        loop {
            self.update_registrations(cx);
            while self.advance(cx) {}
            // A deploy's deadline is earlier than its instances', however late both are noticed.
            if !self.fail_unready_instances(cx) && !self.converge(cx, limiter) {
                break;
            }
        }
        self.report_crash_loop(cx);
        self.recover_first_revision(cx);
        self.forget_revisions();
        self.next_call(cx)
    }

    fn undo_expired_scale(&mut self, cx: &mut Reconciliation) {
        if let Some(scale) = self.record.scale
            && let Some((expires, earlier)) = scale.undo
            && cx.is_due(expires)
        {
            self.record.scale = earlier.map(|replicas| Scale { replicas, undo: None, ..scale });
            cx.record_event(EventKind::Scaled, format!("scaled back to {}", self.replicas()));
        }
    }

    /// Forgets the oldest revisions, unless they are still in use.
    fn forget_revisions(&mut self) {
        let Record { revisions, active, instances, .. } = &mut self.record;
        let old = revisions.len().saturating_sub(Self::REVISIONS_KEPT);
        let is_used = |number| {
            number == *active || instances.iter().any(|instance| instance.revision == number)
        };
        for unused in revisions.extract_if(..old, |revision| !is_used(revision.number)) {
            self.definitions.remove(&unused.number);
        }
    }
}
