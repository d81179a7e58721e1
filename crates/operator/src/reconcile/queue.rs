//! Reconciles a Volcano Queue.

use std::{future::pending, sync::Arc, time::Duration};

use ganger_api::ErrorKind;
use ganger_kube::api::{Call, object_path};
use ganger_manifest::Item;
use ganger_spec::{Name, QueueSpec, kubernetes::GPU};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{Next, Reconciler};
use crate::{
    context::{Context, ReconcileError, Result},
    kind::QUEUE,
    object::{Object, text},
    prepare,
    scheduler::Scheduler,
    status,
};

/// A queue's counts are written no more often than this.
const STATUS_INTERVAL: Duration = Duration::from_secs(1);
/// Volcano's annotation on a queue that closed with its parent, and so opens with it.
const CLOSED_BY_PARENT: &str = "volcano.sh/closed-by-parent";

/// Keeps a queue of Ganger's in line with a Queue object, and writes its counts back if queues are
/// ours.
pub struct Queue<'a, S> {
    cx: &'a Context<S>,
    /// What the object was last translated to.
    applied: Option<std::result::Result<Vec<QueueSpec>, String>>,
    jobs: watch::Receiver<()>,
    queues: watch::Receiver<()>,
}

impl<S: Scheduler> Reconciler for Queue<'_, S> {
    async fn reconcile(&mut self, object: &Arc<Object>) -> Result<Next> {
        let cx = self.cx;
        let wanted = queues(object);
        if self.applied.as_ref() != Some(&wanted) {
            match &wanted {
                Ok(queues) => cx.scheduler.apply_queues(queues.clone()).await?,
                Err(fault) => tracing::info!("{object} is ignored: {fault}"),
            }
            cx.queues_changed.send_replace(());
        }
        cx.takeover.mark_done(object.uid());
        let own = self.applied.insert(wanted).as_ref().ok().and_then(|queues| queues.last());
        if !cx.options.owns_queues {
            return Ok(None);
        }
        let Some(own) = own else { return Ok(None) };
        let is_parent_closed = match &own.parent {
            Some(parent) => cx.scheduler.queue(parent.clone()).await?.spec.closed,
            None => false,
        };
        // The mark is set before the queue closes, and cleared once it has opened.
        let is_marked = object.annotation(CLOSED_BY_PARENT) == "true";
        if !own.closed && is_marked != is_parent_closed {
            let mark = json!({CLOSED_BY_PARENT: is_parent_closed.to_string()});
            return cx.annotate(object, mark).await.map(|()| None);
        }
        let is_closed = is_parent_closed || (own.closed && !is_marked);
        let status = status_of(&cx.scheduler.queue(own.name.clone()).await?, is_closed);
        let mut last = object.status().clone();
        status::drop_empty_fields(&mut last);
        if last != status {
            // A Command may have changed the state meanwhile, which must not be undone.
            let version = object.metadata("resourceVersion");
            let operations = json!([
                {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
                {"op": "add", "path": "/status", "value": status},
            ]);
            cx.call(Call::json_patch(&(object.path() + "/status"), &operations)).await?;
        }
        Ok(None)
    }

    async fn changed(&mut self) {
        if !self.cx.options.owns_queues {
            return pending().await;
        }
        tokio::select! {
            Ok(()) = self.jobs.changed() => {}
            _ = self.queues.changed() => {}
        }
        tokio::time::sleep(STATUS_INTERVAL).await;
    }

    /// A queue with live jobs goes once they have ended, unless its object is back by then.
    async fn clean_up(&mut self, last: &Object) -> Result<()> {
        let name = Name::resembling(last.name());
        let path = object_path(&QUEUE.collection_path(""), last.name());
        let successor = self.cx.get(&QUEUE, &path).await?.filter(|queue| !queue.is_being_deleted());
        if name == QueueSpec::default_name() || successor.is_some() {
            return Ok(());
        }
        match self.cx.scheduler.remove_queue(name).await {
            Err(error) if error.error != ErrorKind::NotFound => Err(ReconcileError::from(error)),
            _ => Ok(()),
        }
    }
}

impl<'a, S: Scheduler> Queue<'a, S> {
    pub fn new(cx: &'a Context<S>) -> Self {
        let queues = cx.queues_changed.subscribe();
        Self { cx, applied: None, jobs: cx.scheduler.subscribe_to_all(), queues }
    }
}

pub fn is_closed(queue: &Object) -> bool {
    matches!(text(&queue.status()["state"]), "Closed" | "Closing")
}

/// The queues that the object stands for, with its own last. `root` stands for none.
fn queues(object: &Object) -> std::result::Result<Vec<QueueSpec>, String> {
    let queue = |item| if let Item::Queue(queue) = item { Some(*queue) } else { None };
    Ok(prepare::translated(object, &[])?.items.into_iter().filter_map(queue).collect())
}

fn status_of(queue: &ganger_api::Queue, is_closed: bool) -> Value {
    let used = |name: &str| queue.used.get(name).copied().filter(|amount| *amount > 0.0);
    let mut status = json!({
        "state": match (is_closed, queue.jobs) {
            (false, _) => "Open",
            (true, 0) => "Closed",
            (true, _) => "Closing",
        },
        "pending": queue.waiting_jobs, "running": queue.jobs.saturating_sub(queue.waiting_jobs),
        "allocated": {
            "cpu": used("cpu").map(|cpus| format!("{:.0}m", cpus * 1000.0)),
            "memory": used("memory").map(|bytes| format!("{bytes:.0}")),
            GPU: used("gpu").map(|gpus| format!("{gpus:.0}")),
        },
    });
    status::drop_empty_fields(&mut status);
    status
}
