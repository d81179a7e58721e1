//! What is kept of a team, and what follows from it for the job.
//!
//! A member's id is a seat. Any attempt of the team's task may hold one, so a standby takes an id
//! over without being restarted, and the replica that lost it comes back as a standby.

use std::collections::{BTreeMap, BTreeSet};

use ganger_spec::{Name, Span, TaskIx, Team};
use serde::{Deserialize, Serialize};

use crate::{AttemptId, Cause, Job, Time, Verdict};

const TIME_TO_JOIN: Span = Span::secs(600);

/// The part of a team that its run's record holds.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TeamRecord {
    pub epoch: u64,
    /// Rises with each change that a member may be waiting for.
    pub version: u64,
    /// The version at which the epoch or `parting` last changed.
    pub turned: u64,
    pub parting: Option<TeamEnding>,
}

/// A member has ended the job, and all are at their exit steps.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TeamEnding {
    pub by: u32,
    /// `None` if it ended the job as succeeded.
    pub failure: Option<String>,
    pub deadline: Time,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TeamMember {
    pub holder: Option<Holder>,
    /// The version at which it was last taken or left. Members tell a holder from its successor by it.
    pub term: u64,
    /// A holder has exited with 0, so nobody takes it again.
    pub is_done: bool,
    /// The epoch at whose barrier it waits.
    pub arrived: Option<u64>,
    /// The latest that it has raised on each link.
    pub flags: BTreeMap<Name, Flag>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Holder {
    pub attempt: AttemptId,
    /// Where it serves its data.
    pub address: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Flag {
    pub epoch: u64,
    pub version: u64,
    pub value: String,
}

/// The core writes it, and never reads it back.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub epoch: u64,
    pub base64: String,
}

/// Empty for a job with no team.
#[derive(Debug, Default)]
pub(crate) struct Seats {
    pub all: Vec<TeamMember>,
    pub unsaved: BTreeSet<u32>,
    /// When each attempt will have been silent for too long. Heartbeats are not stored.
    pub silent_at: BTreeMap<AttemptId, Time>,
}

impl Job {
    pub fn team(&self) -> Option<(TaskIx, &Team)> {
        let task = self.plan.team()?;
        Some((task, self.plan.task(task).team.as_ref()?))
    }

    pub fn seats(&self) -> &[TeamMember] {
        &self.seats.all
    }

    pub fn seat_of(&self, attempt: AttemptId) -> Option<u32> {
        let is_its =
            |seat: &TeamMember| seat.holder.as_ref().is_some_and(|it| it.attempt == attempt);
        self.seats.all.iter().position(is_its).map(|member| member as u32)
    }

    pub(crate) fn seat_mut(&mut self, member: u32) -> &mut TeamMember {
        self.seats.unsaved.insert(member);
        &mut self.seats.all[member as usize]
    }

    pub(crate) fn team_mut(&mut self) -> &mut TeamRecord {
        self.record.run.team.get_or_insert_default()
    }

    pub(crate) fn next_version(&mut self) -> u64 {
        self.team_mut().version += 1;
        self.team_mut().version
    }

    pub(crate) fn parting(&self) -> Option<&TeamEnding> {
        self.record.run.team.as_ref()?.parting.as_ref()
    }

    fn unfinished_members(&self) -> impl Iterator<Item = u32> {
        (0..).zip(self.seats()).filter(|(_, seat)| !seat.is_done).map(|(member, _)| member)
    }

    /// Whether the task is a team that is whole without one of its unfinished replicas.
    pub(crate) fn can_spare_one(&self, task: TaskIx) -> bool {
        self.plan.team() == Some(task)
            && self.tasks[task.at()].unfinished() as usize > self.unfinished_members().count()
    }

    /// Whether every member is done, if that or the opposite has become certain.
    pub(crate) fn team_is_through(&self) -> Option<bool> {
        let state = &self.tasks[self.plan.team()?.at()];
        let needed = self.unfinished_members().count();
        // One member's failure does not cut the others' exit steps short.
        let is_lost = match self.parting() {
            Some(_) => state.is_settled(),
            None => (state.unfinished() as usize) < needed && !state.is_closed(),
        };
        (needed == 0 || is_lost).then_some(needed == 0)
    }

    /// A member's word that the job has failed comes before any other cause.
    pub(crate) fn declared_failure(&self) -> Option<(Verdict, Cause)> {
        let TeamEnding { by, failure, .. } = self.parting()?;
        Some((Verdict::Failed, Cause::MemberFailedIt { member: *by, words: failure.clone()? }))
    }

    pub(crate) fn exit_overrun(&self) -> Option<(Verdict, Cause)> {
        let (limit, member) = (self.team()?.1.exit_timeout(), self.unfinished_members().next()?);
        self.declared_failure().or(Some((Verdict::Failed, Cause::ExitTimeout { member, limit })))
    }

    /// Before it has an id, a process may take long to load.
    pub(crate) fn silence_allowed(&self, attempt: AttemptId) -> Option<Span> {
        let limit = self.team()?.1.heartbeat?;
        Some(if self.seat_of(attempt).is_some() { limit } else { limit.max(TIME_TO_JOIN) })
    }

    pub(crate) fn team_deadline(&self) -> Option<Time> {
        // An exit step has a deadline of its own, and needs to send no heartbeats.
        let earliest = self
            .parting()
            .map(|it| it.deadline)
            .or_else(|| self.seats.silent_at.values().copied().min());
        earliest.filter(|_| self.record.run.verdict.is_none())
    }

    /// What a running team waits for, beyond its own work.
    pub(crate) fn why_team(&self, now: Time) -> Option<Cause> {
        let left = self.unfinished_members().count() as u32;
        let is_vacant = |member: &u32| self.seats()[*member as usize].holder.is_none();
        let has_begun = self.tasks[self.plan.team()?.at()].presence.allocations > 0;
        match self.parting() {
            Some(parting) => Some(Cause::ExitSteps { left, within: parting.deadline.since(now) }),
            None if !has_begun => None,
            None => self
                .unfinished_members()
                .find(is_vacant)
                .map(Cause::AwaitsMember)
                .or_else(|| self.why_barrier()),
        }
    }

    fn why_barrier(&self) -> Option<Cause> {
        let epoch = self.record.run.team.as_ref()?.epoch;
        let has_arrived = |seat: &TeamMember| seat.arrived == Some(epoch);
        let member = self.seats().iter().position(|seat| !has_arrived(seat))? as u32;
        self.seats().iter().any(has_arrived).then_some(Cause::Barrier { epoch, member })
    }
}
