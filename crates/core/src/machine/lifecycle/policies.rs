//! Carrying out the policy that has matched, at once or after its delay.

use std::sync::Arc;

use ganger_spec::{JobId, Span, TaskIx, Trigger};

use crate::{
    Cause, Core, EventKind, FailedReplica, Job, StopCause, Verdict,
    records::{DelayedPolicy, Incident},
    rules::{Action, Progress, Rule},
};

/// Delayed policies are part of the job's record, which has to stay small. One more than this acts
/// without waiting.
const MOST_DELAYED: usize = 256;

/// What a policy has matched.
pub(super) struct Subject {
    pub task: TaskIx,
    /// `None` for the task as a whole.
    pub index: Option<u32>,
    /// What happened, in words.
    pub what: String,
    /// The replica's failure, if it has just failed for good.
    pub failure: Option<FailedReplica>,
}

impl Job {
    /// Calls off the delayed policies about a replica, because what they matched has passed.
    pub(super) fn call_off_delayed(&mut self, task: TaskIx, index: u32) {
        let is_about_it =
            |incident: &Incident| incident.task == task && incident.index == Some(index);
        if let Some(state) = self.record.run.policy_state.existing_mut() {
            state.delayed.retain(|delayed| !is_about_it(&delayed.incident));
        }
    }

    fn is_in_state(&self, task: TaskIx, trigger: Trigger) -> bool {
        let state = &self.tasks[task.at()];
        match trigger {
            Trigger::GangShort => {
                let members = self.plan.gang(task).unwrap_or_default();
                state.derived.runnable
                    && self.is_short(task)
                    && members.iter().any(|member| self.tasks[member.at()].presence.up > 0)
            }
            Trigger::Overdue => {
                state.record.started.is_some()
                    && !state.derived.settled
                    && !self.record.run.suspended
                    && !self.is_restarting(task)
            }
            _ => state.derived.runnable,
        }
    }
}

impl Core {
    /// Carries out a policy's rule now, or sets it aside until its delay is over.
    pub(super) fn apply_policy(&mut self, id: JobId, rule: &Rule, subject: Subject) {
        let now = self.now;
        let delayed = &mut self.job_mut(id).policy_state_mut().delayed;
        let has_room = delayed.len() < MOST_DELAYED || subject.index.is_none();
        match (&rule.policy, rule.when.after) {
            (Some(policy), Some(after)) if !rule.acts_at_once() && has_room => {
                let Subject { task, index, what, .. } = subject;
                let incident = Incident { task, index, policy: policy.as_ref().clone(), what };
                delayed.push(DelayedPolicy { incident, due: now + after });
            }
            _ => self.act(id, rule, subject),
        }
    }

    fn act(&mut self, id: JobId, rule: &Rule, subject: Subject) {
        let spent = self.jobs[&id].spent();
        let action = rule.action_given(&spent);
        let is_silent = matches!(action, Action::UseRetries | Action::Fail | Action::OutOfRestarts);
        if !is_silent && !rule.is_quick_restart() {
            // The one rule here that is not from a policy stands in for a restart that cannot be.
            let action =
                rule.policy.as_ref().map_or(ganger_spec::Action::FailJob, |policy| policy.action);
            let what = subject.what.clone();
            self.emit(id, Some(subject.task), EventKind::PolicyActed { what, action });
        }
        let Subject { task, index, what, failure } = subject;
        let failure = failure.map(|failure| Cause::Failure(Box::new(failure)));
        match action {
            Action::Restart(extent) => {
                let is_counted = rule.policy.as_ref().is_some_and(|policy| !policy.uncounted);
                let state = self.job_mut(id).policy_state_mut();
                state.restarts = state.restarts.saturating_add(1);
                state.counted_restarts += u32::from(is_counted);
                // A replica that restarts alone and at once is already waiting its turn.
                if !rule.is_quick_restart() {
                    self.begin_restart(id, extent, task, index);
                }
            }
            Action::OutOfRestarts => {
                let cause = match failure {
                    Some(failure) if spent.restarts == 0 => failure,
                    _ => Cause::RestartsSpent { most: spent.restarts, then: what },
                };
                self.job_mut(id).policy_state_mut().counted_restarts += 1;
                self.decide(id, Verdict::Failed, cause);
            }
            Action::SucceedJob => {
                let job = &self.jobs[&id];
                let success = job.success(Progress { is_declared: true, ..job.progress() });
                self.act_on_success(id, success, Cause::Policy(what));
            }
            Action::FailJob => {
                self.decide(id, Verdict::Failed, failure.unwrap_or(Cause::Policy(what)))
            }
            Action::CancelJob => self.decide(id, Verdict::Cancelled, Cause::Policy(what)),
            Action::SuspendJob => {
                let job = self.job_mut(id);
                job.policy_state_mut().suspended_for = Some(what);
                job.record.run.set_suspended(true);
                job.mark_all_stale();
                self.stop_attempts(id, StopCause::Suspended, None, |_, _| true);
            }
            // These concern only the replica or its gang, and `conclude` has seen to them.
            Action::GoOn
            | Action::Requeue
            | Action::Retry(_)
            | Action::UseRetries
            | Action::Fail
            | Action::GiveUp
            | Action::Tolerate
            | Action::RestartGang
            | Action::BreakGang => {}
        }
    }

    /// Applies the policies for tasks that have just settled. Returns whether any matched.
    pub(super) fn apply_task_policies(&mut self, id: JobId, settled: &[TaskIx]) -> bool {
        let mut has_matched = false;
        for &task in settled {
            let job = &self.jobs[&id];
            let record = job.task_record(task);
            let (trigger, ending) = if record.failed > 0 {
                (Trigger::TaskFailed, "failed")
            } else if record.succeeded == record.replicas && record.replicas > 0 {
                (Trigger::TaskSucceeded, "succeeded")
            } else {
                continue;
            };
            if job.is_restarting(task) || !job.policies_apply(task, trigger) {
                continue;
            }
            let plan = Arc::clone(&job.plan);
            if let Some(rule) = plan.failure_rules(task).policy(trigger, None) {
                let what = format!("{} {ending}", plan.task_name(task));
                self.apply_policy(id, rule, Subject { task, index: None, what, failure: None });
                has_matched = true;
            }
        }
        has_matched
    }

    /// Keeps a delayed policy for each watched state, for as long as that state lasts.
    pub(super) fn watch_states(&mut self, id: JobId) {
        let job = &self.jobs[&id];
        if job.plan.watched.is_empty() || job.record.run.verdict.is_some() {
            return;
        }
        let mut delayed = job.policy_state().delayed.clone();
        delayed.retain(|DelayedPolicy { incident, .. }| {
            !incident.policy.on.is_state() || job.is_in_state(incident.task, incident.policy.on)
        });
        let mut known: Vec<_> = delayed
            .iter()
            .map(|DelayedPolicy { incident, .. }| (incident.task, incident.policy.on as u8))
            .collect();
        known.sort_unstable();
        for &(task, trigger) in &job.plan.watched {
            if !job.is_in_state(task, trigger)
                || known.binary_search(&(task, trigger as u8)).is_ok()
                || !job.policies_apply(task, trigger)
            {
                continue;
            }
            let rule = job.plan.failure_rules(task).policy(trigger, None);
            let Some(policy) = rule.and_then(|rule| rule.policy.as_deref()) else { continue };
            let name = job.plan.task_name(task);
            let after = policy.after.unwrap_or_default();
            let what = match trigger {
                Trigger::Overdue => format!("{name} took more than {after}"),
                Trigger::GangShort => {
                    format!("the gang of {name} was short of a member for {after}")
                }
                _ => format!("{name} waited {after} for room"),
            };
            let incident = Incident { task, index: None, policy: policy.clone(), what };
            delayed.push(DelayedPolicy { incident, due: self.now + after });
        }
        if delayed != job.policy_state().delayed {
            self.job_mut(id).policy_state_mut().delayed = delayed;
        }
    }

    pub(super) fn apply_due_policies(&mut self, id: JobId) {
        let now = self.now;
        let plan = Arc::clone(&self.jobs[&id].plan);
        while !self.jobs[&id].record.run.suspended {
            let delayed = &mut self.job_mut(id).policy_state_mut().delayed;
            let Some(position) = delayed.iter().position(|delayed| delayed.due <= now) else {
                return;
            };
            let Incident { task, index, policy, what } = delayed.remove(position).incident;
            if let Some(rule) = plan.failure_rules(task).lowered_from(&policy) {
                self.act(id, rule, Subject { task, index, what, failure: None });
            }
        }
    }

    /// Starts every delay anew, so that the time a job spent suspended does not count against it.
    pub(super) fn resume_policies(&mut self, id: JobId) {
        let now = self.now;
        let state = self.job_mut(id).policy_state_mut();
        state.suspended_for = None;
        for delayed in &mut state.delayed {
            delayed.due = now + delayed.incident.policy.after.unwrap_or(Span::ZERO);
        }
    }
}
