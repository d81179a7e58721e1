//! What an attempt's end means for its replica: done, failed, or to be run again.
//!
//! The failure rules decide. This module tells them what happened, and records what they say.

use std::sync::Arc;

use ganger_spec::{JobId, Role, Span, TaskIx, Trigger};
use thin_vec::ThinVec;

use super::{LogState, policies::Subject};
use crate::{
    Attempt, AttemptRecord, Cause, Change, Core, Ending, EventKind, Exit, FailedReplica, Fault,
    Job, Mark, Outcome, Parked, ParkedUntil, Place, StopCause, Time, Tries, Verdict,
    rules::{Action, Failure, FailureKind, GangFate, Response, Rule, Section},
};

/// How many failures of each sort, tolerated or not, a job's record keeps.
const FAILURES_KEPT: usize = 5;

/// After an attempt that ran this long, a policy's restart waits as briefly as the first.
const STEADY_AFTER: Span = Span::secs(600);

/// An attempt that is over, on its way to being accounted for.
struct Ended<'a> {
    task: TaskIx,
    attempt: &'a Attempt,
    rules: Section<'a>,
    /// What the replica has used up, this attempt included.
    tries: Tries,
    place: Option<Place>,
    now: Time,
}

impl Core {
    /// Accounts for an attempt that is over. `fault` overrides what the ending says, and `timeout`
    /// is the one that the attempt was held to.
    pub(super) fn conclude(
        &mut self,
        id: JobId,
        task: TaskIx,
        attempt: &Attempt,
        timeout: Option<Span>,
        (ending, place): (Ending, Option<Place>),
        fault: Option<Fault>,
    ) {
        let now = self.now;
        let job = self.job_mut(id);
        let plan = Arc::clone(&job.plan);
        let took = ending.ended.since(ending.started);
        let restarts = if took < STEADY_AFTER { attempt.tries.restarts } else { 0 };
        let was_evicted = attempt.stop_cause() == Some(StopCause::Preempted);
        let evictions = attempt.tries.evictions + u32::from(was_evicted);
        let tries = Tries { attempts: attempt.number(), restarts, evictions, ..attempt.tries };
        let mut ended = Ended { task, attempt, rules: plan.failure_rules(task), tries, place, now };

        let mut outcome = match fault {
            Some(fault) => Outcome::Failed(fault),
            None if job.is_surplus(task, attempt.index) => Outcome::Interrupted(StopCause::Removed),
            None => job.judge(task, attempt, timeout, &ending),
        };
        // An eviction costs nothing, unless a policy counts it as a failure.
        let policy = job.policy_unless_failed(&ended, &outcome);
        let ordered = policy.and_then(Rule::action_now);
        if matches!(outcome, Outcome::Interrupted(_))
            && matches!(ordered, Some(Action::UseRetries | Action::Fail))
        {
            outcome = Outcome::Failed(Fault::Evicted);
        }
        job.note_end(&ended, &ending, &outcome);

        match outcome {
            Outcome::Succeeded | Outcome::Dismissed => job.take_success(&mut ended, policy, took),
            Outcome::NotNeeded => job.cancel_replica(task, attempt.index, tries),
            Outcome::Interrupted(_) => job.put_back(task, attempt, tries),
            Outcome::Failed(fault) if job.is_surplus(task, attempt.index) => {
                self.record_attempt(id, &ended, Outcome::Failed(fault.clone()), ending);
                return self.abandon_surplus(id, task, attempt.index, tries, fault);
            }
            Outcome::Failed(fault) | Outcome::Retried(fault) => {
                return self.conclude_failure(id, ended, ending, fault);
            }
        }
        let has_succeeded = outcome == Outcome::Succeeded;
        if has_succeeded {
            let job = self.jobs.get_mut(&id).expect("a live job");
            self.durations.learn(job, task, attempt.index, took, now);
        }
        self.record_attempt(id, &ended, outcome, ending);
        if let Some(rule) = policy {
            let label = self.jobs[&id].label(task, attempt.index);
            let what = if has_succeeded {
                format!("{label} succeeded")
            } else {
                format!("{label} {}", Fault::Evicted)
            };
            let subject = Subject { task, index: Some(attempt.index), what, failure: None };
            self.apply_policy(id, rule, subject);
        }
    }

    fn conclude_failure(&mut self, id: JobId, mut ended: Ended, ending: Ending, fault: Fault) {
        let task = ended.task;
        let more_memory = match fault {
            Fault::Exit(Exit::OutOfMemory) => self.more_memory(id, task, ended.tries.memory),
            _ => None,
        };
        ended.tries.memory = more_memory.or(ended.tries.memory);
        let kind = if more_memory.is_some() { FailureKind::Outgrown } else { failure_kind(&fault) };
        let (failure, response) = self.job_mut(id).take_failure(&mut ended, &fault, kind);
        let Response { retry_in, policies, mut gang, .. } = response;
        // Even a tolerant gang must not begin without its minimum.
        let is_lost_to_gang =
            ended.attempt.awaits_gang.is_some() && retry_in.is_none() && policies.is_empty();
        if is_lost_to_gang && self.jobs[&id].lacks_minimum_for_good(task) {
            gang = GangFate::Breaks;
        }
        let outcome =
            if retry_in.is_some() { Outcome::Retried(fault) } else { Outcome::Failed(fault) };
        self.record_attempt(id, &ended, outcome, ending);
        self.emit(id, Some(task), EventKind::AttemptFailed { failure: failure.clone(), retry_in });
        if let Some(memory) = more_memory
            && retry_in.is_some()
        {
            let words = format!("memory raised to {memory} for replica {}", failure.index);
            self.emit(id, Some(task), EventKind::Updated(words));
            self.grow_task(id, task, memory);
        }

        if failure.fault.fails_job() && self.jobs[&id].record.run.verdict.is_none() {
            self.decide(id, Verdict::Failed, Cause::Failure(Box::new(failure.clone())));
        }
        for rule in policies {
            let subject = Subject {
                task,
                index: Some(failure.index),
                what: format!("{} {}", failure.label, failure.fault),
                failure: retry_in.is_none().then(|| failure.clone()),
            };
            self.apply_policy(id, rule, subject);
        }

        let job = &self.jobs[&id];
        match gang {
            _ if job.record.run.verdict.is_some() => {}
            GangFate::Restarts => self.stop_gang(id, task, StopCause::GangRestart),
            GangFate::Breaks if !job.task_record(task).gang_is_broken => {
                self.stop_gang(id, task, StopCause::GangBroken);
            }
            GangFate::Breaks | GangFate::GoesOn => {}
        }
    }

    fn record_attempt(&mut self, id: JobId, ended: &Ended, outcome: Outcome, ending: Ending) {
        self.output.changes.push(Change::Attempt {
            job: id,
            task: ended.task,
            index: ended.attempt.index,
            number: ended.attempt.number(),
            record: AttemptRecord {
                run: self.jobs[&id].record.run.number,
                outcome,
                ending,
                place: ended.place.clone(),
            },
        });
    }

    fn stop_gang(&mut self, id: JobId, culprit: TaskIx, cause: StopCause) {
        let job = self.job_mut(id);
        let plan = Arc::clone(&job.plan);
        let members = plan.gang(culprit).unwrap_or_default();
        for member in members {
            let record = job.task_record_mut(*member);
            if cause == StopCause::GangBroken {
                record.gang_is_broken = true;
            } else {
                record.generation += 1;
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
    /// What became of an attempt, going by how it ended and by why it was being stopped.
    fn judge(
        &self,
        task: TaskIx,
        attempt: &Attempt,
        timeout: Option<Span>,
        ending: &Ending,
    ) -> Outcome {
        let lowered = self.plan.lowered(task);
        let is_unneeded = match lowered.role {
            Role::Sidecar => self.record.run.verdict.is_some(),
            Role::Main => {
                self.policy_state().is_satisfied && (ending.stopped || ending.exit != Exit::Code(0))
            }
            Role::Finally => false,
        };
        if is_unneeded {
            let was_to_last = lowered.role == Role::Sidecar || self.plan.team() == Some(task);
            return if was_to_last { Outcome::Dismissed } else { Outcome::NotNeeded };
        }
        let Some(cause) = attempt.stop_cause() else {
            return self.judge_exit(task, attempt, ending);
        };

        // A member may die of its peers' going before its own signal reaches it.
        let has_peers = lowered.gang.is_some() || cause == StopCause::Restarted;
        let was_lost = ending.exit.is_loss();
        // A program that asks for its own requeue may exit, in any way, before its signal comes.
        let was_cut_short = ending.stopped
            || was_lost
            || cause == StopCause::Requeued
            || (has_peers && ending.exit != Exit::Code(0));
        // No stop gives another turn to a task that must not run twice, and may have run. Even a
        // broken gang could, since a policy may restart it.
        let would_run_twice = was_lost
            && !ending.stopped
            && !self.plan.failure_rules(task).survives_loss()
            && !matches!(cause, StopCause::JobStopped | StopCause::Cancelled);
        if !was_cut_short || would_run_twice {
            return self.judge_exit(task, attempt, ending);
        }
        match (cause, timeout) {
            (StopCause::Timeout, Some(limit)) => Outcome::Failed(Fault::Timeout(limit)),
            (StopCause::IdleGpus(limit), _) => Outcome::Failed(Fault::IdleGpus(limit)),
            (StopCause::Silent, _) => {
                Outcome::Failed(Fault::Silent(self.silence_allowed(attempt.id).unwrap_or_default()))
            }
            _ => Outcome::Interrupted(cause),
        }
    }

    fn judge_exit(&self, task: TaskIx, attempt: &Attempt, ending: &Ending) -> Outcome {
        let lowered = self.plan.lowered(task);
        let was_ready = ending.ready || attempt.ready || !lowered.must_become_ready;
        match &ending.exit {
            exit if exit.is_loss() => Outcome::Failed(Fault::Exit(exit.clone())),
            // Nobody remembers asking for the stop: the request was lost with a damaged store.
            _ if ending.stopped => Outcome::Interrupted(StopCause::Suspended),
            Exit::Code(0) if was_ready => Outcome::Succeeded,
            Exit::Code(0) => Outcome::Failed(Fault::NeverReady),
            exit => Outcome::Failed(Fault::of_exit(exit, lowered)),
        }
    }

    /// Replicas that end together cost one restart, and one that a user stopped costs none.
    fn policies_apply_to(&self, ended: &Ended, trigger: Trigger) -> bool {
        let mut restarts = self.policy_state().restarting.iter();
        self.policies_apply(ended.task, trigger)
            && !restarts.any(|restart| restart.covers(ended.task, ended.attempt.index))
            && ended.attempt.stop_cause() != Some(StopCause::Cancelled)
    }

    /// The policy for an attempt that succeeded, or that Ganger evicted.
    fn policy_unless_failed<'a>(&self, ended: &Ended<'a>, outcome: &Outcome) -> Option<&'a Rule> {
        let trigger = match outcome {
            Outcome::Succeeded => Trigger::ReplicaSucceeded,
            Outcome::Interrupted(StopCause::Drained | StopCause::Preempted) => Trigger::Evicted,
            _ => return None,
        };
        if self.policies_apply_to(ended, trigger) {
            ended.rules.policy(trigger, None)
        } else {
            None
        }
    }

    /// The part of the accounting that is the same for every outcome.
    fn note_end(&mut self, ended: &Ended, ending: &Ending, outcome: &Outcome) {
        self.call_off_delayed(ended.task, ended.attempt.index);
        self.note_started(ended.attempt, ending.started.min(ended.now));
        if ending.has_output() {
            self.log = LogState::Unsynced;
        }
        self.end_pause();
        self.vacate_member(ended.task, ended.attempt, outcome);
        let record = self.task_record_mut(ended.task);
        record.ended = record.ended.max(Some(ending.ended));
    }

    fn take_success(&mut self, ended: &mut Ended, policy: Option<&Rule>, took: Span) {
        self.task_mut(ended.task).pace.record_success(took);
        if let Some(rule) = policy
            && rule.is_quick_restart()
        {
            let mut spent = self.spent_by(ended.task, ended.tries);
            if let Some(delay) = rule.restart_delay(&mut spent) {
                ended.tries.restarts = spent.quick_restarts;
                return self.run_again(ended, delay);
            }
        }
        self.task_record_mut(ended.task).succeeded += 1;
        self.mark_end(ended.task, ended.attempt.index, Mark::Succeeded);
        self.tally_end(ended, true);
        self.remember_end(ended, ParkedUntil::Restart { succeeded: true });
    }

    /// Asks the rules, and records what they say of the replica itself.
    fn take_failure<'a>(
        &mut self,
        ended: &mut Ended<'a>,
        fault: &Fault,
        kind: FailureKind,
    ) -> (FailedReplica, Response<'a>) {
        let Ended { task, attempt, .. } = *ended;
        let failure = Failure {
            kind,
            exit: fault.exit_code(),
            is_wanted: attempt.stop_cause() != Some(StopCause::Cancelled)
                && !self.tasks[task.at()].is_closed()
                && !self.is_over_for(self.plan.role(task)),
            policies_apply: self.policies_apply_to(ended, Trigger::AttemptFailed),
        };
        let mut spent = self.spent_by(task, ended.tries);
        let response = ended.rules.respond(failure, &mut spent);
        ended.tries.losses = spent.losses;
        ended.tries.failures = spent.retries;
        ended.tries.restarts = spent.quick_restarts;
        self.task_record_mut(task).shared_failures = spent.shared_retries;
        self.task_mut(task).pace.streak = 0;
        // Nothing says that the attempt ever ran, so nothing may count on its start.
        if matches!(fault, Fault::Abandoned(_)) && attempt.started.is_none() {
            self.task_record_mut(task).failed_to_start = true;
        }

        let failed = FailedReplica {
            task,
            index: attempt.index,
            label: self.label(task, attempt.index),
            attempt: attempt.number(),
            fault: fault.clone(),
            tolerated: response.is_tolerated,
        };
        if let Some(delay) = response.retry_in {
            self.run_again(ended, delay);
        } else {
            self.fail_for_good(failed.clone());
            self.tally_end(ended, false);
            if response.may_run_again {
                self.remember_end(ended, ParkedUntil::Restart { succeeded: false });
            } else if self.plan.is_resizable() {
                self.remember_end(ended, ParkedUntil::GivenUp);
            }
        }
        (failed, response)
    }

    fn run_again(&mut self, ended: &Ended, delay: Span) {
        let parked = Parked { tries: ended.tries, until: ParkedUntil::Time(ended.now + delay) };
        self.park(ended.task, ended.attempt.index, parked);
    }

    /// Counts a replica's end towards the quotas that choose it.
    fn tally_end(&mut self, ended: &Ended, succeeded: bool) {
        if self.record.run.verdict.is_some() || self.plan.success.quotas().next().is_none() {
            return;
        }
        let had_met_quota = self.has_met_quota();
        let tallies = &mut self.record.run.policy_state.tallies;
        for tally in self.plan.success.tallies_of(tallies, ended.task, ended.attempt.index) {
            *tally.count_mut(succeeded) += 1;
        }
        if !had_met_quota && self.has_met_quota() {
            let linger = self.met_quotas().filter_map(|quota| quota.linger).min();
            self.policy_state_mut().lingers_until = linger.map(|linger| ended.now + linger);
            self.mark_all_stale();
        }
    }

    /// Remembers a replica that has ended, if a policy may yet restart it or a resize take it away.
    fn remember_end(&mut self, ended: &Ended, until: ParkedUntil) {
        if (self.plan.restarts_ended_replicas || self.plan.is_resizable())
            && self.record.run.verdict.is_none()
            && self.plan.role(ended.task) == Role::Main
        {
            self.park(ended.task, ended.attempt.index, Parked { tries: ended.tries, until });
        }
    }

    fn fail_for_good(&mut self, failure: FailedReplica) {
        self.task_record_mut(failure.task).note_failure(&failure);
        self.mark_end(failure.task, failure.index, Mark::Failed);
        keep_failure(&mut self.record.run.failures, &failure);
        if !failure.tolerated {
            self.record.run.failure_count += 1;
            self.deny_success(Verdict::Failed, Cause::Failure(Box::new(failure)));
        }
    }

    /// Returns a replica that did not get to finish, at no cost to it.
    pub(super) fn put_back(&mut self, task: TaskIx, attempt: &Attempt, tries: Tries) {
        match attempt.stop_cause() {
            _ if self.is_surplus(task, attempt.index) => {
                return self.drop_surplus(task, attempt.index, tries);
            }
            Some(StopCause::Cancelled) => return self.cancel_replica(task, attempt.index, tries),
            // A job that restarts counts as running throughout.
            Some(StopCause::GangRestart | StopCause::Restarted) | None => {}
            Some(cause) => self.record.run.is_requeued |= cause.requeues(),
        }
        self.park(task, attempt.index, Parked { tries, until: ParkedUntil::Room });
    }
}

fn failure_kind(fault: &Fault) -> FailureKind {
    match fault {
        _ if fault.fails_job() => FailureKind::Fatal,
        Fault::Abandoned(_) => FailureKind::Abandoned,
        Fault::Evicted => FailureKind::Evicted,
        Fault::Exit(exit) if exit.is_loss() => FailureKind::Lost,
        _ => FailureKind::Own,
    }
}

/// Keeps the first few failures, and every abandoned process up to a few more.
pub(super) fn keep_failure(kept: &mut ThinVec<FailedReplica>, failure: &FailedReplica) {
    let sort =
        |failure: &FailedReplica| (failure.tolerated, matches!(failure.fault, Fault::Abandoned(_)));
    if kept.iter().filter(|other| sort(other) == sort(failure)).count() < FAILURES_KEPT {
        kept.push(failure.clone());
    }
}
