//! What the pods of a lost store say of their job. It does no IO.

use std::time::Duration;

use ganger_engine::{Date, Exit, FoundAttempt, FoundState, Remains};
use ganger_spec::JobSpec;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

pub use crate::metadata::INSTALLATION;
use crate::{
    metadata::{self, History, Replica},
    nodes::{self, node_of},
    pod::status,
};

/// How long the operator has, from the start of a term, to take over the pods of its objects.
pub const TAKEOVER_TIME: Duration = Duration::from_secs(30);

fn date(seconds: i64) -> Date {
    Date(seconds.unsigned_abs() * 1_000_000)
}

/// The remains of `job`, among the pods of its owner. `succeeded` is the count in the owner's status.
pub fn of(job: &JobSpec, pods: &[Pod], installation: &str, succeeded: u32) -> Remains {
    let run = job.kubernetes.as_ref().and_then(|job| job.run);
    let ours = pods.iter().filter_map(|pod| Some((Replica::of(pod, installation)?, pod)));
    let (mut current, earlier): (Vec<_>, Vec<_>) = ours.partition(|(_, pod)| {
        History::of(pod).is_none_or(|history| history.run.is_none() || history.run == run)
    });
    let id = current.iter().map(|(replica, _)| replica.job).max();
    current.retain(|(replica, _)| Some(replica.job) == id);

    let has_begun = |pod| status::containers(pod).any(status::has_begun);
    let gangs_let_go: Vec<_> = current
        .iter()
        .filter(|(_, pod)| has_begun(pod))
        .map(|(replica, _)| replica.awaits_gang)
        .collect();
    let mut attempts = Vec::new();
    // While an earlier job's pods are there, the status is still that job's.
    let mut succeeded = if id.is_none() && !earlier.is_empty() { 0 } else { succeeded };
    for (replica, pod) in current {
        let state = match node_of(pod) {
            _ if !metadata::is_unsettled(pod) => stored_end(pod),
            None => Some(FoundState::Unbound),
            Some(node) => {
                // The engine will report this success, which the status may count already.
                if status::has_ended(pod) && status::own_exit(pod) == Some(Exit::Code(0)) {
                    succeeded = succeeded.saturating_sub(1);
                }
                let awaits_gang =
                    replica.awaits_gang.filter(|_| !gangs_let_go.contains(&replica.awaits_gang));
                Some(FoundState::Bound { node, is_ready: status::is_ready(pod), awaits_gang })
            }
        };
        let history = History::of(pod);
        let by_position = || Some(job.tasks.get_index(replica.task.at())?.0.clone());
        let task = history.as_ref().map(|history| history.task.clone()).or_else(by_position);
        let (Some(state), Some(task)) = (state, task) else { continue };
        attempts.push(FoundAttempt {
            id: replica.attempt,
            task,
            index: replica.index,
            number: replica.number,
            spent: history.map(|history| history.spent).unwrap_or_default(),
            requests: nodes::requests(pod),
            started: status::started_at(pod).map(date),
            state,
        });
    }
    Remains { id, attempts, succeeded, ..Remains::default() }
}

/// The end that the lost store had. The pod's status alone does not tell of every kill, so it is used
/// only for a pod of 0.1.0.
fn stored_end(pod: &Pod) -> Option<FoundState> {
    let exit = match pod.annotations().get(metadata::EXIT) {
        Some(exit) => serde_json::from_str(exit).ok()?,
        None if History::of(pod).is_none() && pod.metadata.deletion_timestamp.is_none() => {
            status::own_exit(pod)?
        }
        None => return None,
    };
    let at = status::finished_at(pod).or(pod.creation_timestamp().map(|at| at.0.as_second()))?;
    Some(FoundState::Ended { at: date(at), exit })
}
