//! Room on a node, and the attempts that are committed to it.

use std::collections::VecDeque;

use ganger_spec::{JobId, Span, TaskIx};
use serde::{Deserialize, Serialize};

use crate::{AllocationId, AttemptId, Incarnation, Stop, Time, Tries, scheduler::Spot};

/// How long past its grace an attempt may stay silent before it is abandoned.
const STOP_PATIENCE: Span = Span::secs(30);
/// How long an attempt may run before the starts behind it are taken back.
const AHEAD_PATIENCE: Span = Span::millis(200);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Allocation {
    pub id: AllocationId,
    pub job: JobId,
    pub task: TaskIx,
    pub(crate) spot: Spot,
    pub(crate) incarnation: Incarnation,
    /// For a server, its seat in the job's hold.
    pub(crate) seat: Option<usize>,
    /// Copied from the task, because an abandoned allocation outlives its job.
    pub(crate) stop: Stop,
    pub(crate) timeout: Option<Span>,
    pub(crate) opened: Time,
    /// The lowest number that no other allocation of its task had when it was opened.
    #[serde(default, skip_serializing_if = "crate::records::is_zero")]
    #[serde(rename = "lane")]
    pub(crate) slot: u32,
    #[serde(default, skip_serializing_if = "crate::records::is_zero")]
    pub(crate) restarts: u32,
    /// The most that an attempt in it may take, and what one usually does.
    pub(crate) limit: Option<Span>,
    pub(crate) typical: Option<Span>,
    /// Something in it did not succeed, so it takes no more attempts.
    pub(crate) closed: bool,
    /// In the order in which they run. All but the first were committed ahead of their turn.
    pub attempts: VecDeque<Attempt>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub id: AttemptId,
    pub index: u32,
    /// Before this attempt.
    pub tries: Tries,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started: Option<Time>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) ready: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_from: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) address: Option<std::net::SocketAddr>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) recall: Option<Recall>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<Box<crate::Obstacle>>,
    /// Its job has stopped waiting for it. It keeps its room until it is seen gone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) written_off: Option<WriteOff>,
}

/// The engine has been asked to give an attempt up.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Recall {
    UnlessStarted,
    Stop { cause: StopCause, grace: Span, asked: Time },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum WriteOff {
    Stuck,
    NodeLost,
}

/// A later cause overrides an earlier one only if it comes later in this list.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopCause {
    /// The room that its job held is gone.
    Displaced,
    Drained,
    Preempted,
    GangRestart,
    /// By a policy.
    Restarted,
    Suspended,
    GangBroken,
    JobStopped,
    /// A member of a team missed its heartbeats.
    Silent,
    Timeout,
    Cancelled,
}

/// What one allocation, or all of a task's, adds to the task's state.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Presence {
    pub allocations: u32,
    /// Of those, the ones whose next attempt is held up.
    pub held_up: u32,
    pub attempts: u32,
    /// Running and not being stopped, as are the `ready` ones.
    pub up: u32,
    pub ready: u32,
    pub stopping: u32,
}

impl StopCause {
    /// The cause of a stop that is asked for twice. Members of a gang time out together, and
    /// only the first of them is to blame.
    pub(crate) fn after(self, earlier: Self) -> Self {
        let is_for_gang = matches!(self, Self::GangRestart | Self::Restarted | Self::GangBroken);
        if is_for_gang && earlier == Self::Timeout { self } else { self.max(earlier) }
    }

    /// Whether the replica runs again afterwards.
    pub(crate) fn requeues(self) -> bool {
        self <= Self::Suspended
    }
}

impl Presence {
    pub fn replace(&mut self, old: Self, new: Self) {
        self.allocations = self.allocations - old.allocations + new.allocations;
        self.held_up = self.held_up - old.held_up + new.held_up;
        self.attempts = self.attempts - old.attempts + new.attempts;
        self.stopping = self.stopping - old.stopping + new.stopping;
        self.up = self.up - old.up + new.up;
        self.ready = self.ready - old.ready + new.ready;
    }
}

impl Attempt {
    pub fn number(&self) -> u32 {
        self.tries.attempts + 1
    }

    /// Whether it has its room and waits for something else, so that it is shown as pending.
    pub fn is_held_up(&self) -> bool {
        let waits =
            self.obstacle.as_ref().is_some_and(|obstacle| !obstacle.kind.is_orchestrators());
        waits && self.stop_cause().is_none()
    }

    pub(crate) fn stop_cause(&self) -> Option<StopCause> {
        match self.recall {
            Some(Recall::Stop { cause, .. }) => Some(cause),
            _ => None,
        }
    }

    pub(crate) fn abandon_at(&self) -> Option<Time> {
        Some(self.killed_at()? + STOP_PATIENCE)
    }

    pub(crate) fn killed_at(&self) -> Option<Time> {
        match self.recall {
            Some(Recall::Stop { grace, asked, .. }) => Some(asked + grace),
            _ => None,
        }
    }

    pub(crate) fn times_out_at(&self, timeout: Option<Span>) -> Option<Time> {
        Some(self.started? + timeout?).filter(|_| self.stop_cause().is_none())
    }
}

impl Allocation {
    /// The attempts that its job still waits for.
    pub fn live(&self) -> impl DoubleEndedIterator<Item = &Attempt> {
        self.attempts.iter().filter(|attempt| attempt.written_off.is_none())
    }

    pub(crate) fn is_leaving(&self) -> bool {
        self.live().next().is_some_and(|it| it.stop_cause().is_some())
    }

    pub(crate) fn running_since(&self) -> Time {
        self.live().find_map(|it| it.started).unwrap_or(self.opened)
    }

    /// Whether it holds a process that outlasted SIGKILL.
    pub(crate) fn is_stuck(&self) -> bool {
        self.attempts.iter().any(|attempt| attempt.written_off == Some(WriteOff::Stuck))
    }

    pub(crate) fn presence(&self) -> Presence {
        let mut presence = Presence::default();
        for attempt in self.live() {
            let up = attempt.started.is_some() && attempt.stop_cause().is_none();
            presence.allocations = 1;
            presence.stopping += u32::from(attempt.stop_cause().is_some());
            presence.attempts += 1;
            presence.up += u32::from(up);
            presence.ready += u32::from(up && attempt.ready);
        }
        presence.held_up = self.live().next().is_some_and(Attempt::is_held_up).into();
        presence
    }

    pub(crate) fn attempt_mut(&mut self, id: AttemptId) -> &mut Attempt {
        let found = self.attempts.iter_mut().find(|attempt| attempt.id == id);
        found.expect("an attempt is indexed only while it is in its allocation")
    }

    /// When the starts behind a slow attempt should go back to be run elsewhere.
    pub(crate) fn take_back_at(&self) -> Option<Time> {
        self.live()
            .skip(1)
            .find(|attempt| attempt.started.is_none() && attempt.recall.is_none())?;
        Some(self.live().filter_map(|attempt| attempt.started).max()? + AHEAD_PATIENCE)
    }

    pub(crate) fn deadline(&self) -> Option<Time> {
        let own = |attempt: &Attempt| attempt.abandon_at().or(attempt.times_out_at(self.timeout));
        self.live().filter_map(own).chain(self.take_back_at()).min()
    }
}
