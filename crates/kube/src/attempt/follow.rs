//! Following a pod from its gate to its end, and stopping it when that is called for.

use std::{pin::pin, time::Duration};

use ganger_engine::Report;
use ganger_spec::Span;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{Attempt, View, course::Course, logs::Log, path, status};
use crate::{
    api::Call,
    build::DRAIN,
    marks::{self, Decision, Replica},
    world::World,
};

/// How long a log may take after its pod, if it makes no progress or the core waits for a stop.
const LOG_PATIENCE: Duration = Duration::from_secs(20);
/// How long the kubelet of a node that returns gets to end what it was told of meanwhile.
const RETURN_PATIENCE: Duration = Duration::from_secs(10);

impl Attempt {
    /// Returns its last report, once its processes are gone and its log is complete.
    pub(super) async fn follow(&self, world: &World, replica: Replica) -> Report {
        let mut course = Course::new(replica, self.pod().as_deref().and_then(Decision::of));
        let log = Log::open(world, replica);
        let (mut copying, mut is_copied) = (pin!(log.copy(world, self)), false);
        {
            let mut steering = pin!(self.steer(world, &mut course, &log));
            let (mut carrying, mut is_carried) = (Box::pin(self.carry(world)), false);
            loop {
                tokio::select! {
                    () = &mut steering => break,
                    () = &mut carrying, if !is_carried => is_carried = true,
                    () = &mut copying, if !is_copied => is_copied = true,
                }
            }
        }
        while !is_copied {
            let before = log.progress();
            is_copied = timeout(LOG_PATIENCE, &mut copying).await.is_ok();
            if !world.is_blind() && (log.progress() == before || self.view.borrow().stop.is_some())
            {
                log.cut_short();
            }
        }
        let pod = self.pod().unwrap_or_default();
        course.last_report(&pod, world.setup.clock.now(), &log)
    }

    async fn steer(&self, world: &World, course: &mut Course, log: &Log) {
        let (mut views, mut missing) = (self.view.subscribe(), self.site.missing.subscribe());
        loop {
            self.look_at_node(&world.nodes.borrow());
            let view = views.borrow_and_update().clone();
            let pod = view.pod.clone().unwrap_or_default();
            course.observe(&pod, world.setup.clock.now());
            course.settle_doubts(world, &pod).await;
            if status::has_ended(&pod) {
                return;
            }
            if view.is_gone || (view.is_node_silent && view.stop == Some(Span::ZERO)) {
                return self.give_up(world, &view).await;
            }
            course.inquire(world, &pod).await;
            if course.deleted_by_other.is_none() {
                course.decision =
                    course.decision.take().or(view.doom.clone().map(Decision::Failed));
            }
            let (report, deadline) = course.assess(&pod, world, log);
            report.into_iter().for_each(|report| self.tell(world, report));
            let is_gated = status::is_gated(&pod) && !course.is_admitted;
            let is_whole = *missing.borrow_and_update() == 0 || !course.replica.is_in_gang;
            if course.decision.is_some() || view.stop.is_some() {
                self.delete(world, course, &pod, view.stop).await;
            } else if is_gated && view.is_wanted && is_whole {
                let gates = json!([{"name": marks::GATE, "$patch": "delete"}]);
                let lifted =
                    json!({"metadata": {"uid": pod.uid()}, "spec": {"schedulingGates": gates}});
                self.change(world, &Call::merge(&path(&pod), &lifted)).await;
                course.is_admitted = true;
            }
            tokio::select! {
                _ = views.changed() => {}
                _ = missing.changed(), if is_gated => {}
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {}
            }
        }
    }

    async fn delete(&self, world: &World, course: &mut Course, pod: &Pod, stop: Option<Span>) {
        let own_grace = pod.spec.as_ref().and_then(|spec| spec.termination_grace_period_seconds);
        let drains = |grace: Span| course.replica.service_port.is_some() && grace > Span::ZERO;
        let stop = stop.map(|grace| if drains(grace) { grace + DRAIN } else { grace });
        let grace = stop.unwrap_or(Span::secs(own_grace.unwrap_or(30).unsigned_abs()));
        if course.deleted.is_some_and(|given| given <= grace) {
            return;
        }
        let decision = course
            .decision
            .get_or_insert(Decision::Stopped(k8s_openapi::jiff::Timestamp::now().as_second()));
        if course.deleted.replace(grace).is_none() {
            let metadata = json!({"uid": pod.uid(), "annotations": {marks::DECISION: json!(decision).to_string()}});
            self.change(world, &Call::merge(&path(pod), &json!({"metadata": metadata}))).await;
        }
        // A grace of none would remove the pod without waiting for its processes.
        let seconds = (grace.as_secs_f64().ceil() as u64).max(1);
        let options = json!({"gracePeriodSeconds": seconds, "preconditions": {"uid": pod.uid()}});
        self.change(world, &Call::delete(&path(pod), &options)).await;
    }

    /// Nobody will tell how the pod ended. Its name is freed at once, but its room only when its
    /// node has had the chance to end it.
    async fn give_up(&self, world: &World, view: &View) {
        self.let_go(world, false).await;
        self.until(|view| !view.is_node_silent).await;
        if view.pod.as_ref().is_some_and(|pod| crate::nodes::node_of(pod).is_some()) {
            sleep(RETURN_PATIENCE).await;
        }
    }
}
