//! What an admin has stopped for the time being.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What an admin has stopped for the time being.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Restrictions {
    pub freeze: Option<Freeze>,
    /// The actions that are disabled, each with the message that its callers get.
    pub disabled: BTreeMap<RestrictedAction, String>,
}

/// A stop on launching new attempts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Freeze {
    /// Nothing starts for a job whose priority is below this.
    pub below: i32,
    #[serde(default)]
    pub message: Option<String>,
}

/// An action that an admin can disable. Stopping things cannot be disabled.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = Deed)]
pub enum RestrictedAction {
    /// Submitting a job, or retrying one.
    Submit,
    Trigger,
    /// Applying a service, schedule or template, and rolling back.
    Deploy,
    Bounce,
    Scale,
    Remove,
}

/// One change to the restrictions.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Restrict {
    Freeze(Freeze),
    Thaw {},
    Disable { action: RestrictedAction, message: String },
    Enable { action: RestrictedAction },
}
