//! What the members of a team ask for, and how attempts take and leave their ids.

use ganger_spec::{JobId, Name, Span, TaskIx};

use crate::{
    Attempt, AttemptId, Change, Checkpoint, Core, EventKind, Flag, Holder, Job, Outcome, StopCause,
    TeamEnding, Time, plan::TeamPlan,
};

/// After the controller was away or held up, members get this much longer to be heard.
const CATCHING_UP: Span = Span::secs(10);
/// After such an outage, exit steps get up to this much longer.
const EXIT_AFTER_OUTAGE: Span = Span::secs(60);
/// A controller that comes to a deadline this late was not listening either.
const HELD_UP: Span = Span::millis(500);

/// What an attempt asks of its team. Each call may be made again, as when its answer was lost, and
/// each counts as a heartbeat.
#[derive(Debug, Clone, PartialEq)]
pub enum MemberCall {
    /// Takes a member's id, if one is free.
    Join {
        address: String,
    },
    Heartbeat,
    /// Moves the team from this epoch to the next.
    Advance(u64),
    /// Arrives at this epoch's barrier. The last to arrive advances the epoch.
    Arrive(u64),
    Flag {
        epoch: u64,
        link: Name,
        value: String,
    },
    Save(Checkpoint),
    End {
        failure: Option<String>,
    },
}

/// Why a member's call is refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Denial {
    #[error("this attempt is over, and another may have its place")]
    Replaced,
    #[error("this attempt has not joined its team")]
    NotJoined,
    #[error("the epoch is over")]
    EpochOver,
    #[error("epoch {0} has not begun")]
    EpochToCome(u64),
    #[error("member {0} has exited, so the barrier can never open")]
    MemberDone(u32),
    #[error("the team has no such link")]
    NoSuchLink,
    #[error("the job is being stopped")]
    Stopping,
}

impl Core {
    /// The job of an attempt that may still speak for its team.
    pub fn team_of(&self, attempt: AttemptId) -> Result<&Job, Denial> {
        let (allocation, attempt) = self.live_attempt(attempt).ok_or(Denial::Replaced)?;
        let job = &*self.jobs[&allocation.job];
        if attempt.stop_cause() == Some(StopCause::Silent)
            || job.plan.team() != Some(allocation.task)
        {
            return Err(Denial::Replaced);
        }
        Ok(job)
    }

    pub fn member_call(
        &mut self,
        now: Time,
        from: AttemptId,
        call: MemberCall,
    ) -> Result<(), Denial> {
        self.now = now;
        let job = self.team_of(from)?;
        let id = job.record.id;
        let member = job.member_of(from);
        // The job's timer may now be early, which is harmless.
        self.jobs.get_mut(&id).expect("a live job").expect_heartbeat(from, now);
        let Some(member) = member else {
            let MemberCall::Join { address } = call else { return Err(Denial::NotJoined) };
            self.join_team(id, from, address);
            return Ok(());
        };
        let job = &self.jobs[&id];
        match call {
            MemberCall::Heartbeat => {}
            MemberCall::Join { address } => {
                self.job_mut(id).assign_member(member, from, address, now)
            }
            MemberCall::Advance(epoch) => {
                job.check_is_open(epoch)?;
                self.job_mut(id).advance_epoch();
            }
            MemberCall::Arrive(epoch) => self.arrive(id, member, epoch)?,
            MemberCall::Flag { epoch, link, value } => {
                job.check_is_open(epoch)?;
                if job.plan.team_plan().is_none_or(|team| team.links.binary_search(&link).is_err())
                {
                    return Err(Denial::NoSuchLink);
                }
                let job = self.job_mut(id);
                let version = job.next_version();
                job.member_mut(member).flags.insert(link, Flag { epoch, version, value });
            }
            MemberCall::Save(checkpoint) => {
                job.check_epoch(checkpoint.epoch)?;
                self.output.changes.push(Change::Checkpoint(id, member, checkpoint));
            }
            MemberCall::End { failure } => self.end_team(id, member, failure)?,
        }
        self.settle();
        Ok(())
    }

    /// The member's id that the attempt would get by joining: its own index, or else one whose own
    /// replica is not about to take it.
    pub fn member_for(&self, attempt: AttemptId) -> Option<u32> {
        let job = self.team_of(attempt).ok()?;
        let (allocation, own) =
            self.live_attempt(attempt).filter(|(_, own)| own.stop_cause().is_none())?;
        // Only a repair of the store leaves a holder that is not live.
        let is_live = |holder: &Holder| self.live_attempt(holder.attempt).is_some();
        let is_free = |id: &u32| {
            job.members().get(*id as usize).is_some_and(|member| {
                !member.is_done && !member.holder.as_ref().is_some_and(is_live)
            })
        };
        let is_reserved = |member: &u32| {
            let allocations =
                self.allocations_of(job).filter(|other| other.task == allocation.task);
            let mut attempts = allocations.flat_map(|allocation| allocation.live());
            job.members()[*member as usize].term == 0
                && attempts.any(|other| other.index == *member && other.tries.attempts == 0)
        };
        if is_free(&own.index) {
            return Some(own.index);
        }
        (0..job.members().len() as u32).find(|id| is_free(id) && !is_reserved(id))
    }

    fn join_team(&mut self, id: JobId, attempt: AttemptId, address: String) {
        let Some(member) = self.member_for(attempt) else { return };
        let Some((allocation, own)) = self.live_attempt(attempt) else { return };
        let task = allocation.task;
        let index = own.index;
        let now = self.now;
        self.job_mut(id).assign_member(member, attempt, address, now);
        if member != index {
            self.emit(id, Some(task), EventKind::TookOver { index, member });
        }
        self.settle();
    }

    fn arrive(&mut self, id: JobId, member: u32, epoch: u64) -> Result<(), Denial> {
        let job = &self.jobs[&id];
        job.check_is_open(epoch)?;
        let mut missing =
            (0..).zip(job.members()).filter(|(_, other)| other.arrived != Some(epoch));
        if let Some((done, _)) = missing.clone().find(|(_, other)| other.is_done) {
            return Err(Denial::MemberDone(done));
        }
        if missing.all(|(other, _)| other == member) {
            self.job_mut(id).advance_epoch();
        } else if job.members()[member as usize].arrived != Some(epoch) {
            self.job_mut(id).member_mut(member).arrived = Some(epoch);
        }
        Ok(())
    }

    /// Begins the team's exit steps. The first member's word stands, except that a failure
    /// overrides a success.
    fn end_team(&mut self, id: JobId, by: u32, failure: Option<String>) -> Result<(), Denial> {
        let job = &self.jobs[&id];
        let TeamPlan { task, exit_timeout, .. } =
            *job.plan.team_plan().expect("a member's job has a team");
        let deadline = match job.team_ending() {
            Some(earlier) if earlier.failure.is_some() || failure.is_none() => return Ok(()),
            _ if job.record.run.suspended || job.record.run.verdict.is_some() => {
                return Err(Denial::Stopping);
            }
            Some(earlier) => earlier.deadline,
            None => self.now + exit_timeout,
        };
        let job = self.job_mut(id);
        job.team_mut().turned = job.next_version();
        job.team_mut().ending = Some(TeamEnding { by, failure: failure.clone(), deadline });
        self.emit(id, Some(task), EventKind::MemberEndedIt { member: by, failure });
        Ok(())
    }

    pub(super) fn team_deadline_passed(&mut self, id: JobId) {
        let now = self.now;
        let job = &self.jobs[&id];
        let Some(due) = job.team_deadline().filter(|due| *due <= now) else { return };
        if now.since(due) > HELD_UP {
            return self.extend_team_deadlines(id);
        }
        if let Some((verdict, cause)) = job.exit_overrun() {
            return self.decide(id, verdict, cause);
        }
        let silent = self.job_mut(id).members.silent_at.extract_if(.., |_, due| *due <= now);
        for (attempt, _) in silent.collect::<Vec<_>>() {
            // An attempt that is being stopped has its grace.
            let running =
                self.live_attempt(attempt).filter(|(_, attempt)| attempt.stop_cause().is_none());
            if let Some(allocation) = running.map(|(allocation, _)| allocation.id) {
                self.stop_in_allocation(allocation, StopCause::Silent, Some(Span::ZERO), |_, _| {
                    true
                });
            }
        }
    }

    /// Gives members more time, since they are not to blame for the time in which the controller
    /// was away or held up.
    pub(crate) fn extend_team_deadlines(&mut self, id: JobId) {
        let now = self.now;
        let job = &self.jobs[&id];
        let Some(&TeamPlan { task, exit_timeout, .. }) = job.plan.team_plan() else { return };
        let attempts: Vec<_> = self
            .allocations_of(job)
            .filter(|allocation| allocation.task == task)
            .flat_map(|allocation| allocation.live())
            .filter(|attempt| attempt.started.is_some() || job.member_of(attempt.id).is_some())
            .map(|attempt| attempt.id)
            .collect();
        let job = self.job_mut(id);
        job.members.silent_at.clear();
        for attempt in attempts {
            job.expect_heartbeat(attempt, now + CATCHING_UP);
        }
        if let Some(team) = &mut job.record.run.team
            && let Some(ending) = &mut team.ending
        {
            ending.deadline = ending.deadline.max(now + exit_timeout.min(EXIT_AFTER_OUTAGE));
        }
    }
}

impl Job {
    fn check_epoch(&self, epoch: u64) -> Result<(), Denial> {
        match epoch.cmp(&self.record.run.team.as_ref().map_or(0, |team| team.epoch)) {
            std::cmp::Ordering::Less => Err(Denial::EpochOver),
            std::cmp::Ordering::Equal => Ok(()),
            std::cmp::Ordering::Greater => Err(Denial::EpochToCome(epoch)),
        }
    }

    fn check_is_open(&self, epoch: u64) -> Result<(), Denial> {
        self.check_epoch(epoch)?;
        if self.team_ending().is_some() { Err(Denial::EpochOver) } else { Ok(()) }
    }

    fn advance_epoch(&mut self) {
        self.team_mut().turned = self.next_version();
        self.team_mut().epoch += 1;
    }

    fn assign_member(&mut self, member: u32, attempt: AttemptId, address: String, now: Time) {
        let holder = Some(Holder { attempt, address });
        if self.members()[member as usize].holder != holder {
            let term = self.next_version();
            let member = self.member_mut(member);
            member.holder = holder;
            member.term = term;
        }
        self.expect_heartbeat(attempt, now);
    }

    pub(super) fn expect_heartbeat(&mut self, attempt: AttemptId, from: Time) {
        if let Some(limit) = self.silence_allowed(attempt) {
            self.members.silent_at.insert(attempt, from + limit);
        }
    }

    /// Frees the id of an attempt that is gone. Only now may another take it, so two processes
    /// never act for one id.
    pub(super) fn vacate_member(&mut self, task: TaskIx, attempt: &Attempt, outcome: &Outcome) {
        if self.plan.team() != Some(task) {
            return;
        }
        self.members.silent_at.remove(&attempt.id);
        let is_untouched = |member: &u32| {
            self.members().get(*member as usize).is_some_and(|member| member.term == 0)
        };
        let Some(member) = self.member_of(attempt.id).or(Some(attempt.index).filter(is_untouched))
        else {
            return;
        };
        // Once a member has failed the job, others are apt to exit with a failure too.
        let has_exited =
            matches!(outcome, Outcome::Failed(crate::Fault::Exit(crate::Exit::Code(_))));
        let is_done =
            *outcome == Outcome::Succeeded || (has_exited && self.declared_failure().is_some());
        let term = self.next_version();
        let member = self.member_mut(member);
        member.holder = None;
        member.term = term;
        member.is_done = is_done;
    }
}
