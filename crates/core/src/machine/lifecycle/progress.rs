//! A job's way to its end: main tasks end, the verdict falls, sidecars stop, `finally` runs, and
//! only then is the state final. Each move is read off the state, never off an event.

use ganger_spec::{JobId, Role, Span, TaskIx};

use crate::{
    Cause, Core, EventKind, Job, Parked, ParkedUntil, StopCause, TaskState, Time, Verdict,
    machine::timers::Owner,
    records::{Phase, Transition},
};

/// The most skipped tasks that one change reports one by one.
const SKIPS_REPORTED: usize = 20;

impl Core {
    /// Lets every changed job, and each that it affects in turn, move as far as it can.
    pub(crate) fn settle(&mut self) {
        while let Some(id) = self.unsettled.first() {
            loop {
                let settled = self.jobs.get_mut(&id).expect("a live job").derive();
                self.report_settled(id, &settled);
                if !self.apply_task_policies(id, &settled)
                    && !self.pass_empty_tasks(id)
                    && !self.review_gangs(id)
                    && !self.advance(id)
                    && !self.review_turn(id)
                {
                    break;
                }
            }
            self.tell_if_started(id);
            self.watch_states(id);
            self.index_turned_down(id);
            self.rebook(id);
            self.timers.set(Owner::Job(id), self.jobs[&id].deadline(self.dates.skew()));
            self.unsettled.remove(&id);
        }
    }

    /// Makes the job's next move, if it has one. Returns whether it did.
    fn advance(&mut self, id: JobId) -> bool {
        let job = &self.jobs[&id];
        let has_clean_up_left = job.unsettled(Role::Finally) > 0;
        match job.record.run.phase() {
            Phase::Working => self.reach_verdict(id) || self.finish_restart(id),
            Phase::Ended => false,
            _ if !job.allocations.is_empty() => false,
            Phase::Stopping if has_clean_up_left => {
                let now = self.now;
                self.job_mut(id).apply(Transition::BeginCleanUp(now));
                true
            }
            Phase::CleaningUp if has_clean_up_left => false,
            Phase::Stopping | Phase::CleaningUp | Phase::Closing => {
                // Both are asked for at once, so that neither waits for the other.
                let is_released = self.release(id);
                let is_synced = self.sync_log(id);
                if is_released && is_synced {
                    self.end(id);
                }
                is_released && is_synced
            }
        }
    }

    /// Gives the run its verdict, and stops all that still runs.
    pub(super) fn decide(&mut self, id: JobId, verdict: Verdict, cause: Cause) {
        let job = self.job_mut(id);
        job.apply(Transition::Decide(verdict, cause.clone()));
        if let Some(state) = job.record.run.policy_state.existing_mut() {
            state.delayed.clear();
            state.restarting.clear();
        }
        if !job.allocations.is_empty() || (job.record.run.ran && job.unsettled(Role::Finally) > 0) {
            self.emit(id, None, EventKind::Finishing(verdict, cause));
        }
        self.stop_attempts(id, StopCause::JobStopped, None, |_, _| true);
        self.tell_of_verdict(id);
    }

    /// Ends the `finally` stage early. A job that this leaves uncleaned has not succeeded.
    pub(super) fn cut_clean_up(
        &mut self,
        id: JobId,
        grace: Option<Span>,
        verdict: Verdict,
        cause: Cause,
    ) {
        let job = self.job_mut(id);
        if job.unsettled(Role::Finally) > 0 {
            job.deny_success(verdict, cause);
        }
        job.apply(Transition::CutCleanUp);
        self.stop_attempts(id, StopCause::JobStopped, grace, |_, _| true);
    }

    fn end(&mut self, id: JobId) {
        let now = self.now;
        let job = self.job_mut(id);
        if let Some((verdict, cause)) = job.flaw(|role| role == Role::Finally) {
            job.deny_success(verdict, cause);
        }
        let run = &mut job.record.run;
        run.apply(Transition::End(now));
        let (verdict, cause) = *run.verdict.clone().expect("the verdict comes before the end");
        for wait in self.jobs[&id].waits() {
            self.awaited.remove(&wait);
        }
        self.emit(id, None, EventKind::Ended(verdict, cause));
        self.notify(id);
        self.tell_of_verdict(id);
    }

    fn report_settled(&mut self, id: JobId, tasks: &[TaskIx]) {
        if tasks.is_empty() {
            return;
        }
        let job = &self.jobs[&id];
        let (ran, skipped): (Vec<_>, Vec<_>) =
            tasks.iter().copied().partition(|task| job.task_record(*task).started.is_some());
        let mut events = Vec::new();
        for task in ran {
            let record = job.task_record(task);
            let took = record.ended.unwrap_or(self.now).since(record.started.unwrap_or(self.now));
            let state = job.task_state(task);
            if state == TaskState::Skipped
                && let Some(cause @ Cause::ReplicaCannotMeet { .. }) = job.why_skipped(task)
            {
                events.push((task, EventKind::TaskSkipped { cause, others: 0 }));
                continue;
            }
            // A lone replica's failure has had its own event.
            if state != TaskState::Failed || record.replicas > 1 {
                events.push((task, EventKind::TaskEnded { state, took }));
            }
        }
        for (position, &task) in skipped.iter().enumerate().take(SKIPS_REPORTED) {
            if let Some(cause) = job.why_skipped(task) {
                let is_last = position + 1 == SKIPS_REPORTED;
                let others = if is_last { (skipped.len() - SKIPS_REPORTED) as u32 } else { 0 };
                events.push((task, EventKind::TaskSkipped { cause, others }));
            }
        }
        for (task, what) in events {
            self.emit(id, Some(task), what);
        }
    }

    pub(crate) fn job_deadline_passed(&mut self, id: JobId) {
        let now = self.now;
        let skew = self.dates.skew();
        let job = self.job_mut(id);
        while let Some(&(_, task, index)) = job.backoffs.first().filter(|(due, ..)| *due <= now) {
            let tries = job.unpark(task, index).expect("a replica in backoff is parked");
            job.park(task, index, Parked { tries, until: ParkedUntil::Room });
        }
        if let Some(state) = job.record.run.policy_state.existing_mut() {
            for restarting in &mut state.restarting {
                restarting.not_before.take_if(|time| *time <= now);
            }
            state.lingers_until.take_if(|time| *time <= now);
        }
        let had_backoff = job.record.run.start_backoff.is_some();
        job.check_engine_deadline(now);
        let is_forgiven = had_backoff && job.record.run.start_backoff.is_none();
        job.check_sync_deadline(now);
        if job.record.run.not_before.take_if(|date| skew.time(*date) <= now).is_some() {
            job.mark_all_stale();
        }
        if is_forgiven {
            // Its defaults may have been fitted to the nodes that it did not avoid.
            self.size_up(id);
        }
        self.apply_due_policies(id);
        self.team_deadline_passed(id);
        let job = &self.jobs[&id];
        if job.stage_deadline().is_none_or(|deadline| deadline > now) {
            return;
        }
        match (job.record.run.verdict.as_deref(), job.timeout()) {
            (None, Some(limit)) => self.decide(id, Verdict::Failed, Cause::Timeout(limit)),
            _ => {
                let cause = Cause::CleanUpTimeout(job.clean_up_allowance);
                self.cut_clean_up(id, None, Verdict::Failed, cause);
            }
        }
    }
}

impl Job {
    /// Changes the run's phase or verdict, which bears on every task.
    pub(super) fn apply(&mut self, transition: Transition) {
        self.record.run.apply(transition);
        self.mark_all_stale();
    }

    /// When the job's `timeout` runs out or, once it has a verdict, the time for its `finally`
    /// tasks.
    pub(crate) fn stage_deadline(&self) -> Option<Time> {
        let run = &self.record.run;
        match run.phase() {
            Phase::Working => Some(self.timed_from()? + self.timeout()?),
            Phase::CleaningUp if self.unsettled(Role::Finally) > 0 => {
                Some(run.clean_up_from? + self.clean_up_allowance)
            }
            Phase::Stopping | Phase::CleaningUp | Phase::Closing | Phase::Ended => None,
        }
    }

    pub(crate) fn deadline(&self, skew: crate::Skew) -> Option<Time> {
        if self.record.run.ended.is_some() {
            return None;
        }
        let deadlines = [
            self.backoffs.first().map(|(due, ..)| *due),
            self.stage_deadline(),
            self.policy_deadline(),
            self.engine_deadline(),
            self.log.deadline(),
            self.team_deadline(),
            self.record.run.not_before.map(|date| skew.time(date)),
        ];
        deadlines.into_iter().flatten().min()
    }
}
