//! Reads a file of settings: a map whose values are texts, or lists or maps of them.

use std::path::Path;

use crate::{
    Rejection, Source,
    reader::Reader,
    rejection::{Faults, Quotable},
    yaml::{Documents, Node, Value},
};

/// The kind of value that a setting takes.
#[derive(Debug, Clone, Copy)]
pub enum SettingKind {
    /// A flag, which is returned without a value, and only if it is true.
    Flag,
    Text,
    /// An absolute path, since the working folder of whoever reads the file is unknown.
    Path,
    /// A list or a map of texts. An entry of a map is returned as `NAME=VALUE`.
    Several,
}

/// Reads the file, and returns each value with its key. `takes` knows the keys that there are.
pub fn settings(
    path: &Path,
    takes: impl Fn(&str) -> Result<SettingKind, String>,
) -> Result<Vec<(String, Option<String>)>, Rejection> {
    let Source { text, file, .. } = Source::read(path)?;
    let mut faults = Faults::default();
    let mut found = Vec::new();
    let mut documents = Documents::new(&text);
    while !faults.is_full()
        && let Some(node) = documents.next(&mut faults)
    {
        Reader::new(&mut faults).entries(&node, "a map of settings", |reader, entry| {
            match takes(&entry.key) {
                Err(cause) => reader.report(entry.at, cause),
                Ok(_) if entry.node.is_null() => {}
                Ok(SettingKind::Flag) => {
                    if reader.typed(&entry.node) == Some(true) {
                        found.push((entry.key.to_string(), None));
                    }
                }
                Ok(takes) => {
                    for text in texts(reader, &entry.node, takes) {
                        found.push((entry.key.to_string(), Some(text)));
                    }
                }
            }
        });
    }
    if faults.is_empty() {
        return Ok(found);
    }
    // A file of settings is no manifest, so it holds no Secret.
    let mut quotable = Quotable::default();
    quotable.allow(0..text.len());
    Err(faults.into_rejection(&file, &text, &quotable))
}

fn texts(reader: &mut Reader, node: &Node, takes: SettingKind) -> Vec<String> {
    match (takes, &node.value) {
        (SettingKind::Several, Value::Map(_)) => {
            let mut pairs = Vec::new();
            reader.entries(node, "a map", |reader, entry| {
                if let Some(value) = reader.text(&entry.node) {
                    pairs.push(format!("{}={value}", entry.key));
                }
            });
            pairs
        }
        (SettingKind::Several, _) => {
            node.one_or_many().iter().filter_map(|item| reader.text(item)).collect()
        }
        (SettingKind::Path, Value::Text { text, .. }) if !text.starts_with('/') => {
            reader.report(node.at, "write the path in full, from `/`");
            Vec::new()
        }
        _ => reader.text(node).map_or_else(Vec::new, |text| vec![text]),
    }
}
