//! Manifests that run nothing, kept for later files to refer to.

use ganger_spec::Name;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A manifest that runs nothing, and is kept for later files to refer to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    /// The manifest's kind, such as `JobTemplate` or `PriorityClass`.
    pub kind: Name,
    pub name: Name,
    /// The manifest itself, which the server stores as it is. A viewer gets it empty.
    #[schema(value_type = Object)]
    pub manifest: serde_json::Value,
}
