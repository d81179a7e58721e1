//! A Job's `podFailurePolicy` and `successPolicy`.

use ganger_spec::{Action, ExitCodes, Indexes, Policy, SuccessRule, Trigger};

use super::{Batch, Failure, JobContext};
use crate::{pod::Pod, read::Field};

fn rules<'a>(policy: &Field<'a>) -> Vec<Field<'a>> {
    let list = policy.get("rules");
    let rules = list.items();
    list.require(rules.len() <= 20, "has more than 20 rules");
    rules
}

pub(super) fn failure_policies(field: &Field, batch: &Batch, context: &JobContext) -> Vec<Policy> {
    let applies = !field.is_present() || !batch.pod.restarts_in_place;
    field.require(applies, "needs `restartPolicy: Never`");
    let mut policies = Vec::new();
    let mut covers_eviction = false;
    for rule in rules(field) {
        let codes = rule.get("onExitCodes");
        let conditions = rule.get("onPodConditions");
        let has_one = codes.is_present() != conditions.says_something();
        rule.require(has_one, "needs exactly one of `onExitCodes` and `onPodConditions`");
        let field = rule.get("action");
        let action = field.required_one_of(&["FailJob", "FailIndex", "Ignore", "Count"]);
        let is_allowed = action != Some("FailIndex") || batch.limits_each_index;
        field.require(is_allowed, "FailIndex needs `backoffLimitPerIndex`");
        let policy = |on| match action {
            Some("FailJob") => (context.on_failure)(on, Failure::PodFailurePolicy),
            Some("FailIndex") => Policy::new(on, Action::Fail),
            Some("Ignore") => Policy { uncounted: true, ..Policy::new(on, Action::RestartReplica) },
            _ => Policy::new(on, Action::Retry),
        };

        let exit = codes.present().map(|codes| exit_codes(&codes, &batch.pod)).unwrap_or_default();
        if !exit.is_empty() {
            policies.push(Policy { exit, ..policy(Trigger::AttemptFailed) });
        }
        let disruptions = conditions.items().into_iter().filter(is_disruption).count();
        if disruptions > 0 && !covers_eviction {
            covers_eviction = true;
            // With no policy, an evicted attempt runs again at no cost.
            if action != Some("Ignore") {
                policies.push(policy(Trigger::Evicted));
            }
        }
    }
    policies
}

fn is_disruption(condition: &Field) -> bool {
    let status = condition.get("status").one_of(&["True", "False", "Unknown"]).unwrap_or("True");
    let matches =
        condition.get("type").required_text() == Some("DisruptionTarget") && status == "True";
    if !matches {
        condition.warn("never matches: the only condition known is a true DisruptionTarget");
    }
    matches
}

fn exit_codes(field: &Field, pod: &Pod) -> Vec<ExitCodes> {
    let container = field.get("containerName");
    if let Some(name) = container.text() {
        container.require(pod.has_container(name), "the pod has no such container");
        if pod.has_container(name) && !pod.fails_only_by(name) {
            container.block(
                "cannot be honoured, as a rule sees the code of whichever container fails first; \
                 leave it out to match any container",
            );
        }
    }
    let is_in = field.get("operator").required_one_of(&["In", "NotIn"]) != Some("NotIn");
    let list = field.get("values");
    let values: Vec<_> =
        list.items().iter().filter_map(|item| item.int(i32::MIN..=i32::MAX)).collect();
    list.require((1..=255).contains(&values.len()), "needs from 1 to 255 exit codes");
    list.require(values.is_sorted_by(|a, b| a < b), "must rise, with no code twice");
    list.require(!is_in || !values.contains(&0), "cannot hold 0 with the operator In");

    let matching: Vec<u8> =
        (1..=255).filter(|code| values.contains(&(*code).into()) == is_in).collect();
    let runs = matching.chunk_by(|code, next| next - code == 1);
    runs.filter_map(|run| ExitCodes::between(*run.first()?, *run.last()?)).collect()
}

pub(super) fn success_rules(field: &Field, batch: &Batch) -> Vec<SuccessRule> {
    field.require(!field.is_present() || batch.is_indexed, "needs `completionMode: Indexed`");
    let replicas = batch.pod.replicas;
    let rule = |rule: &Field| {
        let listed = rule.get("succeededIndexes");
        let counted = rule.get("succeededCount");
        let has_one = listed.says_something() || counted.is_present();
        rule.require(has_one, "needs `succeededIndexes` or `succeededCount`");
        let indexes = listed.text().and_then(|text| match text.parse::<Indexes>() {
            Ok(indexes) if indexes.last() < replicas => Some(indexes),
            Ok(_) => listed.refuse("every index must be less than `completions`"),
            Err(fault) => listed.refuse(fault.0),
        });
        let tasks = vec![batch.pod.task_name.clone()];
        SuccessRule { tasks, indexes, count: counted.int(1..=replicas), ..SuccessRule::default() }
    };
    rules(field).iter().map(rule).collect()
}
