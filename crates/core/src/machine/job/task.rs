//! One task's replicas, and what they add up to for the tasks that wait on it.

use std::collections::BTreeMap;

use ganger_spec::{Condition, Edge, Span};

use super::following::Following;
use crate::{
    Counts, Empty, Parked, ParkedUntil, PendingReplicas, Rare, TaskRecord, TaskState, Tries,
    collections::SmallSet, records::Presence,
};

/// Whether a condition holds. Within a run, `Never` is final.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Truth {
    #[default]
    NotYet,
    Holds,
    Never,
}

impl Truth {
    fn of(holds: bool, never: bool) -> Self {
        if never {
            Self::Never
        } else if holds {
            Self::Holds
        } else {
            Self::NotYet
        }
    }
}

/// Counts a task's dependencies by truth, so that a change in one costs the same however many
/// there are.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Gate {
    all: [u32; 3],
    any: [u32; 3],
}

impl Empty for Gate {
    const EMPTY: &'static Self = &Self { all: [0; 3], any: [0; 3] };
}

impl Gate {
    pub fn new(needs: &[Edge]) -> Self {
        let mut gate = Self::default();
        for edge in needs {
            gate.tally(edge.any)[Truth::NotYet as usize] += 1;
        }
        gate
    }

    fn tally(&mut self, any: bool) -> &mut [u32; 3] {
        if any { &mut self.any } else { &mut self.all }
    }

    pub fn shift(&mut self, any: bool, from: Truth, to: Truth) {
        self.tally(any)[from as usize] -= 1;
        self.tally(any)[to as usize] += 1;
    }

    pub fn any_of(&self) -> Truth {
        let [not_yet, holds, never] = self.any;
        Truth::of(holds > 0 || not_yet == 0, never > 0 && holds + not_yet == 0)
    }

    pub fn truth(&self) -> Truth {
        let [not_yet, _, never] = self.all;
        let any = self.any_of();
        Truth::of(not_yet == 0 && any == Truth::Holds, never > 0 || any == Truth::Never)
    }
}

/// How quickly recent replicas succeeded, which decides how many starts are committed ahead.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Pace {
    pub streak: u32,
    pub typical: Span,
}

impl Pace {
    pub fn record_success(&mut self, took: Span) {
        let weight = u64::from(self.streak.min(7));
        let total = self.typical.as_micros() * weight + took.as_micros();
        self.typical = Span::micros(total / (weight + 1));
        self.streak = self.streak.saturating_add(1);
    }
}

/// What the job last derived from a task, kept to tell what has changed since.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Derived {
    pub truths: [Truth; Condition::ALL.len()],
    pub counts: Counts,
    pub settled: bool,
    pub runnable: bool,
}

/// One task of a run in memory. Each replica is in exactly one place: still in `pending`, parked, in
/// an allocation, counted as finished in the record, or skipped for the replica that it follows.
#[derive(Debug, Default)]
pub(crate) struct Task {
    pub record: TaskRecord,
    pub pending: PendingReplicas,
    pub parked: Rare<BTreeMap<u32, Parked>>,
    /// The parked replicas that only lack room.
    pub due: SmallSet<u32>,
    /// How many parked replicas wait out a backoff.
    pub delayed: u32,
    pub presence: Presence,
    pub gate: Rare<Gate>,
    pub following: Option<Box<Following>>,
    /// It was to fan out over what another task found, and that was nothing.
    pub has_no_items: bool,
    pub pace: Pace,
    pub slots: super::slots::Slots,
    /// How long its attempts have taken before, in this job or another like it.
    pub typical: Option<Span>,
    /// The key under which that is remembered.
    pub duration_key: u64,
    /// The expected length of the longest path that begins with it.
    pub path: Span,
    pub derived: Derived,
}

impl Task {
    pub fn untouched(replicas: u32, needs: &[Edge]) -> Self {
        Self {
            record: TaskRecord { replicas, ..TaskRecord::default() },
            pending: PendingReplicas::all(replicas),
            gate: Gate::new(needs).into(),
            derived: Derived { settled: true, ..Derived::default() },
            ..Self::default()
        }
    }

    pub fn unfinished(&self) -> u32 {
        let record = &self.record;
        record.replicas - record.succeeded - record.failed - record.cancelled - self.skipped()
    }

    /// Replicas that are skipped for the ones that they follow.
    pub fn skipped(&self) -> u32 {
        self.following.as_ref().map_or(0, |following| following.skipped())
    }

    /// Replicas that wait for the ones that they follow.
    pub fn blocked(&self) -> u32 {
        self.following.as_ref().map_or(0, |following| following.blocked())
    }

    /// Whether it has no items, and has yet to get the turn in which it does nothing.
    pub fn awaits_empty_turn(&self) -> bool {
        self.has_no_items && self.record.ended.is_none()
    }

    pub fn has_work_left(&self) -> bool {
        self.waiting() > 0 || self.awaits_empty_turn()
    }

    /// Whether some of its work will not be done in this run, for a reason other than a failure or
    /// the cancel of a replica.
    pub fn leaves_work_undone(&self) -> bool {
        self.skipped() > 0 || (self.is_closed() && self.has_work_left())
    }

    /// Replicas that are neither finished nor in an allocation.
    pub fn waiting(&self) -> u32 {
        self.unfinished() - self.presence.attempts
    }

    /// Replicas that could be handed out now, were the task free to start.
    pub fn startable(&self) -> u32 {
        self.waiting() - self.delayed - self.blocked()
    }

    /// No replica of it will be started again in this run.
    pub fn is_closed(&self) -> bool {
        self.record.called_off || self.record.gang_is_broken || self.gate.truth() == Truth::Never
    }

    pub fn is_settled(&self) -> bool {
        self.presence.attempts == 0 && (!self.has_work_left() || self.is_closed())
    }

    pub fn was_cancelled(&self) -> bool {
        let is_unfinished = self.unfinished() > 0 || self.awaits_empty_turn();
        self.record.cancelled > 0 || (self.record.called_off && is_unfinished)
    }

    /// How a condition on this task stands. `may_fail` says whether its failures are all tolerated.
    pub fn truth(
        &self,
        condition: Condition,
        ready_minimum: u32,
        may_fail: impl Fn() -> bool,
    ) -> Truth {
        let record = &self.record;
        let settled = self.is_settled();
        let cut_short = record.cancelled > 0 || self.leaves_work_undone();
        match condition {
            Condition::Started => Truth::of(
                self.presence.up + record.succeeded + record.failed == record.replicas,
                cut_short || record.failed_to_start,
            ),
            Condition::Ready => {
                let left_out = if self.is_closed() { self.waiting() } else { 0 };
                let can_be_ready = record.replicas - record.failed - record.cancelled - left_out;
                Truth::of(
                    self.presence.ready + record.succeeded >= ready_minimum,
                    can_be_ready < ready_minimum,
                )
            }
            Condition::Succeeded => {
                Truth::of(settled, cut_short || (record.failed > 0 && !may_fail()))
            }
            Condition::Failed => Truth::of(settled, settled && record.failed == 0),
            Condition::Ended => Truth::of(settled, false),
            // Downstream tasks wait replica by replica, unless there is no replica to wait for.
            Condition::Each if self.has_no_items => Truth::of(settled, cut_short),
            Condition::Each => Truth::Holds,
        }
    }

    /// The task's replicas by state. `leftover` is the state of those that wait.
    pub fn counts(&self, leftover: TaskState) -> Counts {
        let running = self.presence.allocations - self.presence.held_up;
        let mut counts = Counts {
            pending: self.presence.attempts - running,
            running,
            succeeded: self.record.succeeded,
            failed: self.record.failed,
            skipped: self.skipped(),
            cancelled: self.record.cancelled,
        };
        match leftover {
            TaskState::Skipped => counts.skipped += self.waiting(),
            TaskState::Cancelled => counts.cancelled += self.waiting(),
            _ => counts.pending += self.waiting(),
        }
        counts
    }

    pub fn state(&self) -> TaskState {
        let counts = self.derived.counts;
        let precedence = [
            (counts.running, TaskState::Running),
            (counts.pending, TaskState::Pending),
            (counts.failed, TaskState::Failed),
            (counts.cancelled, TaskState::Cancelled),
            (counts.skipped, TaskState::Skipped),
        ];
        let found = precedence.into_iter().find(|(count, _)| *count > 0);
        found.map_or(TaskState::Succeeded, |(_, state)| state)
    }

    /// Moves the cursor past the next replica that this run has not touched, and returns it.
    pub fn take_fresh(&mut self) -> Option<(u32, Tries)> {
        loop {
            let (index, attempts) = self.pending.take(&mut self.record.cursor)?;
            if self.parked.get(&index).is_none_or(|parked| parked.until != ParkedUntil::Forever) {
                return Some((index, Tries { attempts, ..Tries::default() }));
            }
        }
    }
}
