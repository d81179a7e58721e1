//! The rights that a job would use.

use std::collections::BTreeSet;

/// What an engine would give a job beyond room to run. The engine finds this out, and the server
/// decides whether the submitter may have it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Needs {
    /// The namespace that it runs in, or `None` where there are no namespaces.
    pub namespace: Option<String>,
    /// The service accounts that it uses, other than `default`.
    pub service_accounts: BTreeSet<String>,
    /// A description of each thing that reaches beyond an ordinary pod.
    pub privileges: BTreeSet<String>,
    /// Whether it mounts a folder of its node.
    pub host_paths: bool,
}
