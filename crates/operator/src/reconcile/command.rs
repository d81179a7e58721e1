//! The duty for a Volcano Command. It is deleted only once it has been carried out, and carrying
//! it out twice does no more than once.

use std::sync::Arc;

use ganger_kube::api::{Call, object_path};
use serde_json::json;

use super::{Duty, Next, Pauses};
use crate::{
    Order, Scheduler,
    context::{Context, Result, Tone},
    kind::{QUEUE, VOLCANO_JOB},
    object::{CLAIM, Object, text},
    scope::Ownership,
    status,
};

/// Annotations of a job: its own uid, if a Command completed it; and the last that restarted it.
pub const COMPLETED: &str = "ganger.dev/completed";
const RESTARTED_BY: &str = "ganger.dev/restarted-by";

pub struct Command<'a, S> {
    cx: &'a Context<S>,
    pauses: Pauses,
}

enum Fate {
    Done,
    /// Its target is about to become ours.
    Early,
    NotOurs,
}

impl<S: Scheduler> Duty for Command<'_, S> {
    async fn step(&mut self, command: &Arc<Object>) -> Result<Next> {
        let (cx, named) = (self.cx, &command.value["target"]);
        let kind = match text(&named["kind"]) {
            "Job" => &VOLCANO_JOB,
            "Queue" if cx.options.owns_queues => &QUEUE,
            _ => return Ok(None),
        };
        let path = object_path(&kind.collection_path(command.namespace()), text(&named["name"]));
        let target = cx.get(kind, &path).await?;
        let Some(target) = target.filter(|it| ["", it.uid()].contains(&text(&named["uid"]))) else {
            return Ok(None);
        };
        let fate = match kind.is_namespaced() {
            true => self.steer_job(command, &target).await?,
            false => self.steer_queue(command, &target).await?,
        };
        match fate {
            Fate::Done => {
                cx.delete(&command.path(), json!({"uid": command.uid()})).await.map(|_| None)
            }
            Fate::Early => Ok(Some(self.pauses.next())),
            Fate::NotOurs => Ok(None),
        }
    }
}

impl<'a, S: Scheduler> Command<'a, S> {
    pub fn new(cx: &'a Context<S>) -> Self {
        Self { cx, pauses: Pauses::default() }
    }

    async fn steer_job(&self, command: &Object, job: &Object) -> Result<Fate> {
        let cx = self.cx;
        let Some(run) = cx.claim_on(job) else {
            let is_free = cx.options.standing(job) == Ownership::Free;
            return Ok(if is_free { Fate::Early } else { Fate::NotOurs });
        };
        if status::finished_at(job).is_some() || job.annotation(RESTARTED_BY) == command.uid() {
            return Ok(Fate::Done);
        }
        let Some(id) = cx.scheduler.find(run.key(job.uid())).await? else { return Ok(Fate::Early) };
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
        cx.tell(job, Tone::Normal, "CommandIssued", &message).await;
        Ok(Fate::Done)
    }

    /// Upstream keeps a queue's state in its status, where the queue's own duty finds it.
    async fn steer_queue(&self, command: &Object, queue: &Object) -> Result<Fate> {
        let state = match text(&command.value["action"]) {
            "OpenQueue" => "Open",
            "CloseQueue" => "Closed",
            _ => return Ok(self.refuse(command, queue).await),
        };
        let (path, patch) = (queue.path() + "/status", json!({"status": {"state": state}}));
        self.cx.call(Call::merge_patch(&path, &patch)).await.map(|_| Fate::Done)
    }

    async fn refuse(&self, command: &Object, target: &Object) -> Fate {
        let (action, name) = (&command.value["action"], command.name());
        let message = format!("action: {action} of the Command {name} is not supported here");
        self.cx.tell(target, Tone::Warning, "CommandIgnored", &message).await;
        Fate::Done
    }
}
