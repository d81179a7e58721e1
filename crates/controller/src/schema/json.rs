//! JSON for migrations to edit.

use std::fmt;

use indexmap::IndexMap;
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;

/// A JSON value that, unlike [`Value`], keeps the order of fields. That order matters: a job's
/// tasks are an object, and all its other records name a task by its position there.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Json {
    Object(Fields),
    Array(Vec<Json>),
    /// Null, a boolean, a number or text.
    Scalar(Value),
}

pub type Fields = IndexMap<String, Json>;

impl Json {
    /// Edits each object at `path`: names of fields with dots between them, in which `*` stands
    /// for every field or item. The empty path is this value. What is not there is passed over.
    pub fn edit_objects(&mut self, path: &str, edit: fn(&mut Fields)) {
        let (segment, rest) = path.split_once('.').unwrap_or((path, ""));
        let children: Vec<&mut Json> = match (self, segment) {
            (Self::Object(fields), "") => return edit(fields),
            (Self::Object(fields), "*") => fields.values_mut().collect(),
            (Self::Array(items), "*") => items.iter_mut().collect(),
            (Self::Object(fields), name) => fields.get_mut(name).into_iter().collect(),
            _ => return,
        };
        for child in children {
            child.edit_objects(rest, edit);
        }
    }

    /// The value that a chain of fields leads to.
    pub fn get(&self, path: &[&str]) -> Option<&Self> {
        match (self, path) {
            (_, []) => Some(self),
            (Self::Object(fields), [name, rest @ ..]) => fields.get(*name)?.get(rest),
            _ => None,
        }
    }

    pub fn scalar(value: impl Into<Value>) -> Self {
        Self::Scalar(value.into())
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(JsonVisitor)
    }
}

struct JsonVisitor;

impl<'de> Visitor<'de> for JsonVisitor {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Json, A::Error> {
        let mut fields = Fields::new();
        while let Some((name, value)) = map.next_entry()? {
            fields.insert(name, value);
        }
        Ok(Json::Object(fields))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Json, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = seq.next_element()? {
            items.push(item);
        }
        Ok(Json::Array(items))
    }

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::Scalar(Value::Null))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Json, E> {
        Ok(Json::scalar(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Json, E> {
        Ok(Json::scalar(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Json, E> {
        Ok(Json::scalar(value))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Json, E> {
        Ok(Json::scalar(value))
    }

    fn visit_str<E>(self, value: &str) -> Result<Json, E> {
        Ok(Json::scalar(value))
    }
}
