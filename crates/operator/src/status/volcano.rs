//! A Volcano Job's status.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    Progress,
    object::{Object, items, stamp, time},
    progress::{Outcome, Stage},
};

pub fn status(object: &Object, progress: &Progress, last: &Value, now: Timestamp) -> Value {
    let (total, least) = (progress.total(), min_available(object.spec()));
    let phase = match progress.stage {
        Stage::Running if u64::from(total.have_run()) >= least => "Running",
        Stage::Running | Stage::Waiting => "Pending",
        Stage::Restarting => "Restarting",
        Stage::Suspending => "Aborting",
        Stage::Suspended => "Aborted",
        Stage::Finishing(Outcome::Succeeded) => "Completing",
        Stage::Finishing(_) => "Terminating",
        Stage::Ended(Outcome::Succeeded) => "Completed",
        Stage::Ended(Outcome::Failed) => "Failed",
        Stage::Ended(Outcome::Cancelled) => "Terminated",
    };
    let (mut since, mut conditions) =
        (last["state"]["lastTransitionTime"].clone(), items(&last["conditions"]).to_vec());
    if last["state"]["phase"] != phase {
        since = stamp(now);
        conditions.retain(|it| it["status"] != phase);
        conditions.push(json!({"status": phase, "lastTransitionTime": since}));
    }
    let tasks = progress.tasks.iter().filter(|(_, it)| it.starting + it.have_run() > 0);
    let tasks = tasks.map(|(name, it)| {
        let phases = json!({
            "Pending": it.starting, "Running": it.running, "Succeeded": it.succeeded, "Failed": it.failed,
        });
        (name.as_str(), json!({"phase": phases}))
    });
    let took = time(object.metadata("creationTimestamp")).zip(time(&since));
    let took = took.filter(|_| matches!(progress.stage, Stage::Ended(_)));
    json!({
        "state": {
            "phase": phase, "reason": progress.camel_reason(), "message": progress.message,
            "lastTransitionTime": since,
        },
        "conditions": conditions, "minAvailable": least,
        "pending": total.starting, "running": total.running,
        "succeeded": total.succeeded, "failed": total.failed,
        "taskStatusCount": tasks.collect::<Value>(),
        "retryCount": progress.restarts, "version": progress.restarts,
        "runningDuration": took.map(|(from, to)| format!("{}s", to.as_second() - from.as_second())),
    })
}

/// Upstream's webhook would have filled it in. It fits the status's 32 bits, whatever the spec says.
fn min_available(spec: &Value) -> u64 {
    let of_task = |it: &Value| it["minAvailable"].as_u64().or(it["replicas"].as_u64());
    let sum = || items(&spec["tasks"]).iter().filter_map(of_task).fold(0, u64::saturating_add);
    spec["minAvailable"].as_u64().filter(|it| *it > 0).unwrap_or_else(sum).min(i32::MAX as u64)
}
