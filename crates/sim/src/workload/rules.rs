//! Random policies and success rules.

use fastrand::Rng;
use ganger_spec::{Action, Indexes, JobSpec, Policy, SuccessRule, Trigger, validate};

use crate::random::{chance, maybe, span};

const TRIGGERS: [Trigger; 12] = {
    use Trigger::*;
    [
        AttemptFailed,
        AttemptFailed,
        AttemptFailed,
        Evicted,
        ReplicaFailed,
        ReplicaFailed,
        ReplicaSucceeded,
        TaskFailed,
        TaskSucceeded,
        Pending,
        GangShort,
        Overdue,
    ]
};

const ACTIONS: [Action; 12] = {
    use Action::*;
    [
        Retry,
        Fail,
        RestartReplica,
        RestartPartition,
        RestartTask,
        RestartJob,
        RestartJob,
        RestartJob,
        SucceedJob,
        FailJob,
        CancelJob,
        SuspendJob,
    ]
};

/// Adds a few policies and success rules to a valid job, and leaves it valid. Its restarts are
/// bounded, so that it ends.
pub fn add(rng: &mut Rng, job: &mut JobSpec) {
    if chance(rng, 10) {
        // A work queue, which a failure fails even after the success that would be enough.
        job.succeed_when.push(SuccessRule { count: Some(1), wait: true, ..SuccessRule::default() });
        return job.policies.push(Policy::new(Trigger::AttemptFailed, Action::FailJob));
    }
    let most_restarts = rng.u32(..4);
    for _ in 0..rng.usize(1..=4) {
        let mut changed = job.clone();
        let task = rng.usize(..job.tasks.len());
        match rng.u8(..4) {
            0 => changed.succeed_when.push(SuccessRule {
                tasks: job.tasks.keys().filter(|_| rng.bool()).cloned().collect(),
                indexes: maybe(rng, 30, |rng| Indexes::only(rng.u32(..2))),
                count: maybe(rng, 50, |rng| rng.u32(1..3)),
                wait: chance(rng, 20),
                linger: maybe(rng, 30, |rng| span(rng, 5000)),
                ..SuccessRule::default()
            }),
            1 => changed.tasks[task].policies.push(policy(rng)),
            _ => changed.policies.push(policy(rng)),
        }
        changed.tasks[task].partition_size = maybe(rng, 50, |_| 2);
        let restarts = changed.all_policies().any(|policy| policy.action.restarts());
        changed.max_restarts = restarts.then_some(most_restarts);
        if validate(&changed).is_empty() {
            *job = changed;
        }
    }
}

fn policy(rng: &mut Rng) -> Policy {
    let mut policy = Policy::new(TRIGGERS[rng.usize(..12)], ACTIONS[rng.usize(..12)]);
    policy.after = maybe(rng, if policy.on.is_state() { 100 } else { 25 }, |rng| span(rng, 10_000));
    if policy.on == Trigger::AttemptFailed && chance(rng, 30) {
        policy.exit.extend(ganger_spec::ExitCodes::between(1, 1));
        policy.uncounted = policy.action == Action::RestartReplica;
    }
    policy
}
