//! Tokens, and what their holders may do.

use ganger_spec::Name;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Each may do all that the one before it may.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AccessRole {
    Viewer,
    Submitter,
    Admin,
}

/// All but `role` is for submitters alone, and all after `queues` for Kubernetes alone.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rights {
    pub role: AccessRole,
    /// With none, only `default`.
    #[serde(default)]
    pub queues: Vec<Name>,
    /// With none, only the server's default one.
    #[serde(default)]
    pub namespaces: Vec<String>,
    /// Besides `default`.
    #[serde(default)]
    pub service_accounts: Vec<String>,
    #[serde(default)]
    pub allow_privileged: bool,
    #[serde(default)]
    pub allow_host_paths: bool,
}

impl From<AccessRole> for Rights {
    fn from(role: AccessRole) -> Self {
        let (queues, namespaces, service_accounts) = Default::default();
        let (allow_privileged, allow_host_paths) = (false, false);
        Self { role, queues, namespaces, service_accounts, allow_privileged, allow_host_paths }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    /// The owner and the namespace of the jobs that are submitted with it.
    pub name: Name,
    pub rights: Rights,
    /// On a shared server, the Unix account that it acts as, and that owns its jobs. The default is its name.
    #[serde(default)]
    pub account: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Token {
    pub name: Name,
    pub rights: Rights,
    #[serde(default)]
    pub account: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    pub created_by: Name,
}

/// It has no `Debug`, so that it cannot slip into a log.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct IssuedToken {
    #[serde(flatten)]
    pub token: Token,
    /// Only this reply has it. The server keeps a hash.
    pub secret: String,
}

/// Whom the server takes a request to be from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Identity {
    pub name: Name,
    pub role: AccessRole,
}
