//! One attempt, from its start or adoption until its pod is gone.

mod binding;
mod create;
mod exec;
mod exit_check;
mod follow;
mod kill;
pub mod logs;
mod registry;
pub mod resize;
mod restarts;
mod tracker;
mod transfer;

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

use ganger_engine::{AttemptId, Exit, Report, Start};
use ganger_spec::{JobId, Span};
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::ResourceExt;
use rustc_hash::FxHashSet;
use serde_json::{Value, json};
use tokio::{sync::watch, task::spawn_local};

pub use self::registry::Attempts;
use crate::{
    api::{ApiError, Backoff, Call},
    context::{Context, JobState},
    metadata::{self, Replica},
    nodes::{Nodes, node_of},
    pod::{path, status},
};

/// An attempt that runs, or is to run, as a pod.
///
/// Each attempt has a task of its own, so none waits for another. The core's effects and the
/// watches only change its [`View`], and that task reads its next move off the view. The pod keeps
/// its finalizer until the core has stored the attempt's end, so no result is lost in a crash.
pub struct Attempt {
    pub id: AttemptId,
    pub job: JobId,
    job_state: Rc<JobState>,
    view: watch::Sender<View>,
    last_report: RefCell<Option<Report>>,
    /// What has been said of its size and its node, which no later report replaces.
    findings: RefCell<Vec<Report>>,
}

/// What the core has ordered for an attempt, and what the cluster shows of it.
#[derive(Clone, Default)]
struct View {
    /// The last start that the core has sent this engine. An adopted pod stays gated until then.
    start: Option<Rc<Start>>,
    /// The attempt's start, if it has a snapshot, outputs or items to transfer.
    transfer: Option<Rc<Start>>,
    /// How the attempt fails, if the transfer has failed and the pod would wait for ever.
    transfer_failure: Option<Exit>,
    /// The shortest grace that a stop has given.
    stop: Option<Span>,
    /// The core has stored the attempt's end.
    is_forgotten: bool,
    /// The pod as it was last seen.
    pod: Option<Rc<Pod>>,
    /// The core knows all of the pod's rules. That is judged from the answer to its creation, since
    /// a [`Pod`] leaves out the fields that are newer than its type.
    is_fully_modelled: bool,
    /// There is no pod to remove, or no longer.
    is_gone: bool,
    is_node_silent: bool,
    /// The node of its start is out of reach, or no longer part of the cluster.
    is_proposal_void: bool,
    has_reported: bool,
}

impl View {
    fn pod_is(&self, holds: impl Fn(&Pod) -> bool) -> bool {
        self.pod.as_deref().is_some_and(holds)
    }

    fn container_is(&self, name: &str, holds: impl Fn(&ContainerStatus) -> bool) -> bool {
        self.pod_is(|pod| {
            status::containers(pod).any(|container| container.name == name && holds(container))
        })
    }

    fn has_container_exited(&self, name: &str) -> bool {
        self.container_is(name, |container| status::termination(container).is_some())
    }

    fn is_running(&self, name: &str) -> bool {
        self.container_is(name, status::is_running)
    }

    fn restart_count(&self, name: &str) -> i32 {
        let mut containers = self.pod.iter().flat_map(|pod| status::containers(pod));
        containers.find(|container| container.name == name).map_or(0, |found| found.restart_count)
    }

    /// Whether nothing more will run in the pod.
    fn is_over(&self) -> bool {
        self.is_gone || self.pod_is(status::has_ended)
    }
}

impl Attempt {
    /// Follows the pod to its end, reports that, and releases the pod once the core has stored it.
    async fn run_to_end(&self, cx: &Context, replica: Replica) {
        let report = self.follow(cx, replica).await;
        self.report(cx, report);
        self.until(|view| view.is_forgotten).await;
        logs::forget(cx, self.id);
        self.release_pod(cx, replica.is_kept).await;
    }

    /// Puts back the finalizer that an uninstall has taken off. A pod that is being deleted takes none.
    async fn guard_pod(&self, cx: &Context) {
        if let Some(pod) = self.pod().filter(|pod| !metadata::has_finalizer(pod)) {
            let patch =
                json!({"metadata": {"uid": pod.uid(), "finalizers": [metadata::FINALIZER]}});
            let _ = cx
                .api
                .send_with_retries::<Value>(&Call::strategic_patch(&path(&pod), &patch))
                .await;
        }
    }

    /// Takes the finalizer off, and unless the pod is kept, deletes it without waiting for its node.
    async fn release_pod(&self, cx: &Context, is_kept: bool) {
        if self.view.borrow().is_gone {
            return;
        }
        let Some(pod) = self.pod() else { return };
        // The deletion comes first, so that a crash cannot leave a pod that nobody looks at again.
        if !is_kept && (pod.metadata.deletion_grace_period_seconds != Some(0)) {
            let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid()}});
            self.change_pod(cx, &Call::delete(&path(&pod), &options)).await;
        }
        let exit = match &*self.last_report.borrow() {
            Some(Report::Ended(_, ending)) if !ending.stopped => {
                Some(json!(ending.exit).to_string())
            }
            _ => None,
        };
        let patch = metadata::without_finalizer(
            &pod,
            json!({metadata::EXIT: exit, metadata::UNGUARDED: null}),
        );
        self.change_pod(cx, &Call::strategic_patch(&path(&pod), &patch)).await;
        // Until the watch has caught up, it could take the pod for one to adopt.
        self.until(|view| view.is_gone || view.pod_is(|pod| !metadata::is_unsettled(pod))).await;
        self.view.send_modify(|view| view.is_gone = true);
    }

    /// Retries the call until the change is made, or the pod is not there to be changed.
    async fn change_pod(&self, cx: &Context, call: &Call) {
        let mut backoff = Backoff::while_refused();
        while let Err(error) = cx.api.send_with_retries::<Value>(call).await {
            if self.is_missing(cx).await {
                return;
            }
            warn_once(&error);
            backoff.wait().await;
        }
    }

    /// Whether the pod is gone, by the word of the API server itself and not of the watch.
    async fn is_missing(&self, cx: &Context) -> bool {
        let Some(pod) = self.pod() else { return true };
        match cx.api.send_with_retries::<Pod>(&Call::get(&path(&pod))).await {
            Ok(found) => found.uid() != pod.uid(),
            Err(error) => error.code == 404,
        }
    }

    /// Takes in what the watch shows of the attempt's pod.
    pub fn observe(&self, pod: &Pod, exists: bool) {
        self.view.send_modify(|view| {
            if view.pod.as_ref().is_none_or(|known| known.uid() == pod.uid()) {
                view.pod = Some(pod.clone().into());
                view.is_gone |= !exists;
            }
        });
    }

    /// Looks for the pod if a listing lacks its uid. It is gone then, unless it is newer than the
    /// listing.
    pub fn check_if_unlisted(self: &Rc<Self>, cx: &Rc<Context>, listed: &FxHashSet<String>) {
        if self.pod().and_then(|pod| pod.uid()).is_some_and(|uid| !listed.contains(&uid)) {
            let attempt = Rc::clone(self);
            let cx = Rc::clone(cx);
            spawn_local(async move {
                if attempt.is_missing(&cx).await {
                    attempt.view.send_modify(|view| view.is_gone = true);
                }
            });
        }
    }

    pub fn check_node(&self, nodes: &Nodes) {
        let node = self.pod().and_then(|pod| node_of(&pod));
        let is_silent = node.is_some_and(|node| nodes.is_silent(&node));
        self.view.send_if_modified(|view| {
            let is_void = view.start.as_ref().is_some_and(|start| !nodes.is_reachable(&start.node));
            let before = (view.is_node_silent, view.is_proposal_void);
            (view.is_node_silent, view.is_proposal_void) = (is_silent, is_void);
            before != (is_silent, is_void)
        });
    }

    pub fn stop(&self, grace: Span) {
        self.view.send_modify(|view| {
            view.stop = Some(view.stop.map_or(grace, |earlier| earlier.min(grace)))
        });
    }

    /// Lets the pod go, if the attempt has made its last report.
    pub fn forget(&self) {
        if matches!(
            *self.last_report.borrow(),
            Some(Report::Ended(..) | Report::Withdrawn(_) | Report::Refused { .. })
        ) {
            self.view.send_modify(|view| view.is_forgotten = true);
        }
    }

    /// The report to repeat at a resync. A forgotten attempt has none, though its pod may still be
    /// on its way out.
    pub fn remembered(&self) -> Option<Report> {
        if self.view.borrow().is_forgotten { None } else { self.last_report.borrow().clone() }
    }

    pub async fn until_pod_is_gone(&self) {
        self.until(|view| view.is_gone).await;
    }

    pub async fn until_reported(&self) {
        self.until(|view| view.has_reported).await;
    }

    /// Reports to the core, unless that would repeat the last report.
    fn report(&self, cx: &Context, report: Report) {
        if self.last_report.replace(Some(report.clone())).as_ref() != Some(&report) {
            cx.report(report);
        }
        self.view.send_if_modified(|view| !std::mem::replace(&mut view.has_reported, true));
    }

    pub fn pod(&self) -> Option<Rc<Pod>> {
        self.view.borrow().pod.clone()
    }

    async fn until(&self, holds: impl FnMut(&View) -> bool) {
        let _ = self.view.subscribe().wait_for(holds).await;
    }
}

/// Says what the cluster refuses, once for each cause in a row.
fn warn_once(error: &ApiError) {
    thread_local!(static LAST: Cell<u16> = const { Cell::new(0) });
    if LAST.replace(error.code) != error.code {
        tracing::warn!("the cluster refuses, and is asked again: {error}");
    }
}
