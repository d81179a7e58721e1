//! Whether a container ended by itself, or its kubelet killed it. It does no IO.
//!
//! If a container exits with 0 when it is killed for a probe, a storage limit or a deletion, its
//! pod's status is that of a success. Only events tell, and those can be dropped or expire.

#[cfg(test)]
mod tests;

use ganger_engine::Exit;
use k8s_openapi::api::core::v1::{Container, ContainerStateTerminated, Event, Pod, Probe};

use super::{
    events::{self, is_about, message, reason},
    status::{self, bounded},
};

/// How long a cluster keeps events by default. All times here are in seconds.
const EVENT_LIFETIME: i64 = 3600;
/// How long a container is assumed to take at most to exit once it is killed. Going by a grace of
/// an hour would leave the end of every long task with a probe unknown.
const LONGEST_STOP: i64 = 1800;
/// A kubelet sends this many events about one pod, and from then on one in each `EVENT_INTERVAL`.
const EVENT_BURST: i32 = 25;
const EVENT_INTERVAL: i64 = 300;
/// A kubelet gives an event up when the API server has been away for about twice as long.
const LONGEST_OUTAGE: i64 = 60;

/// A container that has ended, in its pod.
#[derive(Clone, Copy)]
pub struct EndedContainer<'a> {
    pub pod: &'a Pod,
    pub spec: &'a Container,
    pub end: &'a ContainerStateTerminated,
}

/// What the events say of how a container ended.
#[derive(Debug, PartialEq, Eq)]
pub enum Finding {
    EndedByItself,
    Killed(Exit),
    /// The events show no kill, but may be incomplete for this reason.
    Unknown(String),
}

/// Whether the pod may have been deleted while it ran. Its `deletionTimestamp` does not tell, since
/// that is rewritten once it has stopped.
fn may_be_cut_by_deletion(pod: &Pod) -> bool {
    // A deletion raises the generation, so a status from an earlier one came before it.
    let reported = pod.status.as_ref().and_then(|status| status.observed_generation);
    let had_ended = reported.zip(pod.metadata.generation).is_some_and(|(then, now)| then < now);
    pod.metadata.deletion_timestamp.is_some() && !had_ended
}

/// The kubelet's latest write of a pod's status.
pub struct StatusUpdate {
    /// When it was written, in Unix seconds.
    pub at: i64,
    /// How many seconds that was after the last container's end.
    pub delay: i64,
}

pub fn last_status_update(pod: &Pod) -> Option<StatusUpdate> {
    let mut writers = pod.metadata.managed_fields.iter().flatten();
    let kubelet = writers.find(|writer| writer.manager.as_deref() == Some("kubelet"))?;
    let reported = kubelet.time.as_ref()?.0.as_second();
    let ends = status::containers(pod).filter_map(status::termination);
    let ended = ends.filter_map(|end| end.finished_at.as_ref()).max()?.0.as_second();
    Some(StatusUpdate { at: reported, delay: reported - ended })
}

impl EndedContainer<'_> {
    pub fn finished(self) -> i64 {
        self.end.finished_at.as_ref().map_or(0, |at| at.0.as_second())
    }

    /// Whether a kill of the whole pod would show in its events. That hits all that still runs, so
    /// a container that exited with 0 before another was not its victim, or not the only one.
    fn would_show_pods_kill(self) -> bool {
        let is_last = status::have_mains_ended(self.pod)
            && status::finished_at(self.pod) == Some(self.finished());
        is_last || self.end.exit_code != 0
    }

    pub fn may_have_been_deleted(self) -> bool {
        may_be_cut_by_deletion(self.pod) && self.would_show_pods_kill()
    }

    /// Whether a rule of its own pod may have had it killed.
    pub fn may_have_broken_a_rule(self) -> bool {
        let has_hook = self.spec.lifecycle.as_ref().is_some_and(|hooks| hooks.post_start.is_some());
        (has_hook && !status::restarts_in_place(self.pod))
            || self.may_have_failed_a_probe()
            || (has_storage_limit(self.pod) && self.would_show_pods_kill())
    }

    fn may_have_failed_a_probe(self) -> bool {
        // It would have been started again, whatever it exited with.
        if status::restarts_in_place(self.pod) {
            return false;
        }
        let started = self.end.started_at.as_ref().map_or(0, |at| at.0.as_second());
        let soonest_kill = |probe: &Probe| {
            let seconds = |field: Option<i32>| i64::from(field.unwrap_or_default());
            seconds(probe.initial_delay_seconds)
                + (seconds(probe.failure_threshold) - 1) * seconds(probe.period_seconds)
        };
        let mut probes =
            [&self.spec.liveness_probe, &self.spec.startup_probe].into_iter().flatten();
        // Each of the two times is cut to whole seconds.
        probes.any(|probe| soonest_kill(probe) <= self.finished() - started + 1)
    }

    /// Looks for a kill among the kubelet's events about the pod, as listed at `now`.
    pub fn find(self, events: &[Event], now: i64) -> Finding {
        let is_final = |kill: &Event| !message(kill).ends_with("will be restarted");
        if self.last_event(events, "Killing").is_some_and(is_final) {
            return Finding::Killed(self.cause_of_kill(events));
        }
        match self.gap_in(events, now) {
            Some(gap) => Finding::Unknown(gap.into()),
            None => Finding::EndedByItself,
        }
    }

    fn last_event<'e>(self, events: &'e [Event], wanted: &str) -> Option<&'e Event> {
        events.iter().rfind(|event| reason(event) == wanted && is_about(event, &self.spec.name))
    }

    /// The event of a kill names no cause, so that is taken from the warnings before it.
    fn cause_of_kill(self, events: &[Event]) -> Exit {
        if let Some(eviction) = events.iter().rfind(|event| reason(event) == "Evicted") {
            return status::exit_of_eviction(message(eviction));
        }
        if let Some(failure) = self.last_event(events, "FailedPostStartHook") {
            return status::could_not_start(message(failure));
        }
        if may_be_cut_by_deletion(self.pod) {
            return Exit::Evicted(status::DELETED.into());
        }
        if !self.may_have_failed_a_probe() {
            return Exit::Evicted("its kubelet stopped it".into());
        }
        let own = events
            .iter()
            .filter(|event| reason(event) == "Unhealthy" && is_about(event, &self.spec.name));
        let failure = own.map(message).rfind(|words| !words.starts_with("Readiness"));
        Exit::Unhealthy(bounded(failure.unwrap_or("its kubelet stopped it")))
    }

    /// Why the event of a kill could be missing, if it could.
    fn gap_in(self, events: &[Event], now: i64) -> Option<&'static str> {
        let grace = self.pod.spec.as_ref().and_then(|spec| spec.termination_grace_period_seconds);
        let earliest_kill =
            self.finished().saturating_sub(grace.unwrap_or_default().min(LONGEST_STOP));
        let is_recent = now.saturating_sub(earliest_kill) < EVENT_LIFETIME;
        // Events expire in order, and one that stays from before the kill vouches for the rest.
        if !is_recent && self.last_event(events, "Started").is_none() {
            return Some("its pod's events have expired");
        }
        if last_status_update(self.pod).is_some_and(|update| update.delay > LONGEST_OUTAGE) {
            return Some("its node was out of touch when it ended");
        }
        // A kubelet that is new enough to tell the generation counts warnings apart from kills.
        let is_new =
            self.pod.status.as_ref().is_some_and(|status| status.observed_generation.is_some());
        let counted = || events.iter().filter(|event| !(is_new && events::is_warning(event)));
        let sent: i64 = counted().map(|event| i64::from(event.count.unwrap_or(1))).sum();
        let latest = counted().filter_map(events::last_seen).max().unwrap_or_default();
        let is_throttled = sent >= EVENT_BURST.into() && earliest_kill < latest + EVENT_INTERVAL;
        is_throttled.then_some("its kubelet was dropping events about its pod")
    }
}

/// A volume in memory cannot outgrow its limit, so no pod is evicted for one.
fn has_storage_limit(pod: &Pod) -> bool {
    let Some(spec) = &pod.spec else { return false };
    let mut folders = spec.volumes.iter().flatten().filter_map(|volume| volume.empty_dir.as_ref());
    let containers = spec.init_containers.iter().flatten().chain(&spec.containers);
    let mut limits =
        containers.filter_map(|container| container.resources.as_ref()?.limits.as_ref());
    folders.any(|folder| folder.size_limit.is_some() && folder.medium.as_deref() != Some("Memory"))
        || limits.any(|limits| limits.contains_key("ephemeral-storage"))
}
