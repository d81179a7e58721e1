//! Finding the policy for what has happened, and carrying it out, at once or after its delay.

use ganger_spec::{Action, JobId, Span, TaskIx, Trigger};

use crate::{
    Cause, Core, EventKind, FailedReplica, Fault, Job, StopCause, Verdict,
    steering::{Alarm, Incident},
};

/// They are part of the job's record, which has to stay small. One more acts without waiting.
const MOST_ALARMS: usize = 256;

impl Job {
    /// `what` is asked for only if a policy matches.
    pub(super) fn incident(
        &self,
        (task, index): (TaskIx, Option<u32>),
        (trigger, code): (Trigger, Option<u8>),
        what: impl FnOnce() -> String,
    ) -> Option<Incident> {
        let is_steerable = self.plan.rules.has_policies
            && self.record.run.verdict.is_none()
            && !self.task_record(task).called_off
            && self.met_rules().all(|rule| rule.wait && trigger.is_mishap());
        let mut policies = self.plan.spec().policies_of(self.plan.task(task));
        let policy = is_steerable.then(|| policies.find(|it| it.matches(trigger, code)))??;
        Some(Incident { task, index, policy: policy.clone(), what: what() })
    }

    /// Whether the incident's restart would be one too many.
    pub(super) fn is_out_of_restarts(&self, incident: &Incident) -> bool {
        let is_counted = incident.policy.action.restarts() && !incident.policy.uncounted;
        let most = self.plan.spec().max_restarts;
        is_counted && most.is_some_and(|most| self.steering().counted_restarts >= most)
    }

    /// The replica runs again, so whatever befell it has passed.
    pub(crate) fn disarm(&mut self, task: TaskIx, index: u32) {
        let alarms = &mut self.record.run.steering.alarms;
        alarms.retain(|Alarm { incident, .. }| {
            (incident.task, incident.index) != (task, Some(index))
        });
    }

    fn is_in_state(&self, task: TaskIx, trigger: Trigger) -> bool {
        let state = &self.tasks[task.at()];
        match trigger {
            Trigger::GangShort => {
                let mut members = self.plan.gang(task).into_iter().flatten();
                state.derived.runnable
                    && self.is_short(task)
                    && members.any(|member| self.tasks[member.at()].presence.up > 0)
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
    /// `failure` is the one that the incident is about, if it has just happened. A replica that
    /// is to be restarted alone and at once is already waiting its turn.
    pub(super) fn heed(&mut self, id: JobId, incident: Incident, failure: Option<FailedReplica>) {
        let now = self.now;
        let alarms = &mut self.job_mut(id).record.run.steering.alarms;
        let has_room = alarms.len() < MOST_ALARMS || incident.index.is_none();
        match incident.policy.after {
            Some(after) if incident.action_at_once().is_none() && has_room => {
                alarms.push(Alarm { incident, due: now + after });
            }
            _ => self.act(id, incident, failure),
        }
    }

    fn act(&mut self, id: JobId, incident: Incident, failure: Option<FailedReplica>) {
        let (job, action) = (&self.jobs[&id], incident.policy.action);
        if job.is_out_of_restarts(&incident) {
            let most = job.steering().counted_restarts;
            let cause = match failure {
                Some(failure) if most == 0 => Cause::Failure(Box::new(failure)),
                _ => Cause::RestartsSpent { most, then: incident.what },
            };
            return self.decide(id, Verdict::Failed, cause);
        }
        if matches!(action, Action::Retry | Action::Fail) {
            return;
        }
        let is_routine = action == Action::RestartReplica && incident.action_at_once().is_some();
        if !is_routine {
            let what = incident.what.clone();
            self.emit(id, Some(incident.task), EventKind::PolicyActed { what, action });
        }
        if action.restarts() {
            let steering = &mut self.job_mut(id).record.run.steering;
            steering.restarts = steering.restarts.saturating_add(1);
            steering.counted_restarts += u32::from(!incident.policy.uncounted);
        }
        match action {
            Action::SucceedJob => self.satisfy(id, Cause::Policy(incident.what)),
            Action::CancelJob => self.decide(id, Verdict::Cancelled, Cause::Policy(incident.what)),
            Action::FailJob => {
                let cause = failure.map(|failure| Cause::Failure(Box::new(failure)));
                self.decide(id, Verdict::Failed, cause.unwrap_or(Cause::Policy(incident.what)));
            }
            Action::SuspendJob => {
                let job = self.job_mut(id);
                job.record.run.steering.suspended_for = Some(incident.what);
                job.record.run.set_suspended(true);
                job.mark_all_stale();
                self.stop_attempts(id, StopCause::Suspended, None, |_, _| true);
            }
            _ if is_routine => {}
            _ => self.begin_restart(id, &incident),
        }
    }

    /// Makes the job succeed with work left undone, and forgives what failed. A process that
    /// would not end is never forgiven.
    pub(super) fn satisfy(&mut self, id: JobId, cause: Cause) {
        let run = &mut self.job_mut(id).record.run;
        (run.steering.is_satisfied, run.failure_count) = (true, 0);
        for failure in &mut run.failures {
            failure.tolerated = !matches!(failure.fault, Fault::Abandoned(_));
        }
        match run.failures.iter().find(|failure| !failure.tolerated).cloned() {
            Some(stuck) => self.decide(id, Verdict::Failed, Cause::Failure(Box::new(stuck))),
            None => self.decide(id, Verdict::Succeeded, cause),
        }
    }

    /// Tells the policies of tasks that have just settled. Says whether any matched.
    pub(super) fn heed_ends(&mut self, id: JobId, settled: &[TaskIx]) -> bool {
        let mut has_matched = false;
        for &task in settled {
            let job = &self.jobs[&id];
            let record = job.task_record(task);
            let (trigger, ending) = match () {
                () if job.is_restarting(task) => continue,
                () if record.failed > 0 => (Trigger::TaskFailed, "failed"),
                () if record.succeeded == record.replicas => (Trigger::TaskSucceeded, "succeeded"),
                () => continue,
            };
            let what = || format!("{} {ending}", job.plan.task_name(task));
            if let Some(incident) = job.incident((task, None), (trigger, None), what) {
                self.heed(id, incident, None);
                has_matched = true;
            }
        }
        has_matched
    }

    /// Keeps an alarm for each watched state for as long as it lasts.
    pub(super) fn watch_states(&mut self, id: JobId) {
        let job = &self.jobs[&id];
        if job.plan.rules.watched.is_empty() || job.record.run.verdict.is_some() {
            return;
        }
        let key = |alarm: &Alarm| (alarm.incident.task, alarm.incident.policy.on);
        let mut alarms = job.steering().alarms.clone();
        alarms.retain(|alarm| {
            let (task, trigger) = key(alarm);
            !trigger.is_state() || job.is_in_state(task, trigger)
        });
        let mut armed: Vec<_> =
            alarms.iter().map(key).map(|(task, trigger)| (task, trigger as u8)).collect();
        armed.sort_unstable();
        for &(task, trigger) in &job.plan.rules.watched {
            if !job.is_in_state(task, trigger)
                || armed.binary_search(&(task, trigger as u8)).is_ok()
            {
                continue;
            }
            let Some(mut incident) = job.incident((task, None), (trigger, None), String::new)
            else {
                continue;
            };
            let (name, after) =
                (job.plan.task_name(task), incident.policy.after.unwrap_or_default());
            incident.what = match trigger {
                Trigger::Overdue => format!("{name} took more than {after}"),
                Trigger::GangShort => {
                    format!("the gang of {name} was short of a member for {after}")
                }
                _ => format!("{name} waited {after} for room"),
            };
            alarms.push(Alarm { incident, due: self.now + after });
        }
        if alarms != job.steering().alarms {
            self.job_mut(id).record.run.steering.alarms = alarms;
        }
    }

    pub(super) fn ring_alarms(&mut self, id: JobId) {
        let now = self.now;
        loop {
            let run = &mut self.job_mut(id).record.run;
            let alarms = &mut run.steering.alarms;
            let due = alarms.iter().position(|alarm| alarm.due <= now).filter(|_| !run.suspended);
            let Some(Alarm { incident, .. }) = due.map(|at| alarms.remove(at)) else { return };
            self.act(id, incident, None);
        }
    }

    /// Time that a job spent suspended does not count against it.
    pub(super) fn rewind_alarms(&mut self, id: JobId) {
        let now = self.now;
        let steering = &mut self.job_mut(id).record.run.steering;
        steering.suspended_for = None;
        for alarm in &mut steering.alarms {
            alarm.due = now + alarm.incident.policy.after.unwrap_or(Span::ZERO);
        }
    }
}
