//! Telling whether, and how, an object has been edited since its job was made.

use ganger_spec::JobSpec;
use serde_json::{Value, json};

use crate::{kind::Family, object::Object};

/// The fields that say how large a job is. `*` stands for each task or role.
const SIZES: [&str; 9] = [
    "spec/minAvailable",
    "spec/tasks/*/replicas",
    "spec/tasks/*/minAvailable",
    "spec/tasks/*/partitionPolicy/totalPartitions",
    "spec/tasks/*/partitionPolicy/minPartitions",
    "spec/pytorchReplicaSpecs/*/replicas",
    "spec/elasticPolicy/minReplicas",
    "spec/elasticPolicy/maxReplicas",
    "spec/runPolicy/schedulingPolicy/minAvailable",
];

/// A checksum of the object's spec, without the fields whose edits any live job can follow.
pub fn digest(object: &Object) -> u32 {
    digest_without(object, &[])
}

/// Like [`digest`], and the same at every size.
pub fn digest_without_sizes(object: &Object) -> u32 {
    digest_without(object, &SIZES)
}

fn digest_without(object: &Object, paths: &[&str]) -> u32 {
    let mut value = json!({"spec": object.spec()});
    let settings = object.family().map_or("/spec", Family::run_settings).trim_start_matches('/');
    for field in [
        "schedulingPolicy/priorityClass",
        "priorityClassName",
        "suspend",
        "ttlSecondsAfterFinished",
        "cleanPodPolicy",
    ] {
        remove(&mut value, &format!("{settings}/{field}"));
    }
    for path in paths {
        remove(&mut value, path);
    }
    let mut hasher = crc32fast::Hasher::new();
    add_leaves(&value, "", &mut hasher);
    hasher.finalize()
}

fn remove(value: &mut Value, path: &str) {
    match (value, path.split_once('/')) {
        (Value::Object(fields), None) => drop(fields.remove(path)),
        (Value::Object(fields), Some(("*", rest))) => {
            for field in fields.values_mut() {
                remove(field, rest);
            }
        }
        (Value::Array(items), Some(("*", rest))) => {
            for item in items {
                remove(item, rest);
            }
        }
        (Value::Object(fields), Some((key, rest))) => {
            if let Some(field) = fields.get_mut(key) {
                remove(field, rest);
            }
        }
        _ => {}
    }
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
    /// Only a job that can be resized has this.
    digest_without_sizes: Option<u32>,
    sizes: Vec<Value>,
}

/// A change to an object that takes more than an order to its job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Edit {
    /// Only sizes have changed, and the job can keep its pods.
    ResizeInPlace,
    /// The job's pods know its size from their start, so it has to start again.
    ResizeByRestart,
    Other,
}

impl Shape {
    pub fn of(job: &JobSpec) -> Self {
        let tasks = job.tasks.iter();
        Self {
            digest: job.kubernetes.as_ref().and_then(|part| part.digest),
            digest_without_sizes: job
                .kubernetes
                .as_ref()
                .and_then(|part| part.digest_without_sizes),
            sizes: tasks
                .map(|(name, task)| {
                    json!([name, task.replica_count(), task.parallelism, task.gang])
                })
                .collect(),
        }
    }

    pub fn is_resizable(&self) -> bool {
        self.digest_without_sizes.is_some()
    }

    /// Whether the object has the settings that the job was made from, whatever its size.
    pub fn has_settings_of(&self, object: &Object) -> bool {
        match self.digest_without_sizes {
            Some(own) => own == digest_without_sizes(object),
            None => self.digest == Some(digest(object)),
        }
    }

    pub fn edit_to(&self, new: &Self) -> Option<Edit> {
        if self.digest == new.digest {
            None
        } else if !self.is_resizable() && self.sizes != new.sizes {
            Some(Edit::ResizeByRestart)
        } else if self.is_resizable() && self.digest_without_sizes == new.digest_without_sizes {
            Some(Edit::ResizeInPlace)
        } else {
            Some(Edit::Other)
        }
    }
}
