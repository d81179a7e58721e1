//! The status of Kubeflow's training jobs. Clients take the last condition for the job's state.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{conditions::Conditions, set_once};
use crate::{
    object::Object,
    progress::{Outcome, Progress, Stage, Tally},
};

pub fn status(
    object: &Object,
    roles: &str,
    progress: &Progress,
    last: &Value,
    now: Timestamp,
) -> Value {
    let roles = object.spec()[roles].as_object().into_iter().flatten();
    let roles: Vec<_> = roles.map(|(role, _)| (role, tally(progress, role))).collect();
    let chief =
        roles.iter().find(|(role, _)| ["Chief", "Master", "Launcher"].contains(&role.as_str()));
    let has_chief_run = chief.is_none_or(|(_, tally)| tally.have_run() > 0);

    let kind = object.kind.name;
    let reason = |what: &str| format!("{kind}{what}");
    let says = |what: &str| match progress.message.as_str() {
        "" => format!("{kind} {} {what}", object.name()),
        why => format!("{kind} {} {what}: {why}", object.name()),
    };
    let mut conditions = Conditions::new(last, "lastUpdateTime", now);
    let created = match progress.stage {
        Stage::Waiting => says("is created"),
        _ => format!("{kind} {} is created", object.name()),
    };
    conditions.set("Created", true, &reason("Created"), &created);
    if matches!(progress.stage, Stage::Waiting | Stage::Running | Stage::Restarting) {
        conditions.clear("Suspended", &reason("Resumed"), &says("is resumed"));
    }
    let has_run = conditions.holds("Running") || conditions.holds("Restarting");
    let mut enter = |name: &str, what: &str| {
        match name {
            "Running" => conditions.remove("Restarting"),
            "Restarting" => conditions.remove("Running"),
            _ => {
                conditions.remove("Restarting");
                conditions.clear("Running", &reason(name), &says(what));
            }
        }
        conditions.set(name, true, &reason(name), &says(what));
    };
    match progress.stage {
        Stage::Running if has_chief_run => enter("Running", "is running"),
        Stage::Restarting => enter("Restarting", "is restarting"),
        Stage::Waiting if has_run => enter("Restarting", "is restarting"),
        Stage::Suspended => enter("Suspended", "is suspended"),
        Stage::Ended(Outcome::Succeeded) => enter("Succeeded", "has succeeded"),
        Stage::Ended(_) => enter("Failed", "has failed"),
        _ => {}
    }

    let replicas = roles.iter().map(|(role, tally)| {
        let selector = format!(
            "training.kubeflow.org/job-name={},training.kubeflow.org/replica-type={}",
            object.name(),
            role.to_lowercase()
        );
        let counts = json!({
            "active": tally.running, "succeeded": tally.succeeded, "failed": tally.failed, "selector": selector,
        });
        (*role, counts)
    });
    json!({
        "conditions": conditions.list, "replicaStatuses": replicas.collect::<Value>(),
        "startTime": (progress.stage != Stage::Suspended).then(|| set_once(&last["startTime"], true, now)),
        "completionTime": set_once(&last["completionTime"], matches!(progress.stage, Stage::Ended(_)), now),
    })
}

/// A role of a PaddleJob may be two tasks.
fn tally(progress: &Progress, role: &str) -> Tally {
    let role = role.to_lowercase();
    Tally::sum(
        progress.tasks.iter().filter(|(task, _)| {
            matches!(task.as_str().strip_prefix(&role), Some("" | "-0" | "-rest"))
        }),
    )
}
