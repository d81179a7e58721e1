//! The Volcano Jobs that a JobFlow or a CronJob makes. They are objects too, and run like any other.

use std::sync::Arc;

use ganger_kube::api::{ApiError, Call};
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::{
    Scheduler,
    context::{Context, Result, Tone},
    kind::VOLCANO_JOB,
    object::{Object, text},
};

/// A label: the uid of the object that made the job.
const PARENT: &str = "ganger.dev/parent";

pub struct Children<'a, S: Scheduler> {
    cx: &'a Context<S>,
    parent: String,
    changed: Arc<Notify>,
    /// The last warning about the parent.
    warned: String,
}

pub fn phase(job: &Object) -> &str {
    text(&job.status()["state"]["phase"])
}

impl<'a, S: Scheduler> Children<'a, S> {
    pub fn of(cx: &'a Context<S>, parent: &Object) -> Self {
        let (parent, changed) = (parent.uid().to_owned(), Arc::<Notify>::default());
        cx.parents().insert(parent.clone(), Arc::clone(&changed));
        Self { cx, parent, changed, warned: String::new() }
    }

    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    /// From the API server itself, as a watch may not show the latest one yet.
    pub async fn list(&self, parent: &Object) -> Result<Vec<Object>> {
        let jobs = VOLCANO_JOB.collection_path(parent.namespace());
        let found = self.cx.owned(parent, &jobs, [PARENT, parent.uid()]).await?;
        Ok(found.into_iter().map(|job| Object::new(&VOLCANO_JOB, job)).collect())
    }

    /// `marks` are more labels, and more annotations. A refusal is returned in words.
    pub async fn make(
        &self,
        parent: &Object,
        name: &str,
        template: &Value,
        marks: [Value; 2],
    ) -> Result<std::result::Result<Object, String>> {
        let merged = |field: &str, own: &Value| -> Value {
            let maps = [&template["metadata"][field], own];
            let entries = maps.into_iter().filter_map(Value::as_object).flatten();
            let entries = entries.filter(|(key, _)| !key.starts_with("kubectl.kubernetes.io/"));
            entries.map(|(key, value)| (key, value.clone())).collect()
        };
        let mut labels = merged("labels", &marks[0]);
        labels[PARENT] = parent.uid().into();
        self.cx.options.labels.iter().for_each(|(key, value)| labels[key] = value.as_str().into());
        let job = json!({
            "apiVersion": VOLCANO_JOB.api_version(), "kind": VOLCANO_JOB.name, "spec": template["spec"],
            "metadata": {
                "name": name, "labels": labels, "annotations": merged("annotations", &marks[1]),
                "ownerReferences": [parent.owner_reference()],
            },
        });
        let jobs = VOLCANO_JOB.collection_path(parent.namespace());
        match self.cx.api.send(&Call::create(&jobs, &job)).await {
            Err(ApiError { code: 400 | 403 | 409 | 422, message }) => Ok(Err(message)),
            made => {
                let made = Object::new(&VOLCANO_JOB, made?);
                self.cx.tell(parent, Tone::Normal, "Created", &format!("created job {name}")).await;
                Ok(Ok(made))
            }
        }
    }

    pub async fn delete(&self, job: &Object) -> Result<()> {
        self.cx.delete(&job.path(), json!({"uid": job.uid()})).await.map(drop)
    }

    /// These kinds' statuses have no place for words, so an event says it, once.
    pub async fn warn(&mut self, parent: &Object, reason: &str, message: String) {
        if self.warned != message {
            self.cx.tell(parent, Tone::Warning, reason, &message).await;
            self.warned = message;
        }
    }
}

impl<S: Scheduler> Drop for Children<'_, S> {
    fn drop(&mut self) {
        self.cx.parents().remove(&self.parent);
    }
}
