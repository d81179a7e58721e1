//! A team in memory, and what follows from it for the job.
//!
//! A member is one id of the team. Any attempt of the team's task may hold one, so a standby takes
//! an id over without being restarted, and the replica that lost it comes back as a standby.

use std::collections::{BTreeMap, BTreeSet};

use ganger_spec::{Span, TaskIx, Team};

use crate::{
    AttemptId, Cause, Empty, Job, TeamEnding, TeamMember, TeamRecord, Time, Verdict, rules::Status,
};

/// How long an attempt may be silent before it has joined, since a process may take long to load.
const JOIN_TIMEOUT: Span = Span::secs(600);

/// A team's members, by id. It is empty for a job with no team.
#[derive(Debug, Default)]
pub(crate) struct Members {
    pub all: Vec<TeamMember>,
    pub unsaved: BTreeSet<u32>,
    /// When each attempt will have been silent for too long. Heartbeats are not stored.
    pub silent_at: BTreeMap<AttemptId, Time>,
}

impl Empty for Members {
    const EMPTY: &'static Self =
        &Self { all: Vec::new(), unsaved: BTreeSet::new(), silent_at: BTreeMap::new() };
}

impl Job {
    /// The team's task, and the team as it was submitted.
    pub fn team(&self) -> Option<(TaskIx, &Team)> {
        self.plan.submitted_team()
    }

    /// The team's members, by id.
    pub fn members(&self) -> &[TeamMember] {
        &self.members.all
    }

    /// The id of the member that the attempt holds.
    pub fn member_of(&self, attempt: AttemptId) -> Option<u32> {
        let is_held = |member: &TeamMember| {
            member.holder.as_ref().is_some_and(|holder| holder.attempt == attempt)
        };
        self.members.all.iter().position(is_held).map(|id| id as u32)
    }

    pub(crate) fn member_mut(&mut self, id: u32) -> &mut TeamMember {
        self.members.unsaved.insert(id);
        &mut self.members.all[id as usize]
    }

    pub(crate) fn team_mut(&mut self) -> &mut TeamRecord {
        self.record.run.team.get_or_insert_default()
    }

    pub(crate) fn next_version(&mut self) -> u64 {
        self.team_mut().version += 1;
        self.team_mut().version
    }

    pub(crate) fn team_ending(&self) -> Option<&TeamEnding> {
        self.record.run.team.as_ref()?.ending.as_ref()
    }

    fn unfinished_members(&self) -> impl Iterator<Item = u32> {
        (0..).zip(&self.members.all).filter(|(_, member)| !member.is_done).map(|(id, _)| id)
    }

    /// By how many the task's spare replicas fall short of the standbys that it began with.
    pub(super) fn standbys_used(&self, task: TaskIx) -> i64 {
        let Some(team) = self.plan.team_plan().filter(|team| team.task == task) else { return 0 };
        let spare = i64::from(self.tasks[task.at()].unfinished())
            - self.unfinished_members().count() as i64;
        i64::from(team.standbys) - spare
    }

    /// How the goal stands that every member is done.
    pub(super) fn team_status(&self) -> Status {
        let Some(task) = self.plan.team() else { return Status::Open };
        let state = &self.tasks[task.at()];
        let needed = self.unfinished_members().count();
        // One member's failure does not cut the others' exit steps short.
        let is_lost = match self.team_ending() {
            Some(_) => state.is_settled(),
            None => (state.unfinished() as usize) < needed && !state.is_closed(),
        };
        if needed == 0 {
            Status::Met
        } else if is_lost {
            Status::OutOfReach
        } else {
            Status::Open
        }
    }

    /// A member's word that the job has failed, which comes before any other cause.
    pub(crate) fn declared_failure(&self) -> Option<(Verdict, Cause)> {
        let TeamEnding { by, failure, .. } = self.team_ending()?;
        Some((Verdict::Failed, Cause::MemberFailedIt { member: *by, words: failure.clone()? }))
    }

    /// The verdict for a team whose time for exit steps is over, if a member has yet to finish.
    pub(crate) fn exit_overrun(&self) -> Option<(Verdict, Cause)> {
        self.team_ending()?;
        let limit = self.plan.team_plan()?.exit_timeout;
        let member = self.unfinished_members().next()?;
        self.declared_failure().or(Some((Verdict::Failed, Cause::ExitTimeout { member, limit })))
    }

    /// How long the attempt may go without a heartbeat.
    pub(crate) fn silence_allowed(&self, attempt: AttemptId) -> Option<Span> {
        let limit = self.plan.team_plan()?.heartbeat?;
        Some(if self.member_of(attempt).is_some() { limit } else { limit.max(JOIN_TIMEOUT) })
    }

    pub(crate) fn team_deadline(&self) -> Option<Time> {
        if self.record.run.verdict.is_some() {
            return None;
        }
        match self.team_ending() {
            // An exit step has a deadline of its own, and needs to send no heartbeats.
            Some(ending) => Some(ending.deadline),
            None => self.members.silent_at.values().copied().min(),
        }
    }

    /// What a running team waits for, beyond its own work.
    pub(crate) fn why_team(&self, now: Time) -> Option<Cause> {
        let task = self.plan.team()?;
        if let Some(ending) = self.team_ending() {
            let left = self.unfinished_members().count() as u32;
            return Some(Cause::ExitSteps { left, within: ending.deadline.since(now) });
        }
        if self.tasks[task.at()].presence.allocations == 0 {
            return None;
        }
        let is_vacant = |id: &u32| self.members.all[*id as usize].holder.is_none();
        let vacant = self.unfinished_members().find(is_vacant);
        vacant.map(Cause::AwaitsMember).or_else(|| self.why_barrier())
    }

    fn why_barrier(&self) -> Option<Cause> {
        let epoch = self.record.run.team.as_ref()?.epoch;
        let has_arrived = |member: &TeamMember| member.arrived == Some(epoch);
        let member = self.members.all.iter().position(|member| !has_arrived(member))? as u32;
        self.members.all.iter().any(has_arrived).then_some(Cause::Barrier { epoch, member })
    }
}
