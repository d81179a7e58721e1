//! Tokens, and what their holders may do.

use ganger_spec::Name;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What a token allows. Each role may do all that the one before it may.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AccessRole {
    Viewer,
    Submitter,
    Admin,
}

/// What a token's holder may do. The fields after `role` apply only to submitters, and those after
/// `queues` only on Kubernetes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rights {
    pub role: AccessRole,
    /// The queues that jobs may be submitted to. With none, only `default`.
    #[serde(default)]
    pub queues: Vec<Name>,
    /// The Kubernetes namespaces that jobs may run in. With none, only the server's default one.
    #[serde(default)]
    pub namespaces: Vec<String>,
    /// The service accounts that pods may use, besides `default`.
    #[serde(default)]
    pub service_accounts: Vec<String>,
    #[serde(default)]
    pub allow_privileged: bool,
    #[serde(default)]
    pub allow_host_paths: bool,
}

impl From<AccessRole> for Rights {
    fn from(role: AccessRole) -> Self {
        Self {
            role,
            queues: Vec::new(),
            namespaces: Vec::new(),
            service_accounts: Vec::new(),
            allow_privileged: false,
            allow_host_paths: false,
        }
    }
}

/// A request for a token.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    /// The token's name, which is also the owner and the namespace of the jobs that are submitted
    /// with it.
    pub name: Name,
    pub rights: Rights,
    /// On a shared server, the Unix account that the token acts as, and that owns its jobs. The
    /// default is the token's name.
    #[serde(default)]
    pub account: Option<String>,
}

/// An API token, without its secret.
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

/// A token that was just created, with its secret.
// It has no `Debug`, so that the secret cannot end up in a log.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct IssuedToken {
    #[serde(flatten)]
    pub token: Token,
    /// The secret to send with requests. Only this reply has it, since the server keeps just a
    /// hash.
    pub secret: String,
}

/// Whom the server takes a request to be from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Identity {
    pub name: Name,
    pub role: AccessRole,
}
