//! Asking for a pod's events when its status leaves open whether a container was cut short.

use std::time::Duration;

use ganger_engine::Exit;
use k8s_openapi::{
    api::core::v1::{Event, Pod},
    jiff::Timestamp,
};
use tokio::time::{sleep, timeout};

use crate::{
    context::Context,
    pod::{
        events,
        kills::{self, EndedContainer, Finding},
        status,
    },
};

const LIST_TIMEOUT: Duration = Duration::from_secs(30);
/// Events and the status travel apart, so the event of a kill gets this many seconds to catch up.
const EVENT_LAG: i64 = 2;
/// After an outage, a kubelet sends an event again only every so many seconds.
const EVENT_RESENT_EVERY: i64 = 10;

/// Checks each container's exit against the kubelet's events, at most once, and only where a kill
/// could hide behind it.
#[derive(Default)]
pub struct ExitCheck {
    /// The names of the containers whose end has been looked at.
    checked: Vec<String>,
    /// What the attempt comes to, in place of its containers' exits.
    pub overruling_exit: Option<Exit>,
}

impl ExitCheck {
    /// Looks at the containers that have ended since the last call. `asked_to_go` is when the pod is
    /// known to have been asked to go, in Unix seconds.
    pub async fn update(
        &mut self,
        cx: &Context,
        pod: &Pod,
        asked_to_go: Option<i64>,
        is_native: bool,
    ) {
        for (spec, container) in status::deciding_with_specs(pod) {
            let Some(end) = status::termination(container) else { continue };
            if self.overruling_exit.is_some() || self.checked.contains(&spec.name) {
                continue;
            }
            self.checked.push(spec.name.clone());
            let ended = EndedContainer { pod, spec, end };
            let needs_events = match asked_to_go {
                // An end before that time counts, but the node's clock may be behind.
                Some(asked_to_go) => ended.finished() < asked_to_go,
                None => ended.may_have_been_deleted() || ended.may_have_broken_a_rule(),
            };
            if needs_events && status::failure(pod) != Some(Exit::OutOfMemory) {
                let finding = match list_events(cx, pod).await {
                    Ok(events) => ended.find(&events, Timestamp::now().as_second()),
                    Err(cause) => {
                        Finding::Unknown(format!("its pod's events cannot be read: {cause}"))
                    }
                };
                let may_be_deleted = asked_to_go.is_none() && ended.may_have_been_deleted();
                self.overruling_exit = exit_after(finding, ended, may_be_deleted, is_native);
            }
        }
    }
}

/// The exit that overrules the container's own, or `None` if its own stands.
fn exit_after(
    finding: Finding,
    ended: EndedContainer,
    may_be_deleted: bool,
    is_native: bool,
) -> Option<Exit> {
    let code = ended.end.exit_code;
    match finding {
        Finding::EndedByItself => None,
        // A manifest's rules for retries go by the exit code after a failed probe too.
        Finding::Killed(Exit::Unhealthy(_)) if code != 0 && !is_native => None,
        Finding::Killed(exit) => Some(exit),
        Finding::Unknown(_) if may_be_deleted && matches!(code, 137 | 143) => {
            Some(Exit::Evicted(status::DELETED.into()))
        }
        Finding::Unknown(gap) => {
            let seems_clean = status::failure(ended.pod).is_none();
            let is_unsure = may_be_deleted || (seems_clean && ended.may_have_broken_a_rule());
            if !is_unsure {
                return None;
            }
            let cause = format!("it exited with {code}, but may have been cut short, and {gap}");
            Some(Exit::Lost(status::bounded(&cause)))
        }
    }
}

async fn list_events(cx: &Context, pod: &Pod) -> Result<Vec<Event>, String> {
    if let Some(update) = kills::last_status_update(pod) {
        let lag =
            EVENT_LAG + if update.delay > EVENT_RESENT_EVERY { EVENT_RESENT_EVERY } else { 0 };
        let left = (update.at + lag - Timestamp::now().as_second()).clamp(0, lag);
        sleep(Duration::from_secs(left.unsigned_abs())).await;
    }
    loop {
        match timeout(LIST_TIMEOUT, events::list(&cx.api, pod)).await {
            Ok(listed) => return listed.map_err(|error| error.message),
            Err(_) if cx.is_blind.get() => {}
            Err(_) => return Err("the API server did not answer".into()),
        }
    }
}
