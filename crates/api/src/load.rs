//! What was reserved, over time.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::resource::Resource;

/// A sample of what was reserved, which holds from `since` until the next sample.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Load {
    #[schema(value_type = String, format = DateTime)]
    pub since: Timestamp,
    pub resources: Vec<Resource>,
    /// How much of each GPU was reserved, from 0 to 1, by `NODE/POSITION`. Only the first 64 are
    /// listed.
    pub gpus: BTreeMap<String, f64>,
}
