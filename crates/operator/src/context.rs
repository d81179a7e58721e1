//! What all reconcilers share, and the writes that they all make.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
};

use ganger_engine::{InheritedIds, MayAct};
pub use ganger_kube::api::EventType;
use ganger_kube::api::{Access, Api, ApiError, Call};
use ganger_manifest::Definition;
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};

use crate::{
    kind::Kind,
    object::{CLAIM, Object, Run, items},
    scheduler::{LiveJob, Scheduler},
    scope::{Options, Ownership},
    takeover::Takeover,
};

/// What the operator is started with, for one term.
pub struct Setup {
    pub access: Access,
    pub options: Options,
    /// Tells our claims from those of another Ganger.
    pub installation: String,
    pub inherited_ids: InheritedIds,
    pub may_act: MayAct,
}

/// The connections to the cluster and to the scheduler, and what reconcilers know of each other.
///
/// A write to an object is made on condition that it is still the object that was seen, so a
/// reconciler that is behind changes nothing.
pub struct Context<S> {
    pub api: Api,
    pub scheduler: S,
    pub options: Options,
    pub installation: String,
    /// The jobs that were live when this term began, by the uids of their objects.
    pub inherited: HashMap<String, (Run, LiveJob)>,
    pub takeover: Takeover,
    /// The cluster's PriorityClasses, or `None` until they have been listed.
    pub classes: watch::Sender<Option<Arc<[Definition]>>>,
    /// The flows and CronJobs that wait to hear of their jobs, by uid.
    pub parents: Mutex<HashMap<String, Arc<Notify>>>,
    /// Tells of each queue that has been applied, since it may be another's parent.
    pub queues_changed: watch::Sender<()>,
}

/// Why an object has to be reconciled again.
#[derive(Debug, PartialEq, Eq)]
pub enum ReconcileError {
    /// The object has changed or gone, as its watch will soon tell.
    Outdated,
    Other(String),
}

pub type Result<T> = std::result::Result<T, ReconcileError>;

impl From<ApiError> for ReconcileError {
    fn from(error: ApiError) -> Self {
        if matches!(error.code, 404 | 409) { Self::Outdated } else { Self::Other(error.message) }
    }
}

impl From<ganger_api::Error> for ReconcileError {
    fn from(error: ganger_api::Error) -> Self {
        Self::Other(error.message)
    }
}

impl<S: Scheduler> Context<S> {
    pub fn classes(&self) -> Arc<[Definition]> {
        self.classes.borrow().clone().unwrap_or_default()
    }

    pub fn parents(&self) -> MutexGuard<'_, HashMap<String, Arc<Notify>>> {
        self.parents.lock().expect("nothing panics under this lock")
    }

    /// Our claim on the object. A live job counts as one, because `kubectl replace` drops
    /// annotations.
    pub fn claim_on(&self, object: &Object) -> Option<Run> {
        object.claim(&self.installation).max(self.inherited.get(object.uid()).map(|(run, _)| *run))
    }

    /// Claims the object if it is free. `held` is our claim so far, which the watch may not show yet.
    pub async fn hold(&self, object: &Object, held: &mut Option<Run>) -> Result<Option<Run>> {
        *held = self.claim_on(object).max(*held);
        if held.is_none() && self.options.ownership(object) == Ownership::Free {
            self.claim(object, Run::FIRST).await?;
            *held = Some(Run::FIRST);
        }
        Ok(*held)
    }

    pub async fn claim(&self, object: &Object, run: Run) -> Result<()> {
        self.annotate(object, json!({CLAIM: object.claim_text(&self.installation, run)})).await
    }

    /// Sets annotations, if the object is still as we saw it.
    pub async fn annotate(&self, object: &Object, annotations: Value) -> Result<()> {
        let version = object.metadata("resourceVersion");
        let patch = json!({"metadata": {"resourceVersion": version, "annotations": annotations}});
        self.call(Call::merge_patch(&object.path(), &patch)).await.map(drop)
    }

    pub async fn call(&self, call: Call) -> Result<Value> {
        Ok(self.api.send(&call).await?)
    }

    pub async fn get(&self, kind: &'static Kind, path: &str) -> Result<Option<Object>> {
        match self.api.send(&Call::get(path)).await {
            Err(ApiError { code: 404, .. }) => Ok(None),
            found => Ok(Some(Object::new(kind, found?))),
        }
    }

    /// Writes the status if it differs from `last`: what we wrote before, which may be newer than
    /// what the watch shows.
    pub async fn set_status(&self, object: &Object, last: &mut Value, status: Value) -> Result<()> {
        if *last == status {
            return Ok(());
        }
        let operations = json!([
            {"op": "test", "path": "/metadata/uid", "value": object.uid()},
            {"op": "add", "path": "/status", "value": status},
        ]);
        self.call(Call::json_patch(&format!("{}/status", object.path()), &operations)).await?;
        *last = status;
        Ok(())
    }

    /// Deletes an object, if it is still there as `preconditions` describe it. What it owns goes
    /// after it.
    pub async fn delete(&self, path: &str, preconditions: Value) -> Result<()> {
        let options = json!({"propagationPolicy": "Background", "preconditions": preconditions});
        match self.call(Call::delete(path, &options)).await {
            Ok(_) | Err(ReconcileError::Outdated) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// The objects in a collection that have the label and belong to `owner`.
    pub async fn owned(
        &self,
        owner: &Object,
        collection: &str,
        label: &str,
        value: &str,
    ) -> Result<Vec<Value>> {
        let list =
            self.call(Call::get(&format!("{collection}?labelSelector={label}%3D{value}"))).await?;
        let is_owned = |object: &&Value| {
            let owners = items(&object["metadata"]["ownerReferences"]);
            owners.iter().any(|reference| reference["uid"] == owner.uid())
        };
        Ok(items(&list["items"]).iter().filter(is_owned).cloned().collect())
    }

    /// Records an event about the object. A Queue's events would go to a namespace that may not be
    /// ours, so they go to the log.
    pub async fn record_event(
        &self,
        object: &Object,
        event_type: EventType,
        reason: &str,
        message: &str,
    ) {
        if !object.kind.is_namespaced() {
            return tracing::info!("{object}: {message}");
        }
        self.api.record_event(&object.reference(), event_type, reason, message).await;
    }
}

/// Runs work on another thread. Translating a large manifest takes long enough to hold up the
/// server's other work.
pub async fn on_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    ganger_blocking::run(work).await.map_err(|error| ReconcileError::Other(error.to_string()))
}
