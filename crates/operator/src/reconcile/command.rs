//! Reconciles a Volcano Command. It is deleted only once it has been carried out, and carrying it
//! out twice does no more than once.

use std::sync::Arc;

use ganger_kube::api::{Call, object_path};
use serde_json::json;

use super::{Backoff, Next, Reconciler};
use crate::{
    context::{Context, EventType, Result},
    kind::{QUEUE, VOLCANO_JOB},
    object::{CLAIM, Object, text},
    scheduler::{Order, Scheduler},
    scope::Ownership,
    status,
};

/// The annotation in which a job has its own uid, if a Command completed it.
pub const COMPLETED: &str = "ganger.dev/completed";
/// The annotation in which a job has the uid of the last Command that restarted it.
const RESTARTED_BY: &str = "ganger.dev/restarted-by";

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
        if status::finished_at(job).is_some() || job.annotation(RESTARTED_BY) == command.uid() {
            return Ok(Handling::Done);
        }
        let Some(id) = cx.scheduler.find(run.key(job.uid())).await? else {
            return Ok(Handling::TooEarly);
        };
        match text(&command.value["action"]) {
            "AbortJob" => cx.scheduler.order(id, Order::Suspend).await?,
            "ResumeJob" => cx.scheduler.order(id, Order::Resume).await?,
            "TerminateJob" => cx.scheduler.order(id, Order::Cancel).await?,
            "CompleteJob" => cx.annotate(job, json!({COMPLETED: job.uid()})).await?,
            "RestartJob" => {
                let claim = job.claim_text(&cx.installation, run.next());
                cx.annotate(job, json!({CLAIM: claim, RESTARTED_BY: command.uid()})).await?;
            }
            _ => return Ok(self.refuse(command, job).await),
        }
        let message = format!("{} by {}", text(&command.value["action"]), command.name());
        cx.record_event(job, EventType::Normal, "CommandIssued", &message).await;
        Ok(Handling::Done)
    }

    /// Upstream keeps a queue's state in its status, where the queue's own reconciler finds it.
    async fn apply_to_queue(&self, command: &Object, queue: &Object) -> Result<Handling> {
        let state = match text(&command.value["action"]) {
            "OpenQueue" => "Open",
            "CloseQueue" => "Closed",
            _ => return Ok(self.refuse(command, queue).await),
        };
        let path = queue.path() + "/status";
        let patch = json!({"status": {"state": state}});
        self.cx.call(Call::merge_patch(&path, &patch)).await.map(|_| Handling::Done)
    }

    async fn refuse(&self, command: &Object, target: &Object) -> Handling {
        let action = &command.value["action"];
        let name = command.name();
        let message = format!("action: {action} of the Command {name} is not supported here");
        self.cx.record_event(target, EventType::Warning, "CommandIgnored", &message).await;
        Handling::Done
    }
}
