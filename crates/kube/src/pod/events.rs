//! What a pod's kubelet has said of it in events.

use k8s_openapi::{
    List,
    api::core::v1::{Event, Pod},
};
use kube::ResourceExt;

use super::status::bounded;
use crate::{
    api::{Api, ApiError, Call, collection_path},
    build::gang,
};

/// The kubelet's events about the pod, the oldest first.
pub async fn list(api: &Api, pod: &Pod) -> Result<Vec<Event>, ApiError> {
    let events = collection_path("v1", &pod.namespace().unwrap_or_default(), "events");
    let uid = pod.uid().unwrap_or_default();
    let path = format!("{events}?fieldSelector=involvedObject.uid%3D{uid},source%3Dkubelet");
    let mut events = api.send_with_retries::<List<Event>>(&Call::get(&path)).await?.items;
    events.sort_by_key(last_seen);
    Ok(events)
}

/// Why the pod is slow to start, from the latest warning about it. Its status does not tell of a
/// volume that cannot be mounted.
pub fn cause_of_delay(pod: &Pod, events: &[Event]) -> Option<String> {
    // The volume that waits for the gang is meant not to mount at first.
    let is_for_gang = |event| message(event).contains(&format!("\"{}\"", gang::VOLUME));
    let latest = events.iter().rfind(|event| is_warning(event) && !is_for_gang(event))?;
    let is_mount = reason(latest) == "FailedMount";
    let how = if is_mount { "waits for a volume" } else { "cannot start yet" };
    Some(bounded(&format!("its pod {} {how}: {}", pod.name_any(), message(latest))))
}

/// When the event last happened, in Unix seconds.
pub fn last_seen(event: &Event) -> Option<i64> {
    Some(event.last_timestamp.as_ref()?.0.as_second())
}

pub fn reason(event: &Event) -> &str {
    event.reason.as_deref().unwrap_or_default()
}

pub fn message(event: &Event) -> &str {
    event.message.as_deref().unwrap_or_default().trim_end_matches([' ', ':', '\n'])
}

pub fn is_warning(event: &Event) -> bool {
    event.type_.as_deref() == Some("Warning")
}

pub fn is_about(event: &Event, container: &str) -> bool {
    let path = event.involved_object.field_path.as_deref();
    path.is_some_and(|path| path.ends_with(&format!("{{{container}}}")))
}
