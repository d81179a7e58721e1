//! A task's `each`: the items for which it has a replica.

use std::fmt;

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{
        MapAccess, SeqAccess, Visitor,
        value::{MapAccessDeserializer, SeqAccessDeserializer},
    },
};
use utoipa::ToSchema;

use crate::{Env, ItemList, Name};

/// A list of items, or the earlier task that finds them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, ToSchema)]
#[serde(untagged)]
pub enum Each {
    Items(Vec<Item>),
    From {
        /// The task whose replicas write the items to `$GANGER_ITEMS`, one on each line.
        from: Name,
        /// The items, once all replicas of that task have succeeded. They are stored apart from the
        /// job, which is shown and submitted again without them.
        #[serde(skip)]
        found: Option<ItemList>,
    },
}

/// One replica's parameters: text for `GANGER_ITEM`, or a map of variables.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "text, or a map of text")]
pub enum Item {
    Text(String),
    #[schema(value_type = BTreeMap<String, String>)]
    Variables(Env),
}

/// A derived implementation would copy the whole list before it chose a variant.
impl<'de> Deserialize<'de> for Each {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ListOrSource)
    }
}

struct ListOrSource;

impl<'de> Visitor<'de> for ListOrSource {
    type Value = Each;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list, or a map with `from`")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Each, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items)).map(Each::Items)
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Each, A::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Source {
            from: Name,
        }
        let Source { from } = Source::deserialize(MapAccessDeserializer::new(fields))?;
        Ok(Each::From { from, found: None })
    }
}

impl FromIterator<Item> for Each {
    fn from_iter<I: IntoIterator<Item = Item>>(items: I) -> Self {
        Self::Items(items.into_iter().collect())
    }
}
