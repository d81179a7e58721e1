//! What must hold of policies and success rules.

use ganger_api::Job;
use ganger_core::Start;
use ganger_spec::{Action, JobId, JobSpec, Policy, Role, SuccessRule, TaskIx, Trigger};

use super::{Check, Observer, require, starts::spec};
use crate::rig::Label;

pub(super) fn may_do(job: &JobSpec, action: Action) -> bool {
    job.all_policies().any(|policy| policy.action == action)
}

impl Observer {
    pub(super) fn check_restarts(&self, start: &Start, run: u32) -> Check {
        let label = Label(start);
        let job = start.plan.spec();
        let restarts = || job.all_policies().filter(|policy| policy.action.restarts());
        let most = match job.max_restarts {
            _ if restarts().next().is_none() => 0,
            Some(most) if restarts().all(|policy| !policy.uncounted) => most,
            _ => u32::MAX,
        };
        require!(start.restarts <= most, "{label} began after {} restarts", start.restarts);

        if restarts().any(|policy| policy.action != Action::RestartJob) {
            return Ok(());
        }
        for life in self.lives_of(start.job) {
            let is_straggler = life.is_alive()
                && life.excuse.is_none()
                && life.run == run
                && life.start.restarts < start.restarts
                && [start, &life.start].iter().all(|start| spec(start).role() == Role::Main);
            require!(
                !is_straggler,
                "{label} began beside {}, from before the restart",
                Label(&life.start)
            );
        }
        Ok(())
    }

    /// Checks a job that has succeeded: a rule that waits does not shield a failure from
    /// `fail_job`.
    pub(super) fn check_failures_were_heeded(&self, job: &Job, rules: &JobSpec) -> Check {
        let fatal = Policy::new(Trigger::AttemptFailed, Action::FailJob);
        let is_certain = rules.succeed_when.iter().all(|rule| rule.wait)
            && rules.policies.contains(&fatal)
            && rules.all_policies().all(|policy| *policy == fatal)
            && job.run == 1
            && !self.jobs[&job.id].was_trimmed
            && !self.resizes.may_have_changed(job.id)
            && !self.a_node_fell_silent;
        if !is_certain {
            return Ok(());
        }
        for life in self.lives_of(job.id).filter(|life| life.excuse.is_none()) {
            // A gang's member may have died of its peers' being stopped.
            let task = spec(&life.start);
            let is_fatal = life.failed() && task.role() == Role::Main && task.gang.is_none();
            require!(!is_fatal, "job {} succeeded though {} failed", job.id, Label(&life.start));
        }
        Ok(())
    }

    /// Whether enough of the rule's replicas have really succeeded.
    pub(super) fn is_met(&self, id: JobId, job: &JobSpec, rule: &SuccessRule) -> bool {
        let mut chosen = 0;
        let mut succeeded = 0;
        for (position, (name, task)) in (0..).zip(&job.tasks) {
            let is_named =
                rule.tasks.contains(name) || (rule.tasks.is_empty() && task.role() == Role::Main);
            if !is_named {
                continue;
            }
            let before = succeeded;
            for index in 0..task.replica_count() as u32 {
                if rule.indexes.as_ref().is_none_or(|indexes| indexes.contains(index)) {
                    let mut lives = self.lives_of_task(id, TaskIx(position));
                    chosen += 1;
                    succeeded += u32::from(
                        lives.any(|life| life.start.index == index && life.exited_cleanly()),
                    );
                }
            }
            if rule.at_least.get(name).is_some_and(|least| succeeded - before < *least) {
                return false;
            }
        }
        succeeded >= rule.count.unwrap_or(chosen)
    }
}
