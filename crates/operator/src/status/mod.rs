//! Each kind's status. Given the same progress and its own last result, each makes that again, so
//! that nothing is written unless something has happened.

mod batch;
mod kubeflow;
#[cfg(test)]
mod tests;
mod volcano;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::{
    Progress,
    kind::{Family, Sort},
    object::{Object, items, stamp, text, time},
};

pub fn of(object: &Object, progress: &Progress, last: &Value, now: Timestamp) -> Value {
    let mut status = match object.family() {
        Some(Family::Kubeflow(roles)) => kubeflow::status(object, roles, progress, last, now),
        Some(Family::Batch) => batch::status(object, progress, last, now),
        _ => volcano::status(object, progress, last, now),
    };
    tidy(&mut status);
    status
}

/// Leaves out the fields that say nothing, as upstream does.
pub fn tidy(status: &mut Value) {
    if let Some(fields) = status.as_object_mut() {
        fields.values_mut().for_each(tidy);
        fields.retain(|_, it| !(it.is_null() || *it == 0 || *it == "" || *it == json!([])));
    }
}

/// When it became final, if its status says that it is.
pub fn finished_at(object: &Object) -> Option<Timestamp> {
    let (status, state) = (object.status(), &object.status()["state"]);
    let last = match object.kind.sort {
        Sort::Job(Family::Volcano) | Sort::Flow => {
            let phases = ["Completed", "Failed", "Terminated", "Succeed"];
            Some(state).filter(|_| phases.contains(&text(&state["phase"])))
        }
        Sort::Job(_) => items(&status["conditions"]).iter().find(|it| {
            it["status"] == "True"
                && ["Succeeded", "Complete", "Failed"].contains(&text(&it["type"]))
        }),
        _ => None,
    };
    last.map(|it| time(&it["lastTransitionTime"]).unwrap_or_default())
}

pub fn expires_at(object: &Object) -> Option<Timestamp> {
    let seconds = object.run_setting("ttlSecondsAfterFinished").as_i64().filter(|it| *it >= 0)?;
    finished_at(object)?.checked_add(SignedDuration::from_secs(seconds)).ok()
}

/// Kubernetes' usual list, with the latest to have changed at its end.
struct Conditions {
    list: Vec<Value>,
    /// What the kind calls the time of a condition's last update.
    updated: &'static str,
    now: Value,
}

impl Conditions {
    fn new(last: &Value, updated: &'static str, now: Timestamp) -> Self {
        let list = items(&last["conditions"]).iter().filter(|it| it.is_object()).cloned().collect();
        Self { list, updated, now: stamp(now) }
    }

    fn holds(&self, name: &str) -> bool {
        self.list.iter().any(|it| it["type"] == name && it["status"] == "True")
    }

    fn set(&mut self, name: &str, holds: bool, reason: &str, message: &str) {
        let status = if holds { "True" } else { "False" };
        match self.list.iter_mut().find(|it| it["type"] == name && it["status"] == status) {
            Some(known) if known["reason"] == reason && known["message"] == message => {}
            Some(known) => {
                (known["reason"], known["message"]) = (reason.into(), message.into());
                known[self.updated] = self.now.clone();
            }
            None => {
                self.remove(name);
                self.list.push(json!({
                    "type": name, "status": status, "reason": reason, "message": message,
                    self.updated: self.now, "lastTransitionTime": self.now,
                }));
            }
        }
    }

    /// Turns it false if it holds.
    fn lift(&mut self, name: &str, reason: &str, message: &str) {
        if self.holds(name) {
            self.set(name, false, reason, message);
        }
    }

    fn remove(&mut self, name: &str) {
        self.list.retain(|it| it["type"] != name);
    }
}

/// A time that is set once, when it is first due.
fn once(last: &Value, is_due: bool, now: Timestamp) -> Value {
    if last.is_null() && is_due { stamp(now) } else { last.clone() }
}
