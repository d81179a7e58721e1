//! A batch Job's status, within the rules that the API server holds other controllers to: counts
//! never fall, and an announced outcome never changes.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{conditions::Conditions, set_once};
use crate::{
    object::Object,
    progress::{Outcome, Progress, Stage},
};

/// Ganger's own condition, which holds the reason.
const WAITING: &str = "Waiting";

pub fn status(object: &Object, progress: &Progress, last: &Value, now: Timestamp) -> Value {
    let spec = object.spec();
    let total = progress.total();
    let message = &progress.message;
    let mut conditions = Conditions::new(last, "lastProbeTime", now);
    match progress.stage {
        Stage::Waiting => conditions.set(WAITING, true, &progress.camel_reason(), message),
        _ => conditions.remove(WAITING),
    }
    match progress.stage {
        Stage::Suspended => conditions.set("Suspended", true, "JobSuspended", "Job suspended"),
        Stage::Ended(outcome) => {
            let (names, reason) = match outcome {
                Outcome::Succeeded => (["SuccessCriteriaMet", "Complete"], success_reason(spec)),
                _ => (["FailureTarget", "Failed"], failure_reason(spec, progress)),
            };
            for name in names {
                conditions.set(name, true, &reason, message);
            }
        }
        _ => conditions.clear("Suspended", "JobResumed", "Job resumed"),
    }
    let at_least = |field: &str, count: u32| last[field].as_u64().unwrap_or(0).max(count.into());
    let has_succeeded = progress.stage == Stage::Ended(Outcome::Succeeded);
    let names_failures = !spec["backoffLimitPerIndex"].is_null();
    json!({
        "conditions": conditions.list, "active": total.active(), "ready": total.running,
        "succeeded": at_least("succeeded", total.succeeded),
        "failed": at_least("failed", total.failed.max(total.failed_attempts)),
        "startTime": set_once(&last["startTime"], progress.stage != Stage::Suspended, now),
        "completionTime": set_once(&last["completionTime"], has_succeeded, now),
        "completedIndexes": ranges(&progress.succeeded_indexes),
        "failedIndexes": names_failures.then(|| ranges(&progress.failed_indexes)),
    })
}

fn success_reason(spec: &Value) -> String {
    if spec["successPolicy"].is_null() { "CompletionsReached" } else { "SuccessPolicy" }.into()
}

/// A job that failed before its own limits were reached was failed by a rule.
fn failure_reason(spec: &Value, progress: &Progress) -> String {
    let total = progress.total();
    let (usual, is_spent) = if spec["backoffLimitPerIndex"].is_null() {
        let failures = Some(total.failed_attempts.into());
        ("BackoffLimitExceeded", failures > spec["backoffLimit"].as_u64())
    } else {
        ("FailedIndexes", spec["completions"] == total.succeeded + total.failed)
    };
    match progress.reason.as_str() {
        "timeout" => "DeadlineExceeded",
        "max_failures" => "MaxFailedIndexesExceeded",
        "cancelled" | "invalid" | "removed" => return progress.camel_reason(),
        _ if !is_spent && !spec["podFailurePolicy"].is_null() => "PodFailurePolicy",
        _ => usual,
    }
    .into()
}

/// Writes indexes as Kubernetes does: `1,3-5,7,8`.
pub(super) fn ranges(indexes: &[u32]) -> String {
    let range = |run: &[u32]| match run {
        [first, _, .., last] => format!("{first}-{last}"),
        _ => Vec::from_iter(run.iter().map(u32::to_string)).join(","),
    };
    Vec::from_iter(indexes.chunk_by(|a, b| a + 1 == *b).map(range)).join(",")
}
