//! Deploys and bounces. One reaches the indexes a step at a time, and is over when the instances
//! are as it wants them or its deadline has passed. It holds nothing that could be left behind.

use ganger_core::Time;
use ganger_spec::{JobId, Name, Span};
use serde::{Deserialize, Serialize};

use super::{Instance, Service};
use crate::{Kind, Reconciliation};

const OPERATIONS_KEPT: usize = 20;
/// How long canaries wait for somebody to promote them.
const LONGEST_HOLD: Span = Span::secs(24 * 3600);
pub(super) const ALL: u32 = u32::MAX;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    /// From 1, within its service.
    pub number: u32,
    pub aim: Aim,
    pub by: Option<Name>,
    /// Of the request that began it.
    pub key: Option<String>,
    pub began: Time,
    /// It applies to the indexes below this.
    pub reached: u32,
    /// Of the present step, or of the tidying up.
    pub deadline: Time,
    /// The outcome falls first. It has ended once what that leaves behind is gone.
    pub outcome: Option<(Outcome, String)>,
    pub ended: Option<Time>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Aim {
    Deploy {
        revision: u32,
        gate: Gate,
        failures: u32,
    },
    /// Replace the instances whose jobs are `up_to` this, or only those of one index.
    Bounce {
        up_to: JobId,
        only: Option<u32>,
    },
}

/// What stands between the canaries and the rest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gate {
    Closed,
    /// The canaries serve.
    Holding,
    Open,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Succeeded,
    Failed,
    Overdue,
    Cancelled,
    Superseded,
}

impl Operation {
    pub fn title(&self) -> String {
        match self.aim {
            Aim::Deploy { revision, .. } => format!("the deploy of revision {revision}"),
            Aim::Bounce { only: Some(index), .. } => format!("the bounce of instance {index}"),
            Aim::Bounce { only: None, .. } => "the bounce".into(),
        }
    }
}

impl Service {
    /// The one that has not ended.
    pub fn operation(&self) -> Option<&Operation> {
        self.record.operations.last().filter(|operation| operation.ended.is_none())
    }

    /// The one whose outcome has not fallen.
    pub(super) fn moving(&self) -> Option<&Operation> {
        self.operation().filter(|operation| operation.outcome.is_none())
    }

    pub(super) fn moving_mut(&mut self) -> Option<&mut Operation> {
        self.record.operations.last_mut().filter(|operation| operation.outcome.is_none())
    }

    /// The revision that is being deployed, and the number of indexes that it has reached.
    pub(super) fn deploying(&self) -> Option<(u32, u32)> {
        self.moving().and_then(|operation| match operation.aim {
            Aim::Deploy { revision, .. } => Some((revision, operation.reached)),
            Aim::Bounce { .. } => None,
        })
    }

    /// The revision that the service is heading for.
    pub(super) fn target(&self) -> u32 {
        self.deploying().map_or(self.record.active, |(revision, _)| revision)
    }

    /// Whether the operation has come to this index.
    pub(super) fn is_reached(&self, index: u32) -> bool {
        self.moving().is_some_and(|operation| {
            let is_spared =
                matches!(operation.aim, Aim::Bounce { only: Some(only), .. } if only != index);
            !is_spared && index < operation.reached.min(self.replicas_of(self.target()))
        })
    }

    pub(super) fn revision_for(&self, index: u32) -> u32 {
        if self.is_reached(index) { self.target() } else { self.record.active }
    }

    /// Whether it is to be replaced, for what it is rather than where.
    pub(super) fn is_outdated(&self, instance: &Instance) -> bool {
        let is_reached = self.is_reached(instance.index);
        match self.moving().map(|operation| operation.aim) {
            // Whatever runs there stays until its turn.
            Some(Aim::Deploy { .. }) if !is_reached => false,
            Some(Aim::Bounce { up_to, .. }) if is_reached && instance.job <= up_to => true,
            _ => self.shape(instance.revision) != self.shape(self.revision_for(instance.index)),
        }
    }

    pub(super) fn begin(
        &mut self,
        pass: &mut Reconciliation,
        aim: Aim,
        reached: u32,
        limit: Span,
    ) -> u32 {
        let operations = &mut self.record.operations;
        let number = operations.last().map_or(1, |last| last.number + 1);
        let (by, began, deadline) = (pass.by.clone(), pass.now, pass.now + limit);
        let operation = Operation {
            number,
            aim,
            by,
            key: None,
            began,
            reached,
            deadline,
            outcome: None,
            ended: None,
        };
        let kind =
            if let Aim::Deploy { .. } = aim { Kind::DeployStarted } else { Kind::BounceStarted };
        pass.note(kind, format!("{} began", operation.title()));
        operations.drain(..(operations.len() + 1).saturating_sub(OPERATIONS_KEPT));
        operations.push(operation);
        number
    }

    /// Lets the outcome fall. From here on the active revision is wanted at every index.
    pub(super) fn decide(&mut self, now: Time, outcome: Outcome, why: impl Into<String>) {
        let (deployed, limit) =
            (self.deploying(), self.definitions[&self.target()].deploy.timeout());
        let Some(operation) = self.moving_mut() else { return };
        (operation.outcome, operation.deadline) = (Some((outcome, why.into())), now + limit);
        let Some((number, _)) = deployed else { return };
        let revision = self.record.revisions.iter_mut().find(|it| it.number == number);
        revision.into_iter().for_each(|revision| revision.outcome = Some(outcome));
        if outcome == Outcome::Succeeded {
            self.record.active = number;
            self.record.scale.take_if(|scale| scale.yields_to == Some(number));
        }
    }

    pub(super) fn end(&mut self, pass: &mut Reconciliation) {
        let active = self.record.active;
        let Some(operation) = self.record.operations.last_mut() else { return };
        let Some((outcome, why)) = operation.outcome.as_ref().filter(|_| operation.ended.is_none())
        else {
            return;
        };
        let (kind, sequel) = match (operation.aim, outcome) {
            (Aim::Deploy { .. }, Outcome::Succeeded) => (Kind::DeploySucceeded, String::new()),
            (Aim::Deploy { revision, .. }, _)
                if revision != active && *outcome != Outcome::Superseded =>
            {
                (Kind::DeployFailed, format!("; revision {active} stays"))
            }
            (Aim::Deploy { .. }, _) => (Kind::DeployFailed, String::new()),
            (Aim::Bounce { .. }, Outcome::Succeeded) => (Kind::BounceSucceeded, String::new()),
            (Aim::Bounce { .. }, _) => (Kind::BounceFailed, String::new()),
        };
        let message = format!("{} {why}{sequel}", operation.title());
        pass.note(kind, &message);
        (operation.outcome, operation.ended) = (Some((*outcome, message)), Some(pass.now));
    }

    /// Makes the operation's next move, if it has one.
    pub(super) fn advance(&mut self, pass: &mut Reconciliation) -> bool {
        let Some(operation) = self.operation().cloned() else { return false };
        if operation.outcome.is_some() {
            if self.is_tidy(pass, &operation) || pass.has_come(operation.deadline) {
                self.end(pass);
            }
            return false;
        }
        let (now, target) = (pass.now, self.target());
        let (deploy, replicas) =
            (self.definitions[&target].deploy.clone(), self.replicas_of(target));
        let gate = if let Aim::Deploy { gate, .. } = operation.aim { gate } else { Gate::Open };
        let unfinished = self.first_unfinished(pass);
        match (gate, unfinished) {
            (Gate::Holding, _) if !pass.has_come(operation.deadline) => return false,
            (Gate::Holding, _) if deploy.promote_after.is_some() => self.open_gate(pass),
            (Gate::Holding, _) => {
                self.decide(
                    now,
                    Outcome::Overdue,
                    format!("was not promoted within {LONGEST_HOLD}"),
                );
            }
            (_, Some(_)) if !pass.has_come(operation.deadline) => return false,
            (_, Some(index)) => {
                let why = self.why_waiting(pass.core, now, index).map(|(_, why)| why);
                let why = why.unwrap_or_else(|| format!("instance {index} was not replaced"));
                self.decide(now, Outcome::Overdue, format!("ran out of time: {why}"));
            }
            (Gate::Closed, None) if replicas > 0 => {
                let hold = deploy.promote_after.unwrap_or(LONGEST_HOLD);
                self.set_gate(Gate::Holding, now + hold);
                let next = if deploy.promote_after.is_some() {
                    "the rest follow in"
                } else {
                    "promote it within"
                };
                pass.note(
                    Kind::DeployHeld,
                    format!("the canaries of revision {target} serve; {next} {hold}"),
                );
            }
            (_, None) if operation.reached >= replicas => {
                self.decide(now, Outcome::Succeeded, "succeeded")
            }
            (_, None) => self.moving_mut().into_iter().for_each(|operation| {
                operation.reached = operation.reached.saturating_add(deploy.step());
                if let Aim::Deploy { .. } = operation.aim {
                    operation.deadline = now + deploy.timeout();
                }
            }),
        }
        true
    }

    pub(super) fn open_gate(&mut self, pass: &mut Reconciliation) {
        let target = self.target();
        self.set_gate(Gate::Open, pass.now + self.definitions[&target].deploy.timeout());
        pass.note(Kind::DeployPromoted, format!("revision {target} is promoted"));
    }

    fn set_gate(&mut self, to: Gate, until: Time) {
        if let Some(Operation { aim: Aim::Deploy { gate, .. }, deadline, .. }) = self.moving_mut() {
            (*gate, *deadline) = (to, until);
        }
    }

    /// The first index that is reached, and lacks a new instance that serves or still has an old one.
    fn first_unfinished(&self, pass: &Reconciliation) -> Option<u32> {
        let by_index = self.by_index();
        let is_finished = |index: &u32| {
            let instances =
                || by_index.get(index).into_iter().flatten().map(|at| &self.record.instances[*at]);
            instances().all(|it| !it.is_retiring && !self.is_outdated(it))
                && instances().any(|it| self.condition(pass.core, pass.now, it).can_be_relied_on())
        };
        (0..self.replicas())
            .filter(|index| self.is_reached(*index))
            .find(|index| !is_finished(index))
    }

    /// Whether all is gone that its outcome leaves behind, and a rollback has made up for it.
    fn is_tidy(&self, pass: &Reconciliation, operation: &Operation) -> bool {
        let (by_index, replicas) = (self.by_index(), self.replicas());
        let is_undone =
            matches!(operation.aim, Aim::Deploy { revision, .. } if revision != self.record.active);
        let instance = |at: &usize| &self.record.instances[*at];
        let is_in_order = |(index, all): (&u32, &Vec<usize>)| {
            let stays = |it: &Instance| !it.is_retiring && !self.is_outdated(it);
            let serves = |it: &Instance| self.condition(pass.core, pass.now, it).serves;
            let is_draining =
                |it: &Instance| pass.core.sighting(it.job).is_some_and(|it| it.is_draining);
            let has_surplus = all.iter().map(instance).filter(|it| !is_draining(it)).count() > 1;
            *index < replicas
                && all.iter().map(instance).all(stays)
                && !has_surplus
                && (!is_undone
                    || self.trouble(*index).is_some()
                    || all.iter().map(instance).any(serves))
        };
        let is_missing = |index| !by_index.contains_key(&index) && self.trouble(index).is_none();
        by_index.iter().all(is_in_order) && !(is_undone && (0..replicas).any(is_missing))
    }
}
