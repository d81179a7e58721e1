//! The short forms that several kinds of map share.

use std::{collections::BTreeMap, str::FromStr};

use ganger_spec::{BadValue, Command, Name, Resources, closest};

use crate::{
    reader::Reader,
    yaml::{Entry, Node, Value},
};

/// An entry that stands for a `name` which the file may leave out.
pub fn name_placeholder(name: &Name) -> Entry {
    let value = Value::Text { text: name.as_str().into(), bare: false };
    Entry { key: "name".into(), at: 0, node: Node { at: 0, value } }
}

/// Reads a name in place of its placeholder, which stays if the name is not valid.
pub fn rename(reader: &mut Reader, node: &Node, name: &mut Name) {
    if let Some(written) = reader.parsed(node) {
        *name = written;
    }
}

/// Reads text for the shell, or a list of words.
pub fn command(reader: &mut Reader, node: &Node) -> Option<Command> {
    match node.value {
        Value::List(_) => reader.list(node, Reader::text).map(Command::Argv),
        _ => reader.text(node).map(Command::Shell),
    }
}

/// Reads a list of words. A lone word is refused, as it may be meant as several.
pub fn words(reader: &mut Reader, node: &Node) -> Vec<String> {
    reader.list(node, Reader::text).unwrap_or_default()
}

/// Reads a map of texts, or a list of `NAME=value`.
pub fn pairs(reader: &mut Reader, node: &Node) -> BTreeMap<String, String> {
    let mut pairs = BTreeMap::new();
    if let Value::List(_) = node.value {
        reader.list(node, |reader, item| {
            let Some((name, value)) = item.text().and_then(|text| text.split_once('=')) else {
                return reader.expected("`NAME=value`", item);
            };
            match pairs.insert(name.to_owned(), value.to_owned()) {
                Some(_) => reader.refuse(item.at, format!("`{name}` is given twice")),
                None => Some(()),
            }
        });
    } else {
        reader.entries(node, "a map, or a list of `NAME=value`", |reader, entry| {
            if let Some(value) = reader.text(&entry.node) {
                pairs.insert(entry.key.to_string(), value);
            }
        });
    }
    pairs
}

/// Reads a name, a map from names to conditions, or a list of either. A name alone stands for
/// `default`.
pub fn conditions<K, C>(reader: &mut Reader, node: &Node, default: C) -> BTreeMap<K, C>
where
    K: FromStr<Err = BadValue> + Ord,
    C: FromStr<Err = BadValue> + Copy + PartialEq,
{
    let mut conditions = BTreeMap::new();
    let mut add = |reader: &mut Reader, at, name: &str, condition| {
        let Some(key) = reader.parse(at, name) else { return };
        if conditions.insert(key, condition).is_some_and(|earlier| earlier != condition) {
            reader.report(at, format!("`{name}` is given two conditions"));
        }
    };
    for item in node.one_or_many() {
        match item.text() {
            Some(name) => add(reader, item.at, name, default),
            None => reader.entries(item, "a name or a map", |reader, entry| {
                if let Some(condition) = reader.parsed(&entry.node) {
                    add(reader, entry.at, &entry.key, condition);
                }
            }),
        }
    }
    conditions
}

pub fn resources(reader: &mut Reader, node: &Node) -> Resources {
    let mut resources = Resources::default();
    reader.entries(node, "a map, such as `{cpu: 2, memory: 4Gi}`", |reader, entry| {
        let Entry { key, at, node } = entry;
        match key.as_str() {
            _ if node.is_null() => {}
            "cpu" => resources.cpu = reader.quantity(node),
            "memory" => resources.memory = reader.quantity(node),
            "gpu" => resources.gpu = reader.quantity(node),
            "requests" | "limits" if node.text().is_none() => {
                reader.report(*at, "write `cpu`, `memory` and the rest directly under `resources`");
            }
            // Validation would say so too, but only after `4Gi` had failed as an amount.
            key if matches!(key, "mem" | "ram") || closest(key, ["memory"]).is_some() => {
                reader.report(*at, "did you mean `memory`?");
            }
            key => {
                if let (Some(name), Some(amount)) = (reader.parse(*at, key), reader.quantity(node))
                {
                    resources.named.insert(name, amount);
                }
            }
        }
    });
    resources
}
