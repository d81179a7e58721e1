//! What an attempt's end means for its replica: done, failed, or to be run again.

use std::sync::Arc;

use ganger_spec::{JobId, OnLost, Restart, Span, TaskIx};

use crate::{
    Attempt, AttemptRecord, Cause, Change, Core, Ending, Exit, FailedReplica, Fault, Happening,
    Job, Outcome, Parked, ParkedUntil, StopCause, Tries, Verdict,
};

/// How often one replica may be lost in one run and still be started again.
const MOST_LOSSES: u32 = 5;
/// How many failures of each sort, tolerated or not, a job's record keeps.
const FAILURES_KEPT: usize = 5;

impl Core {
    /// `fault` overrides what the ending says.
    pub(super) fn conclude(
        &mut self,
        id: JobId,
        task: TaskIx,
        attempt: &Attempt,
        ending: Ending,
        fault: Option<Fault>,
    ) {
        let now = self.now;
        let job = self.job_mut(id);
        let (plan, index) = (Arc::clone(&job.plan), attempt.index);
        let mut tries = Tries { attempts: attempt.number(), ..attempt.tries };
        let mut outcome = fault.map_or_else(|| job.judge(task, attempt, &ending), Outcome::Failed);
        let (mut happening, mut gang_falls) = (None, None);
        job.record.run.ran = true;
        let record = job.task_record_mut(task);
        record.ended = record.ended.max(Some(ending.ended));

        match &outcome {
            Outcome::Succeeded | Outcome::Dismissed => {
                record.succeeded += 1;
                job.task_mut(task).pace.record_success(ending.ended.since(ending.started));
            }
            Outcome::Interrupted(_) => job.put_back(task, attempt, tries),
            Outcome::Failed(fault) | Outcome::Retried(fault) => {
                let abandoned = matches!(fault, Fault::Abandoned(_));
                let failure = FailedReplica {
                    task,
                    index,
                    label: job.label(task, index),
                    attempt: attempt.number(),
                    fault: fault.clone(),
                    tolerated: plan.task(task).allow_failure && !abandoned,
                };
                let retry_in = job.retry_delay(task, attempt, fault, &mut tries);
                job.task_mut(task).pace.streak = 0;
                if let Some(delay) = retry_in {
                    job.park(task, index, Parked { tries, until: ParkedUntil::Time(now + delay) });
                    outcome = Outcome::Retried(fault.clone());
                } else {
                    job.fail_for_good(failure.clone());
                }
                gang_falls = job.gang_falls(&failure, retry_in.is_some());
                happening = Some(Happening::AttemptFailed { failure, retry_in });
            }
        }
        let record = AttemptRecord { run: job.record.run.number, outcome, ending };
        let number = attempt.number();
        if record.outcome == Outcome::Succeeded {
            let job = self.jobs.get_mut(&id).expect("a live job");
            self.durations.learn(
                job,
                task,
                index,
                record.ending.ended.since(record.ending.started),
                now,
            );
        }
        self.output.changes.push(Change::Attempt { job: id, task, index, number, record });
        if let Some(happening) = happening {
            self.emit(id, Some(task), happening);
        }
        if let Some((cause, members)) = gang_falls.zip(plan.gang(task)) {
            self.stop_gang(id, task, members, cause);
        }
    }

    fn stop_gang(&mut self, id: JobId, culprit: TaskIx, members: &[TaskIx], cause: StopCause) {
        let job = self.job_mut(id);
        for member in members {
            let record = job.task_record_mut(*member);
            if cause == StopCause::GangBroken {
                record.gang_is_broken = true
            } else {
                record.generation += 1
            }
        }
        let generation = job.task_record(culprit).generation;
        if cause == StopCause::GangRestart {
            self.emit(id, Some(culprit), Happening::GangRestarted { generation });
        }
        self.stop_attempts(id, cause, None, |task, _| members.contains(&task));
    }
}

impl Job {
    fn judge(&self, task: TaskIx, attempt: &Attempt, ending: &Ending) -> Outcome {
        let spec = self.plan.task(task);
        let was_lost = matches!(ending.exit, Exit::Lost(_));
        // A gang's member may die of its peers' going before its own signal reaches it.
        let fell_with_gang = spec.gang.is_some() && ending.exit != Exit::Code(0);
        let cut_short = ending.stopped || was_lost || fell_with_gang;
        let was_ready = ending.ready || attempt.ready || !self.plan.readiness_is_awaited(task);
        match (attempt.stop_cause(), spec.timeout) {
            _ if spec.sidecar && self.record.run.verdict.is_some() => Outcome::Dismissed,
            // No stop gives another turn to a task that must not run twice, and may have run.
            (Some(cause), _)
                if was_lost
                    && !ending.stopped
                    && spec.on_lost == OnLost::Fail
                    && (cause.requeues() || cause == StopCause::Timeout) =>
            {
                Self::judge_exit(ending, was_ready)
            }
            (Some(StopCause::Timeout), Some(limit)) if cut_short => {
                Outcome::Failed(Fault::Timeout(limit))
            }

            (Some(cause), _) if cut_short => Outcome::Interrupted(cause),
            _ => Self::judge_exit(ending, was_ready),
        }
    }

    /// Whether the failure takes the rest of the replica's gang with it.
    fn gang_falls(&self, failure: &FailedReplica, is_retried: bool) -> Option<StopCause> {
        let (task, record) = (failure.task, self.task_record(failure.task));
        let gang =
            self.plan.task(task).gang.as_ref().filter(|_| self.record.run.verdict.is_none())?;
        let is_too_small = record.replicas - record.failed < self.least(task);
        match (gang.restart, is_retried) {
            (Restart::Gang, true) => Some(StopCause::GangRestart),
            (Restart::Member, true) => None,
            _ if failure.tolerated || record.gang_is_broken => None,
            (restart, false) => {
                (restart == Restart::Gang || is_too_small).then_some(StopCause::GangBroken)
            }
        }
    }

    fn judge_exit(ending: &Ending, was_ready: bool) -> Outcome {
        match &ending.exit {
            Exit::Lost(_) => Outcome::Failed(Fault::Exit(ending.exit.clone())),
            // Nobody remembers asking: the request was lost with a damaged store.
            _ if ending.stopped => Outcome::Interrupted(StopCause::Suspended),
            Exit::Code(0) if was_ready => Outcome::Succeeded,
            Exit::Code(0) => Outcome::Failed(Fault::NeverReady),
            exit => Outcome::Failed(Fault::Exit(exit.clone())),
        }
    }

    /// Charges the fault to `tries`, and says how long until the next attempt, if there is one.
    fn retry_delay(
        &mut self,
        task: TaskIx,
        attempt: &Attempt,
        fault: &Fault,
        tries: &mut Tries,
    ) -> Option<Span> {
        let plan = Arc::clone(&self.plan);
        let spec = plan.task(task);
        let unwanted = attempt.stop_cause() == Some(StopCause::Cancelled)
            || self.tasks[task.at()].is_closed()
            || self.is_over_for(spec.role());
        match fault {
            _ if unwanted => None,
            Fault::Abandoned(_) => None,
            Fault::Exit(Exit::Lost(_)) => {
                tries.losses += 1;
                (spec.on_lost == OnLost::Retry && tries.losses <= MOST_LOSSES).then_some(Span::ZERO)
            }
            _ => {
                tries.failures += 1;
                // A gang that restarts as one spends its retries as one.
                if spec.gang.as_ref().is_some_and(|gang| gang.restart == Restart::Gang) {
                    self.task_record_mut(task).gang_failures += 1;
                    tries.failures = self.task_record(task).gang_failures;
                }
                let code = if let Fault::Exit(exit) = fault { exit.code() } else { None };
                let allowed = tries.failures <= spec.retries && spec.retries_exit(code);
                allowed.then(|| spec.delay_after(tries.failures))
            }
        }
    }

    fn fail_for_good(&mut self, failure: FailedReplica) {
        let record = self.task_record_mut(failure.task);
        record.note_failure(&failure);
        let run = &mut self.record.run;
        run.failure_count += u32::from(!failure.tolerated);
        keep_failure(&mut run.failures, &failure);
        if !failure.tolerated {
            self.deny_success(Verdict::Failed, Cause::Failure(Box::new(failure)));
        }
    }

    /// Returns a replica that did not get to finish, at no cost to it.
    pub(super) fn put_back(&mut self, task: TaskIx, attempt: &Attempt, tries: Tries) {
        let is_requeued = |cause: StopCause| cause.requeues() && cause != StopCause::GangRestart;
        self.record.run.is_requeued |= attempt.stop_cause().is_some_and(is_requeued);
        if attempt.stop_cause() == Some(StopCause::Cancelled) {
            self.cancel_replica(task, attempt.index, tries);
        } else {
            self.park(task, attempt.index, Parked { tries, until: ParkedUntil::Room });
        }
    }
}

impl crate::TaskRecord {
    pub(super) fn note_failure(&mut self, failure: &FailedReplica) {
        self.failed += 1;
        self.failed_to_start |= matches!(failure.fault, Fault::Exit(Exit::CouldNotStart { .. }));
        self.first_failure.get_or_insert_with(|| Box::new(failure.clone()));
    }
}

/// Keeps the first few failures, and every abandoned process up to a few more.
pub(super) fn keep_failure(kept: &mut Vec<FailedReplica>, failure: &FailedReplica) {
    let sort = |it: &FailedReplica| (it.tolerated, matches!(it.fault, Fault::Abandoned(_)));
    if kept.iter().filter(|other| sort(other) == sort(failure)).count() < FAILURES_KEPT {
        kept.push(failure.clone());
    }
}
