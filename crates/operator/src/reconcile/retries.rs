//! A Volcano Job's `retryCount`, which its `maxRetry` limits.
//!
//! Ganger's job counts what its own policies restart. Volcano also counts each Command that resumes
//! or restarts it. Those, and what earlier jobs of the object had counted, are in an annotation.

use serde_json::{Value, json};

use crate::{
    kind::Family,
    object::Object,
    progress::{Outcome, Progress, Stage},
};

/// `UID/COUNT`. The uid keeps it from holding for a copy of the object.
const CARRIED: &str = "ganger.dev/retries";
const DEFAULT_LIMIT: u64 = 3;
pub const SPENT: &str = "its restarts and resumes have reached `maxRetry`";

/// The retries that the object's present job does not know of.
pub fn carried(object: &Object) -> u32 {
    let count = object.annotation(CARRIED).strip_prefix(&format!("{}/", object.uid()));
    count.and_then(|count| count.parse().ok()).unwrap_or(0)
}

/// The annotations that set [`carried`].
pub fn carry(object: &Object, count: u32) -> Value {
    match count {
        0 => json!({}),
        _ => json!({CARRIED: format!("{}/{count}", object.uid())}),
    }
}

pub fn are_spent(object: &Object, count: u32) -> bool {
    let limit = object.spec()["maxRetry"].as_u64().filter(|limit| *limit > 0);
    object.family() == Some(Family::Volcano) && u64::from(count) >= limit.unwrap_or(DEFAULT_LIMIT)
}

/// Shows as failed a job that is cancelled because its retries are spent, unless it had a verdict.
pub fn fail(progress: &mut Progress) {
    progress.stage = match progress.stage {
        Stage::Ended(Outcome::Cancelled) => Stage::Ended(Outcome::Failed),
        Stage::Ended(_) | Stage::Finishing(Outcome::Succeeded | Outcome::Failed) => return,
        _ => Stage::Finishing(Outcome::Failed),
    };
    progress.reason = "max_restarts".into();
    progress.message = SPENT.into();
}
