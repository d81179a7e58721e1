//! Finding an object's pods, and deleting those that have ended and were kept for their logs.

use ganger_kube::api::{collection_path, object_path};
use ganger_spec::{JobSpec, kubernetes::DNS_LABEL_BYTES};
use serde_json::{Value, json};

use crate::{
    context::{Context, Result},
    kind::Family,
    object::{Object, text},
    scheduler::Scheduler,
};

/// The object must have no live job.
pub async fn delete_all<S: Scheduler>(cx: &Context<S>, object: &Object) -> Result<()> {
    delete_if(cx, object, |_| true).await
}

/// Deletes those of the replicas that a resize has taken away.
pub async fn delete_surplus<S: Scheduler>(
    cx: &Context<S>,
    object: &Object,
    job: &JobSpec,
) -> Result<()> {
    let [task, index] = match object.family() {
        Some(Family::Volcano) => ["volcano.sh/task-spec", "volcano.sh/task-index"],
        _ => ["training.kubeflow.org/replica-type", "training.kubeflow.org/replica-index"],
    };
    let is_surplus = |pod: &Value| {
        let label = |key: &str| text(&pod["metadata"]["labels"][key]);
        let replicas = job.tasks.get(label(task)).map(|task| task.replica_count());
        matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed")
            && label(index).parse::<u64>().ok().zip(replicas).is_some_and(|(at, count)| at >= count)
    };
    delete_if(cx, object, is_surplus).await
}

async fn delete_if<S: Scheduler>(
    cx: &Context<S>,
    object: &Object,
    is_chosen: impl Fn(&Value) -> bool,
) -> Result<()> {
    let pods = collection_path("v1", object.namespace(), "pods");
    for pod in of(cx, object).await?.into_iter().filter(is_chosen) {
        let name = text(&pod["metadata"]["name"]);
        let uid = &pod["metadata"]["uid"];
        cx.delete(&object_path(&pods, name), json!({"uid": uid})).await?;
    }
    Ok(())
}

pub async fn of<S: Scheduler>(cx: &Context<S>, object: &Object) -> Result<Vec<Value>> {
    let label = match object.family() {
        Some(Family::Kubeflow(_)) => "training.kubeflow.org/job-name",
        Some(Family::Batch) => "batch.kubernetes.io/job-name",
        _ => "volcano.sh/job-name",
    };
    // An object whose name no label can hold never had any pods.
    if object.name().len() > DNS_LABEL_BYTES {
        return Ok(Vec::new());
    }
    let pods = collection_path("v1", object.namespace(), "pods");
    cx.owned(object, &pods, label, object.name()).await
}
