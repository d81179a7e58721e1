//! Reconciles a Volcano Command. It is deleted only once it has been carried out, and carrying it
//! out twice does no more than once.

use std::sync::Arc;

use ganger_kube::api::{Call, object_path};
use serde_json::json;

use super::{Backoff, Next, Reconciler, queue::is_closed, retries};
use crate::{
    context::{Context, EventType, Result},
    kind::{QUEUE, VOLCANO_JOB},
    object::{CLAIM, COMPLETED, Object, text},
    progress::Stage,
    scheduler::{Order, Scheduler},
    scope::Ownership,
    status,
};

/// The annotation in which a job has the uid of the last Command that restarted or resumed it.
const RESTARTED_BY: &str = "ganger.dev/restarted-by";
const UNSUPPORTED: &str = "is not supported here";

/// Carries out one Command on its target, a job or a queue.
pub struct Command<'a, S> {
    cx: &'a Context<S>,
    backoff: Backoff,
}

/// What came of trying to carry a Command out.
enum Handling {
    Done,
    /// The target is about to become ours.
    TooEarly,
    NotOurs,
}

impl<S: Scheduler> Reconciler for Command<'_, S> {
    async fn reconcile(&mut self, command: &Arc<Object>) -> Result<Next> {
        let cx = self.cx;
        let named = &command.value["target"];
        let kind = match text(&named["kind"]) {
            "Job" => &VOLCANO_JOB,
            "Queue" if cx.options.owns_queues => &QUEUE,
            _ => return Ok(None),
        };
        let path = object_path(&kind.collection_path(command.namespace()), text(&named["name"]));
        let target = cx.get(kind, &path).await?;
        let Some(target) =
            target.filter(|target| ["", target.uid()].contains(&text(&named["uid"])))
        else {
            return Ok(None);
        };
        let handling = if kind.is_namespaced() {
            self.apply_to_job(command, &target).await?
        } else {
            self.apply_to_queue(command, &target).await?
        };
        match handling {
            Handling::Done => {
                cx.delete(&command.path(), json!({"uid": command.uid()})).await?;
                Ok(None)
            }
            Handling::TooEarly => Ok(Some(self.backoff.next())),
            Handling::NotOurs => Ok(None),
        }
    }
}

impl<'a, S: Scheduler> Command<'a, S> {
    pub fn new(cx: &'a Context<S>) -> Self {
        Self { cx, backoff: Backoff::default() }
    }

    async fn apply_to_job(&self, command: &Object, job: &Object) -> Result<Handling> {
        let cx = self.cx;
        let Some(run) = cx.claim_on(job) else {
            let is_free = cx.options.ownership(job) == Ownership::Free;
            return Ok(if is_free { Handling::TooEarly } else { Handling::NotOurs });
        };
        let action = text(&command.value["action"]);
        let is_counted = job.annotation(RESTARTED_BY) == command.uid();
        if status::finished_at(job).is_some() || (is_counted && action == "RestartJob") {
            return Ok(Handling::Done);
        }
        let Some(id) = cx.scheduler.find(run.key(job.uid())).await? else {
            return Ok(Handling::TooEarly);
        };
        let progress = cx.scheduler.progress(id).await?;
        let is_aborted = matches!(progress.stage, Stage::Suspending | Stage::Suspended);
        let counting = |retries: u32| {
            let mut annotations = retries::carry(job, retries.saturating_add(1));
            annotations[RESTARTED_BY] = command.uid().into();
            annotations
        };
        match action {
            "AbortJob" => cx.scheduler.order(id, Order::Suspend).await?,
            "ResumeJob" => {
                if is_aborted && !is_counted {
                    cx.annotate(job, counting(retries::carried(job))).await?;
                }
                cx.scheduler.order(id, Order::Resume).await?;
            }
            "TerminateJob" | "CompleteJob" | "RestartJob" if is_aborted => {
                return Ok(self.refuse(command, job, "does nothing to an aborted job").await);
            }
            "TerminateJob" => cx.scheduler.order(id, Order::Cancel).await?,
            "CompleteJob" => cx.annotate(job, json!({COMPLETED: job.uid()})).await?,
            "RestartJob" => {
                let so_far = retries::carried(job).saturating_add(progress.restarts.counted);
                let mut annotations = counting(so_far);
                annotations[CLAIM] = job.claim_text(&cx.installation, run.next()).into();
                cx.annotate(job, annotations).await?;
            }
            _ => return Ok(self.refuse(command, job, UNSUPPORTED).await),
        }
        let message = format!("{action} by {}", command.name());
        cx.record_event(job, EventType::Normal, "CommandIssued", &message).await;
        Ok(Handling::Done)
    }

    /// Upstream keeps a queue's state in its status, where the queue's own reconciler finds it.
    async fn apply_to_queue(&self, command: &Object, queue: &Object) -> Result<Handling> {
        let state = match text(&command.value["action"]) {
            "OpenQueue" if self.is_parent_closed(queue).await? => {
                return Ok(self
                    .refuse(command, queue, "needs the queue's parent to be open")
                    .await);
            }
            "CloseQueue" if queue.name() == "root" => {
                return Ok(self.refuse(command, queue, "cannot close `root`").await);
            }
            "OpenQueue" => "Open",
            "CloseQueue" => "Closed",
            _ => return Ok(self.refuse(command, queue, UNSUPPORTED).await),
        };
        let path = queue.path() + "/status";
        let patch = json!({"status": {"state": state}});
        self.cx.call(Call::merge_patch(&path, &patch)).await.map(|_| Handling::Done)
    }

    /// Asks the API server itself, because the Command before may just have opened it.
    async fn is_parent_closed(&self, queue: &Object) -> Result<bool> {
        let Some(parent) = queue.spec()["parent"].as_str().filter(|name| !name.is_empty()) else {
            return Ok(false);
        };
        let parent = self.cx.get(&QUEUE, &object_path(&QUEUE.collection_path(""), parent)).await?;
        Ok(parent.is_some_and(|parent| is_closed(&parent)))
    }

    async fn refuse(&self, command: &Object, target: &Object, why: &str) -> Handling {
        let action = &command.value["action"];
        let name = command.name();
        let message = format!("action: {action} of the Command {name} {why}");
        self.cx.record_event(target, EventType::Warning, "CommandIgnored", &message).await;
        Handling::Done
    }
}
