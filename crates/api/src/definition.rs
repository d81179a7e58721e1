//! Manifests that run nothing, kept for later files to refer to.

use ganger_spec::Name;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    /// As its manifest has it, such as `JobTemplate` or `PriorityClass`.
    pub kind: Name,
    pub name: Name,
    /// The server does not look inside. A viewer gets it empty.
    #[schema(value_type = Object)]
    pub manifest: serde_json::Value,
}
