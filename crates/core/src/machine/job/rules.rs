//! What a job's state means to its tables of rules.

use ganger_spec::{Role, TaskIx, Trigger};

use crate::{
    Job, PolicyState, Time, Tries,
    rules::{Minimum, Progress, Quota, Spent, Success},
};

impl Job {
    pub(crate) fn policy_state(&self) -> &PolicyState {
        &self.record.run.policy_state
    }

    pub(crate) fn policy_state_mut(&mut self) -> &mut PolicyState {
        &mut self.record.run.policy_state
    }

    /// Whether a policy is stopping replicas, or pausing, in order to run them again.
    pub fn has_restart_under_way(&self) -> bool {
        !self.policy_state().restarting.is_empty()
    }

    pub(crate) fn is_restarting(&self, task: TaskIx) -> bool {
        self.policy_state().restarting.iter().any(|restarting| restarting.covers_task(task))
    }

    /// Whether policies act on this trigger of the task now. They stop once the outcome is settled,
    /// except that a quota with `wait` leaves failures to them.
    pub(crate) fn policies_apply(&self, task: TaskIx, trigger: Trigger) -> bool {
        self.plan.has_custom_rules
            && self.record.run.verdict.is_none()
            && !self.task_record(task).called_off
            && self.met_quotas().all(|quota| quota.waits && trigger.is_failure_or_eviction())
    }

    /// The state of the budgets that belong to the job as a whole.
    pub(crate) fn spent(&self) -> Spent {
        Spent {
            restarts: self.policy_state().counted_restarts,
            failed_in_job: self.record.run.failure_count,
            ..Spent::default()
        }
    }

    /// The state of all the budgets of a replica that has used up `tries`.
    pub(crate) fn spent_by(&self, task: TaskIx, tries: Tries) -> Spent {
        let record = self.task_record(task);
        Spent {
            losses: tries.losses,
            retries: tries.failures,
            quick_restarts: tries.restarts,
            shared_retries: record.shared_failures,
            failed_in_task: record.failed,
            standbys: self.standbys_used(task),
            ..self.spent()
        }
    }

    pub(crate) fn met_quotas(&self) -> impl Iterator<Item = &Quota> {
        self.plan.success.met_quotas(&self.policy_state().tallies)
    }

    /// Whether enough replicas have succeeded, so that no main task needs to start any more.
    pub(crate) fn has_met_quota(&self) -> bool {
        self.met_quotas().next().is_some()
    }

    pub(crate) fn progress(&self) -> Progress<'_> {
        Progress {
            is_declared: false,
            team: self.team_status(),
            tallies: &self.policy_state().tallies,
            is_lingering: self.policy_state().lingers_until.is_some(),
            main_tasks_have_ended: self.unsettled(Role::Main) == 0,
            has_enough_at_end: self.unsettled(Role::Main) == 0 && self.has_enough_at_end(),
        }
    }

    fn has_enough_at_end(&self) -> bool {
        let is_met = |Minimum { tasks, needed }: &Minimum| {
            tasks.iter().map(|task| self.task_record(*task).succeeded).sum::<u32>() >= *needed
        };
        // A replica that was skipped or cancelled is work undone, which no minimum makes up for.
        let has_run_all = |task| {
            let record = self.task_record(task);
            self.plan.role(task) != Role::Main
                || record.succeeded + record.failed == record.replicas
        };
        self.plan.success.goals_at_end().any(|minimums| minimums.iter().all(is_met))
            && self.plan.tasks().all(has_run_all)
    }

    pub(crate) fn success(&self, progress: Progress) -> Success {
        self.plan.success.evaluate(progress, |task| self.tasks[task.at()].derived.settled)
    }

    /// When a policy or a quota next has something to do.
    pub(crate) fn policy_deadline(&self) -> Option<Time> {
        let state = self.policy_state();
        let delayed = if self.record.run.suspended { &[][..] } else { &state.delayed };
        let pauses = state.restarting.iter().filter_map(|restarting| restarting.not_before);
        delayed.iter().map(|delayed| delayed.due).chain(pauses).chain(state.lingers_until).min()
    }
}
