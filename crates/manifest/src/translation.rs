//! What manifests are translated with, and what comes of them.

use ganger_spec::{Env, JobSpec, Path, QueueSpec};
use serde_json::Value;

#[derive(Debug, Clone, Copy, Default)]
pub struct Context<'a> {
    /// For manifests that name none.
    pub namespace: Option<&'a str>,
    pub stored: &'a [Definition],
    /// Images will be ignored.
    pub on_host: bool,
    /// What the caller will give to [`JobSpec::override_env`]. A `$(NAME)` must know of it.
    pub overrides: Option<&'a Env>,
}

#[derive(Debug, Default)]
pub struct Translation {
    /// Each with the position of its document. A job comes after those that it waits for.
    pub items: Vec<(usize, Item)>,
    pub remarks: Vec<Remark>,
    /// An error for each kind that was left out and may run something. They are for a caller that
    /// finds nothing else to run.
    pub unsupported: Vec<Remark>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Item {
    Job(Box<JobSpec>),
    Queue(Box<QueueSpec>),
    Definition(Definition),
}

/// A JobTemplate or a PriorityClass: it runs nothing, and later files can refer to it.
#[derive(Debug, Clone, PartialEq)]
pub struct Definition {
    pub kind: String,
    pub name: String,
    pub manifest: Value,
}

/// Something to say about one field.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Remark {
    pub document: usize,
    /// Keys and list positions from the top of the document.
    pub path: Path,
    pub severity: Severity,
    /// It does not hold on the Kubernetes engine, where a pod's template is used as it is.
    pub only_off_cluster: bool,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// The field has no effect, or another than upstream.
    Warning,
    /// The file is valid, and cannot run without something that it refers to or asks for.
    Blocker,
    /// The file is not valid.
    Error,
}
