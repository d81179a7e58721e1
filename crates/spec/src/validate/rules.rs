//! The rules for policies and success rules.

use super::Checker;
use crate::{Action, Policy, Role, Span, SuccessRule, TaskSpec, Trigger, limits};

impl Checker<'_> {
    pub(super) fn job_rules(&mut self) {
        let job = self.job;
        self.policies(&job.policies);
        let (rules, most) = (&job.succeed_when, limits::LIST);
        self.at_most(rules.len() as u64, most as u64, &["succeed_when"], "rules");
        for (position, rule) in rules.iter().enumerate().take(most) {
            self.success_rule(rule, &position.to_string());
        }
        if !rules.is_empty() || job.all_policies().next().is_some() {
            let (count, most) = (job.tasks.len() as u64, limits::TASKS_UNDER_RULES as u64);
            self.at_most(count, most, &["tasks"], "tasks under policies or success rules");
        }
        if job.revives_replicas() {
            let count =
                job.tasks.values().map(TaskSpec::replica_count).fold(0, u64::saturating_add);
            let things = "replicas under a policy that restarts those that have ended";
            self.at_most(count, limits::REPLICAS_REVIVED, &["tasks"], things);
        }
        let restarts = job.all_policies().any(|policy| policy.action.restarts());
        let applies = restarts || job.max_restarts.is_none();
        self.require(applies, &["max_restarts"], "has no effect without a policy that restarts");
    }

    pub(super) fn task_rules(&mut self, task: &TaskSpec) {
        self.policies(&task.policies);
        let allowed = task.policies.is_empty() || task.role() == Role::Main;
        self.require(allowed, &["policies"], "a sidecar or `finally` task has none");
        self.require(task.partition_size != Some(0), &["partition_size"], "must be at least 1");
    }

    fn policies(&mut self, policies: &[Policy]) {
        self.at_most(policies.len() as u64, limits::LIST as u64, &["policies"], "policies");
        for (position, policy) in policies.iter().enumerate() {
            if let Some((field, fault)) = fault(policy) {
                self.report(&["policies", &position.to_string(), field], fault);
            }
        }
    }

    fn success_rule(&mut self, rule: &SuccessRule, position: &str) {
        let field = |name| ["succeed_when", position, name];
        for name in &rule.tasks {
            let fault = match self.job.tasks.get(name) {
                None => format!("there is no task `{name}`"),
                Some(task) if task.role() == Role::Main => continue,
                Some(_) => format!("`{name}` is a sidecar or `finally`, so it decides nothing"),
            };
            return self.report(&field("tasks"), fault);
        }
        if let Some(last) = rule.indexes.as_ref().map(|indexes| indexes.last()) {
            let has = |at: &usize| self.job.tasks[*at].replica_count() > last.into();
            if !rule.positions(self.job).iter().any(has) {
                return self.report(&field("indexes"), format!("there is no replica {last}"));
            }
        }
        let chosen = rule.chosen(self.job);
        if rule.count.is_some_and(|count| !(1..=chosen).contains(&count.into())) {
            self.report(
                &field("count"),
                format!("must be from 1 to {chosen}, the replicas chosen"),
            );
        }
    }
}

fn fault(policy: &Policy) -> Option<(&'static str, &'static str)> {
    let Policy { on, action, .. } = *policy;
    let is_failure = matches!(on, Trigger::AttemptFailed | Trigger::ReplicaFailed);
    let ends_an_attempt = matches!(on, Trigger::AttemptFailed | Trigger::Evicted);
    Some(match action {
        _ if !policy.exit.is_empty() && !is_failure => {
            ("exit", "only `attempt_failed` and `replica_failed` have an exit code")
        }
        _ if on.is_state() && policy.after.is_none_or(|after| after == Span::ZERO) => {
            ("on", "this needs `after`, to say for how long")
        }
        _ if policy.uncounted && !action.restarts() => ("uncounted", "only a restart is counted"),
        Action::Retry | Action::Fail if !ends_an_attempt || policy.after.is_some() => {
            ("do", "this follows `attempt_failed` or `evicted`, with no `after`")
        }
        Action::RestartReplica | Action::RestartPartition if !on.names_a_replica() => {
            ("do", "this needs an event of one replica; use `restart_task`")
        }
        _ => return None,
    })
}
