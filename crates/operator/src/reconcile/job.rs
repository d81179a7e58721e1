//! The duty for an object that stands for one job.

use std::{future::pending, sync::Arc, time::Duration};

use ganger_api::{ErrorKind, ReplicaState};
use ganger_kube::api::{collection_path, object_path};
use ganger_manifest::Definition;
use ganger_spec::{JobId, JobSpec, Name, kubernetes::DNS_LABEL_BYTES};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{Duty, Next, Pauses, command::COMPLETED};
use crate::{
    Order, Progress, Scheduler, Subscription,
    context::{Context, Result, Tone, aside},
    edit::{Edit, Shape},
    kind::Family,
    object::{Object, Run, text},
    prepare,
    progress::{Outcome, Stage},
    status,
};

/// How often to look at pods that are on their way, whose start does not change the job's record.
const WHILE_STARTING: Duration = Duration::from_millis(500);

pub struct Job<'a, S: Scheduler> {
    cx: &'a Context<S>,
    claim: Option<Run>,
    current: Option<Current<S>>,
    classes: watch::Receiver<Option<Arc<[Definition]>>>,
    status: Value,
    /// Its final status is written, and no edit that the watch still shows may undo that.
    has_ended: bool,
    /// The title and the reason of the last event.
    told: Option<(&'static str, String)>,
    /// The reason for a wait changes with other jobs, so it is looked at again, ever more rarely.
    pauses: Pauses,
}

/// The job of the latest run.
struct Current<S: Scheduler> {
    run: Run,
    id: JobId,
    subscription: S::Subscription,
    shape: Shape,
    /// The object's generation whose edits have been followed.
    followed: Option<i64>,
    priority: Option<i32>,
}

impl<S: Scheduler> Duty for Job<'_, S> {
    async fn step(&mut self, object: &Arc<Object>) -> Result<Next> {
        if self.has_ended {
            return Ok(None);
        }
        let Some(run) = self.cx.hold(object, &mut self.claim).await? else { return Ok(None) };
        let mut progress = match self.current.as_ref().filter(|current| current.run == run) {
            Some(current) => self.look(object, current.id).await?,
            None => self.begin(object, run).await?,
        };
        if matches!(progress.stage, Stage::Ended(_)) {
            if object.run_setting("cleanPodPolicy") == "All" {
                self.delete_pods(object).await?;
            }
        } else if self.follow_edits(object, &progress).await? {
            return Ok(Some(Duration::ZERO));
        }
        progress.restarts = progress.restarts.saturating_add(run.earlier()).min(i32::MAX as u32);
        let status = status::of(object, &progress, &self.status, Timestamp::now());
        self.announce(object, &progress, status != self.status).await;
        self.cx.set_status(object, &mut self.status, status).await?;
        self.has_ended = matches!(progress.stage, Stage::Ended(_));
        Ok(match progress.stage {
            Stage::Ended(_) | Stage::Suspended => None,
            _ if progress.total().starting > 0 => Some(WHILE_STARTING),
            Stage::Restarting => Some(WHILE_STARTING),
            _ => Some(self.pauses.next()),
        })
    }

    async fn news(&mut self) {
        let Some(current) = &mut self.current else { return pending().await };
        tokio::select! {
            () = current.subscription.changed() => self.pauses = Pauses::default(),
            _ = self.classes.changed() => current.followed = None,
        }
    }

    async fn wind_up(&mut self, last: &Object) -> Result<()> {
        self.cancel_all(last).await.map(drop)
    }
}

impl<'a, S: Scheduler> Job<'a, S> {
    pub fn new(cx: &'a Context<S>, object: &Object) -> Self {
        let (claim, current, told, pauses) = Default::default();
        let (classes, status) = (cx.classes.subscribe(), object.status().clone());
        Self { cx, claim, current, classes, status, has_ended: false, told, pauses }
    }

    async fn prepare(&self, object: &Arc<Object>) -> Result<Prepared> {
        let (object, classes) = (Arc::clone(object), self.cx.classes());
        aside(move || prepare::job(&object, &classes)).await
    }

    /// Finds the run's job, or submits it once the runs before have ended.
    async fn begin(&mut self, object: &Arc<Object>, run: Run) -> Result<Progress> {
        let (cx, key) = (self.cx, run.key(object.uid()));
        self.current = None;
        let id = match cx.scheduler.find(key.clone()).await? {
            Some(id) => id,
            None => {
                if run > Run::FIRST {
                    if self.cancel_all(object).await? {
                        let message = "its pods are being stopped, to start again";
                        return Ok(Progress::bare(Stage::Restarting, "restarting", message));
                    }
                    self.delete_pods(object).await?;
                }
                let invalid = |why| Progress::bare(Stage::Ended(Outcome::Failed), "invalid", why);
                let (job, warnings) = match self.prepare(object).await? {
                    Ok(prepared) => prepared,
                    Err(fault) => return Ok(invalid(fault)),
                };
                let id = match cx.scheduler.submit(job, key).await {
                    Err(it) if it.error == ErrorKind::Invalid => return Ok(invalid(it.message)),
                    Err(it) if it.error == ErrorKind::Conflict => {
                        return Ok(Progress::bare(Stage::Waiting, "not_admitted", it.message));
                    }
                    submitted => submitted?,
                };
                cx.tell(object, Tone::Normal, "Submitted", &format!("it is Ganger's job {id}"))
                    .await;
                for warning in warnings {
                    cx.tell(object, Tone::Warning, "FieldIgnored", &warning).await;
                }
                id
            }
        };
        let subscription = cx.scheduler.subscribe(id);
        let spec = cx.scheduler.spec(id).await?;
        let (shape, priority) = (Shape::of(&spec), None);
        self.current = Some(Current { run, id, subscription, shape, followed: None, priority });
        self.look(object, id).await
    }

    async fn look(&self, object: &Object, id: JobId) -> Result<Progress> {
        let scheduler = &self.cx.scheduler;
        let is_completed = object.annotation(COMPLETED) == object.uid();
        if is_completed {
            scheduler.order(id, Order::Cancel).await?;
        }
        let mut progress = match scheduler.progress(id).await {
            Err(error) if error.error == ErrorKind::NotFound => {
                let message = format!("job {id} was removed from Ganger");
                return Ok(Progress::bare(Stage::Ended(Outcome::Cancelled), "removed", message));
            }
            found => found?,
        };
        if let Stage::Finishing(outcome) | Stage::Ended(outcome) = &mut progress.stage
            && is_completed
            && *outcome == Outcome::Cancelled
        {
            *outcome = Outcome::Succeeded;
            progress.reason = "completed".into();
            progress.message = "a Command completed it".into();
        }
        if matches!(progress.stage, Stage::Ended(_)) && object.spec()["completionMode"] == "Indexed"
        {
            progress.succeeded_indexes = scheduler.indexes(id, ReplicaState::Succeeded).await?;
            progress.failed_indexes = scheduler.indexes(id, ReplicaState::Failed).await?;
        }
        Ok(progress)
    }

    /// Whether that began another run.
    async fn follow_edits(&mut self, object: &Arc<Object>, progress: &Progress) -> Result<bool> {
        let (cx, generation) = (self.cx, Some(object.generation()));
        let is_settled = matches!(progress.stage, Stage::Finishing(_));
        if is_settled || self.current.as_ref().is_none_or(|it| it.followed == generation) {
            return Ok(false);
        }
        let prepared = self.prepare(object).await?;
        let Some(current) = &mut self.current else { return Ok(false) };
        let edit = prepared.as_ref().map(|(job, _)| current.shape.edit_to(&Shape::of(job)));
        let is_idle = matches!(progress.stage, Stage::Waiting | Stage::Suspended);
        let refusal = match edit {
            Ok(None) => None,
            Err(fault) => Some(fault.as_str()),
            _ if progress.total().succeeded > 0 => {
                Some("replicas that have succeeded would run again")
            }
            Ok(Some(Edit::Other)) if !is_idle => {
                Some("of a running job, only replicas, priority, suspension and TTL can change")
            }
            Ok(Some(_)) => {
                cx.claim(object, current.run.next()).await?;
                self.claim = Some(current.run.next());
                return Ok(true);
            }
        };
        if let Some(is_suspended) = object.is_suspended() {
            let order = if is_suspended { Order::Suspend } else { Order::Resume };
            cx.scheduler.order(current.id, order).await?;
        }
        let priority = prepared.as_ref().ok().map(|(job, _)| job.priority.unwrap_or(0));
        if let Some(priority) = priority.filter(|_| priority != current.priority) {
            cx.scheduler.order(current.id, Order::SetPriority(priority)).await?;
            current.priority = Some(priority);
        }
        if let Some(why) = refusal {
            let message = format!("the job goes on as it was: {why}");
            cx.tell(object, Tone::Warning, "EditIgnored", &message).await;
        }
        current.followed = generation;
        Ok(false)
    }

    /// It comes before the status, so that whoever waits for that finds the event too.
    async fn announce(&mut self, object: &Object, progress: &Progress, is_new: bool) {
        let is_starting = progress.reason == "starting";
        let (tone, title, fallback) = match progress.stage {
            Stage::Waiting if !is_starting => (Tone::Normal, "Waiting", ""),
            Stage::Running => (Tone::Normal, "Running", "its pods are running"),
            Stage::Restarting => (Tone::Warning, "Restarting", ""),
            Stage::Suspended => (Tone::Normal, "Suspended", ""),
            Stage::Ended(Outcome::Succeeded) => (Tone::Normal, "Completed", ""),
            Stage::Ended(Outcome::Failed) => (Tone::Warning, "Failed", ""),
            Stage::Ended(Outcome::Cancelled) => (Tone::Warning, "Terminated", ""),
            _ => return,
        };
        let reason = if fallback.is_empty() { progress.reason.clone() } else { String::new() };
        let before = self.told.replace((title, reason));
        if is_new && before != self.told {
            let message = if fallback.is_empty() { &progress.message } else { fallback };
            self.cx.tell(object, tone, title, message).await;
        }
    }

    /// Whether any job of the object's has yet to end.
    async fn cancel_all(&self, object: &Object) -> Result<bool> {
        let mut live = self.cx.scheduler.live(Some(Name::resembling(object.name()))).await?;
        live.retain(|job| Run::of_key(&job.key).is_some_and(|(uid, _)| uid == object.uid()));
        for job in &live {
            self.cx.scheduler.order(job.id, Order::Cancel).await?;
        }
        Ok(!live.is_empty())
    }

    /// Those that have ended, and were kept for their logs.
    async fn delete_pods(&self, object: &Object) -> Result<()> {
        let label = match object.family() {
            Some(Family::Kubeflow(_)) => "training.kubeflow.org/job-name",
            Some(Family::Batch) => "batch.kubernetes.io/job-name",
            _ => "volcano.sh/job-name",
        };
        // With a name that no label can hold, it never had any.
        if object.name().len() > DNS_LABEL_BYTES {
            return Ok(());
        }
        let pods = collection_path("v1", object.namespace(), "pods");
        for pod in self.cx.owned(object, &pods, [label, object.name()]).await? {
            let (name, uid) = (text(&pod["metadata"]["name"]), &pod["metadata"]["uid"]);
            self.cx.delete(&object_path(&pods, name), json!({"uid": uid})).await?;
        }
        Ok(())
    }
}

/// The job and the warnings, or the manifest's fault.
type Prepared = std::result::Result<(JobSpec, Vec<String>), String>;
