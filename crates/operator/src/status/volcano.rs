//! A Volcano Job's status.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    object::{Object, items, stamp, time},
    progress::{Outcome, Progress, Stage},
};

pub fn status(object: &Object, progress: &Progress, last: &Value, now: Timestamp) -> Value {
    let total = progress.total();
    let least = min_available(object.spec());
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
    let mut since = last["state"]["lastTransitionTime"].clone();
    let mut conditions = items(&last["conditions"]).to_vec();
    if last["state"]["phase"] != phase {
        since = stamp(now);
        conditions.retain(|condition| condition["status"] != phase);
        conditions.push(json!({"status": phase, "lastTransitionTime": since}));
    }
    let tasks = progress.tasks.iter().filter(|(_, tally)| tally.starting + tally.have_run() > 0);
    let tasks = tasks.map(|(name, tally)| {
        let phases = json!({
            "Pending": tally.starting, "Running": tally.running, "Succeeded": tally.succeeded, "Failed": tally.failed,
        });
        (name.as_str(), json!({"phase": phases}))
    });
    let duration = match (time(object.metadata("creationTimestamp")), time(&since)) {
        (Some(from), Some(to)) if matches!(progress.stage, Stage::Ended(_)) => {
            Some(format!("{}s", to.as_second() - from.as_second()))
        }
        _ => None,
    };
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
        "runningDuration": duration,
    })
}

/// The job's `minAvailable`, which upstream's webhook would have filled in. It fits the status's 32
/// bits, whatever the spec says.
fn min_available(spec: &Value) -> u64 {
    let of_task = |task: &Value| task["minAvailable"].as_u64().or(task["replicas"].as_u64());
    let sum = || items(&spec["tasks"]).iter().filter_map(of_task).fold(0, u64::saturating_add);
    spec["minAvailable"]
        .as_u64()
        .filter(|count| *count > 0)
        .unwrap_or_else(sum)
        .min(i32::MAX as u64)
}
