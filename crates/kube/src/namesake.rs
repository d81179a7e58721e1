//! What a job does when an object that it brings exists already: share it, take it over, or wait.

use base64::prelude::*;
use serde_json::{Value, json};

use crate::{
    api::{Call, Failure, collection, member},
    json::{items, text},
    kind::Kind,
    marks::{INSTALLATION, JOB},
    objects::{ANCHORS, Trouble, has_label},
    world::World,
};

/// One part of an object's content, in the form in which the API server returns it.
fn stored(object: &Value, pointer: &str) -> Value {
    let mut part = object.pointer(pointer).cloned().unwrap_or_default();
    let plain = object["stringData"].as_object().filter(|_| pointer == "/data");
    if let Some(plain) = plain.filter(|_| part.is_null() || part.is_object()) {
        for (key, value) in plain {
            part[key] = BASE64_STANDARD.encode(text(value)).into();
        }
    }
    // Base64 may be given in lines.
    if pointer == "/binaryData" || object["kind"] == "Secret" {
        for value in part.as_object_mut().into_iter().flat_map(|it| it.values_mut()) {
            *value = text(value).replace(['\n', '\r'], "").into();
        }
    }
    match part {
        Value::Null if pointer == "/type" => "Opaque".into(),
        Value::Null => json!({}),
        part => part,
    }
}

/// It has changed or gone meanwhile, so the making starts over.
fn try_again(Failure { message, .. }: Failure) -> Trouble {
    Failure { code: 409, message }.into()
}

impl World {
    /// On success the object has what `wanted` has, and lasts as long as `anchor`.
    pub async fn settle_namesake(
        &self,
        kind: &Kind,
        wanted: &Value,
        namespace: &str,
        anchor: &Value,
    ) -> Result<(), Trouble> {
        let name = text(&wanted["metadata"]["name"]);
        let path = member(&collection(kind.version, namespace, kind.plural), name);
        let in_use = |how: &str| Trouble::NameInUse(format!("the {} {name} {how}", kind.name));
        // An edit that changes nothing returns the object, and only if this installation made it.
        let look = json!([has_label(INSTALLATION, &wanted["metadata"]["labels"])]);
        let found: Value = match self.api.once(&Call::edit(&path, &look)).await {
            // Upstream's users make their own, in order to add to it.
            Err(Failure { code: 422, .. }) if kind.name == "Service" => return Ok(()),
            Err(Failure { code: 422, .. }) => {
                return Err(in_use(
                    "exists already, and this Ganger did not make it; delete it, or leave it out of the file to use it as it is",
                ));
            }
            Err(gone @ Failure { code: 404, .. }) => return Err(try_again(gone)),
            found => found?,
        };
        let (metadata, owners) = (&found["metadata"], items(&found["metadata"]["ownerReferences"]));
        if owners.iter().any(|owner| owner["uid"] == anchor["uid"]) {
            return Ok(());
        }
        let set = |path: &str, value: Value| json!({"op": "add", "path": path, "value": value});
        let version = &metadata["resourceVersion"];
        let mut steps = vec![
            json!({"op": "test", "path": "/metadata/resourceVersion", "value": version}),
            set("/metadata/ownerReferences", owners.iter().chain([anchor]).cloned().collect()),
        ];
        let changes = kind.content.iter().filter(|it| stored(wanted, it) != stored(&found, it));
        let changes: Vec<_> = changes.map(|it| set(it, stored(wanted, it))).collect();
        let is_shared = changes.is_empty();
        match self.holder(owners, namespace).await? {
            Some(_) if is_shared => {}
            Some(job) => {
                return Err(in_use(&format!("is in use by job {job}, with other content")));
            }
            // Its job left it behind.
            None if owners.is_empty() && metadata["deletionTimestamp"].is_null() => {
                steps.extend(changes)
            }
            // The garbage collector may have decided already, and would remove it under the job.
            None => return Err(in_use("of an earlier job has yet to be removed")),
        }
        match self.api.once::<Value>(&Call::edit(&path, &steps.into())).await {
            Err(Failure { code: 422, .. }) if !is_shared => {
                Err(in_use("was left by an earlier job, and cannot be rewritten; delete it"))
            }
            Err(changed @ Failure { code: 404 | 422, .. }) => Err(try_again(changed)),
            edited => Ok(edited.map(drop)?),
        }
    }

    /// A job whose anchor is among `owners`, and is not on its way out.
    async fn holder(&self, owners: &[Value], namespace: &str) -> Result<Option<String>, Failure> {
        let anchors = collection("v1", namespace, ANCHORS);
        for owner in owners {
            let path = member(&anchors, text(&owner["name"]));
            let anchor: Value = match self.api.once(&Call::get(&path)).await {
                Err(Failure { code: 404, .. }) => continue,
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
