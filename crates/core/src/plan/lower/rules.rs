//! Lowers each way of saying what follows a failure, or what counts as success, into rules.

use std::sync::Arc;

use ganger_spec::{
    self as spec, JobSpec, OnLost, Policy, Restart, Role, SuccessRule, TaskIx, TaskSpec, Trigger,
};

use super::{gang_minimum, tasks_of};
use crate::rules::{
    Action, Backoff, Counter, ExitSet, Extent, FailureRules, Goal, Minimum, Occasion, Quota, Rule,
    SuccessRules, When,
};

/// What is worked out once for a policy, however many tasks it applies to.
#[derive(Clone)]
struct SharedPolicy {
    policy: Arc<Policy>,
    exit: ExitSet,
}

impl SharedPolicy {
    fn of(policy: &Policy) -> Self {
        Self { policy: Arc::new(policy.clone()), exit: ExitSet::of(&policy.exit) }
    }
}

pub(super) fn failure_rules(job: &JobSpec) -> FailureRules {
    let mut of_job = Vec::new();
    if let Some(most) = job.max_failures {
        let rule = Rule::on(Occasion::FailureCounts, Action::GoOn);
        of_job.push(rule.until(Counter::FailedInJob, most, Action::FailJob));
    }
    let job_policies: Vec<_> = job.policies.iter().map(SharedPolicy::of).collect();
    FailureRules::new(of_job, job.tasks.values().map(|task| task_rules(job, task, &job_policies)))
}

/// A task's section of the table, in the order in which a failure escalates.
fn task_rules(job: &JobSpec, task: &TaskSpec, job_policies: &[SharedPolicy]) -> Vec<Rule> {
    let mut rules = Vec::new();
    if task.on_lost == OnLost::Fail {
        // The loss is still counted.
        let rule = Rule::on(Occasion::Lost, Action::GiveUp);
        rules.push(rule.until(Counter::Losses, 0, Action::GiveUp));
    }

    for policy in &task.policies {
        rules.push(policy_rule(job, task, SharedPolicy::of(policy)));
    }
    if task.role() == Role::Main {
        rules.extend(job_policies.iter().map(|policy| policy_rule(job, task, policy.clone())));
    }

    add_retries(&mut rules, task);

    let tolerate = Rule::on(Occasion::REPLICA_FAILED, Action::Tolerate);
    if task.allow_failure {
        rules.push(tolerate);
    } else if let Some(team) = &task.team {
        rules.push(tolerate.until(Counter::Standbys, team.standbys, Action::GoOn));
    }

    if let Some(gang) = &task.gang {
        if gang.restart == Restart::Gang {
            rules.push(Rule::on(Occasion::Retrying, Action::RestartGang));
        }
        match gang.restart {
            _ if gang.tolerant => {}
            Restart::Gang => rules.push(Rule::on(Occasion::FailureCounts, Action::BreakGang)),
            Restart::Member => {
                let spare = (task.replica_count() as u32).saturating_sub(gang_minimum(task));
                let rule = Rule::on(Occasion::FailureCounts, Action::GoOn);
                rules.push(rule.until(Counter::FailedInTask, spare, Action::BreakGang));
            }
        }
    }
    rules
}

fn add_retries(rules: &mut Vec<Rule>, task: &TaskSpec) {
    // A gang that restarts as one spends its retries as one.
    let is_shared =
        task.share_retries || task.gang.as_ref().is_some_and(|gang| gang.restart == Restart::Gang);
    let counter = if is_shared { Counter::SharedRetries } else { Counter::Retries };
    if task.retries > 0 {
        let mut rule = Rule::on(Occasion::ATTEMPT_FAILED, Action::Retry(backoff(task)));
        rule.when.exit = ExitSet::of(&task.retry_on);
        rules.push(rule.until(counter, task.retries, Action::Fail));
    }
    if task.memory_growth.is_some() && task.retries == 0 {
        rules.push(Rule::on(Occasion::MemoryGrew, Action::Requeue));
    }
    // The default would charge a failure that gets no retry to the replica's own counter.
    if is_shared && (task.retries == 0 || !task.retry_on.is_empty()) {
        rules.push(Rule::no_retries(counter));
    }
}

fn backoff(task: &TaskSpec) -> Backoff {
    Backoff { first: task.delay_after(1), longest: task.delay_after(u32::MAX) }
}

fn policy_rule(job: &JobSpec, task: &TaskSpec, shared: SharedPolicy) -> Rule {
    let SharedPolicy { policy, exit } = shared;
    let action = match policy.action {
        spec::Action::Retry => Action::UseRetries,
        spec::Action::Fail => Action::Fail,
        spec::Action::RestartReplica => Action::Restart(Extent::Replica(backoff(task))),
        spec::Action::RestartPartition => {
            Action::Restart(task.partition_size.map_or(Extent::Task, Extent::Partition))
        }
        spec::Action::RestartTask => Action::Restart(Extent::Task),
        spec::Action::RestartJob => Action::Restart(Extent::Job),
        spec::Action::SucceedJob => Action::SucceedJob,
        spec::Action::FailJob => Action::FailJob,
        spec::Action::CancelJob => Action::CancelJob,
        spec::Action::SuspendJob => Action::SuspendJob,
    };
    let is_counted = policy.action.restarts() && !policy.uncounted;
    let occasion = Occasion::Trigger(policy.on);
    let when = When { occasion, exit, after: policy.after };
    let rule = Rule { when, budget: None, action, policy: Some(policy) };
    match job.max_restarts {
        Some(most) if is_counted => rule.until(Counter::Restarts, most, Action::OutOfRestarts),
        _ => rule,
    }
}

/// The states of tasks that a policy acts on if they last.
pub(super) fn watched_states(job: &JobSpec, rules: &FailureRules) -> Box<[(TaskIx, Trigger)]> {
    let mut watched = Vec::new();
    for (task, _) in tasks_of(job) {
        for trigger in [Trigger::Pending, Trigger::GangShort, Trigger::Overdue] {
            if rules.of_task(task).policy(trigger, None).is_some() {
                watched.push((task, trigger));
            }
        }
    }
    watched.into()
}

pub(super) fn success_rules(job: &JobSpec) -> SuccessRules {
    let mut goals = Vec::new();
    if job.all_policies().any(|policy| policy.action == spec::Action::SucceedJob) {
        goals.push(Goal::Declared);
    }
    if job.tasks.values().any(|task| task.team.is_some()) {
        goals.push(Goal::Team);
    }
    for (tally, rule) in job.succeed_when.iter().filter(|rule| !rule.at_end).enumerate() {
        let chosen = rule.chosen(job) as u32;
        goals.push(Goal::Quota(Quota {
            tally,
            tasks: chosen_tasks(job, rule),
            indexes: rule.indexes.clone(),
            chosen,
            // Tasks that are resized to nothing have not thereby succeeded.
            needed: rule.count.unwrap_or(chosen).max(1),
            waits: rule.wait,
            linger: rule.linger,
        }));
    }
    for rule in job.succeed_when.iter().filter(|rule| rule.at_end) {
        let needed = rule.count.unwrap_or(rule.chosen(job) as u32);
        let mut minimums = vec![Minimum { tasks: chosen_tasks(job, rule), needed }];
        for (task, name) in (0..).map(TaskIx).zip(job.tasks.keys()) {
            if let Some(&needed) = rule.at_least.get(name) {
                minimums.push(Minimum { tasks: vec![task], needed });
            }
        }
        goals.push(Goal::AtEnd(minimums));
    }
    SuccessRules::new(goals)
}

fn chosen_tasks(job: &JobSpec, rule: &SuccessRule) -> Vec<TaskIx> {
    rule.positions(job).into_iter().map(|position| TaskIx(position as u32)).collect()
}
