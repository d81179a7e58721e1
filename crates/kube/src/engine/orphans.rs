//! The pods that an earlier store of this installation has left, and that no job has taken over.
//!
//! The operator rebuilds the jobs of objects, and the core then orders their attempts as usual. Any
//! other pod runs to its end undisturbed, and nothing of Ganger's keeps it or its objects after that.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    time::Duration,
};

use ganger_engine::{AttemptId, Effect};
use ganger_spec::JobId;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use rustc_hash::FxHashSet;
use serde_json::{Value, json};
use tokio::{
    sync::Notify,
    task::spawn_local,
    time::{Instant, sleep, timeout_at},
};

use crate::{
    api::{ApiError, Backoff, Call},
    attempt::Attempts,
    context::Context,
    metadata::{self, Replica},
    objects::Anchor,
    pod::{path, status},
    remains::TAKEOVER_TIME,
};

/// The least time between two looks at all orphans.
const MIN_INTERVAL: Duration = Duration::from_millis(200);

/// The orphans, as the watch last showed them.
#[derive(Default)]
pub struct Orphans {
    pods: RefCell<BTreeMap<AttemptId, (Replica, Rc<Pod>)>>,
    /// The predecessors' jobs for which the core has given orders.
    taken_over: RefCell<BTreeSet<JobId>>,
    changed: Notify,
}

/// Whether the job was a predecessor's, and was not this store's when the term began.
pub fn is_orphaned(cx: &Context, job: JobId) -> bool {
    job <= cx.setup.tenure.inherited.last_job && !cx.setup.live_jobs.contains(&job)
}

pub fn has_owner(pod: &Pod) -> bool {
    !pod.owner_references().is_empty()
}

impl Orphans {
    pub fn observe(&self, replica: Replica, pod: &Pod, exists: bool) {
        let mut pods = self.pods.borrow_mut();
        if exists && metadata::is_unsettled(pod) {
            pods.insert(replica.attempt, (replica, pod.clone().into()));
        } else {
            pods.remove(&replica.attempt);
        }
        self.changed.notify_one();
    }

    pub fn retain(&self, uids: &FxHashSet<String>) {
        self.pods
            .borrow_mut()
            .retain(|_, (_, pod)| pod.uid().is_some_and(|uid| uids.contains(&uid)));
        self.changed.notify_one();
    }

    /// Adopts the orphan that the effect is for, so that the effect finds its attempt.
    pub fn hand_over(&self, cx: &Rc<Context>, attempts: &Attempts, effect: &Effect) {
        let id = match effect {
            Effect::Start(start) => {
                if start.job <= cx.setup.tenure.inherited.last_job {
                    self.taken_over.borrow_mut().insert(start.job);
                }
                start.attempt
            }
            Effect::Stop(id, _) => *id,
            _ => return,
        };
        let orphan = self.pods.borrow_mut().remove(&id);
        if let Some((replica, pod)) = orphan {
            attempts.adopt(cx, replica, &pod);
        }
    }

    /// Lets go of the orphans and of their jobs' `anchors`, each as soon as nothing needs it.
    pub async fn tend(self: Rc<Self>, cx: Rc<Context>, mut anchors: Vec<Anchor>) {
        let operator_is_due = Instant::now() + TAKEOVER_TIME;
        for (replica, pod) in self
            .pods
            .borrow()
            .values()
            .filter(|(_, pod)| !has_owner(pod) && !status::has_ended(pod))
        {
            let namespace = pod.namespace().unwrap_or_default();
            tracing::warn!(
                "job {} went with an earlier store; its pod {namespace}/{} is left to end",
                replica.job,
                pod.name_any()
            );
        }
        let mut backoff = Backoff::while_refused();
        loop {
            let is_overdue = Instant::now() >= operator_is_due;
            let pods: Vec<_> = self.pods.borrow().values().cloned().collect();
            let unfinished = || pods.iter().filter(|(_, pod)| !status::has_ended(pod));
            let running: BTreeSet<_> = unfinished()
                .filter(|(_, pod)| status::is_at_work(pod))
                .map(|(replica, _)| replica.job)
                .collect();
            let is_unused = |anchor: &mut Anchor| {
                unfinished().all(|(replica, _)| Some(replica.job) != anchor.job)
            };
            for anchor in anchors.extract_if(.., is_unused) {
                spawn_local(Rc::clone(&self).remove_anchor(Rc::clone(&cx), anchor));
            }
            let mut has_failed = false;
            for (replica, pod) in &pods {
                let is_unclaimed = is_overdue || !has_owner(pod);
                if is_unclaimed && self.pods.borrow().contains_key(&replica.attempt) {
                    has_failed |= let_go(&cx, pod, running.contains(&replica.job)).await.is_err();
                }
            }
            sleep(MIN_INTERVAL).await;
            if has_failed {
                backoff.wait().await;
            } else if is_overdue {
                self.changed.notified().await;
            } else {
                let _ = timeout_at(operator_is_due, self.changed.notified()).await;
            }
        }
    }

    async fn remove_anchor(self: Rc<Self>, cx: Rc<Context>, anchor: Anchor) {
        let Some(job) = anchor.job else { return };
        let state = cx.job_state(job);
        // A job that is taken over meanwhile waits for this lock, and then makes its objects anew.
        let created = state.created.lock().await;
        if !self.taken_over.borrow().contains(&job) {
            cx.objects().delete_anchor(&anchor).await;
        }
        drop(created);
        drop(state);
        cx.forget_job(job);
    }
}

/// Deletes a pod that would wait for ever for the engine or for its gang, and takes the finalizer off
/// one that is of no more use to anybody.
async fn let_go(cx: &Context, pod: &Pod, is_job_running: bool) -> Result<(), ApiError> {
    let has_ended = status::has_ended(pod);
    // An object that comes into the operator's scope later may still want its pod's result.
    let call = if pod.metadata.deletion_timestamp.is_some() || (has_ended && !has_owner(pod)) {
        let patch = metadata::without_finalizer(pod, json!({metadata::UNGUARDED: null}));
        Call::strategic_patch(&path(pod), &patch)
    } else if !has_ended && (status::waits_for_engine(pod) || !is_job_running) {
        let as_seen = json!({"uid": pod.uid(), "resourceVersion": pod.resource_version()});
        Call::delete(&path(pod), &json!({"preconditions": as_seen}))
    } else {
        return Ok(());
    };
    match cx.api.send::<Value>(&call).await {
        Ok(_) | Err(ApiError { code: 404 | 409, .. }) => Ok(()),
        Err(error) => Err(error),
    }
}
