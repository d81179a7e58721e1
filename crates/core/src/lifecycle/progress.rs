//! A job's way to its end: main tasks end, the verdict falls, sidecars stop, `finally` runs, and
//! only then is the state final. Each move is read off the state, never off an event.

use ganger_spec::{Action, JobId, Role, Span, TaskIx};

use crate::{
    Cause, Change, Core, EventKind, Job, Parked, ParkedUntil, StopCause, TaskState, Time, Verdict,
    steering::{Alarm, Incident},
    task::Truth,
    timers::Owner,
};

/// The most skipped tasks that one change reports one by one.
const SKIPS_REPORTED: usize = 20;

impl Core {
    /// Lets every changed job, and each that it affects in turn, move as far as it can.
    pub(crate) fn settle(&mut self) {
        while let Some(&id) = self.unsettled.first() {
            loop {
                let settled = self.jobs.get_mut(&id).expect("a live job").derive();
                self.report_settled(id, &settled);
                if !self.heed_ends(id, &settled) && !self.advance(id) {
                    break;
                }
            }
            self.watch_states(id);
            self.rebook(id);
            self.timers.set(Owner::Job(id), self.jobs[&id].deadline(self.dates.skew()));
            self.unsettled.remove(&id);
        }
    }

    /// Makes the job's next move, if it has one.
    fn advance(&mut self, id: JobId) -> bool {
        let job = &self.jobs[&id];
        let run = &job.record.run;
        if run.verdict.is_none() {
            match job.verdict_due() {
                Some((_, Cause::RuleMet)) => self.satisfy(id, Cause::RuleMet),
                Some((verdict, cause)) if job.team_is_through() == Some(true) => {
                    // What is left are standbys.
                    self.job_mut(id).record.run.steering.is_satisfied = true;
                    self.decide(id, verdict, cause);
                }
                Some((verdict, cause)) => self.decide(id, verdict, cause),
                None => return self.finish_restart(id),
            }
        } else if run.ended.is_some() || !job.allocations.is_empty() {
            return false;
        } else if run.clean_up_cut || job.unsettled(Role::Finally) == 0 {
            // Both are asked for at once, so that neither waits for the other.
            let (is_released, is_synced) = (self.release(id), self.sync_log(id));
            if !is_released || !is_synced {
                return false;
            }
            self.end(id);
        } else if run.clean_up_from.is_none() {
            let now = self.now;
            let job = self.job_mut(id);
            job.record.run.clean_up_from = Some(now);
            job.record.run.clean_up_cut = !job.record.run.ran;
            job.mark_all_stale();
        } else {
            return false;
        }
        true
    }

    pub(super) fn decide(&mut self, id: JobId, verdict: Verdict, cause: Cause) {
        let job = self.job_mut(id);
        job.record.run.verdict = Some((verdict, cause.clone()));
        job.record.run.steering.alarms.clear();
        job.record.run.steering.restarting.clear();
        job.mark_all_stale();
        if !job.allocations.is_empty() || (job.record.run.ran && job.unsettled(Role::Finally) > 0) {
            self.emit(id, None, EventKind::Finishing(verdict, cause));
        }
        self.stop_attempts(id, StopCause::JobStopped, None, |_, _| true);
        self.tell_waiting_jobs(id);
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
        job.record.run.clean_up_cut = true;
        job.mark_all_stale();
        self.stop_attempts(id, StopCause::JobStopped, grace, |_, _| true);
    }

    fn end(&mut self, id: JobId) {
        let now = self.now;
        let job = self.job_mut(id);
        if let Some((verdict, cause)) = job.flaw(|role| role == Role::Finally) {
            job.deny_success(verdict, cause);
        }
        let run = &mut job.record.run;
        run.ended = Some(now);
        let (verdict, cause) = run.verdict.clone().expect("the verdict comes before the end");
        for (position, other) in self.jobs[&id].awaiting.open() {
            self.awaited.remove(&(other.job, id, position));
        }
        self.emit(id, None, EventKind::Ended(verdict, cause));
        self.tell_waiting_jobs(id);
    }

    fn tell_waiting_jobs(&mut self, id: JobId) {
        let edges = self.awaited.range((id, JobId(0), 0)..=(id, JobId(u64::MAX), u32::MAX));
        for (_, waiter, position) in edges.copied().collect::<Vec<_>>() {
            let mut awaited = self.jobs[&waiter].awaiting.all()[position as usize].clone();
            awaited.hear_of(&self.jobs[&id].record.run);
            if awaited.verdict.is_none() {
                continue;
            }
            self.awaited.remove(&(id, waiter, position));
            // The waiter's own record stays as it is, and unsaved, until its wait is over.
            let job = self.jobs.get_mut(&waiter).expect("a waiter is live");
            job.awaiting.close(position, awaited.clone());
            let (run, is_over) = (job.record.run.number, job.awaiting.is_over());
            self.output.changes.push(Change::Heard { job: waiter, run, position, awaited });
            if is_over {
                self.job_mut(waiter).mark_all_stale();
            }
        }
    }

    fn report_settled(&mut self, id: JobId, tasks: &[TaskIx]) {
        let job = &self.jobs[&id];
        let (ran, skipped): (Vec<_>, Vec<_>) =
            tasks.iter().copied().partition(|task| job.task_record(*task).started.is_some());
        let mut happenings = Vec::new();
        for task in ran {
            let record = job.task_record(task);
            let took = record.ended.unwrap_or(self.now).since(record.started.unwrap_or(self.now));
            let state = job.task_state(task);
            // A lone replica's failure has had its own event.
            if state != TaskState::Failed || record.replicas > 1 {
                happenings.push((task, EventKind::TaskEnded { state, took }));
            }
        }
        for (position, &task) in skipped.iter().enumerate().take(SKIPS_REPORTED) {
            if let (TaskState::Skipped, Some(cause)) = job.leftover(task) {
                let is_last = position + 1 == SKIPS_REPORTED;
                let others = if is_last { (skipped.len() - SKIPS_REPORTED) as u32 } else { 0 };
                happenings.push((task, EventKind::TaskSkipped { cause, others }));
            }
        }
        happenings.into_iter().for_each(|(task, what)| self.emit(id, Some(task), what));
    }

    pub(crate) fn job_deadline_passed(&mut self, id: JobId) {
        let (now, skew) = (self.now, self.dates.skew());
        let job = self.job_mut(id);
        while let Some(&(_, task, index)) = job.backoffs.first().filter(|(due, ..)| *due <= now) {
            let tries = job.unpark(task, index).expect("a replica in backoff is parked");
            job.park(task, index, Parked { tries, until: ParkedUntil::Room });
        }
        for restarting in &mut job.record.run.steering.restarting {
            restarting.not_before.take_if(|time| *time <= now);
        }
        job.record.run.steering.lingers_until.take_if(|time| *time <= now);
        job.outlive_setback(now);
        job.check_sync_deadline(now);
        if job.record.run.not_before.take_if(|date| skew.time(*date) <= now).is_some() {
            job.mark_all_stale();
        }
        self.ring_alarms(id);
        self.team_deadline_passed(id);
        let job = &self.jobs[&id];
        if job.stage_deadline().is_none_or(|deadline| deadline > now) {
            return;
        }
        match (&job.record.run.verdict, job.timeout()) {
            (None, Some(limit)) => self.decide(id, Verdict::Failed, Cause::Timeout(limit)),
            _ => {
                let cause = Cause::CleanUpTimeout(job.clean_up_allowance);
                self.cut_clean_up(id, None, Verdict::Failed, cause);
            }
        }
    }
}

impl Job {
    fn verdict_due(&self) -> Option<(Verdict, Cause)> {
        let run = &self.record.run;
        if let Some(unmet) = self.awaiting.first_unmet() {
            return Some((Verdict::Failed, Cause::JobCannotMeet(Box::new(unmet.clone()))));
        }
        if !run.steering.restarting.is_empty() {
            return None;
        }
        if let Some(is_done) = self.team_is_through() {
            let otherwise = match is_done {
                true => (Verdict::Succeeded, Cause::Completed),
                false => (Verdict::Failed, Cause::TeamShort),
            };
            let flaw = self.declared_failure().or_else(|| self.flaw(|role| role != Role::Finally));
            return flaw.or(Some(otherwise));
        }
        if let Some(waits) = self.met_rule_waits() {
            let runs = |task: TaskIx| {
                self.plan.task(task).role() == Role::Main
                    && self.tasks[task.at()].presence.allocations > 0
            };
            return (!waits || !self.plan.tasks().any(runs))
                .then_some((Verdict::Succeeded, Cause::RuleMet));
        }
        let is_hopeless = self.is_hopeless();
        if is_hopeless || self.unsettled(Role::Main) == 0 {
            let flaw = self
                .flaw(|role| role != Role::Finally)
                .or(is_hopeless.then_some((Verdict::Failed, Cause::RuleNotMet)));
            // A policy that is biding its time may yet change the verdict.
            let matters = |Alarm { incident: Incident { policy, .. }, .. }: &Alarm| {
                !policy.on.is_state() && (flaw.is_some() || policy.action != Action::SucceedJob)
            };
            let is_due = !run.steering.alarms.iter().any(matters);
            return flaw.or(Some((Verdict::Succeeded, Cause::Completed))).filter(|_| is_due);
        }
        let count = self.plan.spec().max_failures.filter(|most| run.failure_count >= *most)?;
        let first = run.failures.iter().find(|failure| !failure.tolerated).cloned().map(Box::new);
        Some((
            Verdict::Failed,
            first.map_or(Cause::Failures(count), |first| Cause::TooManyFailures { count, first }),
        ))
    }

    /// What keeps the job from succeeding: a failure, or else a cancelled task of these roles.
    fn flaw(&self, roles: impl Fn(Role) -> bool) -> Option<(Verdict, Cause)> {
        if let Some(first) = self.record.run.failures.iter().find(|failure| !failure.tolerated) {
            return Some((Verdict::Failed, Cause::Failure(Box::new(first.clone()))));
        }
        if self.record.run.failure_count > 0 {
            return Some((Verdict::Failed, Cause::Failures(self.record.run.failure_count)));
        }
        let mut tasks = self.plan.tasks().filter(|task| roles(self.plan.task(*task).role()));
        if let Some(task) = tasks.find(|task| self.tasks[task.at()].was_cancelled()) {
            return Some((
                Verdict::Cancelled,
                Cause::TaskCancelled(self.plan.task_name(task).clone()),
            ));
        }
        // `allow_failure` forgives a server its failure, not the work that went undone for it.
        let lacked_server = |task: &TaskIx| {
            let edge =
                self.dependency(*task, Truth::Never).filter(|it| it.condition.runs_alongside());
            self.task_state(*task) == TaskState::Skipped
                && edge.is_some_and(|it| self.task_record(it.task).failed > 0)
        };
        let mut mains = self.plan.tasks().filter(|task| self.plan.task(*task).role() == Role::Main);
        let undone = mains.find(lacked_server).filter(|_| !self.steering().is_satisfied)?;
        Some((Verdict::Failed, self.skip_cause(undone)?))
    }

    /// The one way in which a verdict changes once it has fallen.
    pub(super) fn deny_success(&mut self, verdict: Verdict, cause: Cause) {
        if let Some(decided @ (Verdict::Succeeded, _)) = &mut self.record.run.verdict {
            *decided = (verdict, cause);
            self.mark_all_stale();
        }
    }

    pub(super) fn stage_deadline(&self) -> Option<Time> {
        let (run, spec) = (&self.record.run, self.plan.spec());
        match run.verdict {
            None if spec.suspend_resets_timeout => Some(run.timed_from? + self.timeout()?),
            None => Some(run.started? + self.timeout()?),
            Some(_) if run.clean_up_cut || self.unsettled(Role::Finally) == 0 => None,
            Some(_) => Some(run.clean_up_from? + self.clean_up_allowance),
        }
    }

    fn deadline(&self, skew: crate::Skew) -> Option<Time> {
        let backoff = self.backoffs.first().map(|(due, ..)| *due);
        let earliest = backoff
            .into_iter()
            .chain(self.stage_deadline())
            .chain(self.steering_deadline())
            .chain(self.setback_deadline())
            .chain(self.log.deadline())
            .chain(self.team_deadline())
            .chain(self.record.run.not_before.map(|date| skew.time(date)))
            .min();
        earliest.filter(|_| self.record.run.ended.is_none())
    }
}
