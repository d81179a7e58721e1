//! Deploys and bounces. An operation reaches a few more indexes at a time, and is over when the
//! instances are as it wants them or its deadline has passed. It holds no lock that could be left
//! behind.

use ganger_core::Time;
use ganger_spec::{Deploy, JobId, Name, Span};
use serde::{Deserialize, Serialize};

use super::{Instance, Service};
use crate::{parent::EventKind, reconciliation::Reconciliation};

const OPERATIONS_KEPT: usize = 20;
/// How long canaries wait for somebody to promote them.
const PROMOTION_TIMEOUT: Span = Span::secs(24 * 3600);
/// The value of [`Operation::reached`] for an operation that does every index at once.
pub(super) const ALL_INDEXES: u32 = u32::MAX;

/// A deploy or a bounce.
///
/// An operation is first *decided*: it gets its outcome. It *ends* later, once the instances that
/// the outcome leaves behind are gone. Both phases have a deadline, so every operation ends.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    /// The operation's number within its service, from 1.
    pub number: u32,
    #[serde(rename = "aim")]
    pub kind: OperationKind,
    pub by: Option<Name>,
    /// The idempotency key of the request that began the operation.
    pub key: Option<String>,
    pub began: Time,
    /// The operation applies to the indexes below this.
    pub reached: u32,
    /// When the present deploy step, or the clean-up after the decision, runs out of time.
    pub deadline: Time,
    /// The outcome and the message that explains it, once the operation is decided.
    pub outcome: Option<(Outcome, String)>,
    pub ended: Option<Time>,
}

/// What an operation is to achieve.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OperationKind {
    Deploy {
        revision: u32,
        gate: Gate,
        failures: u32,
    },
    /// Replaces the instances whose job ids are at most `up_to`, at every index or `only` at one.
    Bounce {
        up_to: JobId,
        only: Option<u32>,
    },
}

/// Whether a deploy may go on past its canaries.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gate {
    /// The canaries are starting.
    Closed,
    /// The canaries serve, and wait to be promoted.
    Holding,
    /// The canaries were promoted, or the deploy has none.
    Open,
}

/// How an operation was decided.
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
        match self.kind {
            OperationKind::Deploy { revision, .. } => format!("the deploy of revision {revision}"),
            OperationKind::Bounce { only: Some(index), .. } => {
                format!("the bounce of instance {index}")
            }
            OperationKind::Bounce { only: None, .. } => "the bounce".into(),
        }
    }
}

impl Service {
    /// The operation that has not ended, if there is one.
    pub fn operation(&self) -> Option<&Operation> {
        self.record.operations.last().filter(|operation| operation.ended.is_none())
    }

    /// The operation that has no outcome yet, if there is one.
    pub(super) fn undecided(&self) -> Option<&Operation> {
        self.operation().filter(|operation| operation.outcome.is_none())
    }

    pub(super) fn undecided_mut(&mut self) -> Option<&mut Operation> {
        self.record.operations.last_mut().filter(|operation| operation.outcome.is_none())
    }

    /// The revision that is being deployed, and the number of indexes that it has reached.
    pub(super) fn deploying(&self) -> Option<(u32, u32)> {
        self.undecided().and_then(|operation| match operation.kind {
            OperationKind::Deploy { revision, .. } => Some((revision, operation.reached)),
            OperationKind::Bounce { .. } => None,
        })
    }

    /// The revision that the service is heading for.
    pub(super) fn target(&self) -> u32 {
        self.deploying().map_or(self.record.active, |(revision, _)| revision)
    }

    /// Whether the operation has come to this index.
    pub(super) fn is_reached(&self, index: u32) -> bool {
        self.undecided().is_some_and(|operation| {
            let is_spared = match operation.kind {
                OperationKind::Bounce { only: Some(only), .. } => only != index,
                _ => false,
            };
            !is_spared && index < operation.reached.min(self.replicas_of(self.target()))
        })
    }

    pub(super) fn revision_for(&self, index: u32) -> u32 {
        if self.is_reached(index) { self.target() } else { self.record.active }
    }

    /// Whether an instance must be replaced because of its revision or a bounce.
    pub(super) fn is_outdated(&self, instance: &Instance) -> bool {
        let is_reached = self.is_reached(instance.index);
        match self.undecided().map(|operation| operation.kind) {
            // Whatever runs there stays until its turn.
            Some(OperationKind::Deploy { .. }) if !is_reached => false,
            Some(OperationKind::Bounce { up_to, .. }) if is_reached && instance.job <= up_to => {
                true
            }
            _ => self.shape(instance.revision) != self.shape(self.revision_for(instance.index)),
        }
    }

    pub(super) fn begin(
        &mut self,
        cx: &mut Reconciliation,
        kind: OperationKind,
        reached: u32,
        timeout: Span,
    ) -> u32 {
        let operations = &mut self.record.operations;
        let number = operations.last().map_or(1, |last| last.number + 1);

        let operation = Operation {
            number,
            kind,
            by: cx.by.clone(),
            key: None,
            began: cx.now,
            reached,
            deadline: cx.now + timeout,
            outcome: None,
            ended: None,
        };
        let event = match kind {
            OperationKind::Deploy { .. } => EventKind::DeployStarted,
            OperationKind::Bounce { .. } => EventKind::BounceStarted,
        };
        cx.record_event(event, format!("{} began", operation.title()));
        operations.drain(..(operations.len() + 1).saturating_sub(OPERATIONS_KEPT));
        operations.push(operation);
        number
    }

    /// Gives the operation its outcome. From here on the active revision is wanted at every index.
    pub(super) fn decide(&mut self, now: Time, outcome: Outcome, why: impl Into<String>) {
        let deployed = self.deploying();
        let timeout = self.definitions[&self.target()].deploy.timeout();
        let Some(operation) = self.undecided_mut() else { return };
        operation.outcome = Some((outcome, why.into()));
        operation.deadline = now + timeout;
        let Some((number, _)) = deployed else { return };
        if let Some(revision) = self.revision_mut(number) {
            revision.outcome = Some(outcome);
        }
        if outcome == Outcome::Succeeded {
            self.record.active = number;
            self.record.scale.take_if(|scale| scale.yields_to == Some(number));
        }
    }

    /// Ends the operation that has been decided, and reports its outcome.
    pub(super) fn end(&mut self, cx: &mut Reconciliation) {
        let active = self.record.active;
        let Some(operation) = self.record.operations.last_mut() else { return };
        if operation.ended.is_some() {
            return;
        }
        let Some((outcome, why)) = &operation.outcome else { return };
        let (kind, consequence) = match (operation.kind, outcome) {
            (OperationKind::Deploy { .. }, Outcome::Succeeded) => {
                (EventKind::DeploySucceeded, String::new())
            }
            (OperationKind::Deploy { revision, .. }, _)
                if revision != active && *outcome != Outcome::Superseded =>
            {
                (EventKind::DeployFailed, format!("; revision {active} stays"))
            }
            (OperationKind::Deploy { .. }, _) => (EventKind::DeployFailed, String::new()),
            (OperationKind::Bounce { .. }, Outcome::Succeeded) => {
                (EventKind::BounceSucceeded, String::new())
            }
            (OperationKind::Bounce { .. }, _) => (EventKind::BounceFailed, String::new()),
        };
        let message = format!("{} {why}{consequence}", operation.title());
        cx.record_event(kind, &message);
        operation.outcome = Some((*outcome, message));
        operation.ended = Some(cx.now);
    }

    /// Makes the operation's next move. Returns whether there may be another.
    pub(super) fn advance(&mut self, cx: &mut Reconciliation) -> bool {
        let Some(operation) = self.operation().cloned() else { return false };
        if operation.outcome.is_some() {
            if self.has_settled(cx, &operation) || cx.is_due(operation.deadline) {
                self.end(cx);
            }
            return false;
        }
        let now = cx.now;
        let target = self.target();
        let deploy = self.definitions[&target].deploy.clone();
        let replicas = self.replicas_of(target);
        let gate =
            if let OperationKind::Deploy { gate, .. } = operation.kind { gate } else { Gate::Open };
        let unfinished = self.first_unfinished(cx);
        match (gate, unfinished) {
            (Gate::Holding, _) if !cx.is_due(operation.deadline) => return false,
            (Gate::Holding, _) if deploy.promote_after.is_some() => self.open_gate(cx),
            (Gate::Holding, _) => {
                self.decide(
                    now,
                    Outcome::Overdue,
                    format!("was not promoted within {PROMOTION_TIMEOUT}"),
                );
            }
            (_, Some(_)) if !cx.is_due(operation.deadline) => return false,
            (_, Some(index)) => {
                let why = self.why_waiting(cx.core, now, index).map(|(_, why)| why);
                let why = why.unwrap_or_else(|| format!("instance {index} was not replaced"));
                self.decide(now, Outcome::Overdue, format!("ran out of time: {why}"));
            }
            (Gate::Closed, None) if replicas > 0 => {
                let hold = deploy.promote_after.unwrap_or(PROMOTION_TIMEOUT);
                self.set_gate(Gate::Holding, now + hold);
                let next = if deploy.promote_after.is_some() {
                    "the rest follow in"
                } else {
                    "promote it within"
                };
                cx.record_event(
                    EventKind::DeployHeld,
                    format!("the canaries of revision {target} serve; {next} {hold}"),
                );
            }
            (_, None) if operation.reached >= replicas => {
                self.decide(now, Outcome::Succeeded, "succeeded")
            }
            (_, None) => self.reach_further(now, &deploy),
        }
        true
    }

    /// Extends the operation to the next few indexes. Each step of a deploy has a deadline of its
    /// own.
    fn reach_further(&mut self, now: Time, deploy: &Deploy) {
        let Some(operation) = self.undecided_mut() else { return };
        operation.reached = operation.reached.saturating_add(deploy.step());
        if let OperationKind::Deploy { .. } = operation.kind {
            operation.deadline = now + deploy.timeout();
        }
    }

    pub(super) fn open_gate(&mut self, cx: &mut Reconciliation) {
        let target = self.target();
        self.set_gate(Gate::Open, cx.now + self.definitions[&target].deploy.timeout());
        cx.record_event(EventKind::DeployPromoted, format!("revision {target} is promoted"));
    }

    fn set_gate(&mut self, to: Gate, until: Time) {
        if let Some(Operation { kind: OperationKind::Deploy { gate, .. }, deadline, .. }) =
            self.undecided_mut()
        {
            *gate = to;
            *deadline = until;
        }
    }

    /// The first index that is reached, and lacks a new instance that serves or still has an old
    /// one.
    fn first_unfinished(&self, cx: &Reconciliation) -> Option<u32> {
        let by_index = self.by_index();
        let is_finished = |index: &u32| {
            let instances = || {
                by_index
                    .get(index)
                    .into_iter()
                    .flatten()
                    .map(|position| &self.record.instances[*position])
            };
            instances().all(|instance| !instance.is_retiring && !self.is_outdated(instance))
                && instances()
                    .any(|instance| self.status(cx.core, cx.now, instance).can_be_relied_on())
        };
        (0..self.replicas())
            .filter(|index| self.is_reached(*index))
            .find(|index| !is_finished(index))
    }

    /// Whether the instances that the operation's outcome leaves behind are gone, and those that a
    /// failed deploy took away are back.
    fn has_settled(&self, cx: &Reconciliation, operation: &Operation) -> bool {
        let by_index = self.by_index();
        let replicas = self.replicas();
        let is_undone = match operation.kind {
            OperationKind::Deploy { revision, .. } => revision != self.record.active,
            OperationKind::Bounce { .. } => false,
        };
        let instance_at = |position: &usize| &self.record.instances[*position];
        let is_in_order = |(index, positions): (&u32, &Vec<usize>)| {
            let stays = |instance: &Instance| !instance.is_retiring && !self.is_outdated(instance);
            let serves = |instance: &Instance| self.status(cx.core, cx.now, instance).serves;
            let is_draining = |instance: &Instance| {
                cx.core.sole_attempt(instance.job).is_some_and(|attempt| attempt.is_draining)
            };
            let has_surplus =
                positions.iter().map(instance_at).filter(|instance| !is_draining(instance)).count()
                    > 1;
            *index < replicas
                && positions.iter().map(instance_at).all(stays)
                && !has_surplus
                && (!is_undone
                    || self.backoff(*index).is_some()
                    || positions.iter().map(instance_at).any(serves))
        };
        let is_missing = |index| !by_index.contains_key(&index) && self.backoff(index).is_none();
        by_index.iter().all(is_in_order) && !(is_undone && (0..replicas).any(is_missing))
    }
}
