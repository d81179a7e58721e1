//! Room on a node, and the attempts that are committed to it.

use ganger_spec::{JobId, Span, TaskIx};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::Spot;
use crate::{AllocationId, AttemptId, Incarnation, Stop, Time, Tries};

/// How long past its grace an attempt may stay silent before it is abandoned.
const STOP_TIMEOUT: Span = Span::secs(30);
/// How long an attempt may run before the starts behind it are taken back.
const AHEAD_TIMEOUT: Span = Span::millis(200);

/// Room on a node, in which attempts of one task run one after another.
///
/// The scheduler opens an allocation for one replica. While replicas are short and succeed, more
/// are committed to it ahead of their turn, so that none waits for the disk. The room is given back
/// when the last attempt is seen gone, and never before: a process that could not be ended keeps
/// its allocation even after its job is over.
///
/// An allocation is stored before its attempts are started, and holds all that is needed to order
/// them again after a crash.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Allocation {
    pub id: AllocationId,
    pub job: JobId,
    pub task: TaskIx,
    pub(crate) spot: Spot,
    pub(crate) incarnation: Incarnation,
    /// A helper's position among the helper spots of its job's hold.
    #[serde(rename = "seat")]
    pub(crate) helper_spot: Option<usize>,
    /// The task's way of being stopped. It is a copy, because an abandoned allocation outlives its
    /// job.
    pub(crate) stop: Stop,
    pub(crate) timeout: Option<Span>,
    pub(crate) opened: Time,
    /// The lowest number that no other allocation of its task had when it was opened.
    #[serde(default, rename = "lane", skip_serializing_if = "super::is_zero")]
    pub(crate) slot: u32,
    #[serde(default, skip_serializing_if = "super::is_zero")]
    pub(crate) restarts: u32,
    /// The most that an attempt in it may take, and what one usually does.
    pub(crate) limit: Option<Span>,
    pub(crate) typical: Option<Span>,
    /// An attempt in it did not succeed, so it takes no more.
    pub(crate) closed: bool,
    /// The attempts, in the order in which they run. All but the first were committed ahead of
    /// their turn.
    pub attempts: SmallVec<[Attempt; 1]>,
}

/// One launch of one replica, from when it is committed until it is seen gone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub id: AttemptId,
    pub index: u32,
    /// What the replica had used up before this attempt.
    pub tries: Tries,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started: Option<Time>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) ready: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_from: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) address: Option<Box<std::net::SocketAddr>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) recall: Option<Recall>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<Box<crate::Obstacle>>,
    /// Why its job has stopped waiting for the attempt, which keeps its room until it is seen gone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) written_off: Option<WriteOff>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) awaits_gang: Option<Box<GangWait>>,
}

/// An attempt's wait until an orchestrator has bound the minimum of its gang.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct GangWait {
    /// The allocation with which this start of the gang began.
    pub first: AllocationId,
    /// The attempt itself has its node.
    pub is_bound: bool,
}

/// How the engine has been asked to give an attempt up.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Recall {
    UnlessStarted,
    Stop { cause: StopCause, grace: Span, asked: Time },
}

/// Why a job no longer waits for an attempt that has not been seen gone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum WriteOff {
    Stuck,
    NodeLost,
}

/// Why Ganger stops an attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopCause {
    /// A resize has taken its replica away.
    Removed,
    /// The room that its job held is gone.
    Displaced,
    Drained,
    Preempted,
    GangRestart,
    /// A policy restarts it.
    Restarted,
    Suspended,
    /// A user has asked for it to run again.
    Requeued,
    GangBroken,
    JobStopped,
    /// A member of a team missed its heartbeats.
    Silent,
    Timeout,
    /// It left its GPUs idle for this long, which is as long as its queue allows.
    IdleGpus(Span),
    Cancelled,
}

/// What one allocation, or all of a task's, adds to the task's state.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Presence {
    pub allocations: u32,
    /// The allocations whose next attempt is held up.
    pub held_up: u32,
    pub attempts: u32,
    /// The attempts that run and are not being stopped. The `ready` ones are among them.
    pub up: u32,
    pub ready: u32,
    pub stopping: u32,
}

impl StopCause {
    /// The cause of a stop that is asked for twice. Members of a gang time out together, and
    /// only the first of them is to blame.
    pub(crate) fn after(self, earlier: Self) -> Self {
        // A program may well ask for its requeue in the grace that follows its timeout.
        if let (Self::Requeued, other) | (other, Self::Requeued) = (self, earlier)
            && matches!(other, Self::Silent | Self::Timeout | Self::IdleGpus(_))
        {
            return Self::Requeued;
        }
        let is_for_gang = matches!(self, Self::GangRestart | Self::Restarted | Self::GangBroken);
        let was_overdue = matches!(earlier, Self::Timeout | Self::IdleGpus(_));
        if (is_for_gang && was_overdue) || self.precedence() > earlier.precedence() {
            self
        } else {
            earlier
        }
    }

    /// Of two causes for one stop, the higher decides what becomes of the replica.
    fn precedence(self) -> u8 {
        match self {
            Self::Removed | Self::Displaced => 0,
            Self::Drained => 1,
            Self::Preempted => 2,
            Self::GangRestart => 3,
            Self::Restarted => 4,
            Self::Suspended => 5,
            Self::Requeued => 6,
            Self::GangBroken => 7,
            Self::JobStopped => 8,
            Self::Silent => 9,
            Self::Timeout | Self::IdleGpus(_) => 10,
            Self::Cancelled => 11,
        }
    }

    /// Whether the replica runs again afterwards.
    pub(crate) fn requeues(self) -> bool {
        match self {
            Self::Removed
            | Self::Displaced
            | Self::Drained
            | Self::Preempted
            | Self::GangRestart
            | Self::Restarted
            | Self::Suspended
            | Self::Requeued => true,
            Self::GangBroken
            | Self::JobStopped
            | Self::Silent
            | Self::Timeout
            | Self::IdleGpus(_)
            | Self::Cancelled => false,
        }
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
    /// An attempt of which nothing has been heard yet.
    pub(crate) fn new(id: AttemptId, index: u32, tries: Tries) -> Self {
        Self {
            id,
            index,
            tries,
            started: None,
            ready: false,
            log_from: None,
            address: None,
            recall: None,
            obstacle: None,
            written_off: None,
            awaits_gang: None,
        }
    }

    pub fn number(&self) -> u32 {
        self.tries.attempts + 1
    }

    /// Whether it has its room and waits for something else, so that it is shown as pending.
    pub fn is_held_up(&self) -> bool {
        let waits =
            self.obstacle.as_ref().is_some_and(|obstacle| !obstacle.kind.is_orchestrators());
        (waits || self.awaits_gang.is_some()) && self.stop_cause().is_none()
    }

    pub fn is_stopping(&self) -> bool {
        self.stop_cause().is_some()
    }

    pub(crate) fn stop_cause(&self) -> Option<StopCause> {
        match self.recall {
            Some(Recall::Stop { cause, .. }) => Some(cause),
            _ => None,
        }
    }

    pub(crate) fn abandon_at(&self) -> Option<Time> {
        Some(self.killed_at()? + STOP_TIMEOUT)
    }

    pub(crate) fn killed_at(&self) -> Option<Time> {
        match self.recall {
            Some(Recall::Stop { grace, asked, .. }) => Some(asked + grace),
            _ => None,
        }
    }

    pub(crate) fn times_out_at(&self, timeout: Option<Span>) -> Option<Time> {
        if self.stop_cause().is_some() {
            return None;
        }
        Some(self.started? + timeout?)
    }
}

impl Allocation {
    /// The attempts that its job still waits for.
    pub fn live(&self) -> impl DoubleEndedIterator<Item = &Attempt> {
        self.attempts.iter().filter(|attempt| attempt.written_off.is_none())
    }

    pub(crate) fn is_leaving(&self) -> bool {
        self.live().next().is_some_and(|attempt| attempt.stop_cause().is_some())
    }

    pub(crate) fn running_since(&self) -> Time {
        self.live().find_map(|attempt| attempt.started).unwrap_or(self.opened)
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
        Some(self.live().filter_map(|attempt| attempt.started).max()? + AHEAD_TIMEOUT)
    }

    pub(crate) fn deadline(&self) -> Option<Time> {
        let own = |attempt: &Attempt| attempt.abandon_at().or(attempt.times_out_at(self.timeout));
        self.live().filter_map(own).chain(self.take_back_at()).min()
    }
}
