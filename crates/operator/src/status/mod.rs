//! Each kind's status. Given the same progress and its own last result, each makes that again, so
//! that nothing is written unless something has happened.

mod batch;
mod conditions;
mod kubeflow;
#[cfg(test)]
mod tests;
pub mod volcano;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::{
    kind::{Family, Sort},
    object::{Object, items, stamp, text, time},
    progress::Progress,
};

/// The status that the object should have. `last` is the one that it has.
pub fn of(object: &Object, progress: &Progress, last: &Value, now: Timestamp) -> Value {
    let mut status = match object.family() {
        Some(Family::Kubeflow(roles)) => kubeflow::status(object, roles, progress, last, now),
        Some(Family::Batch) => batch::status(object, progress, last, now),
        _ => volcano::status(object, progress, last, now),
    };
    drop_empty_fields(&mut status);
    status
}

/// The steps that have to be written on the way from `last` to this progress.
pub fn steps_to(object: &Object, progress: Progress, last: &Value) -> Vec<Progress> {
    let mut steps = match object.family() {
        Some(Family::Volcano) => volcano::passed_through(object, &progress, last),
        _ => Vec::new(),
    };
    steps.push(progress);
    steps
}

/// Leaves out the fields that say nothing, as upstream does.
pub fn drop_empty_fields(status: &mut Value) {
    if let Some(fields) = status.as_object_mut() {
        for field in fields.values_mut() {
            drop_empty_fields(field);
        }
        fields.retain(|_, field| {
            !(field.is_null() || *field == 0 || *field == "" || *field == json!([]))
        });
    }
}

/// When the object became final, if its status says that it is.
pub fn finished_at(object: &Object) -> Option<Timestamp> {
    let status = object.status();
    let state = &object.status()["state"];
    let last = match object.kind.sort {
        Sort::Job(Family::Volcano) | Sort::Flow => {
            let phases = ["Completed", "Failed", "Terminated", "Succeed"];
            phases.contains(&text(&state["phase"])).then_some(state)
        }
        Sort::Job(_) => items(&status["conditions"]).iter().find(|condition| {
            condition["status"] == "True"
                && ["Succeeded", "Complete", "Failed"].contains(&text(&condition["type"]))
        }),
        _ => None,
    };
    last.map(|entry| time(&entry["lastTransitionTime"]).unwrap_or_default())
}

pub fn expires_at(object: &Object) -> Option<Timestamp> {
    let seconds = object.run_setting("ttlSecondsAfterFinished").as_i64().filter(|ttl| *ttl >= 0)?;
    finished_at(object)?.checked_add(SignedDuration::from_secs(seconds)).ok()
}

/// A time that is set once, when it is first due.
fn set_once(last: &Value, is_due: bool, now: Timestamp) -> Value {
    if last.is_null() && is_due { stamp(now) } else { last.clone() }
}
