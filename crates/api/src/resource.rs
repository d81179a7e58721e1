//! Amounts of CPU, memory and devices.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// How much there is of one resource. Memory is in bytes, and the others are in whole units.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Resource {
    pub name: String,
    pub total: f64,
    /// How much of `total` is reserved.
    pub used: f64,
}
