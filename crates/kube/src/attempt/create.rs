//! Making an attempt's pod, behind its gate, and whatever it needs.

use std::{rc::Rc, time::Duration};

use ganger_engine::{Exit, Obstacle, ObstacleKind, Report, Start};
use ganger_spec::{Name, Span};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use super::{Attempt, status};
use crate::{
    api::{Backoff, Call, Failure, collection, member},
    build::{Blueprint, Builder, Layout, cargo},
    json::text,
    marks::{self, Replica},
    objects::Trouble,
    world::{JobSite, World},
};

/// Counts a member of a gang as missing for as long as it lives.
pub struct Absence(Rc<JobSite>);

impl Absence {
    pub fn of(site: &Rc<JobSite>, start: &Start) -> Option<Self> {
        start.plan.task(start.task).gang.as_ref()?;
        site.missing.send_modify(|count| *count += 1);
        Some(Self(Rc::clone(site)))
    }
}

impl Drop for Absence {
    fn drop(&mut self) {
        self.0.missing.send_modify(|count| *count -= 1);
    }
}

impl Attempt {
    /// An error is the attempt's last report.
    pub(super) async fn create(&self, world: &World, start: &Start) -> Result<Replica, Report> {
        let ended =
            |exit| Report::Ended(self.id, status::bare_ending(world.setup.clock.now(), exit));
        let refused = |kind, message| Report::Refused {
            attempt: self.id,
            obstacle: Obstacle { kind, message },
            by_node: false,
        };
        if start.has_started {
            return Err(ended(Exit::Lost("its pod was removed, finalizer and all".into())));
        }
        let deadline = Instant::now() + Duration::from(world.setup.cluster.start_within);
        let (mut backoff, mut drops_priority) = (Backoff::default(), false);
        loop {
            let trouble = match self.try_create(world, start, drops_priority).await {
                Ok(replica) => return Ok(replica),
                Err(trouble) => trouble,
            };
            // A create whose answer was lost may still have made it.
            if let Some(replica) =
                self.pod().and_then(|pod| Replica::of(&pod, &world.setup.installation))
            {
                return Ok(replica);
            }
            let failure = match trouble {
                _ if self.view.borrow().stop.is_some() => return Err(Report::Withdrawn(self.id)),
                Trouble::NameInUse(message) => {
                    return Err(refused(ObstacleKind::NameInUse, message));
                }
                Trouble::Failure(failure) => failure,
            };
            let (says, message) =
                (|words| failure.message.contains(words), failure.message.clone());
            match failure.code {
                403 if says("exceeded quota") => {
                    return Err(refused(ObstacleKind::QuotaExceeded, message));
                }
                // The class was only ever Ganger's: it came with the manifest, or from `apply`.
                403 if says("no PriorityClass") && !drops_priority => drops_priority = true,
                // A new namespace gets its account and the figures of its quotas a little later.
                403 if says("\"default\" not found") || says("status unknown for quota") => {}
                409 => {}
                _ if failure.is_passing() => {}
                _ => return Err(ended(status::could_not_start(&message))),
            }
            if Instant::now() > deadline && !world.is_blind() {
                return Err(refused(ObstacleKind::NotStarted, message));
            }
            if failure.code != 409 && !drops_priority {
                let message = format!("its pod cannot be made for now: {message}");
                self.tell(
                    world,
                    Report::HeldUp(self.id, Obstacle { kind: ObstacleKind::NotStarted, message }),
                );
            }
            backoff.wait().await;
        }
    }

    async fn try_create(
        &self,
        world: &World,
        start: &Start,
        drops_priority: bool,
    ) -> Result<Replica, Trouble> {
        let mut made = self.site.made.lock().await;
        if self.view.borrow().stop.is_some() {
            return Err(Failure::unanswered("it is stopped").into());
        }
        let resource_name = |name: &Name| world.nodes.borrow().resource_name(name);
        let (installation, domain) = (&*world.setup.installation, &*world.setup.cluster.domain);
        let layout = self.site.layout.get_or_init(|| Layout::of(start.plan.spec()));
        let mut blueprint = Builder { installation, domain, layout, resource_name: &resource_name }
            .build(start, !made.has_job_objects)
            // The cluster would answer the same, after much more work.
            .map_err(|error| Failure { code: 413, message: error.to_string() })?;
        cargo::equip(&mut blueprint.pod["spec"], start, &world.setup.cluster.helper_image);
        if made.anchor.is_none() && blueprint.has_objects() {
            made.anchor = Some(world.hold_anchor(&blueprint).await?);
        }
        let anchor = made.anchor.clone().unwrap_or_default();
        for object in blueprint.job_objects.iter().filter(|_| !made.has_job_objects) {
            world.make(object, &blueprint, &anchor).await?;
        }
        if let Some(service) = blueprint.front.as_ref().filter(|_| !made.has_job_objects) {
            world.share_front(service, &blueprint.namespace, &anchor).await?;
        }
        made.has_job_objects = true;
        drop(made);
        for object in &blueprint.own_objects {
            world.make(object, &blueprint, &anchor).await?;
        }
        if drops_priority {
            blueprint.pod["spec"]["priorityClassName"].take();
        }
        let pod = self.make_pod(world, &blueprint).await?;
        self.view.send_modify(|view| view.pod = view.pod.take().or(Some(pod.into())));
        Ok(blueprint.replica)
    }

    async fn make_pod(&self, world: &World, blueprint: &Blueprint) -> Result<Pod, Trouble> {
        let pods = collection("v1", &blueprint.namespace, "pods");
        let taken = match world.api.once(&Call::create(&pods, &blueprint.pod)).await {
            Err(taken @ Failure { code: 409, .. }) => taken,
            made => return Ok(made?),
        };
        let path = member(&pods, text(&blueprint.pod["metadata"]["name"]));
        let other: Pod = world.api.once(&Call::get(&path)).await.map_err(|_| taken.clone())?;
        match Replica::of(&other, &world.setup.installation) {
            Some(replica) if replica.attempt == self.id => return Ok(other),
            // The core starts a replica again only when it is done with the attempt before.
            Some(replica) if replica.job == self.job => match world.attempt(replica.attempt) {
                Some(earlier) if marks::is_held(&other) => {
                    earlier.stop(Span::ZERO);
                    let _ = timeout(Duration::from_secs(5), earlier.until_pod_is_gone()).await;
                }
                _ if status::has_ended(&other) => {
                    let options = json!({"preconditions": {"uid": other.uid()}});
                    let _ = world.api.once::<Value>(&Call::delete(&path, &options)).await;
                }
                _ => {}
            },
            Some(replica) => {
                return Err(Trouble::NameInUse(format!(
                    "job {} has a pod called {}",
                    replica.job,
                    other.name_any()
                )));
            }
            None => {
                return Err(Trouble::NameInUse(format!(
                    "there is a pod called {} already",
                    other.name_any()
                )));
            }
        }
        Err(taken.into())
    }
}
