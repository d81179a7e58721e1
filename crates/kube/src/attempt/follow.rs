//! Following a pod from its gate to its end, and stopping it when that is called for.

use std::{pin::pin, time::Duration};

use ganger_engine::Report;
use ganger_spec::Span;
use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use kube::ResourceExt;
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{
    Attempt, View,
    kill::kill_processes,
    logs::Log,
    restarts::RestartCount,
    tracker::{Assessment, Tracker},
};
use crate::{
    api::Call,
    build::DRAIN,
    context::Context,
    metadata::{self, Decision, Replica},
    nodes::node_of,
    pod::{path, status},
};

/// How long a log may take after its pod, if it makes no progress or the core waits for a stop.
const LOG_TIMEOUT: Duration = Duration::from_secs(20);
/// How long the kubelet of a node that returns gets to end what it was told of meanwhile.
const NODE_RETURN_DELAY: Duration = Duration::from_secs(10);

impl Attempt {
    /// Returns the attempt's last report, once its processes are gone and its log is complete.
    pub(super) async fn follow(&self, cx: &Context, replica: Replica) -> Report {
        let mut tracker = Tracker::new(replica, self.pod().as_deref().and_then(Decision::of));
        let log = Log::open(cx, replica);
        let mut copying = pin!(log.copy(cx, self));
        let mut is_copied = false;
        {
            let mut supervising = pin!(self.supervise(cx, &mut tracker, &log));
            let mut transferring = Box::pin(self.transfer_files(cx));
            let mut is_transferred = false;
            loop {
                tokio::select! {
                    () = &mut supervising => break,
                    () = &mut transferring, if !is_transferred => is_transferred = true,
                    () = &mut copying, if !is_copied => is_copied = true,
                }
            }
        }
        while !is_copied {
            let before = log.progress();
            is_copied = timeout(LOG_TIMEOUT, &mut copying).await.is_ok();
            let is_stopped = self.view.borrow().stop.is_some();
            if !cx.is_blind.get() && (log.progress() == before || is_stopped) {
                log.cut_short();
            }
        }
        let pod = self.pod().unwrap_or_default();
        let report = tracker.last_report(&pod, cx.setup.clock.now(), &log);
        if let Report::Ended(..) = report {
            self.job_state.let_through.borrow_mut().remove(&(replica.task, replica.index));
        }
        report
    }

    /// Reports on the pod, ungates it and deletes it as the view calls for, until it has ended.
    async fn supervise(&self, cx: &Context, tracker: &mut Tracker, log: &Log) {
        let mut views = self.view.subscribe();
        let restarts = RestartCount::new(&self.job_state, tracker.replica);
        let mut missing = self.job_state.missing_pods.subscribe();
        loop {
            self.check_node(&cx.nodes.borrow());
            let view = views.borrow_and_update().clone();
            let pod = view.pod.clone().unwrap_or_default();
            tracker.observe(&pod, cx.setup.clock.now());
            self.report_binding(cx, tracker, &pod);
            tracker.check_exits(cx, &pod).await;
            if status::has_ended(&pod) {
                return;
            }
            if view.is_gone || (view.is_node_silent && view.stop == Some(Span::ZERO)) {
                return self.give_up(cx, &view).await;
            }
            tracker.look_up_delay(cx, &pod).await;
            if tracker.deleted_by_other.is_none() && tracker.decision.is_none() {
                let failure = view.transfer_failure.clone().or_else(|| restarts.update(&pod));
                tracker.decision = failure.map(Decision::Failed);
            }
            self.check_proposal(tracker);
            let Assessment { report, look_again_at } = tracker.assess(&pod, cx, log);
            if let Some(report) = report {
                self.report(cx, report);
            }
            let is_gated = status::is_gated(&pod) && !tracker.is_ungated;
            let is_gang_whole = *missing.borrow_and_update() == 0 || !tracker.replica.is_in_gang;
            if tracker.decision.is_some() || view.stop.is_some() {
                self.delete(cx, tracker, &pod, view.stop).await;
            } else if let Some(start) = &view.start {
                let is_last_gate = is_gated && status::other_gate(&pod).is_none();
                if is_last_gate && self.check_size(cx, &pod, start) && is_gang_whole {
                    self.remove_gate(cx, tracker, &pod, start).await;
                }
                self.let_gang_go(cx, tracker, &pod, start).await;
            }
            if tracker.kill_at.take_if(|due| *due <= Instant::now()).is_some() {
                kill_processes(cx, &pod).await;
            }
            let look_again_at = look_again_at.into_iter().chain(tracker.kill_at).min();
            let timer = sleep_until(look_again_at.unwrap_or_else(Instant::now));
            tokio::select! {
                _ = views.changed() => {}
                _ = missing.changed(), if is_gated => {}
                () = timer, if look_again_at.is_some() => {}
            }
        }
    }

    /// Writes the decision on the pod and deletes it, unless it has been deleted with as short a
    /// grace.
    async fn delete(&self, cx: &Context, tracker: &mut Tracker, pod: &Pod, stop: Option<Span>) {
        let own_grace = pod.spec.as_ref().and_then(|spec| spec.termination_grace_period_seconds);
        let drains = |grace: Span| tracker.replica.service_port.is_some() && grace > Span::ZERO;
        let stop = stop.map(|grace| if drains(grace) { grace + DRAIN } else { grace });
        let grace = stop.unwrap_or(Span::secs(own_grace.unwrap_or(30).unsigned_abs()));
        if tracker.deletion_grace.is_some_and(|given| given <= grace) {
            return;
        }
        let decision =
            tracker.decision.get_or_insert(Decision::Stopped(Timestamp::now().as_second()));
        let was_deleted =
            tracker.deletion_grace.is_some() || pod.metadata.deletion_timestamp.is_some();
        if was_deleted && tracker.replica.is_native {
            let due = Instant::now() + Duration::from(grace);
            tracker.kill_at = Some(tracker.kill_at.map_or(due, |earlier| earlier.min(due)));
        }
        if tracker.deletion_grace.replace(grace).is_none() {
            let annotations = json!({metadata::DECISION: json!(decision).to_string()});
            let metadata = json!({"uid": pod.uid(), "annotations": annotations});
            self.change_pod(cx, &Call::strategic_patch(&path(pod), &json!({"metadata": metadata})))
                .await;
        }
        // A grace of none would remove the pod without waiting for its processes.
        let seconds = (grace.as_secs_f64().ceil() as u64).max(1);
        let options = json!({"gracePeriodSeconds": seconds, "preconditions": {"uid": pod.uid()}});
        self.change_pod(cx, &Call::delete(&path(pod), &options)).await;
    }

    /// Gives up on a pod whose end nobody will report. Its name is freed at once, but its room only
    /// when its node has had the chance to end it.
    async fn give_up(&self, cx: &Context, view: &View) {
        self.release_pod(cx, false).await;
        self.until(|view| !view.is_node_silent).await;
        if view.pod_is(|pod| node_of(pod).is_some()) {
            sleep(NODE_RETURN_DELAY).await;
        }
    }
}
