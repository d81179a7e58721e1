//! A Volcano Job's status.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    minimums,
    object::{COMPLETED, Object, items, stamp, text, time},
    progress::{Outcome, Progress, Restarts, Stage, Tally},
};

pub fn status(object: &Object, progress: &Progress, last: &Value, now: Timestamp) -> Value {
    let total = progress.total();
    let least = min_available(object, progress, last);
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
        Stage::Running if has_run(object, progress, last) => "Running",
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

fn has_run(object: &Object, progress: &Progress, last: &Value) -> bool {
    u64::from(progress.total().have_run()) >= min_available(object, progress, last)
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
    // It failed before it became a job.
    if last["state"].is_null() && progress.tasks.is_empty() {
        return Vec::new();
    }
    let mut passed = passed_in_starting(object, progress, last);
    passed.extend(stop_passed(object, progress, last).map(|stage| stopping(progress, stage, last)));
    passed
}

/// The steps of the job's first start, or of a restart, that no status has shown.
fn passed_in_starting(object: &Object, progress: &Progress, last: &Value) -> Vec<Progress> {
    let was = text(&last["state"]["phase"]);
    let has_restarted = retry_count(progress, last) > retries_in(last);
    let has_run = has_run(object, progress, last);
    let is_running = progress.stage == Stage::Running && has_run;
    let is_pending = matches!(progress.stage, Stage::Waiting | Stage::Running) && !is_running;

    let mut passed = Vec::new();
    if was.is_empty() && (has_restarted || !is_pending) {
        passed.push(waiting(progress, 0));
    }
    if has_restarted && was != "Restarting" {
        passed.push(stopping(progress, Stage::Restarting, last));
    }
    let has_ended_unseen = if has_restarted || was == "Restarting" {
        // A job that fails at a restart has not started again.
        let has_succeeded = progress.outcome() == Some(Outcome::Succeeded);
        if is_running || has_succeeded {
            passed.push(waiting(progress, progress.restarts.counted));
        }
        has_succeeded
    } else {
        progress.outcome().is_some() && matches!(was, "" | "Pending")
    };
    if has_ended_unseen && has_run {
        passed.push(running(progress));
    }
    passed
}

/// The stage of stopping its pods that the job has entered since its last status.
fn stop_passed(object: &Object, progress: &Progress, last: &Value) -> Option<Stage> {
    let (stage, phases) = match (progress.stage, progress.outcome()) {
        (Stage::Suspending | Stage::Suspended, _) => (Stage::Suspending, ["Aborting", "Aborted"]),
        (_, Some(outcome @ Outcome::Cancelled)) => {
            (Stage::Finishing(outcome), ["Terminating", "Terminated"])
        }
        (_, Some(outcome @ Outcome::Succeeded)) if is_cut_short(object) => {
            (Stage::Finishing(outcome), ["Completing", "Completed"])
        }
        _ => return None,
    };
    (!phases.contains(&text(&last["state"]["phase"]))).then_some(stage)
}

/// The job as it was before its pods started, with so many retries.
fn waiting(progress: &Progress, retries: u32) -> Progress {
    let mut earlier = Progress::bare(Stage::Waiting, "starting", "its pods are starting");
    earlier.restarts = Restarts { counted: retries, ..progress.restarts };
    earlier.is_behind_object = progress.is_behind_object;
    earlier
}

/// The job as it was while the pods ran that have ended since.
fn running(progress: &Progress) -> Progress {
    let mut earlier = Progress::bare(Stage::Running, "", "");
    earlier.restarts = progress.restarts;
    earlier.is_behind_object = progress.is_behind_object;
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
fn min_available(object: &Object, progress: &Progress, last: &Value) -> u64 {
    if progress.is_behind_object && !last.is_null() {
        return last["minAvailable"].as_u64().unwrap_or(0);
    }
    let spec = object.spec();
    let own = (0..items(&spec["tasks"]).len()).filter_map(|at| minimums::of_task(object, at));
    let stated = spec["minAvailable"].as_u64().filter(|count| *count > 0);
    stated.unwrap_or_else(|| own.fold(0, u64::saturating_add)).min(i32::MAX as u64)
}
