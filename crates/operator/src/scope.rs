//! Which objects are Ganger's to run.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{
    kind::Family,
    object::{Object, text},
};

/// What a batch Job's `managedBy` says to hand it to Ganger.
pub const MANAGER: &str = "ganger.dev/operator";
const KUBEFLOW: &str = "kubeflow.org/training-operator";
const MPI_OPERATOR: &str = "kubeflow.org/mpi-operator";

/// Which objects the operator takes, and whether it acts on them.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The namespaces to watch, or `None` for all.
    pub namespaces: Option<Vec<String>>,
    /// An object is taken only if it has all of these.
    pub labels: BTreeMap<String, String>,
    /// Queues belong to the whole cluster, so their status is ours to write only if we are told.
    pub owns_queues: bool,
    pub is_dry_run: bool,
}

/// Whether we may claim an object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ownership {
    /// Nobody has started it, and we may.
    Free,
    OutOfScope,
    StartedByAnother,
}

impl Options {
    /// Whose an object is, given that we have not claimed it.
    pub fn ownership(&self, object: &Object) -> Ownership {
        let has = |(key, value): (&String, &String)| object.metadata("labels")[key] == **value;
        let manager = text(object.run_setting("managedBy"));
        let is_for_us = match object.family() {
            Some(Family::Batch) => manager == MANAGER,
            _ => ["", MANAGER, KUBEFLOW, MPI_OPERATOR].contains(&manager),
        };
        if !is_for_us || !self.labels.iter().all(has) {
            Ownership::OutOfScope
        } else if object.is_claimed_by_anybody() || says_something(object.status()) {
            Ownership::StartedByAnother
        } else {
            Ownership::Free
        }
    }
}

fn says_something(status: &Value) -> bool {
    match status {
        Value::Null => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => fields.values().any(says_something),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Ownership::*, *};
    use crate::{kind::*, object::CLAIM};

    #[test]
    fn only_what_is_given_and_not_yet_started_is_free() {
        let options = Options { labels: [("by".into(), "us".into())].into(), ..Options::default() };
        let ownership = |kind, claim: &str, mut value: Value| {
            value["metadata"] =
                json!({"uid": "u", "labels": {"by": "us"}, "annotations": {CLAIM: claim}});
            options.ownership(&Object::new(kind, value))
        };
        let pending = json!({"status": {"state": {"phase": "Pending"}}});
        let elsewhere = json!({"spec": {"runPolicy": {"managedBy": "kueue.x-k8s.io/multikueue"}}});
        assert_eq!(ownership(&VOLCANO_JOB, "", json!({"status": {"state": {}}})), Free);
        assert_eq!(ownership(&VOLCANO_JOB, "", pending), StartedByAnother);
        assert_eq!(ownership(&VOLCANO_JOB, "other/u/1", json!({})), StartedByAnother);
        assert_eq!(ownership(&VOLCANO_JOB, "other/the-original/1", json!({})), Free);
        assert_eq!(ownership(&PYTORCH_JOB, "", elsewhere), OutOfScope);
        assert_eq!(ownership(&BATCH_JOB, "", json!({})), OutOfScope);
        assert_eq!(ownership(&BATCH_JOB, "", json!({"spec": {"managedBy": MANAGER}})), Free);
        assert_eq!(options.ownership(&Object::new(&VOLCANO_JOB, json!({}))), OutOfScope);
    }
}
