//! What the members of a team ask for, and what becomes of their seats.

use ganger_spec::{JobId, Name, Span, TaskIx};

use crate::{
    Attempt, AttemptId, Change, Checkpoint, Core, EventKind, Flag, Holder, Job, Outcome, StopCause,
    TeamEnding, Time,
};

/// After the controller was away or held up, members get this much longer to be heard.
const CATCHING_UP: Span = Span::secs(10);
const EXIT_AFTER_OUTAGE: Span = Span::secs(60);
/// A controller that comes to a deadline this late was not listening either.
const HELD_UP: Span = Span::millis(500);

/// Each may be made again, as when its answer was lost. Each counts as a heartbeat.
#[derive(Debug, Clone, PartialEq)]
pub enum MemberCall {
    /// Takes a seat, if one is free.
    Join {
        address: String,
    },
    Heartbeat,
    /// From this epoch to the next.
    Advance(u64),
    /// At this epoch's barrier. The last to arrive advances the epoch.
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
        let is_heeded = attempt.stop_cause() != Some(StopCause::Silent);
        (is_heeded && job.plan.team() == Some(allocation.task))
            .then_some(job)
            .ok_or(Denial::Replaced)
    }

    pub fn member_call(
        &mut self,
        now: Time,
        from: AttemptId,
        call: MemberCall,
    ) -> Result<(), Denial> {
        self.now = now;
        let job = self.team_of(from)?;
        let (id, seat) = (job.record.id, job.seat_of(from));
        // Its job's timer may now be early, which is harmless.
        self.jobs.get_mut(&id).expect("a live job").expect_heartbeat(from, now);
        let Some(member) = seat else {
            let MemberCall::Join { address } = call else { return Err(Denial::NotJoined) };
            self.take_seat(id, from, address);
            return Ok(());
        };
        let job = &self.jobs[&id];
        match call {
            MemberCall::Heartbeat => {}
            MemberCall::Join { address } => self.job_mut(id).seat(member, from, address, now),
            MemberCall::Advance(epoch) => {
                job.check_is_open(epoch)?;
                self.job_mut(id).advance_epoch();
            }
            MemberCall::Arrive(epoch) => self.arrive(id, member, epoch)?,
            MemberCall::Flag { epoch, link, value } => {
                job.check_is_open(epoch)?;
                job.team()
                    .filter(|(_, it)| it.links.contains_key(&link))
                    .ok_or(Denial::NoSuchLink)?;
                let job = self.job_mut(id);
                let version = job.next_version();
                job.seat_mut(member).flags.insert(link, Flag { epoch, version, value });
            }
            MemberCall::Save(checkpoint) => {
                job.check_epoch(checkpoint.epoch)?;
                self.output.changes.push(Change::Checkpoint(id, member, checkpoint));
            }
            MemberCall::End { failure } => self.part(id, member, failure)?,
        }
        self.settle();
        Ok(())
    }

    /// The seat that the attempt would get by joining: its own index, or else one whose own
    /// replica is not about to take it.
    pub fn seat_for(&self, attempt: AttemptId) -> Option<u32> {
        let job = self.team_of(attempt).ok()?;
        let (allocation, own) =
            self.live_attempt(attempt).filter(|(_, it)| it.stop_cause().is_none())?;
        let is_free = |member: &u32| {
            let seat = job.seats().get(*member as usize).filter(|seat| !seat.is_done);
            // Only a repair of the store leaves a holder that is not live.
            let is_live = |holder: &Holder| self.live_attempt(holder.attempt).is_some();
            seat.is_some_and(|seat| !seat.holder.as_ref().is_some_and(is_live))
        };
        let is_reserved = |member: &u32| {
            let allocations =
                self.allocations_of(job).filter(|other| other.task == allocation.task);
            let mut attempts = allocations.flat_map(|allocation| allocation.live());
            job.seats()[*member as usize].term == 0
                && attempts.any(|it| it.index == *member && it.tries.attempts == 0)
        };
        let others = (0..job.seats().len() as u32).filter(is_free).filter(|it| !is_reserved(it));
        Some(own.index).filter(is_free).into_iter().chain(others).next()
    }

    fn take_seat(&mut self, id: JobId, attempt: AttemptId, address: String) {
        let Some((member, (allocation, own))) =
            self.seat_for(attempt).zip(self.live_attempt(attempt))
        else {
            return;
        };
        let (task, index, now) = (allocation.task, own.index, self.now);
        self.job_mut(id).seat(member, attempt, address, now);
        if member != index {
            self.emit(id, Some(task), EventKind::TookOver { index, member });
        }
        self.settle();
    }

    fn arrive(&mut self, id: JobId, member: u32, epoch: u64) -> Result<(), Denial> {
        let job = &self.jobs[&id];
        job.check_is_open(epoch)?;
        let mut missing = (0..).zip(job.seats()).filter(|(_, seat)| seat.arrived != Some(epoch));
        if let Some((done, _)) = missing.clone().find(|(_, seat)| seat.is_done) {
            return Err(Denial::MemberDone(done));
        }
        if missing.all(|(other, _)| other == member) {
            self.job_mut(id).advance_epoch();
        } else if job.seats()[member as usize].arrived != Some(epoch) {
            self.job_mut(id).seat_mut(member).arrived = Some(epoch);
        }
        Ok(())
    }

    /// The first word stands, but that a failure overrides a success.
    fn part(&mut self, id: JobId, by: u32, failure: Option<String>) -> Result<(), Denial> {
        let job = &self.jobs[&id];
        let (task, team) = job.team().expect("a member's job has a team");
        let deadline = match job.parting() {
            Some(earlier) if earlier.failure.is_some() || failure.is_none() => return Ok(()),
            _ if job.record.run.suspended || job.record.run.verdict.is_some() => {
                return Err(Denial::Stopping);
            }
            Some(earlier) => earlier.deadline,
            None => self.now + team.exit_timeout(),
        };
        let job = self.job_mut(id);
        job.team_mut().turned = job.next_version();
        job.team_mut().parting = Some(TeamEnding { by, failure: failure.clone(), deadline });
        self.emit(id, Some(task), EventKind::MemberEndedIt { member: by, failure });
        Ok(())
    }

    pub(super) fn team_deadline_passed(&mut self, id: JobId) {
        let (now, job) = (self.now, &self.jobs[&id]);
        let Some(due) = job.team_deadline().filter(|due| *due <= now) else { return };
        if now.since(due) > HELD_UP {
            return self.listen_afresh(id);
        }
        if let Some((verdict, cause)) = job.parting().and(job.exit_overrun()) {
            return self.decide(id, verdict, cause);
        }
        let silent = self.job_mut(id).seats.silent_at.extract_if(.., |_, due| *due <= now);
        for (attempt, _) in silent.collect::<Vec<_>>() {
            // One that is being stopped has its grace.
            let running = self.live_attempt(attempt).filter(|(_, it)| it.stop_cause().is_none());
            if let Some(allocation) = running.map(|(allocation, _)| allocation.id) {
                self.stop_in_allocation(allocation, StopCause::Silent, Some(Span::ZERO), |_, _| {
                    true
                });
            }
        }
    }

    /// Members are not to blame for the time in which the controller was away or held up.
    pub(crate) fn listen_afresh(&mut self, id: JobId) {
        let (job, now) = (&self.jobs[&id], self.now);
        let Some((task, limit)) = job.team().map(|(task, team)| (task, team.exit_timeout())) else {
            return;
        };
        let attempts = self
            .allocations_of(job)
            .filter(|allocation| allocation.task == task)
            .flat_map(|it| it.live());
        let attempts: Vec<_> = attempts
            .filter(|it| it.started.is_some() || job.seat_of(it.id).is_some())
            .map(|it| it.id)
            .collect();
        let job = self.job_mut(id);
        job.seats.silent_at.clear();
        attempts.into_iter().for_each(|attempt| job.expect_heartbeat(attempt, now + CATCHING_UP));
        if let Some(parting) = job.record.run.team.as_mut().and_then(|team| team.parting.as_mut()) {
            parting.deadline = parting.deadline.max(now + limit.min(EXIT_AFTER_OUTAGE));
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
        if self.parting().is_some() { Err(Denial::EpochOver) } else { Ok(()) }
    }

    fn advance_epoch(&mut self) {
        self.team_mut().turned = self.next_version();
        self.team_mut().epoch += 1;
    }

    fn seat(&mut self, member: u32, attempt: AttemptId, address: String, now: Time) {
        let holder = Some(Holder { attempt, address });
        if self.seats()[member as usize].holder != holder {
            let term = self.next_version();
            let seat = self.seat_mut(member);
            (seat.holder, seat.term) = (holder, term);
        }
        self.expect_heartbeat(attempt, now);
    }

    pub(super) fn expect_heartbeat(&mut self, attempt: AttemptId, from: Time) {
        self.seats
            .silent_at
            .extend(self.silence_allowed(attempt).map(|limit| (attempt, from + limit)));
    }

    /// Only now may another take the seat, so two processes never act for one id.
    pub(super) fn leave_seat(&mut self, task: TaskIx, attempt: &Attempt, outcome: &Outcome) {
        if self.plan.team() != Some(task) {
            return;
        }
        self.seats.silent_at.remove(&attempt.id);
        let is_untouched =
            |member: &u32| self.seats().get(*member as usize).is_some_and(|it| it.term == 0);
        let Some(member) = self.seat_of(attempt.id).or(Some(attempt.index).filter(is_untouched))
        else {
            return;
        };
        // Once a member has failed the job, others are apt to exit with a failure too.
        let has_exited =
            matches!(outcome, Outcome::Failed(crate::Fault::Exit(crate::Exit::Code(_))));
        let is_done =
            *outcome == Outcome::Succeeded || (has_exited && self.declared_failure().is_some());
        let term = self.next_version();
        let seat = self.seat_mut(member);
        (seat.holder, seat.term, seat.is_done) = (None, term, is_done);
    }
}
