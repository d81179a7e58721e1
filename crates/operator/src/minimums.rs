//! The `minAvailable` of a Volcano Job's tasks, where its manifest leaves that out.
//!
//! Volcano's webhook fills it in when the job is created, so it does not rise with the replicas.
//! Ganger writes no spec. It notes the first sizes in an annotation, before the first resize.

use ganger_spec::JobSpec;
use serde_json::{Value, json};

use crate::{
    kind::Family,
    object::{Object, text},
};

/// JSON: the object's `uid`, and the `replicas` by task.
const FIRST_SIZES: &str = "ganger.dev/first-sizes";

fn first_sizes(object: &Object) -> Option<Value> {
    let mut noted: Value = serde_json::from_str(object.annotation(FIRST_SIZES)).ok()?;
    (noted["uid"] == object.uid()).then(|| noted["replicas"].take())
}

pub fn need_noting(object: &Object) -> bool {
    object.family() == Some(Family::Volcano) && first_sizes(object).is_none()
}

/// The annotations that note the sizes of `job`, which was made from the object.
pub fn note(object: &Object, job: &JobSpec) -> Value {
    let tasks = job.tasks.iter().map(|(name, task)| (name.as_str(), task.replica_count()));
    let noted = json!({"uid": object.uid(), "replicas": tasks.collect::<Value>()});
    json!({FIRST_SIZES: noted.to_string()})
}

/// The minimum of the task at that position, or `None` if its manifest has no numbers.
pub fn of_task(object: &Object, position: usize) -> Option<u64> {
    let task = &object.spec()["tasks"][position];
    let replicas = task["replicas"].as_u64();
    let partitions = &task["partitionPolicy"];
    let of_partitions = partitions["minPartitions"].as_u64().filter(|least| *least > 0);
    let of_partitions = of_partitions.zip(partitions["partitionSize"].as_u64());
    let first = || match text(&task["name"]) {
        "" => first_sizes(object)?[format!("default{position}")].as_u64(),
        name => first_sizes(object)?[name].as_u64(),
    };
    let default = of_partitions.map(|(least, size)| least.saturating_mul(size)).or_else(first);
    task["minAvailable"].as_u64().or(default.or(replicas).min(replicas))
}

/// The object's manifest, with the minimums that a resize would otherwise raise.
pub fn filled_in(object: &Object) -> Value {
    let mut manifest = object.value.clone();
    if first_sizes(object).is_some()
        && let Some(Value::Array(tasks)) = manifest.pointer_mut("/spec/tasks")
    {
        for (position, task) in tasks.iter_mut().enumerate() {
            if task.is_object() && task["minAvailable"].is_null() {
                task["minAvailable"] = of_task(object, position).into();
            }
        }
    }
    manifest
}
