//! Events, which tell people what has happened to an object.

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use serde_json::{Value, json};

use super::{Api, Call, collection_path};
use crate::json::text;

/// The API server takes no longer message in an event.
const EVENT_BYTES: usize = 1024;

/// The `type` of an event, as Kubernetes spells it.
#[derive(Debug, Clone, Copy)]
pub enum EventType {
    Normal,
    Warning,
}

impl Api {
    /// Records an event about the object that `subject` refers to. One that cannot be written is
    /// dropped, because nothing depends on it.
    pub async fn record_event(
        &self,
        subject: &Value,
        event_type: EventType,
        reason: &str,
        message: &str,
    ) {
        let now = Time(Timestamp::now());
        let event = json!({
            "metadata": {"generateName": format!("{}-", text(&subject["name"]))},
            "involvedObject": subject, "type": format!("{event_type:?}"), "reason": reason,
            "message": message[..message.floor_char_boundary(EVENT_BYTES)],
            "source": {"component": "ganger"}, "reportingComponent": "ganger.dev/operator",
            "firstTimestamp": now, "lastTimestamp": now, "count": 1,
        });
        let events = collection_path("v1", text(&subject["namespace"]), "events");
        let _ = self.send::<Value>(&Call::create(&events, &event)).await;
    }
}
