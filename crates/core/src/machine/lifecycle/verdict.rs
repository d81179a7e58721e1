//! When a run has its verdict, and which one. The success rules say whether a goal is met; this
//! module weighs that against what has gone wrong.

use ganger_spec::{JobId, Role, TaskIx};

use crate::{
    Cause, Core, Fault, Job, TaskState, Verdict,
    machine::job::Truth,
    records::{DelayedPolicy, Transition},
    rules::{Basis, Success},
};

impl Core {
    /// Gives the run its verdict, if one is due. Returns whether it did.
    pub(super) fn reach_verdict(&mut self, id: JobId) -> bool {
        let job = &self.jobs[&id];
        if let Some(unmet) = job.awaiting.first_unmet() {
            self.decide(id, Verdict::Failed, Cause::JobCannotMeet(Box::new(unmet.clone())));
        } else if job.policy_state().restarting.is_empty() && !job.plan.is_empty() {
            self.act_on_success(id, job.success(job.progress()), Cause::RuleMet);
        }
        self.jobs[&id].record.run.verdict.is_some()
    }

    /// Acts on what the success rules say. `early` is the cause to give if the job succeeds before
    /// all its work is done.
    pub(super) fn act_on_success(&mut self, id: JobId, success: Success, early: Cause) {
        let job = &self.jobs[&id];
        let completed = (Verdict::Succeeded, Cause::Completed);
        let due = match success {
            Success::NotMet => job.too_many_failures(),
            Success::MetOnceOthersEnd if job.runs_a_main_task() => None,
            Success::MetOnceOthersEnd | Success::Met(Basis::Declared | Basis::Quota) => {
                return self.succeed_early(id, early);
            }
            Success::Met(Basis::Team) => {
                let due = job.team_flaw().unwrap_or(completed);
                // Only standbys are left, and they are not needed.
                self.job_mut(id).policy_state_mut().is_satisfied = true;
                Some(due)
            }
            Success::OutOfReach(Basis::Team) => {
                Some(job.team_flaw().unwrap_or((Verdict::Failed, Cause::TeamShort)))
            }
            Success::Met(Basis::MainTasks) => {
                job.unless_delayed(job.work_flaw().unwrap_or(completed))
            }
            Success::OutOfReach(_) => {
                job.unless_delayed(job.work_flaw().unwrap_or((Verdict::Failed, Cause::RuleNotMet)))
            }
        };
        if let Some((verdict, cause)) = due {
            self.decide(id, verdict, cause);
        }
    }

    /// Makes the job succeed with work left undone, and forgives what failed. A process that
    /// would not end is never forgiven.
    fn succeed_early(&mut self, id: JobId, cause: Cause) {
        let job = self.job_mut(id);
        job.policy_state_mut().is_satisfied = true;
        let run = &mut job.record.run;
        run.failure_count = 0;
        for failure in &mut run.failures {
            failure.tolerated = !matches!(failure.fault, Fault::Abandoned(_));
        }
        match run.first_counted_failure().cloned() {
            Some(stuck) => self.decide(id, Verdict::Failed, Cause::Failure(Box::new(stuck))),
            None => self.decide(id, Verdict::Succeeded, cause),
        }
    }
}

impl Job {
    fn runs_a_main_task(&self) -> bool {
        self.plan.tasks().any(|task| {
            self.plan.role(task) == Role::Main && self.tasks[task.at()].presence.allocations > 0
        })
    }

    fn too_many_failures(&self) -> Option<(Verdict, Cause)> {
        let count = self.plan.failure.of_job().failures_that_end_job(&self.spent())?;
        let cause = match self.record.run.first_counted_failure() {
            Some(first) => Cause::TooManyFailures { count, first: Box::new(first.clone()) },
            None => Cause::Failures(count),
        };
        Some((Verdict::Failed, cause))
    }

    /// The verdict, unless a policy that waits out its delay may yet change it.
    fn unless_delayed(&self, due: (Verdict, Cause)) -> Option<(Verdict, Cause)> {
        let may_change_it = |DelayedPolicy { incident, .. }: &DelayedPolicy| {
            let policy = &incident.policy;
            let agrees =
                due.0 == Verdict::Succeeded && policy.action == ganger_spec::Action::SucceedJob;
            !policy.on.is_state() && !agrees
        };
        if self.policy_state().delayed.iter().any(may_change_it) { None } else { Some(due) }
    }

    fn team_flaw(&self) -> Option<(Verdict, Cause)> {
        self.declared_failure().or_else(|| self.work_flaw())
    }

    fn work_flaw(&self) -> Option<(Verdict, Cause)> {
        self.flaw(|role| role != Role::Finally)
    }

    /// What keeps the job from succeeding: a failure, or else a cancelled task of these roles.
    pub(super) fn flaw(&self, roles: impl Fn(Role) -> bool) -> Option<(Verdict, Cause)> {
        let run = &self.record.run;
        if let Some(first) = run.first_counted_failure() {
            return Some((Verdict::Failed, Cause::Failure(Box::new(first.clone()))));
        }
        if run.failure_count > 0 {
            return Some((Verdict::Failed, Cause::Failures(run.failure_count)));
        }
        let mut tasks = self.plan.tasks().filter(|task| roles(self.plan.role(*task)));
        if let Some(task) = tasks.find(|task| self.tasks[task.at()].was_cancelled()) {
            return Some((
                Verdict::Cancelled,
                Cause::TaskCancelled(self.plan.task_name(task).clone()),
            ));
        }
        if self.policy_state().is_satisfied {
            return None;
        }
        // `allow_failure` forgives a helper its failure, not the work that went undone for it.
        let mut mains = self.plan.tasks().filter(|task| self.plan.role(*task) == Role::Main);
        let undone = mains.find(|task| self.was_skipped_for_failed_helper(*task))?;
        Some((Verdict::Failed, self.skip_cause(undone)?))
    }

    fn was_skipped_for_failed_helper(&self, task: TaskIx) -> bool {
        self.task_state(task) == TaskState::Skipped
            && self.dependency(task, Truth::Never).is_some_and(|edge| {
                edge.condition.runs_alongside() && self.task_record(edge.task).failed > 0
            })
    }

    /// The one way in which a verdict changes once it has fallen.
    pub(super) fn deny_success(&mut self, verdict: Verdict, cause: Cause) {
        if self.record.run.has_success_so_far() {
            self.apply(Transition::DenySuccess(verdict, cause));
        }
    }
}
