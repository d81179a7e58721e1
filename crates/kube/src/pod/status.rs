//! What a pod's status says. It does no IO.

use std::net::SocketAddr;

use ganger_engine::{Exit, Obstacle, ObstacleKind};
use ganger_spec::Span;
use k8s_openapi::api::core::v1::{
    Container, ContainerStateTerminated, ContainerStatus, Pod, PodCondition,
};

use crate::{
    build::transfer::{COLLECTOR, UNPACKER},
    metadata::GATE,
};

/// The longest cause that is kept, in bytes.
const LONGEST_CAUSE: usize = 600;
pub const DELETED: &str = "its pod was deleted";

/// Cuts a cause to the length that is kept.
pub fn bounded(text: &str) -> String {
    text[..text.floor_char_boundary(LONGEST_CAUSE)].to_owned()
}

pub fn could_not_start(cause: &str) -> Exit {
    Exit::CouldNotStart { code: 126, cause: bounded(cause) }
}

fn condition<'a>(pod: &'a Pod, kind: &str, status: &str) -> Option<&'a PodCondition> {
    let conditions = pod.status.as_ref()?.conditions.as_ref()?;
    conditions.iter().find(|condition| condition.type_ == kind && condition.status == status)
}

/// An iterator over a list that the API may leave out.
fn listed<T>(list: Option<&Vec<T>>) -> std::slice::Iter<'_, T> {
    list.map_or(&[][..], Vec::as_slice).iter()
}

fn after_init(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    listed(pod.status.as_ref().and_then(|status| status.container_statuses.as_ref()))
}

fn mains(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    after_init(pod).filter(|container| container.name != COLLECTOR)
}

pub fn have_mains_ended(pod: &Pod) -> bool {
    mains(pod).next().is_some() && mains(pod).all(|container| termination(container).is_some())
}

/// The collector exits with 0 only when it is told that the outputs are kept.
fn lost_outputs(pod: &Pod) -> Option<Exit> {
    let end = termination(after_init(pod).find(|container| container.name == COLLECTOR)?);
    let cause =
        end.and_then(|end| end.message.as_deref()).unwrap_or("their collection was cut short");
    end.is_none_or(|end| end.exit_code != 0).then(|| Exit::OutputsNotKept(bounded(cause)))
}

pub fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    let init = pod.status.as_ref().and_then(|status| status.init_container_statuses.as_ref());
    listed(init).chain(after_init(pod))
}

/// The containers whose exit decides, in the order of the spec: all but sidecars.
pub fn deciding_with_specs(pod: &Pod) -> impl Iterator<Item = (&Container, &ContainerStatus)> {
    let init = listed(pod.spec.as_ref().and_then(|spec| spec.init_containers.as_ref()));
    let ordinary = listed(pod.spec.as_ref().map(|spec| &spec.containers));
    let specs = init
        .filter(|spec| spec.restart_policy.is_none())
        .chain(ordinary.filter(|spec| spec.name != COLLECTOR));
    specs.filter_map(|spec| Some((spec, containers(pod).find(|status| status.name == spec.name)?)))
}

fn deciding(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    deciding_with_specs(pod).map(|(_, status)| status)
}

pub fn termination(container: &ContainerStatus) -> Option<&ContainerStateTerminated> {
    container.state.as_ref()?.terminated.as_ref()
}

/// Whether the container ever ran. A kubelet also gives an end to one that it never started.
pub fn has_begun(container: &ContainerStatus) -> bool {
    let mut ends = termination(container).into_iter().chain(last_termination(container));
    is_running(container) || ends.any(|end| end.container_id.is_some())
}

pub fn is_running(container: &ContainerStatus) -> bool {
    container.state.as_ref().is_some_and(|state| state.running.is_some())
}

/// How the container ended before it was due to be started again.
fn last_termination(container: &ContainerStatus) -> Option<&ContainerStateTerminated> {
    container.last_state.as_ref()?.terminated.as_ref()
}

fn restart_policy(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.restart_policy.as_deref()
}

/// Whether the kubelet starts the pod's containers again when they fail.
pub fn restarts_in_place(pod: &Pod) -> bool {
    matches!(restart_policy(pod), Some("OnFailure" | "Always"))
}

/// Whether the kubelet would go on, left to itself. The exits in such a pod are not its result.
pub fn would_restart(pod: &Pod) -> bool {
    match restart_policy(pod) {
        Some("Always") => true,
        Some("OnFailure") => !deciding(pod).all(has_exited_cleanly),
        _ => false,
    }
}

pub fn restart_count(pod: &Pod) -> u32 {
    containers(pod).map(|container| container.restart_count.unsigned_abs()).sum()
}

/// The exit that led to the pod's latest restart.
pub fn cause_of_restart(pod: &Pod) -> Exit {
    let ends = containers(pod).filter_map(last_termination);
    match ends.max_by_key(|end| end.finished_at.clone()) {
        Some(end) if end.reason.as_deref() == Some("OOMKilled") => Exit::OutOfMemory,
        Some(end) if end.exit_code != 0 => exit_of(end),
        _ => Exit::Unhealthy("its containers were restarted too often".into()),
    }
}

fn has_exited_cleanly(container: &ContainerStatus) -> bool {
    termination(container).is_some_and(|end| end.exit_code == 0)
}

/// Whether the pod goes no further without the engine: it is at its gate, or waits for its files to
/// be sent or fetched.
pub fn waits_for_engine(pod: &Pod) -> bool {
    let runs =
        |name| containers(pod).any(|container| container.name == name && is_running(container));
    is_gated(pod) || runs(UNPACKER) || (runs(COLLECTOR) && have_mains_ended(pod))
}

/// Whether the pod's own work has begun, and goes on by itself.
pub fn is_at_work(pod: &Pod) -> bool {
    !has_ended(pod) && !waits_for_engine(pod) && containers(pod).any(has_begun)
}

pub fn is_gated(pod: &Pod) -> bool {
    let gates = pod.spec.as_ref().and_then(|spec| spec.scheduling_gates.as_ref());
    listed(gates).any(|gate| gate.name == GATE)
}

/// A scheduling gate that somebody else has to lift.
pub fn other_gate(pod: &Pod) -> Option<&str> {
    let gates = pod.spec.as_ref().and_then(|spec| spec.scheduling_gates.as_ref());
    listed(gates).map(|gate| gate.name.as_str()).find(|name| *name != GATE)
}

pub fn is_ready(pod: &Pod) -> bool {
    condition(pod, "Ready", "True").is_some()
}

pub fn address(pod: &Pod, port: u16) -> Option<SocketAddr> {
    Some(SocketAddr::new(pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok()?, port))
}

/// Whether none of the pod's processes runs, or ever will.
pub fn has_ended(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    let is_unbound = pod.spec.as_ref().is_none_or(|spec| spec.node_name.is_none());
    matches!(phase, Some("Succeeded" | "Failed"))
        || (is_unbound && pod.metadata.deletion_timestamp.is_some())
}

/// When the pod's first container began, in Unix seconds.
pub fn started_at(pod: &Pod) -> Option<i64> {
    let began = |container: &ContainerStatus| {
        let running = container.state.as_ref()?.running.as_ref();
        let time = running.and_then(|running| running.started_at.as_ref());
        Some(time.or_else(|| termination(container)?.started_at.as_ref())?.0.as_second())
    };
    containers(pod).filter_map(began).filter(|at| *at > 0).min()
}

/// When the last of the containers that decide ended, in Unix seconds.
pub fn finished_at(pod: &Pod) -> Option<i64> {
    let ended = |container| Some(termination(container)?.finished_at.as_ref()?.0.as_second());
    deciding(pod).filter_map(ended).max()
}

/// Something that keeps a pod from running all of its containers.
#[derive(Debug, Clone)]
pub struct Holdup {
    pub obstacle: Obstacle,
    pub outlook: Outlook,
}

/// How likely a [`Holdup`] is to clear, which decides how long it is waited out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outlook {
    /// The cluster's scheduler has found no node for the pod.
    Unplaced,
    /// No retry by the kubelet can help, as with a malformed image name.
    Hopeless,
    /// Somebody may mend it, as with a missing Secret or a registry that is down.
    Fixable,
    /// Somebody means the pod to wait, for as long as they like.
    Gated,
    /// Nothing has failed.
    Slow,
}

pub fn holdup(pod: &Pod) -> Option<Holdup> {
    let found = |kind, message: String, outlook| {
        Some(Holdup { obstacle: Obstacle { kind, message: bounded(&message) }, outlook })
    };
    if let Some(gate) = other_gate(pod) {
        let message = format!("its pod waits for the scheduling gate {gate} to be lifted");
        return found(ObstacleKind::NotStarted, message, Outlook::Gated);
    }
    if let Some(unplaced) = condition(pod, "PodScheduled", "False")
        && unplaced.reason.as_deref() == Some("Unschedulable")
    {
        let detail = unplaced.message.as_deref().unwrap_or_default();
        let message = format!("Kubernetes did not place its pod: {detail}");
        let is_evicting =
            pod.status.as_ref().is_some_and(|status| status.nominated_node_name.is_some());
        // A claim that was made for this pod would be made anew for the next.
        let mut volumes = listed(pod.spec.as_ref().and_then(|spec| spec.volumes.as_ref()));
        let awaits_own_claim = detail.contains("unbound immediate")
            && volumes.any(|volume| volume.ephemeral.is_some());
        let outlook =
            if is_evicting || awaits_own_claim { Outlook::Slow } else { Outlook::Unplaced };
        return found(ObstacleKind::NotPlaced, message, outlook);
    }
    containers(pod).find_map(|container| {
        let waiting = container.state.as_ref()?.waiting.as_ref()?;
        let image = &container.image;
        let detail = waiting.message.as_deref().unwrap_or_default();
        let no_image = format!("the image {image} is not to be had: {detail}");
        match waiting.reason.as_deref()? {
            "ErrImageNeverPull" | "InvalidImageName" => {
                found(ObstacleKind::ImageUnavailable, no_image, Outlook::Hopeless)
            }
            "ErrImagePull" | "ImagePullBackOff" | "ImageInspectError" | "RegistryUnavailable" => {
                found(ObstacleKind::ImageUnavailable, no_image, Outlook::Fixable)
            }
            "CreateContainerConfigError" | "CreateContainerError" => {
                let message = format!("its container {} cannot be made: {detail}", container.name);
                found(ObstacleKind::NotStarted, message, Outlook::Fixable)
            }
            _ => None,
        }
    })
}

fn exit_of(end: &ContainerStateTerminated) -> Exit {
    let message = end.message.as_deref().unwrap_or_default();
    match end.reason.as_deref().unwrap_or_default() {
        "StartError" | "ContainerCannotRun" => could_not_start(message),
        "ContainerStatusUnknown" | "Unknown" => {
            Exit::Lost("its node lost track of its container".into())
        }
        _ => Exit::Code(u8::try_from(end.exit_code).unwrap_or(u8::MAX)),
    }
}

/// Whether the kernel killed any process for memory. A runtime gives that as the reason for a
/// container's end even if its main process lived on, and exited with 0.
fn ran_out_of_memory(pod: &Pod) -> bool {
    let own = containers(pod).filter(|container| container.name != COLLECTOR);
    // A sidecar is started again, and then has its end in its last state.
    let earlier = |container| last_termination(container).filter(|_| !restarts_in_place(pod));
    let mut ends = own.flat_map(|container| [termination(container), earlier(container)]).flatten();
    ends.any(|end| end.reason.as_deref() == Some("OOMKilled"))
}

/// A lack of memory, or else the first failure among the containers that decide.
pub fn failure(pod: &Pod) -> Option<Exit> {
    if ran_out_of_memory(pod) {
        return Some(Exit::OutOfMemory);
    }
    let ends = deciding(pod)
        .filter(|container| has_begun(container))
        .filter_map(termination)
        .filter(|end| end.exit_code != 0);
    ends.min_by_key(|end| end.finished_at.clone()).map(exit_of)
}

/// Whether one of its containers has failed, and another keeps the pod from ending.
pub fn outlives_a_failure(pod: &Pod) -> bool {
    let has_failed =
        |container: &ContainerStatus| termination(container).is_some_and(|end| end.exit_code != 0);
    let goes_on = !have_mains_ended(pod) && !restarts_in_place(pod);
    goes_on && (mains(pod).any(has_failed) || ran_out_of_memory(pod))
}

/// What the exits of the pod's containers come to, if they tell.
pub fn own_exit(pod: &Pod) -> Option<Exit> {
    let has_succeeded = mains(pod).next().is_some() && deciding(pod).all(has_exited_cleanly);
    match failure(pod) {
        None if has_succeeded => Some(lost_outputs(pod).unwrap_or(Exit::Code(0))),
        failure => failure,
    }
}

/// A kubelet says `Evicted` both of a node that is short and of a pod that is over its own limit.
pub fn exit_of_eviction(message: &str) -> Exit {
    let cause = bounded(message.trim_end());
    if message.contains("The node ") { Exit::Evicted(cause) } else { Exit::OverStorageLimit(cause) }
}

/// The exit of a pod that its kubelet ended for breaking a limit of the pod's own. Kubernetes
/// counts that as the pod's failure, and so marks no disruption.
pub fn broken_limit(pod: &Pod) -> Option<Exit> {
    if disruption_target(pod).is_some() {
        return None;
    }
    let status = pod.status.as_ref()?;
    match status.reason.as_deref()? {
        "DeadlineExceeded" => {
            let seconds = pod.spec.as_ref()?.active_deadline_seconds?;
            Some(Exit::PastDeadline(Span::secs(seconds.unsigned_abs())))
        }
        "Evicted" => {
            Some(exit_of_eviction(status.message.as_deref()?)).filter(|exit| !exit.is_loss())
        }
        _ => None,
    }
}

fn disruption_target(pod: &Pod) -> Option<&PodCondition> {
    condition(pod, "DisruptionTarget", "True")
}

/// The cluster itself put an end to a pod, as when it evicts one or shuts a node down.
#[derive(Debug, PartialEq, Eq)]
pub struct Disruption {
    pub cause: String,
    /// When the cluster asked the pod to go, in Unix seconds, if that is known.
    pub requested_at: Option<i64>,
}

pub fn disruption(pod: &Pod) -> Option<Disruption> {
    if broken_limit(pod).is_some() {
        return None;
    }
    let Some(target) = disruption_target(pod) else {
        let status = pod.status.as_ref()?;
        let reason = status.reason.as_deref()?;
        let cause = bounded(status.message.as_deref().unwrap_or(reason));
        return Some(Disruption { cause, requested_at: None });
    };
    let reason = target.reason.as_deref().unwrap_or_default();
    let requested_at = match reason {
        // A kubelet publishes its own condition only once the containers are gone.
        "TerminationByKubelet" => None,
        _ => target.last_transition_time.as_ref().map(|at| at.0.as_second()),
    };
    Some(Disruption { cause: bounded(target.message.as_deref().unwrap_or(reason)), requested_at })
}
