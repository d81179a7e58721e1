//! One attempt, from its order or adoption until its pod is gone. Each is a task of its own,
//! which waits for its [`View`] to change.

mod courier;
mod course;
mod create;
mod delay;
mod doubts;
mod events;
mod exec;
mod feed;
mod follow;
mod kills;
mod lines;
pub mod logs;
pub mod status;

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

use ganger_engine::{AttemptId, Exit, Report, Start};
use ganger_spec::{JobId, Span};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use rustc_hash::FxHashSet;
use serde_json::{Value, json};
use tokio::{sync::watch, task::spawn_local};

use crate::{
    api::{Call, Failure, collection, member},
    marks::{self, Replica},
    nodes::{Nodes, node_of},
    world::{JobSite, World},
};

pub struct Attempt {
    pub id: AttemptId,
    pub job: JobId,
    site: Rc<JobSite>,
    view: watch::Sender<View>,
    last_report: RefCell<Option<Report>>,
}

/// What the core has ordered, and what the cluster shows.
#[derive(Clone, Default)]
struct View {
    /// The core has ordered it, to this engine.
    is_wanted: bool,
    /// That order, if it has a snapshot or outputs.
    cargo: Option<Rc<Start>>,
    /// Why its pod must be given up, if those cannot be moved.
    doom: Option<Exit>,
    /// The shortest grace that a stop has given.
    stop: Option<Span>,
    is_forgotten: bool,
    /// As last seen.
    pod: Option<Rc<Pod>>,
    /// There is no pod to remove, or no longer.
    is_gone: bool,
    is_node_silent: bool,
    has_told: bool,
}

pub fn path(pod: &Pod) -> String {
    member(&collection("v1", &pod.namespace().unwrap_or_default(), "pods"), &pod.name_any())
}

impl Attempt {
    fn enter(world: &World, id: AttemptId, job: JobId, view: View) -> Rc<Self> {
        let (site, view) = (world.site(job), watch::Sender::new(view));
        let attempt = Rc::new(Self { id, job, site, view, last_report: RefCell::default() });
        world.attempts.borrow_mut().insert(id, Rc::clone(&attempt));
        attempt
    }

    pub fn order(world: &Rc<World>, start: Start) {
        let cargo = start.has_files_to_move().then(|| Rc::new(start.clone()));
        if let Some(known) = world.attempt(start.attempt) {
            return known.view.send_modify(|view| (view.is_wanted, view.cargo) = (true, cargo));
        }
        let view = View { is_wanted: true, cargo, ..View::default() };
        let (attempt, world) =
            (Self::enter(world, start.attempt, start.job, view), Rc::clone(world));
        // Counted before any task runs, so that no member finds its gang whole too soon.
        let absence = create::Absence::of(&attempt.site, &start);
        spawn_local(async move {
            match attempt.create(&world, &start).await {
                Ok(replica) => {
                    drop(absence);
                    attempt.see_out(&world, replica).await;
                }
                Err(report) => {
                    attempt.view.send_modify(|view| view.is_gone = true);
                    attempt.tell(&world, report);
                    attempt.until(|view| view.is_forgotten).await;
                }
            }
            world.attempts.borrow_mut().remove(&attempt.id);
        });
    }

    pub fn adopt(world: &Rc<World>, replica: Replica, pod: &Pod) {
        let view = View { pod: Some(pod.clone().into()), ..View::default() };
        let (attempt, world) =
            (Self::enter(world, replica.attempt, replica.job, view), Rc::clone(world));
        spawn_local(async move {
            attempt.see_out(&world, replica).await;
            world.attempts.borrow_mut().remove(&attempt.id);
            drop(attempt);
            if !world.setup.live_jobs.contains(&replica.job) {
                world.forget_site(replica.job);
            }
        });
    }

    async fn see_out(&self, world: &World, replica: Replica) {
        let report = self.follow(world, replica).await;
        self.tell(world, report);
        self.until(|view| view.is_forgotten).await;
        logs::forget(world, self.id);
        self.let_go(world, replica.is_kept).await;
    }

    /// Takes the finalizer off, and unless the pod is kept, deletes it without waiting for its node.
    async fn let_go(&self, world: &World, is_kept: bool) {
        let Some(pod) = self.pod().filter(|_| !self.view.borrow().is_gone) else { return };
        // Deleted first: a crash in between must not leave a pod that nobody would look at again.
        if !is_kept && (pod.metadata.deletion_grace_period_seconds != Some(0)) {
            let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid()}});
            self.change(world, &Call::delete(&path(&pod), &options)).await;
        }
        let finalizers =
            json!({"uid": pod.uid(), "$deleteFromPrimitiveList/finalizers": [marks::FINALIZER]});
        self.change(world, &Call::merge(&path(&pod), &json!({"metadata": finalizers}))).await;
        // Until the watch has caught up, it could take the pod for one to adopt.
        self.until(|view| view.is_gone || view.pod.as_ref().is_some_and(|it| !marks::is_held(it)))
            .await;
        self.view.send_modify(|view| view.is_gone = true);
    }

    /// Insists until the change is made, or the pod is not there to be changed.
    async fn change(&self, world: &World, call: &Call) {
        let mut backoff = crate::api::Backoff::default();
        while let Err(failure) = world.api.insist::<Value>(call).await {
            if self.is_missing(world).await {
                return;
            }
            warn_once(&failure);
            backoff.wait().await;
        }
    }

    /// Asks the API server itself.
    async fn is_missing(&self, world: &World) -> bool {
        let Some(pod) = self.pod() else { return true };
        match world.api.insist::<Pod>(&Call::get(&path(&pod))).await {
            Ok(found) => found.uid() != pod.uid(),
            Err(failure) => failure.code == 404,
        }
    }

    pub fn see(&self, pod: &Pod, exists: bool) {
        self.view.send_modify(|view| {
            if view.pod.as_ref().is_none_or(|known| known.uid() == pod.uid()) {
                view.pod = Some(pod.clone().into());
                view.is_gone |= !exists;
            }
        });
    }

    /// A pod that a listing lacks is gone, unless it is newer than the listing.
    pub fn doubt_unless(self: &Rc<Self>, world: &Rc<World>, listed: &FxHashSet<String>) {
        if self.pod().and_then(|pod| pod.uid()).is_some_and(|uid| !listed.contains(&uid)) {
            let (attempt, world) = (Rc::clone(self), Rc::clone(world));
            spawn_local(async move {
                if attempt.is_missing(&world).await {
                    attempt.view.send_modify(|view| view.is_gone = true);
                }
            });
        }
    }

    pub fn look_at_node(&self, nodes: &Nodes) {
        let is_silent =
            self.pod().and_then(|pod| node_of(&pod)).is_some_and(|it| nodes.is_silent(&it));
        self.view.send_if_modified(|view| {
            std::mem::replace(&mut view.is_node_silent, is_silent) != is_silent
        });
    }

    pub fn stop(&self, grace: Span) {
        self.view.send_modify(|view| view.stop = Some(view.stop.map_or(grace, |it| it.min(grace))));
    }

    pub fn forget(&self) {
        if matches!(
            self.last_report(),
            Some(Report::Ended(..) | Report::Withdrawn(_) | Report::Refused { .. })
        ) {
            self.view.send_modify(|view| view.is_forgotten = true);
        }
    }

    pub fn last_report(&self) -> Option<Report> {
        self.last_report.borrow().clone()
    }

    pub async fn until_pod_is_gone(&self) {
        self.until(|view| view.is_gone).await;
    }

    pub async fn until_told(&self) {
        self.until(|view| view.has_told).await;
    }

    fn tell(&self, world: &World, report: Report) {
        if self.last_report.replace(Some(report.clone())).as_ref() != Some(&report) {
            world.tell(report);
        }
        self.view.send_if_modified(|view| !std::mem::replace(&mut view.has_told, true));
    }

    fn pod(&self) -> Option<Rc<Pod>> {
        self.view.borrow().pod.clone()
    }

    async fn until(&self, holds: impl FnMut(&View) -> bool) {
        let _ = self.view.subscribe().wait_for(holds).await;
    }
}

/// Says what the cluster refuses, once for each cause in a row.
fn warn_once(failure: &Failure) {
    thread_local!(static LAST: Cell<u16> = const { Cell::new(0) });
    if LAST.replace(failure.code) != failure.code {
        tracing::warn!("the cluster refuses, and is asked again: {failure}");
    }
}
