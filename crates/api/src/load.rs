//! What was reserved, over time.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Resource;

/// It holds until the next.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Load {
    #[schema(value_type = String, format = DateTime)]
    pub since: Timestamp,
    pub resources: Vec<Resource>,
    /// How much of each of the first 64 GPUs, from 0 to 1, by `NODE/POSITION`.
    pub gpus: BTreeMap<String, f64>,
}
