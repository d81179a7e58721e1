//! What a job does when an object that it brings exists already: share it, take it over, or wait.

use base64::prelude::*;
use serde_json::{Value, json};

use super::{ANCHORS, CreateError, Kind, Objects, has_label};
use crate::{
    api::{ApiError, Call, collection_path, object_path},
    json::{items, text},
    metadata::{INSTALLATION, JOB},
};

/// One part of an object's content, in the form in which the API server returns it.
fn stored(object: &Value, pointer: &str) -> Value {
    let mut part = object.pointer(pointer).cloned().unwrap_or_default();
    if pointer == "/data"
        && (part.is_null() || part.is_object())
        && let Some(plain) = object["stringData"].as_object()
    {
        for (key, value) in plain {
            part[key] = BASE64_STANDARD.encode(text(value)).into();
        }
    }
    // Base64 may be given in lines.
    if (pointer == "/binaryData" || object["kind"] == "Secret")
        && let Some(entries) = part.as_object_mut()
    {
        for value in entries.values_mut() {
            *value = text(value).replace(['\n', '\r'], "").into();
        }
    }
    match part {
        Value::Null if pointer == "/type" => "Opaque".into(),
        Value::Null => json!({}),
        part => part,
    }
}

/// The error for an object that has changed or gone meanwhile, on which creation starts over.
fn try_again(ApiError { message, .. }: ApiError) -> CreateError {
    ApiError { code: 409, message }.into()
}

impl Objects<'_> {
    /// On success the object has what `wanted` has, and lasts as long as `anchor`.
    pub(super) async fn reuse_existing(
        &self,
        kind: &Kind,
        wanted: &Value,
        namespace: &str,
        anchor: &Value,
    ) -> Result<(), CreateError> {
        let name = text(&wanted["metadata"]["name"]);
        let path = object_path(&collection_path(kind.version, namespace, kind.plural), name);
        let in_use = |how: &str| CreateError::NameInUse(format!("the {} {name} {how}", kind.name));
        // An edit that changes nothing returns the object, and only if this installation made it.
        let look = json!([has_label(INSTALLATION, &wanted["metadata"]["labels"])]);
        let found: Value = match self.api.send(&Call::json_patch(&path, &look)).await {
            // Upstream's users make their own, in order to add to it.
            Err(ApiError { code: 422, .. }) if kind.name == "Service" => return Ok(()),
            Err(ApiError { code: 422, .. }) => {
                return Err(in_use(
                    "exists already, and this Ganger did not make it; delete it, or leave it out of the file to use it as it is",
                ));
            }
            Err(gone @ ApiError { code: 404, .. }) => return Err(try_again(gone)),
            found => found?,
        };
        let metadata = &found["metadata"];
        let owners = items(&found["metadata"]["ownerReferences"]);
        if owners.iter().any(|owner| owner["uid"] == anchor["uid"]) {
            return Ok(());
        }
        let set = |path: &str, value: Value| json!({"op": "add", "path": path, "value": value});
        let version = &metadata["resourceVersion"];
        let mut operations = vec![
            json!({"op": "test", "path": "/metadata/resourceVersion", "value": version}),
            set("/metadata/ownerReferences", owners.iter().chain([anchor]).cloned().collect()),
        ];
        let mut changes = Vec::new();
        for pointer in kind.content {
            let content = stored(wanted, pointer);
            if content != stored(&found, pointer) {
                changes.push(set(pointer, content));
            }
        }
        let is_shared = changes.is_empty();
        match self.holder(owners, namespace).await? {
            Some(_) if is_shared => {}
            Some(job) => {
                return Err(in_use(&format!("is in use by job {job}, with other content")));
            }
            // An earlier job left the object behind.
            None if owners.is_empty() && metadata["deletionTimestamp"].is_null() => {
                operations.extend(changes)
            }
            // The garbage collector may have decided already, and would remove it under the job.
            None => return Err(in_use("of an earlier job has yet to be removed")),
        }
        match self.api.send::<Value>(&Call::json_patch(&path, &operations.into())).await {
            Err(ApiError { code: 422, .. }) if !is_shared => {
                Err(in_use("was left by an earlier job, and cannot be rewritten; delete it"))
            }
            Err(changed @ ApiError { code: 404 | 422, .. }) => Err(try_again(changed)),
            edited => Ok(edited.map(drop)?),
        }
    }

    /// A job whose anchor is among `owners`, and is not on its way out.
    async fn holder(&self, owners: &[Value], namespace: &str) -> Result<Option<String>, ApiError> {
        let anchors = collection_path("v1", namespace, ANCHORS);
        for owner in owners {
            let path = object_path(&anchors, text(&owner["name"]));
            let anchor: Value = match self.api.send(&Call::get(&path)).await {
                Err(ApiError { code: 404, .. }) => continue,
                found => found?,
            };
            let found = &anchor["metadata"];
            if found["uid"] == owner["uid"] && found["deletionTimestamp"].is_null() {
                return Ok(Some(found["labels"][JOB].as_str().unwrap_or("?").to_owned()));
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_as_written_is_compared_as_stored() {
        let written = json!({"kind": "Secret", "data": {"a": "YQ==\n", "b": "YQ=="}, "stringData": {"b": "b"}});
        assert_eq!(stored(&written, "/data"), json!({"a": "YQ==", "b": "Yg=="}));
        assert_eq!(stored(&written, "/type"), "Opaque");
        let lines = json!({"kind": "ConfigMap", "data": {"a": "one\ntwo"}});
        assert_eq!(stored(&lines, "/data"), lines["data"]);
    }
}
