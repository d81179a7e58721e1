//! A pod's way from its gate to its node: its real size, who chooses the node, and its gang.

use std::mem::discriminant;

use ganger_engine::{Incarnation, Obstacle, ObstacleKind, Report, Start};
use ganger_spec::Placement;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Attempt, tracker::Tracker, warn_once};
use crate::{
    api::{ApiError, Call, collection_path, object_path},
    build::{self, Layout, gang, placement},
    context::Context,
    metadata::{self, Decision},
    nodes::{self, node_of},
    pod::{path, size, status},
};

/// How far a pod is steered to the node that the core proposed.
enum Steering {
    Pin,
    /// The cluster's scheduler likes the emptiest nodes, and those are the ones that are reserved.
    Prefer,
    None,
}

impl Attempt {
    /// `spec` is the pod's as the API server has it, with all that admission has added.
    fn steering(&self, cx: &Context, pod: &Pod, spec: &Value, start: &Start) -> Steering {
        let terms = start.placing.as_deref().cloned().unwrap_or_default();
        let mut rules = Placement::default();
        placement::read(spec, &mut rules);
        let namespace = pod.namespace().unwrap_or_default();
        let is_minded = cx.neighbours.borrow().mind(&namespace, pod.labels());
        if is_minded || !cx.nodes.borrow().suits(&start.node, &rules) {
            Steering::None
        } else if self.view.borrow().is_fully_modelled && !terms.was_turned_down {
            Steering::Pin
        } else if terms.is_backfill && !placement::has_preferences(spec) {
            Steering::Prefer
        } else {
            Steering::None
        }
    }

    /// Whether enough is reserved for the pod. The core is told if the pod is not as it supposed.
    pub(super) fn check_size(&self, cx: &Context, pod: &Pod, start: &Start) -> bool {
        let Some(size) = size::surprise(pod, start) else { return true };
        let Start { job, task, .. } = *start;
        self.report_finding(
            cx,
            Report::Sized { job, task, attempt: Some(self.id), size: size.into() },
        );
        start.placing.as_ref().is_none_or(|placing| placing.covers(&nodes::requests(pod)))
    }

    /// Hands the pod to the cluster's scheduler. A pod's affinity can be narrowed until then.
    pub(super) async fn remove_gate(
        &self,
        cx: &Context,
        tracker: &mut Tracker,
        pod: &Pod,
        start: &Start,
    ) {
        tracker.is_ungated = true;
        tracker.is_tied_to_node =
            self.job_state.layout.get_or_init(|| Layout::of(start.plan.spec())).names_node;
        let mut spec = json!(pod.spec);
        let steering = if tracker.is_tied_to_node {
            Steering::Pin
        } else {
            self.steering(cx, pod, &spec, start)
        };
        match steering {
            Steering::Pin => placement::pin(&mut spec, &start.node),
            Steering::Prefer => placement::prefer(&mut spec, &start.node),
            Steering::None => {}
        }
        let gates = json!([{"name": metadata::GATE, "$patch": "delete"}]);
        let mut changes = json!({"schedulingGates": gates});
        if !matches!(steering, Steering::None) {
            changes["affinity"]["nodeAffinity"] = spec["affinity"]["nodeAffinity"].take();
        }
        let patch = json!({"metadata": {"uid": pod.uid()}, "spec": changes});
        self.change_pod(cx, &Call::strategic_patch(&path(pod), &patch)).await;
    }

    /// Gives up a pod that is not bound, if its proposed node has gone. The core would otherwise take
    /// the attempt for lost with that node.
    pub(super) fn check_proposal(&self, tracker: &mut Tracker) {
        let is_undecided = tracker.decision.is_none() && self.view.borrow().stop.is_none();
        if is_undecided && !tracker.is_bound && self.view.borrow().is_proposal_void {
            let message = "the node that was meant for it has gone".to_owned();
            let obstacle = Obstacle { kind: ObstacleKind::NotStarted, message };
            tracker.decision = Some(Decision::Refused { obstacle, by_node: false });
        }
    }

    /// Tells the core the pod's node. A pod that was given up just before must not complete a gang.
    pub(super) fn report_binding(&self, cx: &Context, tracker: &mut Tracker, pod: &Pod) {
        if tracker.is_bound || matches!(tracker.decision, Some(Decision::Refused { .. })) {
            return;
        }
        let Some(node) = node_of(pod) else { return };
        tracker.is_bound = true;
        if tracker.is_held_back {
            self.job_state.gang_progress.note_bound(Instant::now());
        }
        let incarnation = Incarnation::default();
        self.report_finding(cx, Report::Bound { attempt: self.id, node, incarnation });
    }

    /// Lets the volumes of the pod and its gang be mounted, once the start no longer says to wait.
    pub(super) async fn let_gang_go(
        &self,
        cx: &Context,
        tracker: &mut Tracker,
        pod: &Pod,
        start: &Start,
    ) {
        let must_wait = start.placing.as_ref().is_some_and(|terms| terms.awaits_gang.is_some());
        let Some(gang) = tracker.replica.awaits_gang else { return };
        if must_wait || !tracker.is_held_back {
            return;
        }
        let mut let_go = self.job_state.gangs_let_go.lock().await;
        if !let_go.contains(&gang) && !status::containers(pod).any(status::has_begun) {
            let maps = collection_path("v1", &pod.namespace().unwrap_or_default(), "configmaps");
            let name = gang::config_map_name(&build::job_name(&cx.setup.installation, self.job));
            let patch = json!({"data": {gang::key(gang): ""}});
            let call = Call::merge_patch(&object_path(&maps, &name), &patch);
            match cx.api.send_with_retries::<Value>(&call).await {
                Ok(_) => let_go.push(gang),
                // Somebody has deleted it. The gang's next try makes it again.
                Err(ApiError { code: 404, message }) => {
                    self.job_state.created.lock().await.has_job_objects = false;
                    let obstacle = Obstacle { kind: ObstacleKind::NotStarted, message };
                    tracker.decision = Some(Decision::Refused { obstacle, by_node: false });
                }
                Err(error) => return warn_once(&error),
            }
        }
        tracker.is_held_back = false;
    }

    /// Reports once for each kind, since neither a size nor a node changes.
    fn report_finding(&self, cx: &Context, report: Report) {
        let mut findings = self.findings.borrow_mut();
        if !findings.iter().any(|known| discriminant(known) == discriminant(&report)) {
            findings.push(report.clone());
            cx.report(report);
        }
    }

    pub fn repeat_findings(&self, cx: &Context) {
        for report in self.findings.borrow().iter() {
            cx.report(report.clone());
        }
    }
}
