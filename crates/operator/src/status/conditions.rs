//! The `conditions` of a status.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::object::{items, stamp};

/// Kubernetes' usual list of conditions, with the latest to have changed at its end. Setting one to
/// what it is already changes no time stamp.
pub struct Conditions {
    pub list: Vec<Value>,
    /// What the kind calls the time of a condition's last update.
    updated: &'static str,
    now: Value,
}

impl Conditions {
    pub fn new(last: &Value, updated: &'static str, now: Timestamp) -> Self {
        let list =
            items(&last["conditions"]).iter().filter(|known| known.is_object()).cloned().collect();
        Self { list, updated, now: stamp(now) }
    }

    pub fn holds(&self, name: &str) -> bool {
        self.list.iter().any(|known| known["type"] == name && known["status"] == "True")
    }

    pub fn set(&mut self, name: &str, holds: bool, reason: &str, message: &str) {
        let status = if holds { "True" } else { "False" };
        match self.list.iter_mut().find(|known| known["type"] == name && known["status"] == status)
        {
            Some(known) if known["reason"] == reason && known["message"] == message => {}
            Some(known) => {
                known["reason"] = reason.into();
                known["message"] = message.into();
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

    /// Turns the condition false if it holds.
    pub fn clear(&mut self, name: &str, reason: &str, message: &str) {
        if self.holds(name) {
            self.set(name, false, reason, message);
        }
    }

    pub fn remove(&mut self, name: &str) {
        self.list.retain(|known| known["type"] != name);
    }
}
