//! Which replicas start together, and where.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::is_default;
use crate::Name;

/// Replicas that start all together, or not at all.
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

/// Which nodes a task's replicas may run on, and how one of those is chosen.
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
    /// The taints that a node may have: `KEY`, `KEY=VALUE`, or `*` for all. With `:EFFECT` after
    /// it, each is only for taints of that effect.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerate: Vec<String>,
    /// Nodes never to use.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub avoid: Vec<Name>,
    /// Alternative lists of tests. If there are any, a node must pass all the tests of one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub any_of: Vec<Vec<LabelTest>>,
}

/// Which of the nodes that fit is chosen.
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

/// A test of one of a node's labels.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LabelTest {
    pub label: String,
    pub is: Relation,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

/// How a label's value must relate to a test's `values`.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Relation {
    In,
    NotIn,
    Present,
    Absent,
    Above,
    Below,
}

impl LabelTest {
    fn passes(&self, labels: &BTreeMap<String, String>) -> bool {
        let value = labels.get(&self.label);
        let number = |text: &String| text.parse::<i64>().ok();
        let numbers = || value.and_then(number).zip(self.values.first().and_then(number));
        match self.is {
            Relation::In => value.is_some_and(|value| self.values.contains(value)),
            Relation::NotIn => value.is_none_or(|value| !self.values.contains(value)),
            Relation::Present => value.is_some(),
            Relation::Absent => value.is_none(),
            Relation::Above => numbers().is_some_and(|(own, bound)| own > bound),
            Relation::Below => numbers().is_some_and(|(own, bound)| own < bound),
        }
    }
}

impl Placement {
    /// Splits a taint or a toleration from its `:EFFECT`, if it has one.
    pub fn split_effect(text: &str) -> (&str, Option<&str>) {
        text.split_once(':').map_or((text, None), |(rest, effect)| (rest, Some(effect)))
    }

    /// Whether a replica may run on the node. Each of `taints` is `KEY=VALUE:EFFECT`.
    pub fn allows(
        &self,
        node: &Name,
        labels: &BTreeMap<String, String>,
        taints: &[String],
    ) -> bool {
        let tolerates = |taint: &String| {
            let (taint, effect) = Self::split_effect(taint);
            let key = taint.split('=').next().unwrap_or_default();
            self.tolerate.iter().any(|toleration| {
                let (tolerated, only_effect) = Self::split_effect(toleration);
                ["*", taint, key].contains(&tolerated)
                    && (only_effect.is_none() || only_effect == effect)
            })
        };
        let passes_all = |tests: &Vec<LabelTest>| tests.iter().all(|test| test.passes(labels));
        self.selector.iter().all(|(label, value)| labels.get(label) == Some(value))
            && taints.iter().all(tolerates)
            && !self.avoid.contains(node)
            && (self.any_of.is_empty() || self.any_of.iter().any(passes_all))
    }

    /// Whether where a replica may go depends on where the task's others are.
    pub fn depends_on_siblings(&self) -> bool {
        self.one_per_node || self.spread_by.is_some()
    }
}
