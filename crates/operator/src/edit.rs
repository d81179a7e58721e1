//! Telling whether, and how, an object has been edited since its job was made.

use ganger_spec::JobSpec;
use serde_json::{Value, json};

use crate::{kind::Family, object::Object};

/// A checksum of the object's spec, without the fields whose edits a live job can follow.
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
        if let Some(Value::Object(fields)) = value.pointer_mut(map) {
            fields.remove(field);
        }
    }
    let mut hasher = crc32fast::Hasher::new();
    add_leaves(&value, "", &mut hasher);
    hasher.finalize()
}

/// Neither the order of a map nor an empty one makes a difference.
fn add_leaves(value: &Value, path: &str, hasher: &mut crc32fast::Hasher) {
    let mut parts: Vec<_> = match value {
        Value::Object(fields) => fields.iter().map(|(key, part)| (key.clone(), part)).collect(),
        Value::Array(items) => (0..).zip(items).map(|(at, part)| (format!("{at}"), part)).collect(),
        leaf => return hasher.update(format!("{path}={leaf}\n").as_bytes()),
    };
    parts.sort_by(|a, b| a.0.cmp(&b.0));
    for (key, part) in parts {
        add_leaves(part, &format!("{path}/{key}"), hasher);
    }
}

/// What a job was made from, as far as edits go.
#[derive(Debug, PartialEq)]
pub struct Shape {
    digest: Option<u32>,
    sizes: Vec<Value>,
}

/// A change to an object that needs a new job.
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
                .map(|(name, task)| {
                    json!([name, task.replica_count(), task.parallelism, task.gang])
                })
                .collect(),
        }
    }

    pub fn edit_to(&self, new: &Self) -> Option<Edit> {
        if self.digest == new.digest {
            None
        } else if self.sizes == new.sizes {
            Some(Edit::Other)
        } else {
            Some(Edit::Resized)
        }
    }
}
