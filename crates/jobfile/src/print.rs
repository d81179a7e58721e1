//! Printing jobs, queues and manifests as YAML.

use ganger_spec::{JobSpec, QueueSpec};

/// YAML that [`parse`](crate::parse) reads as the same job.
pub fn print(job: &JobSpec) -> String {
    serde_saphyr::to_string(job).expect("a job is made of text, numbers, lists and maps")
}

/// YAML that [`parse_for`](crate::parse_for) reads as the same queue.
pub fn print_queue(queue: &QueueSpec) -> String {
    let fields = serde_saphyr::to_string(queue).expect("a queue is made of text, numbers and maps");
    format!("kind: queue\n{fields}")
}

/// YAML that Kubernetes' tools read as the same object.
pub fn print_manifest(object: &serde_json::Value) -> String {
    serde_saphyr::to_string(object).expect("JSON is made of text, numbers, lists and maps")
}
