//! Where events are sent.

use ganger_spec::Name;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewWebhook {
    pub name: Name,
    pub url: String,
    /// Types such as `job.ended`, or `service.*`. The default is ends and troubles.
    #[serde(default)]
    pub events: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Webhook {
    pub name: Name,
    pub url: String,
    pub events: Vec<String>,
    pub waiting: u64,
    pub delivered: u64,
    /// Because too many waited, or for too long.
    pub dropped: u64,
    /// Of the last try, if that failed.
    pub error: Option<String>,
    /// What signs its requests. Only the reply that creates it has this.
    pub secret: Option<String>,
}
