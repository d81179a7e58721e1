//! A Volcano Job's status.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    object::{COMPLETED, Object, items, stamp, text, time},
    progress::{Outcome, Progress, Stage, Tally},
};

pub fn status(object: &Object, progress: &Progress, last: &Value, now: Timestamp) -> Value {
    let total = progress.total();
    let least = min_available(object.spec());
    let phase = phase(object, progress, last);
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
        "succeeded": total.succeeded, "failed": total.failed, "terminating": total.stopping,
        "taskStatusCount": tasks.collect::<Value>(),
        "retryCount": retry_count(progress, last), "version": progress.restarts.all,
        "runningDuration": duration, "controlledResources": plugins(object.spec()),
    })
}

fn phase<'a>(object: &Object, progress: &Progress, last: &'a Value) -> &'a str {
    let total = progress.total();
    match progress.stage {
        Stage::Running if has_run(object, progress) => "Running",
        Stage::Running | Stage::Waiting => "Pending",
        Stage::Restarting => "Restarting",
        Stage::Suspending => "Aborting",
        Stage::Suspended => "Aborted",
        Stage::Finishing(Outcome::Cancelled) => "Terminating",
        Stage::Finishing(Outcome::Succeeded) if total.active() > 0 || is_cut_short(object) => {
            "Completing"
        }
        // Upstream has no phase for these.
        Stage::Finishing(_) => last["state"]["phase"].as_str().unwrap_or("Pending"),
        Stage::Ended(Outcome::Succeeded) => "Completed",
        Stage::Ended(Outcome::Failed) => "Failed",
        Stage::Ended(Outcome::Cancelled) => "Terminated",
    }
}

fn has_run(object: &Object, progress: &Progress) -> bool {
    u64::from(progress.total().have_run()) >= min_available(object.spec())
}

/// Whether it is the action `CompleteJob` that makes the job succeed.
fn is_cut_short(object: &Object) -> bool {
    let holders = items(&object.spec()["tasks"]).iter().chain([object.spec()]);
    let mut policies = holders.flat_map(|holder| items(&holder["policies"]));
    object.annotation(COMPLETED) == object.uid()
        || policies.any(|policy| policy["action"] == "CompleteJob")
}

/// The action that upstream would name in an event, on going from one status to the other.
pub fn action_between(object: &Object, last: &Value, next: &Value) -> Option<&'static str> {
    match text(&next["state"]["phase"]) {
        phase if last["state"]["phase"] == phase => None,
        "Aborting" => Some("AbortJob"),
        "Terminating" => Some("TerminateJob"),
        "Completing" if is_cut_short(object) => Some("CompleteJob"),
        "Restarting" if is_aborted(last) => Some("ResumeJob"),
        _ => None,
    }
}

fn retries_in(status: &Value) -> u32 {
    status["retryCount"].as_u64().and_then(|count| count.try_into().ok()).unwrap_or(0)
}

pub fn is_aborted(status: &Value) -> bool {
    matches!(text(&status["state"]["phase"]), "Aborting" | "Aborted")
}

/// It never falls, and a resume shows in it only once the job has resumed.
fn retry_count(progress: &Progress, last: &Value) -> u32 {
    match progress.stage {
        Stage::Suspending | Stage::Suspended if is_aborted(last) => retries_in(last),
        _ => progress.restarts.counted.max(retries_in(last)),
    }
}

fn plugins(spec: &Value) -> Option<Value> {
    let names = spec["plugins"].as_object().filter(|plugins| !plugins.is_empty())?.keys();
    Some(names.map(|name| (format!("plugin-{name}"), name.as_str())).collect())
}

/// What the job has been through since its last status, in between two looks.
///
/// A restart or a stop can be over in a moment. Upstream's controller takes each step by writing
/// its phase, so those who watch a job count on seeing every one.
pub fn passed_through(object: &Object, progress: &Progress, last: &Value) -> Vec<Progress> {
    let was = text(&last["state"]["phase"]);
    let is = phase(object, progress, last);
    let mut passed = Vec::new();
    // It failed before it became a job.
    if was.is_empty() && progress.tasks.is_empty() {
        return passed;
    }
    let waiting = |counted| {
        let mut waiting = Progress::bare(Stage::Waiting, "starting", "its pods are starting");
        waiting.restarts = progress.restarts;
        waiting.restarts.counted = counted;
        waiting
    };
    let has_restarted = retry_count(progress, last) > retries_in(last);
    let is_restarting = has_restarted || was == "Restarting";
    let outcome = match progress.stage {
        Stage::Finishing(outcome) | Stage::Ended(outcome) => Some(outcome),
        _ => None,
    };
    let is_over = outcome.is_some();
    let has_succeeded = outcome == Some(Outcome::Succeeded);

    if was.is_empty() && (is != "Pending" || is_over || has_restarted) {
        passed.push(waiting(0));
    }
    if has_restarted && was != "Restarting" {
        passed.push(stopping(progress, Stage::Restarting, last));
    }
    if is_restarting && (has_succeeded || (is == "Running" && !is_over)) {
        passed.push(waiting(progress.restarts.counted));
    }
    let was_pending = if is_restarting { has_succeeded } else { matches!(was, "" | "Pending") };
    if is_over && was_pending && has_run(object, progress) {
        passed.push(running(progress));
    }
    let stop = match is {
        "Aborting" | "Aborted" if !is_aborted(last) => Stage::Suspending,
        "Terminating" | "Terminated" if !matches!(was, "Terminating" | "Terminated") => {
            Stage::Finishing(Outcome::Cancelled)
        }
        _ if has_succeeded
            && !matches!(was, "Completing" | "Completed")
            && is_cut_short(object) =>
        {
            Stage::Finishing(Outcome::Succeeded)
        }
        _ => return passed,
    };
    passed.push(stopping(progress, stop, last));
    passed
}

/// The job as it was while the pods ran that have ended since.
fn running(progress: &Progress) -> Progress {
    let mut earlier = Progress::bare(Stage::Running, "", "");
    earlier.restarts = progress.restarts;
    for (name, tally) in &progress.tasks {
        earlier.tasks.push((name.clone(), Tally { running: tally.have_run(), ..Tally::default() }));
    }
    earlier
}

/// The job as it was on entering a stage that stops pods. If it had any, one at least was going.
fn stopping(progress: &Progress, stage: Stage, last: &Value) -> Progress {
    let mut earlier = Progress { stage, ..progress.clone() };
    if stage == Stage::Restarting && progress.stage != stage {
        earlier.reason = "restarting".into();
        earlier.message = "its pods are being stopped, to start again".into();
    }
    let had_pods = ["pending", "running", "terminating"].iter().any(|count| !last[count].is_null());
    if had_pods
        && progress.total().stopping == 0
        && let Some((_, tally)) = earlier.tasks.first_mut()
    {
        tally.stopping = 1;
    }
    earlier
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
