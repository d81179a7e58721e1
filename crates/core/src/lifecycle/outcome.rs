//! What an attempt's end means for its replica: done, failed, or to be run again.

use std::sync::Arc;

use ganger_spec::{Action, JobId, OnLost, Restart, Role, Span, TaskIx, Trigger};

use super::LogState;
use crate::{
    Attempt, AttemptRecord, Cause, Change, Core, Ending, EventKind, Exit, FailedReplica, Fault,
    Job, Outcome, Parked, ParkedUntil, StopCause, Time, Tries, Verdict, steering::Incident,
};

/// How often one replica may be lost in one run and still be started again.
const MOST_LOSSES: u32 = 5;
/// How many failures of each sort, tolerated or not, a job's record keeps.
const FAILURES_KEPT: usize = 5;
/// After an attempt that ran this long, a policy's restart waits as briefly as the first.
const STEADY_AFTER: Span = Span::secs(600);

/// An attempt that is over, on its way to being accounted for.
struct Ended<'a> {
    task: TaskIx,
    attempt: &'a Attempt,
    /// With this attempt included.
    tries: Tries,
    now: Time,
    /// What policies have matched, in the order in which they act.
    incidents: Vec<Incident>,
}

impl Ended<'_> {
    fn action_at_once(&self) -> Option<Action> {
        self.incidents.last()?.action_at_once()
    }
}

impl Core {
    /// `fault` overrides what the ending says. `timeout` is the one that the attempt was held to.
    pub(super) fn conclude(
        &mut self,
        id: JobId,
        task: TaskIx,
        attempt: &Attempt,
        timeout: Option<Span>,
        ending: Ending,
        fault: Option<Fault>,
    ) {
        let now = self.now;
        let job = self.job_mut(id);
        let (index, number, took) =
            (attempt.index, attempt.number(), ending.ended.since(ending.started));
        let restarts = if took < STEADY_AFTER { attempt.tries.restarts } else { 0 };
        let tries = Tries { attempts: number, restarts, ..attempt.tries };
        let mut ended = Ended { task, attempt, tries, now, incidents: Vec::new() };
        let outcome =
            fault.map_or_else(|| job.judge(task, attempt, timeout, &ending), Outcome::Failed);
        let mut outcome = job.consult_policies(&mut ended, outcome);
        job.note_started(attempt, ending.started.min(now));
        if ending.has_output() {
            job.log = LogState::Unsynced;
        }
        job.end_pause();
        job.leave_seat(task, attempt, &outcome);
        let record = job.task_record_mut(task);
        record.ended = record.ended.max(Some(ending.ended));

        let mut failed = None;
        match &outcome {
            Outcome::Succeeded | Outcome::Dismissed => job.take_success(&mut ended, took),
            Outcome::NotNeeded => job.cancel_replica(task, index, ended.tries),
            Outcome::Interrupted(_) => job.put_back(task, attempt, ended.tries),
            Outcome::Failed(fault) | Outcome::Retried(fault) => {
                let (failure, retry_in) = job.take_failure(&mut ended, fault);
                if retry_in.is_some() {
                    outcome = Outcome::Retried(fault.clone());
                }
                failed = Some((failure, retry_in));
            }
        }
        let record = AttemptRecord { run: job.record.run.number, outcome, ending };
        if record.outcome == Outcome::Succeeded {
            let job = self.jobs.get_mut(&id).expect("a live job");
            self.durations.learn(job, task, index, took, now);
        }
        self.output.changes.push(Change::Attempt { job: id, task, index, number, record });
        if let Some((failure, retry_in)) = failed.clone() {
            self.emit(id, Some(task), EventKind::AttemptFailed { failure, retry_in });
        }
        if let Some((failure, _)) = &failed
            && failure.fault.fails_job()
            && self.jobs[&id].record.run.verdict.is_none()
        {
            self.decide(id, Verdict::Failed, Cause::Failure(Box::new(failure.clone())));
        }
        for incident in ended.incidents {
            let for_good = failed.clone().filter(|(_, retry_in)| retry_in.is_none());
            self.heed(id, incident, for_good.map(|(failure, _)| failure));
        }
        let falls = |(failure, retry_in): (_, Option<_>)| {
            self.jobs[&id].gang_falls(&failure, retry_in.is_some())
        };
        if let Some(cause) = failed.and_then(falls) {
            self.stop_gang(id, task, cause);
        }
    }

    fn stop_gang(&mut self, id: JobId, culprit: TaskIx, cause: StopCause) {
        let job = self.job_mut(id);
        let plan = Arc::clone(&job.plan);
        let members = plan.gang(culprit).unwrap_or_default();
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
            self.emit(id, Some(culprit), EventKind::GangRestarted { generation });
        }
        self.stop_attempts(id, cause, None, |task, _| members.contains(&task));
    }
}

impl Job {
    fn judge(
        &self,
        task: TaskIx,
        attempt: &Attempt,
        timeout: Option<Span>,
        ending: &Ending,
    ) -> Outcome {
        let spec = self.plan.task(task);
        let was_lost = ending.exit.is_loss();
        // A member may die of its peers' going before its own signal reaches it.
        let has_peers = spec.gang.is_some() || attempt.stop_cause() == Some(StopCause::Restarted);
        let cut_short = ending.stopped || was_lost || (has_peers && ending.exit != Exit::Code(0));
        let was_ready = ending.ready || attempt.ready || !self.plan.readiness_is_awaited(task);
        let is_unneeded = match spec.role() {
            Role::Sidecar => self.record.run.verdict.is_some(),
            Role::Main => {
                self.steering().is_satisfied && (ending.stopped || ending.exit != Exit::Code(0))
            }
            Role::Finally => false,
        };
        match (attempt.stop_cause(), timeout) {
            _ if is_unneeded && (spec.sidecar || self.plan.team() == Some(task)) => {
                Outcome::Dismissed
            }
            _ if is_unneeded => Outcome::NotNeeded,
            // No stop gives another turn to a task that must not run twice, and may have run.
            (Some(cause), _)
                if was_lost
                    && !ending.stopped
                    && spec.on_lost == OnLost::Fail
                    && (cause.requeues()
                        || matches!(cause, StopCause::Timeout | StopCause::Silent)) =>
            {
                self.judge_exit(task, ending, was_ready)
            }
            (Some(StopCause::Timeout), Some(limit)) if cut_short => {
                Outcome::Failed(Fault::Timeout(limit))
            }
            (Some(StopCause::Silent), _) if cut_short => {
                Outcome::Failed(Fault::Silent(self.silence_allowed(attempt.id).unwrap_or_default()))
            }
            (Some(cause), _) if cut_short => Outcome::Interrupted(cause),
            _ => self.judge_exit(task, ending, was_ready),
        }
    }

    fn judge_exit(&self, task: TaskIx, ending: &Ending, was_ready: bool) -> Outcome {
        match &ending.exit {
            exit if exit.is_loss() => Outcome::Failed(Fault::Exit(exit.clone())),
            // Nobody remembers asking: the request was lost with a damaged store.
            _ if ending.stopped => Outcome::Interrupted(StopCause::Suspended),
            Exit::Code(0) if was_ready => Outcome::Succeeded,
            Exit::Code(0) => Outcome::Failed(Fault::NeverReady),
            exit => Outcome::Failed(Fault::of_exit(exit, self.plan.task(task), self.plan.spec())),
        }
    }

    /// Notes the policy for the outcome, and returns the outcome as that policy has it.
    fn consult_policies(&mut self, ended: &mut Ended, outcome: Outcome) -> Outcome {
        use StopCause::{Drained, Preempted};
        self.disarm(ended.task, ended.attempt.index);
        let (trigger, fault) = match &outcome {
            Outcome::Succeeded => (Trigger::ReplicaSucceeded, None),
            Outcome::Interrupted(Drained | Preempted) => (Trigger::Evicted, Some(&Fault::Evicted)),
            Outcome::Failed(lost @ Fault::Exit(exit)) if exit.is_loss() => {
                (Trigger::Evicted, Some(lost))
            }
            Outcome::Failed(Fault::Abandoned(_)) => return outcome,
            Outcome::Failed(fault) if fault.fails_job() => return outcome,
            Outcome::Failed(fault) => (Trigger::AttemptFailed, Some(fault)),
            _ => return outcome,
        };
        self.note_incident(ended, trigger, fault);
        match (ended.action_at_once(), &outcome) {
            (Some(Action::Retry | Action::Fail), Outcome::Interrupted(_)) => {
                Outcome::Failed(Fault::Evicted)
            }
            _ => outcome,
        }
    }

    /// Many that end together cost one restart, and what a user stopped costs none.
    fn note_incident(&self, ended: &mut Ended, trigger: Trigger, fault: Option<&Fault>) {
        let (task, index) = (ended.task, ended.attempt.index);
        let is_covered = self.steering().restarting.iter().any(|it| it.covers(task, index));
        if is_covered || ended.attempt.stop_cause() == Some(StopCause::Cancelled) {
            return;
        }
        let what = || match fault {
            Some(fault) => format!("{} {fault}", self.label(task, index)),
            None => format!("{} succeeded", self.label(task, index)),
        };
        let code = fault.and_then(Fault::exit_code);
        ended.incidents.extend(self.incident((task, Some(index)), (trigger, code), what));
    }

    /// How long until the replica's next attempt, if the last policy that matched orders one.
    fn restart_delay(&self, ended: &mut Ended) -> Option<Span> {
        let incident = ended.incidents.last().filter(|it| !self.is_out_of_restarts(it))?;
        match incident.action_at_once()? {
            Action::RestartReplica => {
                ended.tries.restarts = ended.tries.restarts.saturating_add(1);
                Some(self.plan.task(ended.task).delay_after(ended.tries.restarts))
            }
            action if action.restarts() || action == Action::SuspendJob => Some(Span::ZERO),
            _ => None,
        }
    }

    fn take_success(&mut self, ended: &mut Ended, took: Span) {
        self.task_mut(ended.task).pace.record_success(took);
        let runs_again = ended.action_at_once() == Some(Action::RestartReplica);
        match runs_again.then(|| self.restart_delay(ended)).flatten() {
            Some(delay) => self.run_again(ended, delay),
            None => {
                self.task_record_mut(ended.task).succeeded += 1;
                self.remember_end(ended, true, true);
            }
        }
    }

    /// Returns the failure, and how long until the next attempt if there is one.
    fn take_failure(&mut self, ended: &mut Ended, fault: &Fault) -> (FailedReplica, Option<Span>) {
        let (task, index) = (ended.task, ended.attempt.index);
        let failure = FailedReplica {
            task,
            index,
            label: self.label(task, index),
            attempt: ended.attempt.number(),
            fault: fault.clone(),
            tolerated: (self.plan.task(task).allow_failure || self.can_spare_one(task))
                && !matches!(fault, Fault::Abandoned(_))
                && !fault.fails_job(),
        };
        self.task_mut(task).pace.streak = 0;
        let may_run_again = self.may_run_again(ended, fault);
        let mut retry_in = match ended.action_at_once() {
            _ if !may_run_again => None,
            None | Some(Action::Retry) => self.retry_delay(ended, fault),
            Some(_) => self.restart_delay(ended),
        };
        let is_settled =
            !matches!(ended.action_at_once(), None | Some(Action::Retry | Action::Fail));
        if retry_in.is_none() && !is_settled && !fault.fails_job() {
            self.note_incident(ended, Trigger::ReplicaFailed, Some(fault));
            retry_in = may_run_again.then(|| self.restart_delay(ended)).flatten();
            if retry_in.is_some() {
                (ended.tries.failures, self.task_record_mut(task).shared_failures) = (0, 0);
            }
        }
        let restarts = ended.incidents.iter_mut().filter(|it| it.policy.action.restarts());
        for incident in restarts.filter(|_| !may_run_again) {
            // A restart without this replica would be no restart.
            (incident.policy.action, incident.policy.after) = (Action::FailJob, None);
        }
        ended
            .incidents
            .truncate(ended.incidents.iter().take_while(|it| !it.ends_job()).count() + 1);
        match retry_in {
            Some(delay) => self.run_again(ended, delay),
            None => {
                self.fail_for_good(failure.clone());
                self.remember_end(ended, false, may_run_again);
            }
        }
        (failure, retry_in)
    }

    /// Whether anything at all may give the replica another attempt. A loss is charged to it.
    fn may_run_again(&self, ended: &mut Ended, fault: &Fault) -> bool {
        let spec = self.plan.task(ended.task);
        let unwanted = ended.attempt.stop_cause() == Some(StopCause::Cancelled)
            || self.tasks[ended.task.at()].is_closed()
            || self.is_over_for(spec.role());
        match fault {
            _ if unwanted || fault.fails_job() => false,
            Fault::Abandoned(_) => false,
            Fault::Exit(exit) if exit.is_loss() => {
                ended.tries.losses += 1;
                spec.on_lost == OnLost::Retry && ended.tries.losses <= MOST_LOSSES
            }
            _ => true,
        }
    }

    /// Spends a retry, and says how long until the next attempt, if there is one.
    fn retry_delay(&mut self, ended: &mut Ended, fault: &Fault) -> Option<Span> {
        if matches!(fault, Fault::Exit(exit) if exit.is_loss()) && ended.action_at_once().is_none()
        {
            return Some(Span::ZERO);
        }
        let plan = Arc::clone(&self.plan);
        let spec = plan.task(ended.task);
        ended.tries.failures += 1;
        // A gang that restarts as one spends its retries as one.
        if spec.share_retries || spec.gang.as_ref().is_some_and(|it| it.restart == Restart::Gang) {
            self.task_record_mut(ended.task).shared_failures += 1;
            ended.tries.failures = self.task_record(ended.task).shared_failures;
        }
        let allowed = ended.tries.failures <= spec.retries && spec.retries_exit(fault.exit_code());
        allowed.then(|| spec.delay_after(ended.tries.failures))
    }

    fn run_again(&mut self, ended: &Ended, delay: Span) {
        let parked = Parked { tries: ended.tries, until: ParkedUntil::Time(ended.now + delay) };
        self.park(ended.task, ended.attempt.index, parked);
    }

    /// For the success rules, and for a restart that may come to revive it.
    fn remember_end(&mut self, ended: &Ended, succeeded: bool, may_be_revived: bool) {
        if self.plan.rules.is_empty() || self.record.run.verdict.is_some() {
            return;
        }
        let (task, index) = (ended.task, ended.attempt.index);
        let was_met = self.met_rule_waits().is_some();
        self.record.run.steering.tally(&self.plan, (task, index), succeeded, 1);
        if was_met != self.met_rule_waits().is_some() {
            let linger = self.met_rules().filter_map(|rule| rule.linger).min();
            self.record.run.steering.lingers_until = linger.map(|linger| ended.now + linger);
            self.mark_all_stale();
        }
        if self.plan.rules.revives && may_be_revived && self.plan.task(task).role() == Role::Main {
            let until = ParkedUntil::Restart { succeeded };
            self.park(task, index, Parked { tries: ended.tries, until });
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
            _ if failure.tolerated || gang.tolerant || record.gang_is_broken => None,
            (restart, false) => {
                (restart == Restart::Gang || is_too_small).then_some(StopCause::GangBroken)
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
        let is_requeued = |cause: StopCause| {
            cause.requeues() && !matches!(cause, StopCause::GangRestart | StopCause::Restarted)
        };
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
