//! A JobSet's `failurePolicy` and `successPolicy`.

use std::collections::BTreeSet;

use ganger_spec::{Action, Policy, SuccessRule, Trigger};

use super::{Batch, Failure, JobContext, set::ReplicatedJob};
use crate::read::Field;

const REASONS: [(&str, Failure); 5] = [
    ("PodFailurePolicy", Failure::PodFailurePolicy),
    ("BackoffLimitExceeded", Failure::BackoffLimitExceeded),
    ("DeadlineExceeded", Failure::DeadlineExceeded),
    ("MaxFailedIndexesExceeded", Failure::MaxFailedIndexesExceeded),
    ("FailedIndexes", Failure::FailedIndexes),
];

/// What a JobSet does when one of its Jobs fails.
#[derive(Clone, Copy)]
struct Response {
    action: Action,
    /// The restart does not count against `maxRestarts`.
    uncounted: bool,
}

impl Response {
    const fn counted(action: Action) -> Self {
        Self { action, uncounted: false }
    }

    const fn uncounted(action: Action) -> Self {
        Self { action, uncounted: true }
    }
}

const ACTIONS: [(&str, Response); 5] = [
    ("FailJobSet", Response::counted(Action::FailJob)),
    ("RestartJobSet", Response::counted(Action::RestartJob)),
    ("RestartJobSetAndIgnoreMaxRestarts", Response::uncounted(Action::RestartJob)),
    ("RestartJob", Response::counted(Action::RestartTask)),
    ("RestartJobAndIgnoreMaxRestarts", Response::uncounted(Action::RestartTask)),
];

fn choose<T: Copy, const N: usize>(field: &Field, table: &[(&'static str, T); N]) -> Option<T> {
    let name = field.required_one_of(&table.map(|(name, _)| name))?;
    table.iter().find(|(known, _)| *known == name).map(|(_, value)| *value)
}

/// One rule of a failure policy. An empty list of reasons, or of targets, matches all.
struct Rule<'a> {
    reasons: Vec<Failure>,
    targets: BTreeSet<&'a str>,
    response: Response,
}

/// A JobSet's `failurePolicy`, of whose rules the first that matches decides.
pub(super) struct FailurePolicy<'a> {
    pub max_restarts: u32,
    rules: Vec<Rule<'a>>,
}

impl<'a> FailurePolicy<'a> {
    pub fn read(field: &Field<'a>, entries: &[ReplicatedJob]) -> Self {
        // Ganger always waits until the old pods are gone, and then starts new ones.
        field.get("restartStrategy").one_of(&["Recreate", "BlockingRecreate", "InPlaceRestart"]);
        let names = names(entries);
        let rule = |rule: &Field<'a>| {
            rule.get("name").string();
            let patterns = rule.get("onJobFailureMessagePatterns");
            if patterns.says_something() {
                patterns.block("cannot match Ganger's own messages; use `onJobFailureReasons`");
            }
            let reasons = rule.get("onJobFailureReasons").items();
            Some(Rule {
                reasons: reasons.iter().filter_map(|reason| choose(reason, &REASONS)).collect(),
                targets: targets(rule, &names),
                response: choose(&rule.get("action"), &ACTIONS)?,
            })
        };
        Self {
            max_restarts: field.get("maxRestarts").count().unwrap_or(0),
            rules: field.get("rules").items().iter().filter_map(rule).collect(),
        }
    }

    /// What the set does when a Job of `entry` fails in that way.
    pub fn policy(&self, entry: &str, trigger: Trigger, failure: Failure) -> Policy {
        let matches = |rule: &&Rule| {
            (rule.reasons.is_empty() || rule.reasons.contains(&failure))
                && (rule.targets.is_empty() || rule.targets.contains(entry))
        };
        let Response { action, uncounted } = match self.rules.iter().find(matches) {
            Some(rule) => rule.response,
            None => Response::counted(Action::RestartJob),
        };
        if self.max_restarts == 0 && !uncounted {
            return Policy::new(trigger, Action::FailJob);
        }
        Policy { uncounted, ..Policy::new(trigger, action) }
    }
}

fn names<'a>(entries: &[ReplicatedJob<'a>]) -> BTreeSet<&'a str> {
    entries.iter().map(|entry| entry.name).collect()
}

fn targets<'a>(holder: &Field<'a>, known: &BTreeSet<&str>) -> BTreeSet<&'a str> {
    let named = holder.get("targetReplicatedJobs").texts();
    for (name, field) in &named {
        field.require(known.contains(name), "there is no such entry of `replicatedJobs`");
    }
    named.into_iter().map(|(name, _)| name).collect()
}

/// Turns what would be limits on a whole job into policies of the child's task.
pub(super) fn limit_child(job: &mut Batch, spec: &Field, context: &JobContext) {
    if job.is_paused {
        spec.get("parallelism").block("is 0, so the set could never end");
    }
    let on_failure = context.on_failure;
    let policies = &mut job.pod.task.policies;
    if job.deadline.is_some() {
        let policy = on_failure(Trigger::Overdue, Failure::DeadlineExceeded);
        policies.push(Policy { after: job.deadline, ..policy });
    }
    if !job.limits_each_index {
        return;
    }
    let at_the_end = on_failure(Trigger::TaskFailed, Failure::FailedIndexes);
    let early = |trigger| on_failure(trigger, Failure::MaxFailedIndexesExceeded);
    let field = spec.get("maxFailedIndexes");
    match job.max_failed_indexes.filter(|most| *most < job.pod.replicas) {
        None => {}
        Some(0) => policies.push(early(Trigger::ReplicaFailed)),
        Some(_) if early(Trigger::TaskFailed) == at_the_end && job.rules.is_empty() => {
            field.warn("does not stop a Job of a set early: it fails when all indexes have ended");
        }
        Some(_) => field.block("above 0 cannot be told from FailedIndexes, in a set"),
    }
    policies.push(at_the_end);
}

pub(super) fn success_rules(field: &Field, entries: &[ReplicatedJob]) -> Vec<SuccessRule> {
    let is_any = field.get("operator").one_of(&["All", "Any"]) == Some("Any");
    let named = targets(field, &names(entries));
    let is_target = |entry: &&ReplicatedJob| named.is_empty() || named.contains(entry.name);
    let jobs = entries.iter().filter(is_target).flat_map(|entry| &entry.jobs);
    let jobs: Vec<_> = jobs.filter(|job| job.pod.replicas > 0).collect();
    field.require(named.is_empty() || !jobs.is_empty(), "its targets have no pods");
    let each_decides = is_any || jobs.len() == 1;

    // A task cannot end early as a success unless the job ends with it.
    for entry in entries.iter().filter(|entry| entry.jobs.iter().any(|job| !job.rules.is_empty())) {
        if !is_target(&entry) || !each_decides || entry.is_awaited {
            entry.field.get("template").get("spec").block(
                "a Job with a `successPolicy`, or without `completions`, can be in a set only if \
                 its success alone completes the set",
            );
        }
    }
    let all_of = |jobs: &[&Batch]| SuccessRule {
        tasks: jobs.iter().map(|job| job.pod.task_name.clone()).collect(),
        ..SuccessRule::default()
    };
    let are_plain = jobs.iter().all(|job| job.rules.is_empty());
    if !is_any && (are_plain || !each_decides) {
        return if named.is_empty() { Vec::new() } else { vec![all_of(&jobs)] };
    }
    if are_plain && jobs.iter().all(|job| job.pod.replicas == 1) {
        return vec![SuccessRule { count: Some(1), ..all_of(&jobs) }];
    }
    let own =
        |job: &&Batch| if job.rules.is_empty() { vec![all_of(&[job])] } else { job.rules.clone() };
    jobs.iter().flat_map(own).collect()
}
