//! Which replicas start together, and where.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Name, task::is_default};

/// The task's replicas start all together, or not at all.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Gang {
    /// Tasks that give the same name form one gang.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<Name>,
    /// How many of this task's replicas are enough to start. The default is all of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub restart: Restart,
    /// The rest go on when a member has failed for good, however few they are.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tolerant: bool,
}

/// What runs again when a replica of this task fails or is lost.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Restart {
    #[default]
    Gang,
    Member,
}

#[derive(
    Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
)]
#[serde(deny_unknown_fields)]
pub struct Placement {
    /// Only nodes that have all these labels.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub selector: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub strategy: Strategy,
    #[serde(default, skip_serializing_if = "is_default")]
    pub one_per_node: bool,
    /// A node label, such as `zone`. Each replica goes to the value that has the fewest of the
    /// task's replicas, among those with room.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spread_by: Option<String>,
}

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    /// The fullest node that fits, which keeps others free for large work.
    #[default]
    Pack,
    /// The emptiest node.
    Spread,
}

impl Placement {
    /// Whether where a replica may go depends on where the task's others are.
    pub fn minds_siblings(&self) -> bool {
        self.one_per_node || self.spread_by.is_some()
    }
}
