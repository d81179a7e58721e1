//! What files are read for.

use ganger_spec::Env;

use crate::Definition;

/// What files are read for, which decides the kinds that they may hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Jobs, and the queues that they need.
    Submit,
    /// Parents and queues.
    Apply,
    /// Every kind, to run where the [`ReadOptions`] says.
    Convert,
    /// Every kind, to run anywhere: what only a cluster can resolve is left to one.
    Export,
    /// Every kind, only to be validated: what a manifest refers to may be missing.
    Check,
}

/// How files are to be read. All but the purpose matters only to manifests, whose meaning depends
/// on where they run.
#[derive(Debug, Clone)]
pub struct ReadOptions {
    pub purpose: Purpose,
    /// The definitions that the server already has, to which manifests may refer.
    pub stored: Vec<Definition>,
    /// The namespace of manifests that name none.
    pub namespace: Option<String>,
    pub on_cluster: bool,
    pub on_host: bool,
    /// The variables that the caller will set, over those of the files.
    pub overrides: Env,
}

impl From<Purpose> for ReadOptions {
    fn from(purpose: Purpose) -> Self {
        Self {
            purpose,
            stored: Vec::new(),
            namespace: None,
            on_cluster: false,
            on_host: false,
            overrides: Env::new(),
        }
    }
}
