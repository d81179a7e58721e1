//! The Volcano Jobs that a JobFlow or a CronJob makes. They are objects too, and run like any other.

use std::sync::Arc;

use ganger_kube::api::{ApiError, Call};
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::{
    context::{Context, EventType, Result},
    kind::VOLCANO_JOB,
    object::{Object, text},
    scheduler::Scheduler,
};

/// A label: the uid of the object that made the job.
const PARENT: &str = "ganger.dev/parent";

/// A job that a parent asks for.
pub struct NewChild<'a> {
    pub name: &'a str,
    /// An object with the job's `metadata` and `spec`.
    pub template: &'a Value,
    /// Labels and annotations to add to the template's.
    pub labels: Value,
    pub annotations: Value,
}

/// The jobs of one parent. While this lasts, [`Self::changed`] hears of each change to them.
pub struct Children<'a, S: Scheduler> {
    cx: &'a Context<S>,
    parent: String,
    changed: Arc<Notify>,
    /// The last warning about the parent.
    last_warning: String,
}

pub fn phase(job: &Object) -> &str {
    text(&job.status()["state"]["phase"])
}

impl<'a, S: Scheduler> Children<'a, S> {
    pub fn of(cx: &'a Context<S>, parent: &Object) -> Self {
        let parent = parent.uid().to_owned();
        let changed = Arc::<Notify>::default();
        cx.parents().insert(parent.clone(), Arc::clone(&changed));
        Self { cx, parent, changed, last_warning: String::new() }
    }

    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    /// Asks the API server itself, because a watch may not show the latest job yet.
    pub async fn list(&self, parent: &Object) -> Result<Vec<Object>> {
        let jobs = VOLCANO_JOB.collection_path(parent.namespace());
        let found = self.cx.owned(parent, &jobs, PARENT, parent.uid()).await?;
        Ok(found.into_iter().map(|job| Object::new(&VOLCANO_JOB, job)).collect())
    }

    /// The inner error is the API server's refusal of the job.
    pub async fn create(
        &self,
        parent: &Object,
        child: NewChild<'_>,
    ) -> Result<std::result::Result<Object, String>> {
        let NewChild { name, template, labels, annotations } = child;
        let merged = |field: &str, own: &Value| -> Value {
            let maps = [&template["metadata"][field], own];
            let entries = maps.into_iter().filter_map(Value::as_object).flatten();
            let entries = entries.filter(|(key, _)| !key.starts_with("kubectl.kubernetes.io/"));
            entries.map(|(key, value)| (key, value.clone())).collect()
        };
        let mut labels = merged("labels", &labels);
        labels[PARENT] = parent.uid().into();
        for (key, value) in &self.cx.options.labels {
            labels[key] = value.as_str().into();
        }
        let job = json!({
            "apiVersion": VOLCANO_JOB.api_version(), "kind": VOLCANO_JOB.name, "spec": template["spec"],
            "metadata": {
                "name": name, "labels": labels, "annotations": merged("annotations", &annotations),
                "ownerReferences": [parent.owner_reference()],
            },
        });
        let jobs = VOLCANO_JOB.collection_path(parent.namespace());
        match self.cx.api.send(&Call::create(&jobs, &job)).await {
            Err(ApiError { code: 400 | 403 | 409 | 422, message }) => Ok(Err(message)),
            created => {
                let created = Object::new(&VOLCANO_JOB, created?);
                self.cx
                    .record_event(
                        parent,
                        EventType::Normal,
                        "Created",
                        &format!("created job {name}"),
                    )
                    .await;
                Ok(Ok(created))
            }
        }
    }

    pub async fn delete(&self, job: &Object) -> Result<()> {
        self.cx.delete(&job.path(), json!({"uid": job.uid()})).await
    }

    /// Records a warning as an event, once. A parent's status has no place for words.
    pub async fn warn(&mut self, parent: &Object, reason: &str, message: String) {
        if self.last_warning != message {
            self.cx.record_event(parent, EventType::Warning, reason, &message).await;
            self.last_warning = message;
        }
    }
}

impl<S: Scheduler> Drop for Children<'_, S> {
    fn drop(&mut self) {
        self.cx.parents().remove(&self.parent);
    }
}
