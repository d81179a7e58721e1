//! What a pod's kubelet has said of it in events.

use k8s_openapi::{
    List,
    api::core::v1::{Event, Pod},
};
use kube::ResourceExt;

use crate::{
    api::{Call, Failure, collection},
    world::World,
};

/// The oldest come first.
pub async fn of(world: &World, pod: &Pod) -> Result<Vec<Event>, Failure> {
    let events = collection("v1", &pod.namespace().unwrap_or_default(), "events");
    let uid = pod.uid().unwrap_or_default();
    let path = format!("{events}?fieldSelector=involvedObject.uid%3D{uid},source%3Dkubelet");
    let mut events = world.api.insist::<List<Event>>(&Call::get(&path)).await?.items;
    events.sort_by_key(last_seen);
    Ok(events)
}

/// In Unix seconds.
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
