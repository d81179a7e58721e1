//! The duty for a Volcano Queue: a queue of Ganger's that follows it.

use std::{future::pending, sync::Arc, time::Duration};

use ganger_api::ErrorKind;
use ganger_kube::api::{Call, object_path};
use ganger_manifest::Item;
use ganger_spec::{Name, QueueSpec, kubernetes::GPU};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{Duty, Next};
use crate::{
    Scheduler,
    context::{Context, Result, Trouble},
    kind::QUEUE,
    object::Object,
    prepare, status,
};

/// A queue's counts are written no more often than this.
const SETTLE: Duration = Duration::from_secs(1);

pub struct Queue<'a, S> {
    cx: &'a Context<S>,
    /// What the object last came to.
    applied: Option<std::result::Result<Vec<QueueSpec>, String>>,
    jobs: watch::Receiver<()>,
}

impl<S: Scheduler> Duty for Queue<'_, S> {
    async fn step(&mut self, object: &Arc<Object>) -> Result<Next> {
        let (cx, wanted) = (self.cx, queues(object));
        if self.applied.as_ref() != Some(&wanted) {
            match &wanted {
                Ok(queues) => cx.scheduler.apply_queues(queues.clone()).await?,
                Err(fault) => cx.scheduler.note(&format!("{object} is ignored: {fault}")),
            }
        }
        let own = self.applied.insert(wanted).as_ref().ok().and_then(|queues| queues.last());
        let Some(own) = own.filter(|_| cx.options.owns_queues) else { return Ok(None) };
        let status = status_of(&cx.scheduler.queue(own.name.clone()).await?, own.closed);
        let mut last = object.status().clone();
        status::tidy(&mut last);
        if last != status {
            // A Command may have changed the state meanwhile, which must not be undone.
            let version = object.metadata("resourceVersion");
            let steps = json!([
                {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
                {"op": "add", "path": "/status", "value": status},
            ]);
            cx.call(Call::json_patch(&(object.path() + "/status"), &steps)).await?;
        }
        Ok(None)
    }

    async fn news(&mut self) {
        if !self.cx.options.owns_queues || self.jobs.changed().await.is_err() {
            return pending().await;
        }
        tokio::time::sleep(SETTLE).await;
    }

    /// A queue with live jobs goes once they have ended, unless its object is back by then.
    async fn wind_up(&mut self, last: &Object) -> Result<()> {
        let name = Name::resembling(last.name());
        let path = object_path(&QUEUE.collection_path(""), last.name());
        let successor = self.cx.get(&QUEUE, &path).await?.filter(|it| !it.is_being_deleted());
        if name == QueueSpec::default_name() || successor.is_some() {
            return Ok(());
        }
        match self.cx.scheduler.remove_queue(name).await {
            Err(error) if error.error != ErrorKind::NotFound => Err(Trouble::from(error)),
            _ => Ok(()),
        }
    }
}

impl<'a, S: Scheduler> Queue<'a, S> {
    pub fn new(cx: &'a Context<S>) -> Self {
        Self { cx, applied: None, jobs: cx.scheduler.subscribe_to_all() }
    }
}

/// Its own comes last. `root` has none.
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
    status::tidy(&mut status);
    status
}
