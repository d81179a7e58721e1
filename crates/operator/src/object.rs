//! The cluster's objects, and our claims on them.

use std::fmt;

use ganger_kube::api::object_path;
pub use ganger_kube::json::{items, text};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::kind::{Family, Kind, Sort};

/// The annotation by which an object is claimed: `INSTALLATION/UID/RUN`. The uid keeps it from
/// holding for a copy of the object.
pub const CLAIM: &str = "ganger.dev/claim";
/// The annotation in which a job has its own uid, if a Command completed it.
pub const COMPLETED: &str = "ganger.dev/completed";

/// An object as the API server gave it. It may have any shape, because a minimal definition checks
/// nothing, so every accessor reads what is missing or mistyped as empty.
#[derive(Debug, Clone)]
pub struct Object {
    pub kind: &'static Kind,
    pub value: Value,
}

/// Counts the jobs that have stood for one object, from 1. An edit or a Command begins another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Run(u32);

impl Run {
    pub const FIRST: Self = Self(1);

    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    pub fn number(self) -> u32 {
        self.0
    }

    pub fn previous(self) -> Option<Self> {
        (self > Self::FIRST).then(|| Self(self.0 - 1))
    }

    /// How many runs came before this one.
    pub fn earlier(self) -> u32 {
        self.0.saturating_sub(1)
    }

    /// The idempotency key of this run's job.
    pub fn key(self, uid: &str) -> String {
        format!("object/{uid}/{}", self.0)
    }

    pub fn of_key(key: &str) -> Option<(&str, Self)> {
        let (uid, run) = key.strip_prefix("object/")?.split_once('/')?;
        Some((uid, Self(run.parse().ok()?)))
    }
}

pub fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

/// A time in whole seconds, as Kubernetes writes it.
pub fn stamp(time: Timestamp) -> Value {
    Timestamp::from_second(time.as_second()).unwrap_or(time).to_string().into()
}

impl Object {
    /// Fills in the kind, which the items of a list come without.
    pub fn new(kind: &'static Kind, mut value: Value) -> Self {
        if let Some(fields) = value.as_object_mut() {
            fields.insert("apiVersion".into(), kind.api_version().into());
            fields.insert("kind".into(), kind.name.into());
        }
        if let Some(metadata) = value.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.remove("managedFields");
        }
        Self { kind, value }
    }

    pub fn metadata(&self, field: &str) -> &Value {
        &self.value["metadata"][field]
    }

    pub fn name(&self) -> &str {
        text(self.metadata("name"))
    }

    pub fn namespace(&self) -> &str {
        text(self.metadata("namespace"))
    }

    pub fn uid(&self) -> &str {
        text(self.metadata("uid"))
    }

    pub fn generation(&self) -> i64 {
        self.metadata("generation").as_i64().unwrap_or_default()
    }

    pub fn annotation(&self, key: &str) -> &str {
        text(&self.metadata("annotations")[key])
    }

    pub fn spec(&self) -> &Value {
        &self.value["spec"]
    }

    pub fn status(&self) -> &Value {
        &self.value["status"]
    }

    pub fn is_being_deleted(&self) -> bool {
        !self.metadata("deletionTimestamp").is_null()
    }

    pub fn path(&self) -> String {
        object_path(&self.kind.collection_path(self.namespace()), self.name())
    }

    pub fn family(&self) -> Option<Family> {
        if let Sort::Job(family) = self.kind.sort { Some(family) } else { None }
    }

    pub fn run_setting(&self, field: &str) -> &Value {
        let settings = self.family().and_then(|family| self.value.pointer(family.run_settings()));
        &settings.unwrap_or(&Value::Null)[field]
    }

    /// `None` for a kind that has no such field.
    pub fn is_suspended(&self) -> Option<bool> {
        match self.family()? {
            Family::Volcano => None,
            Family::Batch if self.spec()["parallelism"] == 0 => Some(true),
            _ => Some(self.run_setting("suspend") == true),
        }
    }

    pub fn claim(&self, installation: &str) -> Option<Run> {
        let run = self.annotation(CLAIM).strip_prefix(&format!("{installation}/{}/", self.uid()));
        run?.parse().ok().map(Run)
    }

    pub fn is_claimed_by_anybody(&self) -> bool {
        self.annotation(CLAIM).split('/').nth(1) == Some(self.uid())
    }

    pub fn claim_text(&self, installation: &str, run: Run) -> String {
        format!("{installation}/{}/{}", self.uid(), run.0)
    }

    /// A reference for what the object owns. It does not block the object's deletion, so a pod's
    /// finalizer cannot hold that up.
    pub fn owner_reference(&self) -> Value {
        json!({
            "apiVersion": self.kind.api_version(), "kind": self.kind.name,
            "name": self.name(), "uid": self.uid(), "controller": true,
        })
    }

    pub fn reference(&self) -> Value {
        json!({
            "apiVersion": self.kind.api_version(), "kind": self.kind.name,
            "namespace": self.namespace(), "name": self.name(), "uid": self.uid(),
        })
    }

    pub fn owners(&self) -> impl Iterator<Item = &str> {
        items(self.metadata("ownerReferences")).iter().map(|owner| text(&owner["uid"]))
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{} ", self.kind.name, self.kind.group)?;
        if self.kind.is_namespaced() {
            write!(f, "{}/", self.namespace())?;
        }
        f.write_str(self.name())
    }
}
