//! The Services, ConfigMaps and the like that a job brings.
//!
//! One anchor owns them all, so that deleting it makes the cluster remove the rest, and holding
//! it keeps a second job of the same name waiting. It is a PodTemplate, because the right to list
//! and delete those everywhere gives away nothing.
//!
//! The Service in front of a service belongs to the anchors of all its instances, so it goes with
//! the last of them.

use std::{rc::Rc, time::Duration};

use ganger_spec::JobId;
use serde_json::{Value, json};

use crate::{
    api::{Call, Failure, collection, member},
    build::Blueprint,
    json::{items, text},
    kind::Kind,
    marks::{INSTALLATION, JOB, SERVICE},
    world::World,
};

pub const ANCHORS: &str = "podtemplates";
const GONE_YET: Duration = Duration::from_millis(100);
/// How long an instance's anchor outlasts it, so that a successor finds the Service still there.
const LINGER: Duration = Duration::from_secs(15);

pub enum Trouble {
    /// In words: who has the name.
    NameInUse(String),
    Failure(Failure),
}

impl From<Failure> for Trouble {
    fn from(failure: Failure) -> Self {
        Self::Failure(failure)
    }
}

/// A step of a JSON Patch, which fails unless the object has this one of `labels`.
pub fn has_label(key: &str, labels: &Value) -> Value {
    let path = format!("/metadata/labels/{}", key.replace('/', "~1"));
    json!({"op": "test", "path": path, "value": labels[key]})
}

impl World {
    fn labels(&self, job: JobId) -> Value {
        json!({INSTALLATION: self.setup.installation, JOB: job})
    }

    /// Returns an owner reference to the job's anchor.
    pub async fn hold_anchor(&self, blueprint: &Blueprint) -> Result<Value, Trouble> {
        let (name, mut labels) = (&blueprint.anchor, self.labels(blueprint.replica.job));
        if let Some(service) = &blueprint.front {
            labels[SERVICE] = service["metadata"]["labels"][SERVICE].clone();
        }
        let anchors = collection("v1", &blueprint.namespace, ANCHORS);
        let wanted = json!({
            "metadata": {"name": name, "labels": labels, "ownerReferences": Vec::from_iter(&blueprint.owner)},
            "template": {"spec": {"containers": [{"name": "none", "image": "none"}]}},
        });
        let anchor: Value = match self.api.once(&Call::create(&anchors, &wanted)).await {
            Err(Failure { code: 409, .. }) => {
                match self.api.once(&Call::get(&member(&anchors, name))).await {
                    Err(Failure { code: 404, message }) => {
                        return Err(Failure::unanswered(message).into());
                    }
                    found => found?,
                }
            }
            made => made?,
        };
        let found = &anchor["metadata"];
        let is_ours = [INSTALLATION, JOB].iter().all(|key| found["labels"][key] == labels[key]);
        if !is_ours || !found["deletionTimestamp"].is_null() {
            let job = found["labels"][JOB].as_str().unwrap_or("?");
            return Err(Trouble::NameInUse(format!("job {job} has objects of the same names")));
        }
        Ok(json!({
            "apiVersion": "v1", "kind": "PodTemplate", "name": name, "uid": found["uid"],
            "blockOwnerDeletion": true,
        }))
    }

    /// One that exists is used as it is, unless it is of a kind whose content matters.
    pub async fn make(
        &self,
        object: &Value,
        blueprint: &Blueprint,
        anchor: &Value,
    ) -> Result<(), Trouble> {
        let Some(kind) = Kind::of(object) else { return Ok(()) };
        let (mut object, objects) =
            (object.clone(), collection(kind.version, &blueprint.namespace, kind.plural));
        let given = object["metadata"].take();
        let mut labels = Value::Object(given["labels"].as_object().cloned().unwrap_or_default());
        labels[INSTALLATION] = self.setup.installation.clone().into();
        // A claim holds results, which must outlast the job's end.
        let is_claim = kind.name == "PersistentVolumeClaim";
        let owner = if is_claim { blueprint.owner.as_ref() } else { Some(anchor) };
        object["metadata"] = json!({
            "name": given["name"], "labels": labels, "annotations": given["annotations"],
            "ownerReferences": Vec::from_iter(owner),
        });
        match self.api.once::<Value>(&Call::create(&objects, &object)).await {
            Err(Failure { code: 409, .. }) if !kind.content.is_empty() => {
                self.settle_namesake(kind, &object, &blueprint.namespace, anchor).await
            }
            Ok(_) | Err(Failure { code: 409, .. }) => Ok(()),
            Err(failure) => Err(failure.into()),
        }
    }

    /// Makes the Service in front of an instance, or takes a share in it and updates its ports.
    pub async fn share_front(
        &self,
        service: &Value,
        namespace: &str,
        anchor: &Value,
    ) -> Result<(), Trouble> {
        let (mut service, services) = (service.clone(), collection("v1", namespace, "services"));
        service["metadata"]["ownerReferences"] = json!([anchor]);
        match self.api.once::<Value>(&Call::create(&services, &service)).await {
            Err(Failure { code: 409, .. }) => {}
            made => return Ok(made.map(drop)?),
        }
        let (name, labels) = (&service["metadata"]["name"], &service["metadata"]["labels"]);
        let steps = json!([
            has_label(INSTALLATION, labels),
            has_label(SERVICE, labels),
            {"op": "add", "path": "/metadata/ownerReferences/-", "value": anchor},
            {"op": "replace", "path": "/spec/ports", "value": service["spec"]["ports"]},
        ]);
        let name = text(name);
        match self.api.once::<Value>(&Call::edit(&member(&services, name), &steps)).await {
            Err(Failure { code: 404, message }) => Err(Failure::unanswered(message).into()),
            Err(Failure { code: 422, .. }) => {
                Err(Trouble::NameInUse(format!("there is a Service called {name} already")))
            }
            shared => Ok(shared.map(drop)?),
        }
    }

    /// This installation's anchors, each with its job; or only one job's.
    pub async fn anchors(
        &self,
        job: Option<JobId>,
    ) -> Result<Vec<(Option<JobId>, Value)>, Failure> {
        let of_job = job.map(|job| format!(",{JOB}%3D{job}")).unwrap_or_default();
        let selector = format!("{INSTALLATION}%3D{}{of_job}", self.setup.installation);
        let list: Value = self
            .api
            .insist(&Call::get(&format!("/api/v1/{ANCHORS}?labelSelector={selector}")))
            .await?;
        let found = items(&list["items"]).iter().map(|anchor| &anchor["metadata"]);
        Ok(found
            .map(|it| (it["labels"][JOB].as_str().and_then(|id| id.parse().ok()), it.clone()))
            .collect())
    }

    /// Returns once all that it owned is gone; but for an instance's, at once.
    pub async fn drop_anchor(self: &Rc<Self>, metadata: &Value) {
        if metadata["labels"][SERVICE].is_null() {
            return self.delete_anchor(metadata).await;
        }
        let (world, metadata) = (Rc::clone(self), metadata.clone());
        tokio::task::spawn_local(async move {
            tokio::time::sleep(LINGER).await;
            world.delete_anchor(&metadata).await;
        });
    }

    async fn delete_anchor(&self, metadata: &Value) {
        let [namespace, name, uid] =
            ["namespace", "name", "uid"].map(|field| text(&metadata[field]));
        let path = member(&collection("v1", namespace, ANCHORS), name);
        let options = json!({"propagationPolicy": "Foreground", "preconditions": {"uid": uid}});
        let mut found = self.api.insist::<Value>(&Call::delete(&path, &options)).await;
        let mut pause = GONE_YET;
        while found.is_ok_and(|anchor| anchor["metadata"]["uid"] == uid) {
            tokio::time::sleep(pause).await;
            pause = (pause * 5 / 4).min(Duration::from_secs(30));
            found = self.api.insist(&Call::get(&path)).await;
        }
    }
}
