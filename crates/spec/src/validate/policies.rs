//! The rules for policies and success rules.

use super::Checker;
use crate::{Action, Policy, Role, Span, SuccessRule, TaskSpec, Trigger, limits};

impl Checker<'_> {
    pub(super) fn job_rules(&mut self) {
        let job = self.job;
        self.policies(&job.policies);
        let rules = &job.succeed_when;
        self.at_most(rules.len() as u64, limits::LIST as u64, &["succeed_when"], "rules");
        for (position, rule) in rules.iter().enumerate().take(limits::LIST) {
            self.success_rule(rule, &position.to_string());
        }
        if !rules.is_empty() || job.all_policies().next().is_some() {
            let things = "tasks under policies or success rules";
            self.at_most(
                job.tasks.len() as u64,
                limits::TASKS_UNDER_RULES as u64,
                &["tasks"],
                things,
            );
        }
        if job.restarts_ended_replicas() || job.is_resizable() {
            let count =
                job.tasks.values().map(TaskSpec::replica_count).fold(0, u64::saturating_add);
            let things = "replicas under a policy that restarts those that have ended";
            self.at_most(count, limits::REPLICAS_RESTARTABLE, &["tasks"], things);
        }
        let applies = job.has_restart_policy() || job.max_restarts.is_none();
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
        for name in rule.tasks.iter().chain(rule.at_least.keys()) {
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
        let least = u64::from(!rule.at_end);
        // A job that is resized to nothing keeps its rules for when it grows again.
        if chosen > 0 && rule.count.is_some_and(|count| !(least..=chosen).contains(&count.into())) {
            self.report(
                &field("count"),
                format!("must be from {least} to {chosen}, the replicas chosen"),
            );
        }
        if rule.at_end {
            let is_plain = rule.indexes.is_none() && !rule.wait && rule.linger.is_none();
            self.require(is_plain, &field("at_end"), "allows no `indexes`, `wait` or `linger`");
        } else {
            self.require(rule.at_least.is_empty(), &field("at_least"), "needs `at_end`");
        }
        for (name, &count) in &rule.at_least {
            if u64::from(count) > self.job.tasks[name].replica_count() {
                self.report(
                    &field("at_least"),
                    format!("`{name}` has fewer than {count} replicas"),
                );
            }
        }
    }
}

/// The first field of the policy that is wrong, and why.
fn fault(policy: &Policy) -> Option<(&'static str, &'static str)> {
    let Policy { on, action, .. } = *policy;
    let has_exit_code = matches!(on, Trigger::AttemptFailed | Trigger::ReplicaFailed);
    if !policy.exit.is_empty() && !has_exit_code {
        return Some(("exit", "only `attempt_failed` and `replica_failed` have an exit code"));
    }
    if on.is_state() && policy.after.is_none_or(|after| after == Span::ZERO) {
        return Some(("on", "this needs `after`, to say for how long"));
    }
    if policy.uncounted && !action.restarts() {
        return Some(("uncounted", "only a restart is counted"));
    }
    let ends_an_attempt = matches!(on, Trigger::AttemptFailed | Trigger::Evicted);
    match action {
        Action::Retry | Action::Fail if !ends_an_attempt || policy.after.is_some() => {
            Some(("do", "this follows `attempt_failed` or `evicted`, with no `after`"))
        }
        Action::RestartReplica | Action::RestartPartition if !on.names_a_replica() => {
            Some(("do", "this needs an event of one replica; use `restart_task`"))
        }
        _ => None,
    }
}
