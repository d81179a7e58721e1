//! The Services, ConfigMaps and the like that a job brings.
//!
//! The job's *anchor* is an empty object that owns them all. Deleting it makes the cluster remove
//! the rest, and holding it keeps a second job of the same name waiting. It is a PodTemplate,
//! because the right to list and delete those everywhere gives away nothing.
//!
//! The Service that leads to a service's instances belongs to the anchors of them all, so it goes
//! with the last one.

mod existing;
mod kind;

use std::time::Duration;

use ganger_spec::JobId;
use serde_json::{Value, json};

pub use self::kind::Kind;
use crate::{
    api::{Api, ApiError, Call, collection_path, object_path},
    build::Blueprint,
    json::{items, text},
    metadata::{INSTALLATION, JOB, SERVICE},
};

const ANCHORS: &str = "podtemplates";
/// The delays between looks at an anchor that is being deleted.
const FIRST_POLL_DELAY: Duration = Duration::from_millis(100);
const LONGEST_POLL_DELAY: Duration = Duration::from_secs(30);

/// Creates and removes the objects of one installation's jobs.
///
/// Every call can be repeated after a crash or a lost answer, and none changes an object that
/// another installation or a user made.
pub struct Objects<'a> {
    pub api: &'a Api,
    pub installation: &'a str,
}

/// An anchor that exists on the cluster.
pub struct Anchor {
    pub job: Option<JobId>,
    /// The job is an instance of a service.
    pub is_of_instance: bool,
    namespace: String,
    path: String,
    uid: String,
}

/// Why a pod or another object was not created.
pub enum CreateError {
    /// Something else has the name, as the message says.
    NameInUse(String),
    Api(ApiError),
}

impl From<ApiError> for CreateError {
    fn from(error: ApiError) -> Self {
        Self::Api(error)
    }
}

/// An operation of a JSON Patch, which fails unless the object has the same value for the label
/// `key` as `labels` has.
fn has_label(key: &str, labels: &Value) -> Value {
    let path = format!("/metadata/labels/{}", key.replace('/', "~1"));
    json!({"op": "test", "path": path, "value": labels[key]})
}

impl Objects<'_> {
    fn labels(&self, job: JobId) -> Value {
        json!({INSTALLATION: self.installation, JOB: job})
    }

    /// Creates the job's anchor or finds it again, and returns an owner reference to it.
    pub async fn hold_anchor(&self, blueprint: &Blueprint) -> Result<Value, CreateError> {
        let name = &blueprint.anchor;
        let mut labels = self.labels(blueprint.replica.job);
        if let Some(service) = &blueprint.shared_service {
            labels[SERVICE] = service["metadata"]["labels"][SERVICE].clone();
        }
        let anchors = collection_path("v1", &blueprint.namespace, ANCHORS);
        let wanted = json!({
            "metadata": {"name": name, "labels": labels, "ownerReferences": Vec::from_iter(&blueprint.owner)},
            "template": {"spec": {"containers": [{"name": "none", "image": "none"}]}},
        });
        let anchor: Value = match self.api.send(&Call::create(&anchors, &wanted)).await {
            Err(ApiError { code: 409, .. }) => {
                match self.api.send(&Call::get(&object_path(&anchors, name))).await {
                    Err(ApiError { code: 404, message }) => {
                        return Err(ApiError::unanswered(message).into());
                    }
                    found => found?,
                }
            }
            created => created?,
        };
        let found = &anchor["metadata"];
        let is_ours = [INSTALLATION, JOB].iter().all(|key| found["labels"][key] == labels[key]);
        if !is_ours || !found["deletionTimestamp"].is_null() {
            let job = found["labels"][JOB].as_str().unwrap_or("?");
            return Err(CreateError::NameInUse(format!("job {job} has objects of the same names")));
        }
        Ok(json!({
            "apiVersion": "v1", "kind": "PodTemplate", "name": name, "uid": found["uid"],
            "blockOwnerDeletion": true,
        }))
    }

    /// Creates one of the blueprint's objects. An object of that name that exists is used as it is,
    /// unless it is of a kind whose content matters.
    pub async fn create(
        &self,
        object: &Value,
        blueprint: &Blueprint,
        anchor: &Value,
    ) -> Result<(), CreateError> {
        let Some(kind) = Kind::of(object) else { return Ok(()) };
        let mut object = object.clone();
        let objects = collection_path(kind.version, &blueprint.namespace, kind.plural);
        let given = object["metadata"].take();
        let mut labels = Value::Object(given["labels"].as_object().cloned().unwrap_or_default());
        labels[INSTALLATION] = self.installation.into();
        // A claim holds results, which must outlast the job's end.
        let is_claim = kind.name == "PersistentVolumeClaim";
        let owner = if is_claim { blueprint.owner.as_ref() } else { Some(anchor) };
        object["metadata"] = json!({
            "name": given["name"], "labels": labels, "annotations": given["annotations"],
            "ownerReferences": Vec::from_iter(owner),
        });
        match self.api.send::<Value>(&Call::create(&objects, &object)).await {
            Err(ApiError { code: 409, .. }) if !kind.content.is_empty() => {
                self.reuse_existing(kind, &object, &blueprint.namespace, anchor).await
            }
            Ok(_) | Err(ApiError { code: 409, .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Gives a ConfigMap new data, if it exists and was made under the anchor.
    pub async fn rewrite(&self, config_map: &Value, anchor: &Anchor) -> Result<(), ApiError> {
        let config_maps = collection_path("v1", &anchor.namespace, "configmaps");
        let path = object_path(&config_maps, text(&config_map["metadata"]["name"]));
        let operations = json!([
            {"op": "test", "path": "/metadata/ownerReferences/0/uid", "value": anchor.uid},
            {"op": "add", "path": "/data", "value": config_map["data"]},
        ]);
        match self.api.send_with_retries::<Value>(&Call::json_patch(&path, &operations)).await {
            Ok(_) | Err(ApiError { code: 404 | 422, .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Creates the Service that leads to an instance, or becomes one of its owners and updates its
    /// ports.
    pub async fn share_service(
        &self,
        service: &Value,
        namespace: &str,
        anchor: &Value,
    ) -> Result<(), CreateError> {
        let mut service = service.clone();
        let services = collection_path("v1", namespace, "services");
        service["metadata"]["ownerReferences"] = json!([anchor]);
        match self.api.send::<Value>(&Call::create(&services, &service)).await {
            Err(ApiError { code: 409, .. }) => {}
            created => return Ok(created.map(drop)?),
        }
        let name = &service["metadata"]["name"];
        let labels = &service["metadata"]["labels"];
        let operations = json!([
            has_label(INSTALLATION, labels),
            has_label(SERVICE, labels),
            {"op": "add", "path": "/metadata/ownerReferences/-", "value": anchor},
            {"op": "replace", "path": "/spec/ports", "value": service["spec"]["ports"]},
        ]);
        let name = text(name);
        match self
            .api
            .send::<Value>(&Call::json_patch(&object_path(&services, name), &operations))
            .await
        {
            Err(ApiError { code: 404, message }) => Err(ApiError::unanswered(message).into()),
            Err(ApiError { code: 422, .. }) => {
                Err(CreateError::NameInUse(format!("there is a Service called {name} already")))
            }
            shared => Ok(shared.map(drop)?),
        }
    }

    /// This installation's anchors, or only those of one job.
    pub async fn anchors(&self, job: Option<JobId>) -> Result<Vec<Anchor>, ApiError> {
        let of_job = job.map(|job| format!(",{JOB}%3D{job}")).unwrap_or_default();
        let selector = format!("{INSTALLATION}%3D{}{of_job}", self.installation);
        let call = Call::get(&format!("/api/v1/{ANCHORS}?labelSelector={selector}"));
        let list: Value = self.api.send_with_retries(&call).await?;
        Ok(items(&list["items"]).iter().map(Anchor::of).collect())
    }

    /// Returns once all that the anchor owned is gone.
    pub async fn delete_anchor(&self, Anchor { path, uid, .. }: &Anchor) {
        let options = json!({"propagationPolicy": "Foreground", "preconditions": {"uid": uid}});
        let mut found = self.api.send_with_retries::<Value>(&Call::delete(path, &options)).await;
        let mut delay = FIRST_POLL_DELAY;
        while found.is_ok_and(|anchor| anchor["metadata"]["uid"] == *uid) {
            tokio::time::sleep(delay).await;
            delay = (delay * 5 / 4).min(LONGEST_POLL_DELAY);
            found = self.api.send_with_retries(&Call::get(path)).await;
        }
    }
}

impl Anchor {
    fn of(object: &Value) -> Self {
        let metadata = &object["metadata"];
        let anchors = collection_path("v1", text(&metadata["namespace"]), ANCHORS);
        Self {
            job: metadata["labels"][JOB].as_str().and_then(|id| id.parse().ok()),
            is_of_instance: !metadata["labels"][SERVICE].is_null(),
            namespace: text(&metadata["namespace"]).to_owned(),
            path: object_path(&anchors, text(&metadata["name"])),
            uid: text(&metadata["uid"]).to_owned(),
        }
    }
}
