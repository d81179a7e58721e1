//! What a pod's status says. It does no IO.

use std::net::SocketAddr;

use ganger_engine::{Ending, Exit, Obstacle, ObstacleKind, Time};
use ganger_spec::Span;
use k8s_openapi::api::core::v1::{
    Container, ContainerStateTerminated, ContainerStatus, Pod, PodCondition,
};

use crate::{build::cargo::COLLECTOR, marks::GATE};

/// The longest cause that is kept, in bytes.
const LONGEST_CAUSE: usize = 600;
pub const DELETED: &str = "its pod was deleted";

pub fn bounded(text: &str) -> String {
    text[..text.floor_char_boundary(LONGEST_CAUSE)].to_owned()
}

pub fn could_not_start(cause: &str) -> Exit {
    Exit::CouldNotStart { code: 126, cause: bounded(cause) }
}

/// For an attempt that left no trace.
pub fn bare_ending(now: Time, exit: Exit) -> Ending {
    Ending::bare(now, now, exit)
}

fn condition<'a>(pod: &'a Pod, kind: &str, status: &str) -> Option<&'a PodCondition> {
    let mut conditions = pod.status.iter().flat_map(|status| &status.conditions).flatten();
    conditions.find(|it| it.type_ == kind && it.status == status)
}

fn after_init(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status.iter().flat_map(|status| &status.container_statuses).flatten()
}

fn mains(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    after_init(pod).filter(|it| it.name != COLLECTOR)
}

pub fn have_mains_ended(pod: &Pod) -> bool {
    mains(pod).next().is_some() && mains(pod).all(|it| termination(it).is_some())
}

/// The collector exits with 0 only when it is told that the outputs are kept.
fn lost_outputs(pod: &Pod) -> Option<Exit> {
    let end = termination(after_init(pod).find(|it| it.name == COLLECTOR)?);
    let cause =
        end.and_then(|end| end.message.as_deref()).unwrap_or("their collection was cut short");
    end.is_none_or(|end| end.exit_code != 0).then(|| Exit::OutputsNotKept(bounded(cause)))
}

pub fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status
        .iter()
        .flat_map(|status| &status.init_container_statuses)
        .flatten()
        .chain(after_init(pod))
}

/// The containers whose exit decides, in the order of the spec: all but sidecars.
pub fn deciding_with_specs(pod: &Pod) -> impl Iterator<Item = (&Container, &ContainerStatus)> {
    let specs = pod.spec.iter().flat_map(|spec| {
        let steps = spec.init_containers.iter().flatten().filter(|it| it.restart_policy.is_none());
        steps.chain(spec.containers.iter().filter(|it| it.name != COLLECTOR))
    });
    specs.filter_map(|spec| Some((spec, containers(pod).find(|status| status.name == spec.name)?)))
}

fn deciding(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    deciding_with_specs(pod).map(|(_, status)| status)
}

pub fn termination(container: &ContainerStatus) -> Option<&ContainerStateTerminated> {
    container.state.as_ref()?.terminated.as_ref()
}

/// A kubelet also gives an end to a container that it never started.
pub fn has_begun(container: &ContainerStatus) -> bool {
    let is_running = container.state.as_ref().is_some_and(|state| state.running.is_some());
    is_running || termination(container).is_some_and(|end| end.container_id.is_some())
}

pub fn is_gated(pod: &Pod) -> bool {
    pod.spec.iter().flat_map(|spec| &spec.scheduling_gates).flatten().any(|gate| gate.name == GATE)
}

pub fn is_ready(pod: &Pod) -> bool {
    condition(pod, "Ready", "True").is_some()
}

pub fn address(pod: &Pod, port: u16) -> Option<SocketAddr> {
    Some(SocketAddr::new(pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok()?, port))
}

/// Whether none of its processes runs, or ever will.
pub fn has_ended(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    let is_unbound = pod.spec.as_ref().is_none_or(|spec| spec.node_name.is_none());
    matches!(phase, Some("Succeeded" | "Failed"))
        || (is_unbound && pod.metadata.deletion_timestamp.is_some())
}

/// When its first container began, and when the last that decides ended: in Unix seconds.
pub fn times(pod: &Pod) -> (Option<i64>, Option<i64>) {
    let began = |container: &ContainerStatus| {
        let running =
            container.state.as_ref()?.running.as_ref().and_then(|it| it.started_at.as_ref());
        Some(running.or_else(|| termination(container)?.started_at.as_ref())?.0.as_second())
    };
    let ended = |container| Some(termination(container)?.finished_at.as_ref()?.0.as_second());
    (
        containers(pod).filter_map(began).filter(|at| *at > 0).min(),
        deciding(pod).filter_map(ended).max(),
    )
}

/// How long a pod may be in trouble.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outlook {
    /// It is not this node's turn to have it.
    Unplaced,
    Hopeless,
    /// Somebody may mend it.
    Doubtful,
    Slow,
}

/// What keeps a pod from running all of its containers.
pub fn trouble(pod: &Pod) -> Option<(Obstacle, Outlook)> {
    let found = |kind, message: String, outlook| {
        Some((Obstacle { kind, message: bounded(&message) }, outlook))
    };
    let unplaced = condition(pod, "PodScheduled", "False");
    if let Some(unplaced) = unplaced.filter(|it| it.reason.as_deref() == Some("Unschedulable")) {
        let message = format!(
            "Kubernetes did not place its pod: {}",
            unplaced.message.as_deref().unwrap_or_default()
        );
        let evicts_for_it = pod.status.as_ref().is_some_and(|it| it.nominated_node_name.is_some());
        return found(
            ObstacleKind::NotPlaced,
            message,
            if evicts_for_it { Outlook::Slow } else { Outlook::Unplaced },
        );
    }
    containers(pod).find_map(|container| {
        let waiting = container.state.as_ref()?.waiting.as_ref()?;
        let (image, detail) = (&container.image, waiting.message.as_deref().unwrap_or_default());
        let no_image = format!("the image {image} is not to be had: {detail}");
        match waiting.reason.as_deref()? {
            "ErrImageNeverPull" | "InvalidImageName" => {
                found(ObstacleKind::ImageUnavailable, no_image, Outlook::Hopeless)
            }
            "ErrImagePull" | "ImagePullBackOff" | "ImageInspectError" | "RegistryUnavailable" => {
                found(ObstacleKind::ImageUnavailable, no_image, Outlook::Doubtful)
            }
            "CreateContainerConfigError" | "CreateContainerError" => {
                let message = format!("its container {} cannot be made: {detail}", container.name);
                found(ObstacleKind::NotStarted, message, Outlook::Doubtful)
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
    let own = containers(pod).filter(|it| it.name != COLLECTOR);
    // A sidecar is started again, and then has its end in its last state.
    let states = own.flat_map(|it| it.state.iter().chain(&it.last_state));
    let mut ends = states.filter_map(|state| state.terminated.as_ref());
    ends.any(|end| end.reason.as_deref() == Some("OOMKilled"))
}

/// A lack of memory, or else the first failure among the containers that decide.
pub fn failure(pod: &Pod) -> Option<Exit> {
    if ran_out_of_memory(pod) {
        return Some(Exit::OutOfMemory);
    }
    let ends = deciding(pod)
        .filter(|it| has_begun(it))
        .filter_map(termination)
        .filter(|end| end.exit_code != 0);
    ends.min_by_key(|end| end.finished_at.clone()).map(exit_of)
}

/// Whether one of its containers has failed, and another keeps the pod from ending.
pub fn outlives_a_failure(pod: &Pod) -> bool {
    let has_failed = |it: &ContainerStatus| termination(it).is_some_and(|end| end.exit_code != 0);
    (mains(pod).any(has_failed) || ran_out_of_memory(pod)) && !have_mains_ended(pod)
}

/// What its containers' exits come to, if they tell.
pub fn own_exit(pod: &Pod) -> Option<Exit> {
    let is_clean = |it: &ContainerStatus| termination(it).is_some_and(|end| end.exit_code == 0);
    let has_succeeded = mains(pod).next().is_some() && deciding(pod).all(is_clean);
    failure(pod).or(has_succeeded.then(|| lost_outputs(pod).unwrap_or(Exit::Code(0))))
}

/// A kubelet says `Evicted` both of a node that is short and of a pod that is over its own limit.
pub fn exit_of_eviction(message: &str) -> Exit {
    let cause = bounded(message.trim_end());
    if message.contains("The node ") { Exit::Evicted(cause) } else { Exit::OverStorageLimit(cause) }
}

/// If its kubelet says that it ended the pod for a limit of the pod's own. Kubernetes counts that
/// as the pod's failure, and so marks no disruption.
pub fn broken_limit(pod: &Pod) -> Option<Exit> {
    let status = pod.status.as_ref().filter(|_| disruption_target(pod).is_none())?;
    match status.reason.as_deref()? {
        "DeadlineExceeded" => {
            let seconds = pod.spec.as_ref()?.active_deadline_seconds?;
            Some(Exit::PastDeadline(Span::secs(seconds.unsigned_abs())))
        }
        "Evicted" => Some(exit_of_eviction(status.message.as_deref()?)).filter(|it| !it.is_loss()),
        _ => None,
    }
}

fn disruption_target(pod: &Pod) -> Option<&PodCondition> {
    condition(pod, "DisruptionTarget", "True")
}

/// If the cluster itself put an end to the pod: why, and when it asked, in Unix seconds.
pub fn disruption(pod: &Pod) -> Option<(String, Option<i64>)> {
    let status = pod.status.as_ref().filter(|_| broken_limit(pod).is_none())?;
    let words = |reason: &Option<String>, message: &Option<String>| {
        bounded(message.as_deref().or(reason.as_deref()).unwrap_or_default())
    };
    match disruption_target(pod) {
        Some(it) => {
            // A kubelet publishes its own only once the containers are gone.
            let is_kubelets = it.reason.as_deref() == Some("TerminationByKubelet");
            let asked = it.last_transition_time.as_ref().filter(|_| !is_kubelets);
            Some((words(&it.reason, &it.message), asked.map(|at| at.0.as_second())))
        }
        None => status.reason.as_ref().map(|_| (words(&status.reason, &status.message), None)),
    }
}
