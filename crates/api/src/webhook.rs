//! Where events are sent.

use ganger_spec::Name;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A request to have events sent to a URL.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewWebhook {
    pub name: Name,
    pub url: String,
    /// The types of event to send, such as `job.ended` or `service.*`. The default is the ends of
    /// jobs and deploys, crash loops, and skipped runs.
    #[serde(default)]
    pub events: Vec<String>,
}

/// A URL to which events are sent, and how that is going.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Webhook {
    pub name: Name,
    pub url: String,
    pub events: Vec<String>,
    /// The number of events that have yet to be delivered.
    pub waiting: u64,
    pub delivered: u64,
    /// The number of events that were given up, because too many waited or they waited for too
    /// long.
    pub dropped: u64,
    /// Why the last try failed, if it did.
    pub error: Option<String>,
    /// The secret that signs the webhook's requests. Only the reply that creates the webhook has
    /// it.
    pub secret: Option<String>,
}
