//! Telling whether, and how, an object has been edited since its job was made.

use ganger_spec::JobSpec;
use serde_json::{Value, json};

use crate::{kind::Family, object::Object};

/// Of the spec, but for the fields whose edits a live job can follow.
pub fn digest(object: &Object) -> u32 {
    let mut value = json!({"spec": object.spec()});
    let settings = object.family().map_or("/spec", Family::run_settings);
    let scheduling = format!("{settings}/schedulingPolicy");
    for (map, field) in [
        (scheduling.as_str(), "priorityClass"),
        (settings, "priorityClassName"),
        (settings, "suspend"),
        (settings, "ttlSecondsAfterFinished"),
        (settings, "cleanPodPolicy"),
    ] {
        value.pointer_mut(map).and_then(Value::as_object_mut).map(|it| it.remove(field));
    }
    let mut hasher = crc32fast::Hasher::new();
    add_leaves(&value, "", &mut hasher);
    hasher.finalize()
}

/// Neither the order of a map nor an empty one makes a difference.
fn add_leaves(value: &Value, path: &str, hasher: &mut crc32fast::Hasher) {
    let mut parts: Vec<_> = match value {
        Value::Object(fields) => fields.iter().map(|(key, it)| (key.clone(), it)).collect(),
        Value::Array(items) => (0..).zip(items).map(|(at, it)| (format!("{at}"), it)).collect(),
        leaf => return hasher.update(format!("{path}={leaf}\n").as_bytes()),
    };
    parts.sort_by(|a, b| a.0.cmp(&b.0));
    parts.iter().for_each(|(key, part)| add_leaves(part, &format!("{path}/{key}"), hasher));
}

/// What a job was made from, as far as edits go.
#[derive(Debug, PartialEq)]
pub struct Shape {
    digest: Option<u32>,
    sizes: Vec<Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Edit {
    Resized,
    Other,
}

impl Shape {
    pub fn of(job: &JobSpec) -> Self {
        let tasks = job.tasks.iter();
        Self {
            digest: job.kubernetes.as_ref().and_then(|part| part.digest),
            sizes: tasks
                .map(|(name, it)| json!([name, it.replica_count(), it.parallelism, it.gang]))
                .collect(),
        }
    }

    pub fn edit_to(&self, new: &Self) -> Option<Edit> {
        let edit = if self.sizes == new.sizes { Edit::Other } else { Edit::Resized };
        (self.digest != new.digest).then_some(edit)
    }
}
