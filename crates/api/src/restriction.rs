//! What an admin has stopped for the time being.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Restrictions {
    pub freeze: Option<Freeze>,
    /// Each with the message that its callers get.
    pub disabled: BTreeMap<RestrictedAction, String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Freeze {
    /// Nothing starts for a job whose priority is below this.
    pub below: i32,
    #[serde(default)]
    pub message: Option<String>,
}

/// What can be disabled. Stopping things cannot.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = Deed)]
pub enum RestrictedAction {
    /// And retry.
    Submit,
    Trigger,
    /// Applying a service, schedule or template, and rolling back.
    Deploy,
    Bounce,
    Scale,
    Remove,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Restrict {
    Freeze(Freeze),
    Thaw {},
    Disable { action: RestrictedAction, message: String },
    Enable { action: RestrictedAction },
}
