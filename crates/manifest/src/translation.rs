//! What manifests are translated with, and what comes of them.

use ganger_spec::{Env, JobSpec, Path, QueueSpec};
use serde_json::Value;

/// What the meaning of manifests depends on, beyond the manifests themselves.
#[derive(Debug, Clone, Copy, Default)]
pub struct Context<'a> {
    /// The namespace of manifests that name none.
    pub namespace: Option<&'a str>,
    pub stored: &'a [Definition],
    /// The jobs will run on the host, where images are ignored.
    pub on_host: bool,
    /// The variables that the caller will give to [`JobSpec::override_env`], which a `$(NAME)` must
    /// see.
    pub overrides: Option<&'a Env>,
    /// The manifests are objects of a cluster, whose edits the operator will follow.
    pub for_operator: bool,
}

/// All that came of a set of manifests. Every job in it is valid, and every manifest that gave no
/// item has a diagnostic that says why, unless it only serves others.
#[derive(Debug, Default)]
pub struct Translation {
    /// Each item with the position of its document. A job comes after those that it waits for.
    pub items: Vec<(usize, Item)>,
    pub diagnostics: Vec<Diagnostic>,
    /// An error for each kind that was left out and may run something. A caller reports these only
    /// if it finds nothing else to run.
    pub unsupported: Vec<Diagnostic>,
}

/// Something that a manifest stands for.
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

/// A warning or an error about one field.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Diagnostic {
    pub document: usize,
    /// Keys and list positions from the top of the document.
    pub path: Path,
    pub severity: Severity,
    /// The message does not hold on the Kubernetes engine, where a pod's template is used as it is.
    pub only_off_cluster: bool,
    pub message: String,
}

/// How much a diagnostic matters, from least to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// The field has no effect, or another than upstream.
    Warning,
    /// The file is valid, and cannot run without something that it refers to or asks for.
    Blocker,
    /// The file is not valid.
    Error,
}
