//! Asking for a pod's events when its status leaves open whether a container was cut short.

use std::time::Duration;

use ganger_engine::Exit;
use k8s_openapi::{
    api::core::v1::{Event, Pod},
    jiff::Timestamp,
};
use tokio::time::{sleep, timeout};

use super::{
    events,
    kills::{self, Ended, Finding},
    status,
};
use crate::world::World;

const PATIENCE: Duration = Duration::from_secs(30);
/// Events and the status travel apart, so the event of a kill gets this many seconds to catch up.
const EVENT_LAG: i64 = 2;
/// After an outage it is sent again only this often.
const EVENT_RESENT_EVERY: i64 = 10;

#[derive(Default)]
pub struct Doubts {
    /// The containers whose end has been looked at, by name.
    settled: Vec<String>,
    /// What the attempt comes to, in place of its containers' exits.
    pub exit: Option<Exit>,
}

impl Doubts {
    /// Looks at the containers that have ended since the last call. `asked` is when the pod is
    /// known to have been asked to go, in Unix seconds.
    pub async fn settle(&mut self, world: &World, pod: &Pod, asked: Option<i64>, is_native: bool) {
        for (spec, container) in status::deciding_with_specs(pod) {
            let Some(end) = status::termination(container) else { continue };
            if self.exit.is_some() || self.settled.contains(&spec.name) {
                continue;
            }
            self.settled.push(spec.name.clone());
            let ended = Ended { pod, spec, end };
            let needs_asking = match asked {
                // An end before that time counts, but the node's clock may be behind.
                Some(asked) => ended.finished() < asked,
                None => ended.may_have_been_deleted() || ended.may_have_broken_a_rule(),
            };
            if needs_asking && status::failure(pod) != Some(Exit::OutOfMemory) {
                let finding = match list_events(world, pod).await {
                    Ok(all) => ended.find(&all, Timestamp::now().as_second()),
                    Err(cause) => {
                        Finding::Unknown(format!("its pod's events cannot be read: {cause}"))
                    }
                };
                let may_be_deleted = asked.is_none() && ended.may_have_been_deleted();
                self.exit = exit_after(finding, ended, may_be_deleted, is_native);
            }
        }
    }
}

/// `None` if the container's own exit stands.
fn exit_after(
    finding: Finding,
    ended: Ended,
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
            let is_open = may_be_deleted || (seems_clean && ended.may_have_broken_a_rule());
            let cause = format!("it exited with {code}, but may have been cut short, and {gap}");
            is_open.then(|| Exit::Lost(status::bounded(&cause)))
        }
    }
}

async fn list_events(world: &World, pod: &Pod) -> Result<Vec<Event>, String> {
    if let Some((reported, delay)) = kills::last_report(pod) {
        let lag = EVENT_LAG + if delay > EVENT_RESENT_EVERY { EVENT_RESENT_EVERY } else { 0 };
        let left = (reported + lag - Timestamp::now().as_second()).clamp(0, lag);
        sleep(Duration::from_secs(left.unsigned_abs())).await;
    }
    loop {
        match timeout(PATIENCE, events::of(world, pod)).await {
            Ok(listed) => return listed.map_err(|failure| failure.message),
            Err(_) if world.is_blind() => {}
            Err(_) => return Err("the API server did not answer".into()),
        }
    }
}
