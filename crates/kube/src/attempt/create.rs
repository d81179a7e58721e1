//! Creating an attempt's pod, behind its gate, and the objects that it needs.

use std::{rc::Rc, time::Duration};

use ganger_engine::{Ending, Exit, Obstacle, ObstacleKind, Report, Start};
use ganger_spec::{Name, Span};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use super::{Attempt, Attempts, resize};
use crate::{
    api::{ApiError, Backoff, Call, collection_path, object_path},
    build::{Blueprint, Builder, Layout, placement, transfer},
    context::{Context, JobState},
    json::text,
    metadata::{self, Replica},
    objects::CreateError,
    pod::status,
};

/// How long a start waits for the pod of the replica's previous attempt to free its name.
const PREDECESSOR_TIMEOUT: Duration = Duration::from_secs(5);

/// Counts one pod of a gang as missing, until it is dropped.
pub struct MissingPod(Rc<JobState>);

impl MissingPod {
    /// `None` for an attempt that is in no gang.
    pub fn count(job: &Rc<JobState>, start: &Start) -> Option<Self> {
        start.plan.task(start.task).gang.as_ref()?;
        job.missing_pods.send_modify(|count| *count += 1);
        Some(Self(Rc::clone(job)))
    }
}

impl Drop for MissingPod {
    fn drop(&mut self) {
        self.0.missing_pods.send_modify(|count| *count -= 1);
    }
}

/// Whether the cluster's scheduler may find the pod no node though the core did. If the pod had a
/// priority, that scheduler would then evict others for it, past all that guards them from Ganger.
fn could_preempt_by_surprise(cx: &Context, blueprint: &Blueprint, start: &Start) -> bool {
    let job = start.plan.spec();
    let spec = &blueprint.pod["spec"];
    // Without its class, a pod of a low one would rise.
    let is_low = job.priority.is_some_and(|priority| priority <= 0);
    if spec["priorityClassName"].is_null() || job.preempts == Some(false) || is_low {
        return false;
    }
    let labels = serde_json::from_value(blueprint.pod["metadata"]["labels"].clone());
    start.placing.as_ref().is_some_and(|placing| placing.was_turned_down)
        || !placement::is_fully_modelled(spec)
        || cx.neighbours.borrow().mind(&blueprint.namespace, &labels.unwrap_or_default())
}

fn parse_pod(answer: &Value) -> Result<Pod, ApiError> {
    Ok(Pod::deserialize(answer).map_err(kube::Error::SerdeError)?)
}

impl Attempt {
    /// Tries until the pod exists, the attempt is stopped or the time to start is up. An error is
    /// the attempt's last report.
    pub(super) async fn create(
        &self,
        cx: &Context,
        attempts: &Attempts,
        start: &Start,
    ) -> Result<Replica, Report> {
        let ended = |exit| {
            let now = cx.setup.clock.now();
            Report::Ended(self.id, Ending::bare(now, now, exit))
        };
        let refused = |kind, message| Report::Refused {
            attempt: self.id,
            obstacle: Obstacle { kind, message },
            by_node: false,
        };
        if start.has_started {
            return Err(ended(Exit::Lost("its pod was removed, finalizer and all".into())));
        }
        let deadline = Instant::now() + Duration::from(cx.setup.cluster.start_within);
        let mut backoff = Backoff::while_refused();
        let mut drops_priority = false;
        loop {
            let error = match self.try_create(cx, attempts, start, drops_priority).await {
                Ok(replica) => return Ok(replica),
                Err(error) => error,
            };
            // A create whose answer was lost may still have made the pod.
            if let Some(pod) = self.pod()
                && let Some(replica) = Replica::of(&pod, &cx.setup.installation)
            {
                return Ok(replica);
            }
            if self.view.borrow().stop.is_some() {
                return Err(Report::Withdrawn(self.id));
            }
            let error = match error {
                CreateError::NameInUse(message) => {
                    return Err(refused(ObstacleKind::NameInUse, message));
                }
                CreateError::Api(error) => error,
            };
            let says = |words| error.message.contains(words);
            let message = error.message.clone();
            match error.code {
                403 if says("exceeded quota") && cx.placeholders.make_way_for(start) => {}
                403 if says("exceeded quota") => {
                    return Err(refused(ObstacleKind::QuotaExceeded, message));
                }
                // The class was only ever Ganger's: it came with the manifest, or from `apply`.
                403 if says("no PriorityClass") && !drops_priority => drops_priority = true,
                // A new namespace gets its account and the figures of its quotas a little later.
                403 if says("\"default\" not found") || says("status unknown for quota") => {}
                409 => {}
                _ if error.is_transient() => {}
                _ => return Err(ended(status::could_not_start(&message))),
            }
            if Instant::now() > deadline && !cx.is_blind.get() {
                return Err(refused(ObstacleKind::NotStarted, message));
            }
            if error.code != 409 && !drops_priority {
                let message = format!("its pod cannot be made for now: {message}");
                let obstacle = Obstacle { kind: ObstacleKind::NotStarted, message };
                self.report(cx, Report::HeldUp(self.id, obstacle));
            }
            let _ = timeout(backoff.next_delay(), self.until(|view| view.stop.is_some())).await;
        }
    }

    async fn try_create(
        &self,
        cx: &Context,
        attempts: &Attempts,
        start: &Start,
        drops_priority: bool,
    ) -> Result<Replica, CreateError> {
        let mut created = self.job_state.created.lock().await;
        if self.view.borrow().stop.is_some() {
            return Err(ApiError::unanswered("it is stopped").into());
        }
        let resource_name = |name: &Name| cx.nodes.borrow().resource_name(name);
        let installation = &*cx.setup.installation;
        let domain = &*cx.setup.cluster.domain;
        let layout = self.job_state.layout.get_or_init(|| Layout::of(start.plan.spec()));
        let mut blueprint = Builder { installation, domain, layout, resource_name: &resource_name }
            .build(start, !created.has_job_objects)
            // The cluster would answer the same, after much more work.
            .map_err(|error| ApiError { code: 413, message: error.to_string() })?;
        transfer::add_containers(&mut blueprint.pod["spec"], start, &cx.setup.cluster.helper_image);
        if created.anchor.is_none() && blueprint.has_objects() {
            created.anchor = Some(cx.objects().hold_anchor(&blueprint).await?);
        }
        let anchor = created.anchor.clone().unwrap_or_default();
        if !created.has_job_objects {
            for object in &blueprint.job_objects {
                cx.objects().create(object, &blueprint, &anchor).await?;
            }
            if let Some(service) = &blueprint.shared_service {
                cx.objects().share_service(service, &blueprint.namespace, &anchor).await?;
            }
            resize::rewrite_config_maps(cx, self.job, &created).await?;
            created.has_job_objects = true;
        }
        drop(created);
        for object in &blueprint.own_objects {
            cx.objects().create(object, &blueprint, &anchor).await?;
        }
        if self.job_state.let_through.borrow().contains(&(start.task, start.index)) {
            blueprint.pod["spec"]["schedulingGates"] = json!([{"name": metadata::GATE}]);
        }
        if drops_priority || could_preempt_by_surprise(cx, &blueprint, start) {
            blueprint.pod["spec"]["priorityClassName"].take();
        }
        let answer = self.create_pod(cx, attempts, &blueprint).await?;
        let pod = parse_pod(&answer)?;
        self.view.send_modify(|view| {
            view.pod = view.pod.take().or(Some(pod.into()));
            view.is_fully_modelled = placement::is_fully_modelled(&answer["spec"]);
        });
        Ok(blueprint.replica)
    }

    /// Creates the pod, and returns it as the API server sent it. If its name is taken by an earlier
    /// attempt of the same job, this begins to free the name, and fails so as to be tried again.
    async fn create_pod(
        &self,
        cx: &Context,
        attempts: &Attempts,
        blueprint: &Blueprint,
    ) -> Result<Value, CreateError> {
        let pods = collection_path("v1", &blueprint.namespace, "pods");
        let conflict = match cx.api.send(&Call::create(&pods, &blueprint.pod)).await {
            Err(conflict @ ApiError { code: 409, .. }) => conflict,
            created => return Ok(created?),
        };
        let path = object_path(&pods, text(&blueprint.pod["metadata"]["name"]));
        let answer = cx.api.send(&Call::get(&path)).await.map_err(|_| conflict.clone())?;
        let other = parse_pod(&answer)?;
        match Replica::of(&other, &cx.setup.installation) {
            Some(replica) if replica.attempt == self.id => return Ok(answer),
            // The core starts a replica again only when it is done with the attempt before.
            Some(replica) if replica.job == self.job => match attempts.get(replica.attempt) {
                Some(earlier) if metadata::has_finalizer(&other) => {
                    earlier.stop(Span::ZERO);
                    let _ = timeout(PREDECESSOR_TIMEOUT, earlier.until_pod_is_gone()).await;
                }
                _ if status::has_ended(&other) => {
                    let options = json!({"preconditions": {"uid": other.uid()}});
                    let _ = cx.api.send::<Value>(&Call::delete(&path, &options)).await;
                }
                _ => {}
            },
            Some(replica) => {
                let message = format!("job {} has a pod called {}", replica.job, other.name_any());
                return Err(CreateError::NameInUse(message));
            }
            None => {
                let message = format!("there is a pod called {} already", other.name_any());
                return Err(CreateError::NameInUse(message));
            }
        }
        Err(conflict.into())
    }
}
